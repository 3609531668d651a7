"""Having an agent study something, and following how that goes."""

import asyncio
import os
import re
from collections.abc import Sequence
from functools import partial

from commands.framework.declare import AGENT, Confirmation, Context, Option, Reply, command
from commands.framework.files import attachments
from commands.memory.documents import given_files
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.language.en.training_requests import means_this, study_request
from engine.services.training import cancel_training, discard_sources, list_trainings, plan_training, start_training

HEADING = "Models"
ORDER = 112

START = "Start the training?"


def as_command(text: str, agents: Sequence[Agent]) -> str | None:
    """Return the /train command that "Ada, study this" means. "Ada, study this and tell me more" means none."""
    name, source = study_request(text[:400]) or ("", "")
    if any(agent.name.casefold() == name.casefold() for agent in agents):
        return f"train {name} {source}"
    return None


async def _means_attached(context: Context, source: str) -> bool:
    return any(means_this(source) or source.casefold() == one.name.casefold() for one in await attachments(context))


async def _names_files(context: Context, source: str) -> bool:
    if await _means_attached(context, source):
        return True
    path = context.gateway.on_host and re.search(r"[./\\]", source) and context.path(source.strip("\"'"))
    return bool((path and await asyncio.to_thread(os.path.exists, path)) or re.match(r"(?i)<?https?://", source))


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
    engine, viewer = context.engine, context.viewer
    # People put these after the agent's name as readily as before it.
    for marker, value in re.findall(r"(?:^| )(voice|to):(\"[^\"]+\"|\S+)", source):
        voice, to = (value.strip('"'), to) if marker == "voice" else (voice, value.strip('"'))
        source = source.replace(f"{marker}:{value}", "").strip()
    source, fresh = re.subn(r"(?i)^fresh(?: |$)", "", source)
    files = None
    if await _names_files(context, source):
        files = partial(given_files, context, "" if await _means_attached(context, source) else source)
    plan, added = await plan_training(
        engine, viewer, agent, files or source, to=to or None, voice=voice, fresh=bool(fresh)
    )

    async def proceed(now: Context) -> Reply:
        training = await start_training(now.engine, now.viewer, plan)
        return Reply(
            f"{agent.name} is studying for the LoRA v{training.version}. {now.prefix}train status shows how far."
        )

    return Confirmation(f"{plan.text}\n{START}", proceed, partial(discard_sources, engine, viewer, added))


@command("train status", rank=Rank.OPERATOR)
async def train_status(context: Context) -> Reply:
    """Show how far training has got, or how the last one ended."""
    found, runner = await list_trainings(context.engine, context.viewer), context.engine.training.runner
    if going := [runner.status(one) for one in reversed(found) if one.state == "queued"]:
        return Reply("\n".join(going))
    last = [f" The last, v{one.version}, is: {one.state}. {one.verdict}".rstrip() for one in found[:1]]
    return Reply("".join(["Nothing is being trained.", *last]))


@command("train cancel", Option("agent", "agent", required=False), rank=Rank.OPERATOR)
async def train_cancel(context: Context, agent: Agent | None = None) -> Reply:
    """Stop the training that is under way, or an agent's. The agent stays as it was."""
    if not (agent_id := await cancel_training(context.engine, context.viewer, agent)):
        return Reply("Nothing is being trained.")
    name = "".join(one.name for one in context.engine.roster.everyone if one.id == agent_id)
    return Reply(f"{name}'s training is cancelled.")
