"""An agent's week, as a page."""

from commands.agents.goals import action_line, goal_line
from commands.agents.inner_life import difference
from commands.framework.declare import AGENT, Context, Reply, command
from commands.framework.formatting import day
from config.errors import counted, listed
from engine.chat.agents import Agent
from engine.memory.kinds import KINDS
from engine.services.journal import journal_since

HEADING = "Inner life"
ORDER = 92

_WEEK_SECONDS = 7 * 86400
_SHOWN = 6


@command("journal", AGENT)
async def journal(context: Context, agent: Agent) -> Reply:
    """Show what an agent has learned and done in the last seven days, and how it has changed, as far as that may be
    known here."""
    start, zone = context.engine.clock() - _WEEK_SECONDS, await context.zone()
    week = await journal_since(context.engine, context.viewer, agent, start)
    parts: dict[str, list[str]] = {"Talked about": [], "Learned": []}
    for memory in week.learned:
        rows = parts.setdefault(KINDS[memory.kind or ""].journal, [])
        if len(rows) < _SHOWN:
            rows.insert(0, f"- {' '.join(memory.text.split())}")
    spoke = [f"{counted(count, 'time')} in {place}" for place, count in week.spoke[:_SHOWN]]
    parts["Did"] = [f"- Spoke {listed(spoke, 'and')}."] * bool(spoke)
    parts["Did"] += [action_line(action, zone) for action in reversed(week.actions)]
    parts["Goals"] = [goal_line(context, goal, zone) for goal in week.goals[:_SHOWN]]
    parts["Changed"] = [f"- {new if old is None else difference(old, new)}" for old, new in week.changes[:_SHOWN]]
    lines = [line for heading, rows in parts.items() if rows for line in ("", f"**{heading}**", *rows)]
    title = f"{agent.name}'s week, since {day(start, zone)}"
    return Reply("\n".join([title, *lines]) if lines else f"{title}: nothing that can be told here.")
