"""Which memories a person may be shown.

A `Scope` decides what an agent may use in a thread. Some of that, such as a briefing or a thought, is still hidden from
most of the people there. This module is that second rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.chat.gateway import Gateway
from engine.chat.people import Person
from engine.chat.profiles import linked_ids
from engine.chat.rights import NotAllowed, Rank, Rights
from engine.chat.threads import Thread, get_thread
from engine.memory.kinds import KINDS
from engine.memory.layers.briefings import briefers
from engine.memory.memories import Memory
from engine.storage.database import Reader


@dataclass(frozen=True, kw_only=True)
class Viewer:
    """A person who asks to see or change something, and the thread that they ask from."""

    person: Person
    rights: Rights
    is_private: bool
    """True if nobody else sees the request or its answer."""
    thread: Thread
    gateway: Gateway
    threads: frozenset[int] | None = None
    """The threads to look in, if not just those that are visible in `thread`, as for the operator's dashboard."""

    def require_private(self) -> None:
        """Raise `NotAllowed` if anyone else would see the answer."""
        if not self.is_private:
            raise NotAllowed("That can only be done in private.")


def _is_private(memory: Memory) -> bool:
    if spec := KINDS.get(memory.kind or ""):
        return spec.visibility == "private"
    return memory.layer == "self"  # a superseded one no longer says whether it was a view


async def showable(db: Reader, viewer: Viewer, memories: Sequence[Memory]) -> list[Memory]:
    """Return those of the memories that the viewer may be shown. They must already be in the viewer's scope.

    A briefing, and whatever derives from one, is shown only in private, to its author or a moderator. A private kind,
    such as a thought, is shown only in private, to the person whom it is about or a moderator of its thread.
    """
    given_by = await briefers(db, [memory.id for memory in memories])
    own = await linked_ids(db, viewer.person.id)
    is_moderator = viewer.rights.allows(Rank.MODERATOR)  # a briefing is in scope in its own thread only
    return [
        memory
        for memory in memories
        if memory.id not in given_by or (viewer.is_private and (is_moderator or given_by[memory.id] <= own))
        if not _is_private(memory) or (viewer.is_private and await owns_or_moderates(db, viewer, memory))
    ]


async def owns_or_moderates(db: Reader, viewer: Viewer, memory: Memory) -> bool:
    """Return True if the memory is the viewer's own, under any linked id, or from a thread that they moderate."""
    if memory.person_id in await linked_ids(db, viewer.person.id):
        return True
    if memory.thread_id == viewer.thread.id:
        return viewer.rights.allows(Rank.MODERATOR)
    return viewer.rights.moderates((await get_thread(db, memory.thread_id)).place)
