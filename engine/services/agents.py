"""The changes to agents that reach into memory: joining a cast, leaving it, and being deleted."""

from engine.chat import casts
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.memory.layers.agent_state import owned
from engine.memory.layers.briefings import briefing_ids
from engine.memory.visibility import Viewer
from engine.services.base import Engine


async def invite_agent(engine: Engine, viewer: Viewer, agent: Agent, greeting: str = "") -> None:
    """Add the agent to the cast of the viewer's thread, and post its greeting if there is one."""
    viewer.rights.require(Rank.MODERATOR, "invite an agent")
    async with engine.db.transaction() as tx:
        await casts.admit(tx, engine.roster, viewer.thread, agent)
        await engine.lines.greet(tx, viewer.thread.id, agent, viewer.person, greeting)
        await engine.importers.catch_ups.queue_offer(tx, viewer.thread, agent)


async def dismiss_agent(engine: Engine, viewer: Viewer, agent: Agent) -> None:
    """Take the agent out of the cast of the viewer's thread, so that it no longer recalls what was said there."""
    viewer.rights.require(Rank.MODERATOR, "dismiss an agent")
    async with engine.db.transaction() as tx:
        await casts.dismiss(tx, engine.roster, viewer.thread, agent)


async def delete_agent(engine: Engine, viewer: Viewer, agent: Agent) -> None:
    """Delete the agent with its briefings and its inner life. What it said stays."""
    viewer.rights.require_editor(agent)
    viewer.rights.require(Rank.MODERATOR, "delete an agent", beyond_thread=True)
    await engine.roster.delete(agent)
    async with engine.db.transaction() as tx:
        ids = [*await briefing_ids(tx, agent), *await owned(tx, agent.id)]
        await engine.memory.forgetting.forget(tx, ids, with_leaked_replies=False)
