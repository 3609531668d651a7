"""The changes to agents that reach into memory: joining a cast, leaving it, and being deleted."""

from dataclasses import replace

from config.errors import CoterieError
from engine.chat import casts, terminal
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.chat.threads import BEGINNING, Thread, open_thread, set_channel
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


async def trial_thread(engine: Engine, viewer: Viewer, agent: Agent) -> Thread:
    """Return an isolated terminal channel in which the agent is alone, for trying it out."""
    viewer.rights.require(Rank.OPERATOR, "open a trial chat")
    place = replace(terminal.channel(f"trial-{agent.key}"), name=f"Trial with {agent.name}")
    if agent not in engine.roster.available(place):
        raise CoterieError(f"{agent.name} was made on another server, and can be tried only there.")
    async with engine.db.transaction() as tx:
        return await set_channel(tx, await open_thread(tx, place), isolated=True, cast={agent.id: BEGINNING})


async def delete_agent(engine: Engine, viewer: Viewer, agent: Agent) -> None:
    """Delete the agent with its briefings and its inner life. What it said stays."""
    viewer.rights.require_editor(agent)
    viewer.rights.require(Rank.MODERATOR, "delete an agent", beyond_thread=True)
    await engine.roster.delete(agent)
    async with engine.db.transaction() as tx:
        ids = [*await briefing_ids(tx, agent), *await owned(tx, agent.id)]
        await engine.memory.forgetting.forget(tx, ids, with_leaked_replies=False)
