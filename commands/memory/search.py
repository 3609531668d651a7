"""Adding to memory, searching it, and seeing what a reply drew on."""

from commands.framework.declare import ANY_AGENT, Context, Option, Reply, command
from commands.framework.formatting import quote_lines
from config.errors import CoterieError, counted
from engine.chat.agents import Agent
from engine.services import memories

HEADING = "Memory"
ORDER = 50

_SHOWN = 6
_NOTES_IN_MIND = 8  # about what the smallest budget for profiles holds


@command(
    "remember", ANY_AGENT, Option("to", "word", required=False, max_length=300, marker="to:"), Option("text", "text")
)
async def remember(context: Context, text: str, agent: Agent | None = None, to: str = "") -> Reply:
    """Have the agents remember something, or just one of them. It is known wherever this channel is visible. The
    operator can aim it instead: to:everywhere, to:server, to:#CHANNEL or to:GATEWAY[:SERVER][/CHANNEL]."""
    memory_id, target = await memories.remember(context.engine, context.viewer, text, agent, to or None)
    who, where = agent.name if agent else "The agents", f" {target.name}" if target else ""
    text = f"{who} will remember that{where}. To take it back, use {context.prefix}forget m{memory_id}."
    if not target and await memories.note_count(context.engine, context.viewer) > _NOTES_IN_MIND:
        text += (
            f" Older notes may now come up only when they fit the talk. {context.prefix}pin keeps one always in mind."
        )
    return Reply(text)


@command("recall", ANY_AGENT, Option("query", "text", max_length=1000))
async def recall(context: Context, query: str, agent: Agent | None = None) -> Reply:
    """Search what an agent can recall here. With none named, it is the first of the cast."""
    if not (agent := agent or next(iter(context.engine.roster.cast(context.thread)), None)):
        raise CoterieError(f"No agent is here. Name one, as in {context.prefix}recall @Name words.")
    if not (found := await memories.recall(context.engine, context.viewer, agent, query, _SHOWN)):
        return Reply(f"{agent.name} recalls nothing about that here.")
    return Reply("\n".join([f"{agent.name} recalls:", *await quote_lines(context, found, query)]))


@command("why")
async def why(context: Context) -> Reply:
    """Show the memories behind the last reply, or the one that you reply to, with links to where they were said."""
    line, in_view, recalled = await memories.why(context.engine, context.viewer, context.incoming.reply_to)
    opening = f"{line.speaker} had {counted(in_view, 'recent message')} in view, and"
    if not recalled:
        return Reply(f"{opening} no memory that can be shown here.")
    return Reply("\n".join([f"{opening} recalled:", *await quote_lines(context, recalled)]))
