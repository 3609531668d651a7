"""Listing, closing and reopening goals."""

from datetime import tzinfo

from commands.framework.declare import ANY_AGENT, Context, Option, Reply, command
from commands.framework.formatting import day
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.memory.layers.agent_state import Goal
from engine.services.goals import Action, close_goal, list_actions, list_goals, reopen_goal

HEADING = "Inner life"
ORDER = 91

_OPEN_SHOWN = 16
_CLOSED_SHOWN = 4
_TASKS = {"follow_up": "Follow up with {}", "check_in": "Ask {} about a goal", "look_up": "Look up for {}"}


def goal_line(context: Context, goal: Goal, zone: tzinfo) -> str:
    """Return one line with a goal's id, whose it is, and its latest step."""
    stated, agent = goal.stated.memory, context.engine.roster.get(goal.stated.owner_id)
    last = "".join(
        f" {step.details.state.capitalize()} on {day(step.memory.time, zone)}: {step.memory.text}"
        for step in goal.steps[-1:]
    )
    who = agent.name if agent else stated.speaker
    return " ".join(f"- m{stated.id} ({day(stated.time, zone)}) {who}: {stated.text}{last}".split())


def action_line(action: Action, zone: tzinfo) -> str:
    """Return one line that says what an agent has planned or done, and what came of it."""
    memory, details = action.memory, action.details
    if details.task == "tool":
        return f"- m{memory.id} ({day(memory.time, zone)}) For {memory.speaker}: {details.outcome or memory.text}"
    outcome = f"Planned for {day(details.due, zone)}."
    if details.outcome:
        outcome = f"{details.outcome} ({day(details.ended, zone)})"
    if action.is_answered is not None:
        outcome += " They have written since." if action.is_answered else " No answer yet."
    task = _TASKS[details.task or ""].format(memory.speaker)
    return " ".join(f'- m{memory.id} {task}: "{memory.text}" {outcome}'.split())


@command(
    "goals",
    ANY_AGENT,
    Option("action", "word", required=False, choices=("done", "drop", "reopen")),
    Option("id", "word", required=False, max_length=20),
)
async def goals(context: Context, agent: Agent | None = None, action: str = "", id: str = "") -> Reply:
    """List people's goals, the agents' own, and what the agents mean to do or have done about them. done or drop closes
    one of yours by its id, and reopen opens one that was closed by mistake."""
    engine, viewer, id = context.engine, context.viewer, id.lower().removeprefix("m")
    if action == "reopen":
        if not await reopen_goal(engine, viewer, agent, id):
            raise CoterieError(f"Give the id of a closed goal, as {context.prefix}goals lists them.")
        return Reply("That goal is open again.")
    if action:
        if not await close_goal(engine, viewer, agent, id, "reached" if action == "done" else "given up"):
            raise CoterieError(f"Give the id of an open goal, as {context.prefix}goals lists them.")
        return Reply("That goal is closed.")
    known, zone = await list_goals(engine, viewer, agent), await context.zone()
    # The last to be closed come first, so that the id of one that was closed by mistake is among the few shown.
    closed = sorted((goal for goal in known if goal.ending), key=lambda goal: -goal.steps[-1].memory.id)
    groups = {
        "Open goals:": [goal_line(context, goal, zone) for goal in known if not goal.ending][:_OPEN_SHOWN],
        "Closed:": [goal_line(context, goal, zone) for goal in closed[:_CLOSED_SHOWN]],
        "Actions:": [action_line(one, zone) for one in await list_actions(engine, viewer, agent, except_task="tool")],
    }
    lines = [line for heading, rows in groups.items() if rows for line in (heading, *rows)]
    return Reply("\n".join(lines) or "No goal is known here. Reflection notes those that people state.")
