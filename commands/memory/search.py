"""Adding to memory, searching it, and seeing what a reply drew on."""

from datetime import datetime

from commands.framework.declare import ANY_AGENT, Context, Option, Reply, command
from commands.memory.quoting import own_zone, quote, scope_here, showable
from config.errors import CoterieError, counted
from engine.chat.agents import Agent
from engine.chat.messages import end_of_thread, find_message, last_line
from engine.chat.profiles import linked_ids
from engine.chat.rights import Rank
from engine.chat.threads import open_thread
from engine.memory.memories import add_memory, fetch, find_note, prompt_sources
from engine.memory.shared_knowledge import find_target
from engine.retrieval.query import Query

_SHOWN = 6
_NOTES = "placed notes"


@command(
    "remember", ANY_AGENT, Option("to", "word", required=False, max_length=300, marker="to:"), Option("text", "text")
)
async def remember(context: Context, text: str, agent: Agent | None = None, to: str = "") -> Reply:
    """Have the agents remember something, or just one of them. It is known wherever this channel is heard. The
    operator can aim it instead: to:everywhere, to:server, to:#CHANNEL or to:GATEWAY[:SERVER][/CHANNEL]."""
    engine, thread, person, where = context.engine, context.thread, context.person, ""
    if to:
        context.rights.require(Rank.OPERATOR, "place knowledge elsewhere")
    owner_id = agent.id if agent else None
    async with engine.db.transaction() as tx:
        if to:
            target = await find_target(tx, engine.settings, to, thread.place, context.rights.moderated)
            thread, where = await open_thread(tx, target.annex(_NOTES)), f" {target.name}"
        memory_id = await find_note(tx, thread.id, person.id, owner_id, text) or await add_memory(
            tx, engine.jobs, "fact", thread.id, person.name, text, engine.lines.clock(),
            position=max(engine.lines.clock(), await end_of_thread(tx, thread.id) + 1e-4),
            author_id=person.id, owner_id=owner_id,
        )  # fmt: skip
    who = agent.name if agent else "The agents"
    return Reply(f"{who} will remember that{where}. To take it back, use {context.prefix}forget m{memory_id}.")


@command("recall", ANY_AGENT, Option("query", "text", max_length=1000))
async def recall(context: Context, query: str, agent: Agent | None = None) -> Reply:
    """Search what an agent can recall here. With none named, it is the first of the cast."""
    engine = context.engine
    if not (agent := agent or next(iter(engine.roster.cast(context.thread)), None)):
        raise CoterieError(f"No agent is here. Name one, as in {context.prefix}recall @Name words.")
    now = datetime.fromtimestamp(engine.lines.clock(), await own_zone(context))
    asked = Query(query, now, await linked_ids(engine.db, context.person.id), is_search=True)
    found = await engine.memory.recall.everything(await scope_here(context, agent), asked, _SHOWN * 3, hurried=True)
    if not (shown := (await showable(context, [one.memory for one in found]))[:_SHOWN]):
        return Reply(f"{agent.name} recalls nothing about that here.")
    return Reply("\n".join([f"{agent.name} recalls:", *await quote(context, shown, query)]))


@command("why")
async def why(context: Context) -> Reply:
    """Show the memories behind the last reply, or the one that you reply to, with links to where they were said."""
    db, thread_id, replied_to = context.engine.db, context.thread.id, context.incoming.reply_to
    line = await find_message(db, thread_id, replied_to) if replied_to else await last_line(db, thread_id)
    if not line or not line.agent_id:
        raise CoterieError("There is no agent's line to explain.")
    sources = await prompt_sources(db, line.id)
    # Checked again: who may hear what can have changed since it was written.
    recalled = await fetch(db, await scope_here(context, None), [id for role, id in sources if role == "recalled"])
    shown = await showable(context, sorted(recalled.values(), key=lambda memory: (memory.position, memory.id)))
    talk = counted(sum(role == "transcript" for role, _ in sources), "recent message")
    if not shown:
        return Reply(f"{line.speaker} had {talk} in view, and no memory that can be shown here.")
    return Reply("\n".join([f"{line.speaker} had {talk} in view, and recalled:", *await quote(context, shown)]))
