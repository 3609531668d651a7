"""Looking into an agent: its thoughts and its sense of self."""

import difflib

from commands.framework.declare import AGENT, Context, Option, Reply, command
from commands.framework.formatting import day, quote_lines
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.memory.memories import Kind
from engine.services import inner_life

HEADING = "Inner life"
ORDER = 90

_SHOWN = 8


def difference(old: str, new: str) -> str:
    """Return the new text in Markdown, with removed words struck out and added words in bold."""
    before, after, parts = old.split(), new.split(), []
    for change, start, end, new_start, new_end in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        gone, come = " ".join(before[start:end]), " ".join(after[new_start:new_end])
        parts += [gone] if change == "equal" else [f"~~{gone}~~"] * bool(gone) + [f"**{come}**"] * bool(come)
    return " ".join(parts)


@command("thoughts", AGENT, rank=Rank.MODERATOR, confidential=True)
async def thoughts(context: Context, agent: Agent) -> Reply:
    """Show an agent's latest private thoughts and its views of others, from the places that you moderate. On
    Matrix, send this in a DM."""
    lines = []
    headings: dict[Kind, str] = {"thought": "thought", "view": "sees the others like this"}
    for kind, heading in headings.items():
        if found := await inner_life.thoughts(context.engine, context.viewer, agent, kind, _SHOWN):
            lines += [f"{agent.name} {heading}:", *await quote_lines(context, found[::-1], links=False)]
    return Reply("\n".join(lines) or f"{agent.name} has had no thought that can be shown here.")


async def _present_self(context: Context, agent: Agent) -> Reply:
    found, sources = await inner_life.sense_of_self(context.engine, context.viewer, agent, _SHOWN)
    if not found:
        return Reply(f"{agent.name} is just as written. Reflection adds to that, from the conversations here.")
    zone, lines = await context.zone(), [f"{agent.name}'s written character stays as it is. On top of it:"]
    lines += [f"- m{one.memory.id} ({day(one.memory.time, zone)}, {one.place.name}) {one.memory.text}" for one in found]
    return Reply("\n".join([*lines, f"m{found[0].memory.id} comes from:", *await quote_lines(context, sources)]))


@command(
    "self",
    AGENT,
    Option("action", "word", required=False, choices=("history", "diff", "rollback")),
    Option("version", "word", required=False, max_length=20),
)
async def self_(context: Context, agent: Agent, action: str = "", version: str = "") -> Reply:
    """Show how an agent has come to see itself, and from what. history lists this channel's versions, and diff
    shows what one changed. A moderator can rollback to a version, or by one."""
    engine, viewer, zone = context.engine, context.viewer, await context.zone()
    if not (action and (versions := await inner_life.self_versions(engine, viewer, agent))):
        return await _present_self(context, agent)
    if action == "history":
        rows = [(one.memory, ", undone" * bool(one.details.state)) for one in versions[:_SHOWN]]
        return Reply("\n".join(f"- m{one.id} ({day(one.time, zone)}{mark}) {one.text}" for one, mark in reversed(rows)))
    if action == "diff":
        before, chosen = await inner_life.self_change(engine, viewer, agent, version)
        return Reply(f"m{chosen.memory.id}: {difference(before, chosen.memory.text)}")
    text = await inner_life.roll_back(engine, viewer, agent, version)
    return Reply(f"Here, {agent.name} is back to {f'this: {text}' if text else 'the written character.'}")
