"""What an agent has learned and done lately, and how it has changed."""

from typing import NamedTuple

from engine.chat.agents import Agent
from engine.memory.layers.agent_state import Goal
from engine.memory.memories import Memory
from engine.memory.visibility import Viewer, showable
from engine.reflection.reports import learned_since, spoke_since
from engine.services.base import Engine, viewer_scope
from engine.services.goals import Action, list_actions, visible_goals
from engine.services.inner_life import visible_state


class Journal(NamedTuple):
    """An agent's record of some period. Memories, actions and goals are newest first."""

    learned: list[Memory]
    spoke: list[tuple[str, int]]
    """Each place, with how often the agent spoke there."""
    actions: list[Action]
    goals: list[Goal]
    changes: list[tuple[str | None, str]]
    """For each thread in which its sense of self changed: the text before, if there was one, and the text now."""


async def journal_since(engine: Engine, viewer: Viewer, agent: Agent, start: float) -> Journal:
    """Return the agent's journal from that time on, as far as the viewer may be shown it."""
    db, scope = engine.db, await viewer_scope(engine, viewer, agent)
    goals = await visible_goals(engine, viewer, agent)
    versions = [one.memory for one in reversed(await visible_state(engine, viewer, agent, "self", 200, state=""))]
    before = {one.thread_id: one.text for one in versions if one.time <= start}
    latest = {one.thread_id: one.text for one in versions if one.time > start}
    return Journal(
        await showable(db, viewer, await learned_since(db, scope, start)),
        await spoke_since(db, scope, agent.id, start),
        await list_actions(engine, viewer, agent, active_after=start),
        [goal for goal in goals if max(one.memory.time for one in (goal.stated, *goal.steps)) > start],
        [(before.get(thread_id), text) for thread_id, text in latest.items()],
    )
