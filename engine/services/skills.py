"""Listing, saving and removing skills."""

from collections.abc import Sequence

from engine.chat.rights import NotAllowed
from engine.memory.memories import fetch
from engine.memory.visibility import Viewer, owns_or_moderates, showable
from engine.services.base import Engine, viewer_scope
from engine.tools.builtin.skills.store import Draft, Skill, add_skill, versions_in


async def list_skills(engine: Engine, viewer: Viewer) -> list[Skill]:
    """Return every version of every skill that the viewer may be shown. The last of each name is the one in use."""
    scope = await viewer_scope(engine, viewer)
    known = await versions_in(engine.db, scope)
    memories = await fetch(engine.db, scope, [skill.id for skill in known])
    shown = {memory.id for memory in await showable(engine.db, viewer, list(memories.values()))}
    return [skill for skill in known if skill.id in shown]


async def _may_change(engine: Engine, viewer: Viewer, skill: Skill) -> bool:
    memory = (await fetch(engine.db, await viewer_scope(engine, viewer), [skill.id])).get(skill.id)
    return memory is not None and await owns_or_moderates(engine.db, viewer, memory)


async def require_may_change(engine: Engine, viewer: Viewer, skill: Skill) -> None:
    """Raise `NotAllowed` unless the viewer taught the skill or moderates its channel."""
    if not await _may_change(engine, viewer, skill):
        raise NotAllowed("Only whoever taught a skill, or a moderator of its channel, may change it.")


async def save_skill(engine: Engine, viewer: Viewer, draft: Draft) -> int:
    """Save a new skill, or the next version of the one with that name. Return the version's number."""
    if old := {skill.name: skill for skill in await list_skills(engine, viewer)}.get(draft.name):
        await require_may_change(engine, viewer, old)
    async with engine.db.transaction() as tx:
        return await add_skill(tx, engine.jobs, draft, viewer.thread, viewer.person, engine.clock(), old)


async def remove_skill(engine: Engine, viewer: Viewer, versions: Sequence[Skill]) -> int:
    """Forget those versions of a skill that the viewer may change, which must include the last. Return how many."""
    await require_may_change(engine, viewer, versions[-1])
    ids = [one.id for one in versions if await _may_change(engine, viewer, one)]
    async with engine.db.transaction() as tx:
        await engine.memory.forgetting.forget(tx, ids, with_leaked_replies=False, remake=False)
    return len(ids)
