"""Having an agent study something, and following how that goes."""

import asyncio
import os
import re
from collections.abc import Sequence
from datetime import datetime

from commands.framework.declare import AGENT, Confirmation, Context, Option, Reply, command
from commands.framework.files import attachments
from commands.memory.documents import given_files
from commands.memory.quoting import own_zone, scope_here
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.chat.threads import open_thread
from engine.documents.store import documents_unscoped
from engine.documents.uploads import UploadBatch, open_reading
from engine.memory.memories import fetch
from engine.memory.scope import Scope
from engine.memory.shared_knowledge import DOCUMENTS_ANNEX, find_target
from engine.reflection.reports import newest_memory
from engine.training.selecting import Selection, means_this, of_documents, select
from engine.training.store import discard, trainings_unscoped
from engine.work.progress import unheard

START = "Start the training?"
_IN_WORDS = re.compile(
    r"(?is)\s*@?(?P<name>[^,:\n]{1,40}?)[,:]? (?:please |(?:can|could|would) you (?:please )?)?"
    r"(?:(?:train|fine-?tune) (?:yourself )?on (?P<any>[^\n,]{1,200}?)"
    r"|study (?P<plain>(?:th(?:is|at|ese)|last)(?: \w+)?|(?:our|your) \w+(?: replies)?|it|yesterday"
    r"|(?:what|everything) [\w ]+ about [\w ]+"
    r"|#\S+|\S*[./]\S*\w/?))(?:,? please)?[.!?]*\s*"
)


def as_command(text: str, agents: Sequence[Agent]) -> str | None:
    """ "Ada, study this" is a command. "Ada, study this and tell me what you think" is talk."""
    found = _IN_WORDS.fullmatch(text[:400])
    if found and any(agent.name.casefold() == found["name"].casefold() for agent in agents):
        return f"train {found['name']} {found['any'] or found['plain']}"
    return None


async def _means_attached(context: Context, source: str) -> bool:
    return any(means_this(source) or source.casefold() == one.name.casefold() for one in await attachments(context))


async def _names_files(context: Context, source: str) -> bool:
    if await _means_attached(context, source):
        return True
    path = context.gateway.on_host and re.search(r"[./\\]", source) and context.path(source.strip("\"'"))
    return bool((path and await asyncio.to_thread(os.path.exists, path)) or re.match(r"(?i)<?https?://", source))


async def _read(context: Context, agent: Agent, source: str, to: str) -> Selection:
    """As a document of that agent's, so that it can be listed and forgotten like any other."""
    engine, files = context.engine, await given_files(context, "" if await _means_attached(context, source) else source)
    async with engine.db.transaction() as tx:
        thread = context.thread
        if to:
            target = await find_target(tx, engine.settings, to, thread.place, context.rights.moderated)
            thread = await open_thread(tx, target.annex(DOCUMENTS_ANNEX))
        wanted = UploadBatch(
            0, context.person.id, context.thread.id, None, agent.id, False, True, "study", engine.lines.clock()
        )
        files = await engine.attachments.vetted(tx, context.person, files)
        coming = engine.upload_jobs.expect(await open_reading(tx, engine.jobs, wanted, files, [thread.id]), unheard)
    if (outcome := await coming).failed:
        raise CoterieError(outcome.text)
    return of_documents(await documents_unscoped(engine.db, ids=outcome.document_ids))


async def _again(context: Context, agent: Agent, scope: Scope) -> Selection:
    """What is left of the sources of the last one that was asked for here."""
    if not (found := await trainings_unscoped(context.engine.db, agent_id=agent.id, thread_id=context.thread.id)):
        raise CoterieError(f"{agent.name} has not been trained from here.")
    sources = found[0].sources
    ids = [*sources] if context.gateway.on_host else [*await fetch(context.engine.db, scope, sources.keys())]
    return Selection(ids, f"what is left of the sources of v{found[0].version}", sources)


@command(
    "train",
    AGENT,
    Option("voice", "word", required=False, max_length=60, marker="voice:"),
    Option("to", "word", required=False, max_length=300, marker="to:"),
    Option("source", "text", required=False, max_length=1000),
    rank=Rank.OPERATOR,
    upload="A document, or JSON Lines of chats",
    slow="Working out a plan…",
)
async def train(context: Context, agent: Agent, voice: str = "", to: str = "", source: str = "") -> Confirmation:
    """Plan a LoRA for an agent, and train it once you confirm. SOURCE is an upload, an address, a document's name,
    documents, thread, #CHANNEL, praised, topic WORDS, a time such as last week, again, or at the terminal a path. Begin
    it with fresh to leave out what the present LoRA knows."""
    engine, planner = context.engine, context.engine.training.planner
    await planner.require_trainable(agent)
    # People put these after the agent's name as readily as before it.
    for marker, value in re.findall(r"(?:^| )(voice|to):(\"[^\"]+\"|\S+)", source):
        voice, to = (value.strip('"'), to) if marker == "voice" else (voice, value.strip('"'))
        source = source.replace(f"{marker}:{value}", "").strip()
    source, fresh = re.subn(r"(?i)^fresh(?: |$)", "", source)
    brought: list[int] = []

    async def undo() -> None:
        async with engine.db.transaction() as tx:
            await engine.memory.forgetting.forget(tx, brought, remake=False)

    if await _names_files(context, source):
        newest = await newest_memory(engine.db)
        selection = await _read(context, agent, source, to)
        brought += [id for id in selection.ids if id > newest]
    elif to:
        raise CoterieError("to: places a new file. What is in memory stays known where it is.")
    elif source.lower() == "again":
        selection = await _again(context, agent, await scope_here(context, agent))
    else:
        now = datetime.fromtimestamp(engine.lines.clock(), await own_zone(context))
        selection = await select(engine.memory.recall, await scope_here(context, agent), agent, source, now)
    # What is placed elsewhere must not be narrowed to here by what was learned here before.
    scope = await scope_here(context, agent)
    try:
        plan = await planner.plan(agent, context.thread, scope, selection, voice=voice, fresh=bool(fresh or to))
    except CoterieError:
        await undo()
        raise

    async def proceed(now: Context) -> Reply:
        now.rights.require(Rank.OPERATOR, "train an agent")
        training = await planner.start(plan)
        return Reply(
            f"{agent.name} is studying for the LoRA v{training.version}. {now.prefix}train status shows how far."
        )

    return Confirmation(f"{plan.text}\n{START}", proceed, undo)


@command("train status", rank=Rank.OPERATOR)
async def train_status(context: Context) -> Reply:
    """Show how far training has got, or how the last one ended."""
    found, runner = await trainings_unscoped(context.engine.db), context.engine.training.runner
    if going := [runner.status(one) for one in reversed(found) if one.state == "queued"]:
        return Reply("\n".join(going))
    last = [f" The last, v{one.version}, is: {one.state}. {one.verdict}".rstrip() for one in found[:1]]
    return Reply("".join(["Nothing is being trained.", *last]))


@command("train cancel", Option("agent", "agent", required=False), rank=Rank.OPERATOR)
async def train_cancel(context: Context, agent: Agent | None = None) -> Reply:
    """Stop the training that is under way, or an agent's. The agent stays as it was."""
    async with context.engine.db.transaction() as tx:
        found = [one for one in await trainings_unscoped(tx, state="queued") if not agent or one.agent_id == agent.id]
        if found:
            await discard(tx, context.engine.jobs, found[-1], "cancelled")
    name = "".join(one.name for one in context.engine.roster.everyone if found and one.id == found[-1].agent_id)
    return Reply(f"{name}'s training is cancelled." if found else "Nothing is being trained.")
