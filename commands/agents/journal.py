"""An agent's week, as a page."""

from commands.agents.inner_life import action_line, actions, difference, goal_line, on
from commands.framework.declare import AGENT, Context, Reply, command
from commands.memory.quoting import own_zone, scope_here
from config.errors import counted, listed
from engine.chat.agents import Agent
from engine.memory.layers.agent_state import goals, read_state
from engine.reflection.reports import learned_since, spoke_since

_WEEK_SECONDS = 7 * 86400
_SHOWN = 6


@command("journal", AGENT)
async def journal(context: Context, agent: Agent) -> Reply:
    """Show what an agent has learned and done in the last seven days, and how it has changed, as far as that may be
    known here."""
    db, scope, zone = context.engine.db, await scope_here(context, agent), await own_zone(context)
    start = context.engine.lines.clock() - _WEEK_SECONDS
    learned = await learned_since(db, scope, start)
    parts = {
        heading: [f"- {' '.join(one.text.split())}" for one in learned if one.kind in kinds][:_SHOWN][::-1]
        for heading, kinds in (("Talked about", ("conversation",)), ("Learned", ("fact", "lesson", "theme")))
    }
    spoke = [f"{counted(count, 'time')} in {place}" for place, count in await spoke_since(db, scope, agent.id, start)]
    done = await actions(context, scope, active_after=start)
    parts["Did"] = [f"- Spoke {listed(spoke[:_SHOWN], 'and')}."] * bool(spoke)
    parts["Did"] += [await action_line(context, action, zone) for action in reversed(done)]
    moved = [
        goal for goal in await goals(db, scope) if max(one.memory.time for one in (goal.stated, *goal.steps)) > start
    ]
    parts["Goals"] = [goal_line(context, goal, zone) for goal in moved[:_SHOWN]]
    versions = [one.memory for one in await read_state(db, scope, "self", 200, state="")]
    latest = {one.thread_id: one for one in reversed(versions) if one.time > start}
    before = {one.thread_id: one.text for one in reversed(versions) if one.time <= start}
    parts["Changed"] = [
        f"- {difference(before[id], one.text) if id in before else one.text}" for id, one in latest.items()
    ][:_SHOWN]
    lines = [line for heading, rows in parts.items() if rows for line in ("", f"**{heading}**", *rows)]
    title = f"{agent.name}'s week, since {on(start, zone)}"
    return Reply("\n".join([title, *lines]) if lines else f"{title}: nothing that can be told here.")
