"""People's goals and the agents' own, and what the agents do about them."""

from collections.abc import Sequence
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.profiles import linked_ids
from engine.chat.rights import NotAllowed
from engine.memory.layers.agent_state import Details, Goal, State, add_agent_state, goals, has_spoken_since
from engine.memory.memories import Memory, all_exist
from engine.memory.visibility import Viewer, owns_or_moderates, showable
from engine.services.base import Engine, viewer_scope
from engine.services.inner_life import visible_state

_MOST_ACTIONS = 8


class Action(NamedTuple):
    """Something that an agent has planned or done."""

    memory: Memory
    details: Details
    is_answered: bool | None
    """Whether the person whom the agent approached has written since. None if it has approached nobody."""


async def visible_goals(engine: Engine, viewer: Viewer, agent: Agent | None, **filters: object) -> list[Goal]:
    """Return the newest matching goals that the viewer may be shown, with the steps that they may."""
    found = await goals(engine.db, await viewer_scope(engine, viewer, agent), **filters)
    shown = await showable(engine.db, viewer, [one.memory for goal in found for one in (goal.stated, *goal.steps)])
    return [
        Goal(goal.stated, [step for step in goal.steps if step.memory in shown])
        for goal in found
        if goal.stated.memory in shown
    ]


async def list_goals(engine: Engine, viewer: Viewer, agent: Agent | None = None) -> list[Goal]:
    """Return the goals that are known here: the viewer's own first, and the agents' last."""
    known = await visible_goals(engine, viewer, agent, authors=await linked_ids(engine.db, viewer.person.id))
    for has_author in (True, False):
        known += [one for one in await visible_goals(engine, viewer, agent, has_author=has_author) if one not in known]
    return known


async def list_actions(engine: Engine, viewer: Viewer, agent: Agent | None, **filters: object) -> list[Action]:
    """Return the latest matching actions, newest first."""
    actions = []
    for memory, _, details in await visible_state(engine, viewer, agent, "action", _MOST_ACTIONS, **filters):
        is_answered = None
        if details.state == "done" and details.task not in ("look_up", "tool"):
            is_answered = await has_spoken_since(engine.db, memory.thread_id, memory.person_id, details.ended or 0)
        actions.append(Action(memory, details, is_answered))
    return actions


async def _find(engine: Engine, viewer: Viewer, agent: Agent | None, id: str) -> Goal | None:
    found = await visible_goals(engine, viewer, agent, id=id)
    return next((goal for goal in found if str(goal.stated.memory.id) == id), None)


async def _add_steps(
    engine: Engine, viewer: Viewer, goal: Goal, state: State, text: str, thread_ids: Sequence[int]
) -> None:
    stated = goal.stated.memory
    if not await owns_or_moderates(engine.db, viewer, stated):
        raise NotAllowed("Only whoever has that goal, or a moderator of its channel, may close or reopen it.")
    async with engine.db.transaction() as tx:
        if not await all_exist(tx, [stated.id]):
            raise CoterieError("That goal has been forgotten meanwhile.")
        for thread_id in thread_ids:
            await add_agent_state(
                tx, engine.jobs, "step", text, [stated.id], thread_id, engine.clock(),
                owner_id=goal.stated.owner_id, about=stated if stated.person_id else None,
                details=Details(state, goal_id=stated.id),
            )  # fmt: skip


async def close_goal(engine: Engine, viewer: Viewer, agent: Agent | None, id: str, state: State) -> bool:
    """Close a goal as "reached" or "given up". Return False if no open goal here has that id."""
    if not (goal := await _find(engine, viewer, agent, id)) or goal.ending:
        return False
    await _add_steps(engine, viewer, goal, state, "Closed on request.", [goal.stated.memory.thread_id])
    return True


async def reopen_goal(engine: Engine, viewer: Viewer, agent: Agent | None, id: str) -> bool:
    """Open a goal again. Return False if no closed goal here has that id."""
    if not (goal := await _find(engine, viewer, agent, id)) or not goal.ending:
        return False
    # Only where it was closed: a channel must not learn that a goal was given up in a DM.
    closed_in = [step.memory.thread_id for step in goal.closings]
    await _add_steps(engine, viewer, goal, "reopened", "Open again on request.", closed_in)
    return True
