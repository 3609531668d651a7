"""Memories with what a front end shows beside them: where they are from, and links to where they were said."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.chat.messages import posted_as
from engine.chat.threads import Place, get_thread, threads_among
from engine.documents.store import passages_among
from engine.memory.layers.claims import Successor, successors
from engine.memory.memories import Memory, origins
from engine.memory.visibility import Viewer, showable
from engine.services.base import Engine, viewer_scope

_ORIGINS_LINKED = 3


class Quote(NamedTuple):
    """A memory that the viewer may be shown."""

    memory: Memory
    place: Place
    citation: str | None
    """For a passage, its document and the place in it."""
    successor: Successor | None
    """For a fact, what has replaced it."""
    links: list[str]


async def _links(engine: Engine, viewer: Viewer, memory: Memory) -> list[str]:
    if viewer.gateway.on_host:  # it has no links, so looking for them would only take time
        return []
    db, links = engine.db, []
    own = [(memory.thread_id, memory.message_id)] if memory.message_id else []
    for thread_id, message_id in own or await origins(db, memory.id, _ORIGINS_LINKED):
        place, platform_id = (await get_thread(db, thread_id)).place, await posted_as(db, message_id)
        if platform_id and place.gateway == viewer.thread.place.gateway:
            links.append(viewer.gateway.link(place, platform_id))
    return [link for link in links if link]


async def quotes(engine: Engine, viewer: Viewer, memories: Sequence[Memory], limit: int | None = None) -> list[Quote]:
    """Return the first `limit` that the viewer may be shown, of memories that a service has read in their scope."""
    db, scope = engine.db, await viewer_scope(engine, viewer)
    shown = (await showable(db, viewer, memories))[:limit]
    derived = [memory.id for memory in shown if memory.kind]
    ended = await successors(db, scope, derived)
    cited = {one.memory.id: one.citation for one in await passages_among(db, scope, derived)}
    places = {one.id: one.place for one in await threads_among(db, {memory.thread_id for memory in shown})}
    return [
        Quote(
            memory,
            places[memory.thread_id],
            cited.get(memory.id),
            ended.get(memory.id),
            await _links(engine, viewer, memory),
        )
        for memory in shown
    ]
