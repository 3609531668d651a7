"""Looking into an agent: its thoughts, its views of others, and its sense of self."""

from collections.abc import Sequence

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.memory.layers.agent_state import AgentStateEntry, read_state, roll_back_self, selves
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import Kind, fetch
from engine.memory.visibility import Viewer, showable
from engine.services.base import Engine, viewer_scope
from engine.services.quotes import Quote, quotes


async def visible_state(
    engine: Engine, viewer: Viewer, agent: Agent | None, kind: Kind, limit: int = -1, **filters: object
) -> list[AgentStateEntry]:
    """Return those of the newest `limit` matching entries that the viewer may be shown, newest first."""
    found = await read_state(engine.db, await viewer_scope(engine, viewer, agent), kind, limit, **filters)
    shown = await showable(engine.db, viewer, [one.memory for one in found])
    return [one for one in found if one.memory in shown]


async def thoughts(engine: Engine, viewer: Viewer, agent: Agent, kind: Kind, limit: int) -> list[Quote]:
    """Return the agent's latest entries of the kind "thought" or "view", newest first. A view names whom it is of."""
    viewer.rights.require(Rank.MODERATOR, "see an agent's thoughts")
    viewer.require_private()
    named = [
        one.memory._replace(speaker=other.name) if (other := engine.roster.get(one.details.other_id)) else one.memory
        for one in await visible_state(engine, viewer, agent, kind, limit * 5)  # some may be hidden
    ]
    return await quotes(engine, viewer, named, limit)


async def sense_of_self(engine: Engine, viewer: Viewer, agent: Agent, limit: int) -> tuple[list[Quote], list[Quote]]:
    """Return how the agent sees itself in each thread that is visible here, and the conversations behind the first."""
    db, scope = engine.db, await viewer_scope(engine, viewer, agent)
    if not (shown := await quotes(engine, viewer, [one.memory for one in await selves(db, scope)], limit)):
        return [], []
    behind = await fetch(db, scope, (await origin_ids(db, [shown[0].memory.id])).get(shown[0].memory.id, ()))
    return shown, await quotes(engine, viewer, sorted(one for one in behind.values() if one.kind == "conversation"))


async def threads_with_self(engine: Engine, viewer: Viewer, agent: Agent) -> set[int]:
    """Return the ids of the threads in the viewer's scope where the agent has formed a sense of self."""
    return {one.memory.thread_id for one in await visible_state(engine, viewer, None, "self", owner_id=agent.id)}


async def self_versions(engine: Engine, viewer: Viewer, agent: Agent) -> list[AgentStateEntry]:
    """Return every version of the agent's sense of self in the viewer's thread, newest first."""
    return await visible_state(engine, viewer, agent, "self", thread_id=viewer.thread.id)


def _find(viewer: Viewer, versions: Sequence[AgentStateEntry], version: str) -> int:
    ids = [str(one.memory.id) for one in versions]
    if (wanted := version.lower().removeprefix("m")) not in ids:
        prefix = viewer.gateway.command_prefix
        raise CoterieError(f"There is no version {version} here. {prefix}self AGENT history lists them.")
    return ids.index(wanted)


def _standing(versions: Sequence[AgentStateEntry]) -> list[int]:
    """Return the indexes of the versions that have not been undone."""
    return [number for number, one in enumerate(versions) if not one.details.state]


async def self_change(engine: Engine, viewer: Viewer, agent: Agent, version: str = "") -> tuple[str, AgentStateEntry]:
    """Return the text that came before a version, by default the present one, and that version. There must be one."""
    versions = await self_versions(engine, viewer, agent)
    number = _find(viewer, versions, version) if version else next(iter(_standing(versions)), 0)
    return next((versions[older].memory.text for older in _standing(versions) if older > number), ""), versions[number]


async def roll_back(engine: Engine, viewer: Viewer, agent: Agent, version: str = "") -> str:
    """Go back to a version, or by one. Return its text, which is empty if only the written character is left."""
    viewer.rights.require(Rank.MODERATOR, "roll an agent back")
    versions = await self_versions(engine, viewer, agent)
    number = _find(viewer, versions, version) if version else next(iter(_standing(versions)[1:]), len(versions))
    async with engine.db.transaction() as tx:
        await roll_back_self(tx, versions, number)
    return versions[number].memory.text if number < len(versions) else ""
