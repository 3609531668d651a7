"""Briefings: telling one agent something that nobody else learns. With no channels named, they are for this thread."""

from collections.abc import Sequence

from engine.chat.agents import Agent
from engine.chat.rights import NotAllowed, Rank
from engine.chat.threads import Place, Thread, open_thread
from engine.memory.layers.briefings import brief, briefing_ids, briefings
from engine.memory.memories import Memory
from engine.memory.scope import make_scope
from engine.memory.visibility import Viewer
from engine.services.base import Engine
from engine.storage.database import Transaction

_LISTED = 50


async def moderated_threads(tx: Transaction, viewer: Viewer, channels: Sequence[Place]) -> list[Thread]:
    """Return the threads of these channels, or else the viewer's own. The viewer must moderate every one named."""
    if not {(one.realm, one.platform_id) for one in channels} <= {
        (one.realm, one.platform_id) for one in viewer.rights.moderated
    }:
        raise NotAllowed("You no longer moderate all of those channels, so nothing was changed.")
    return [await open_thread(tx, place) for place in channels] or [viewer.thread]


async def add_briefing(
    engine: Engine, viewer: Viewer, agent: Agent, channels: Sequence[Place], text: str
) -> list[Thread]:
    """Brief the agent, and return the threads in which it now knows that."""
    viewer.rights.require(Rank.MODERATOR, "brief an agent")
    viewer.require_private()
    async with engine.db.transaction() as tx:
        threads = await moderated_threads(tx, viewer, channels)
        for thread in threads:
            await brief(tx, engine.jobs, thread.id, agent, viewer.person, text, engine.clock())
    return threads


async def list_briefings(
    engine: Engine, viewer: Viewer, agent: Agent, channels: Sequence[Place] = ()
) -> list[tuple[Place, Memory]]:
    """Return the agent's latest briefings, oldest first, each with its channel."""
    viewer.rights.require(Rank.MODERATOR, "see briefings")
    viewer.require_private()
    async with engine.db.transaction() as tx:
        return [
            (thread.place, briefing)
            for thread in await moderated_threads(tx, viewer, channels)
            for briefing in reversed(
                await briefings(tx, await make_scope(tx, engine.roster, None, thread, agent), _LISTED)
            )
        ]


async def erase_briefings(engine: Engine, viewer: Viewer, agent: Agent, channels: Sequence[Place] = ()) -> int:
    """Make the agent forget its briefings, and return how many there were."""
    viewer.rights.require(Rank.MODERATOR, "erase briefings")
    async with engine.db.transaction() as tx:
        threads = await moderated_threads(tx, viewer, channels)
        ids = [id for thread in threads for id in await briefing_ids(tx, agent, thread.id)]
        await engine.memory.forgetting.forget(tx, ids, with_leaked_replies=False)  # what it has said in play stays said
    return len(ids)
