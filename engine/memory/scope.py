"""The rule for which memories may be used where. It is enforced in SQL, so no model is asked to keep a secret."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from engine.chat.agents import Agent, Roster
from engine.chat.casts import cast_arrivals
from engine.chat.gateway import Gateway
from engine.chat.profiles import linked_ids
from engine.chat.threads import BEGINNING, Thread, dms_of, threads_of
from engine.memory.shared_knowledge import EVERYWHERE, knowledge_threads, server_key, thread_key
from engine.storage.database import Reader

DOCUMENTS = 2**23
"""Adding this to a partition's number gives the partition that holds documents of the same thread and owner."""
IN_SCOPE = f"""(
    memories.partition & ~{DOCUMENTS} IN (SELECT value FROM json_each(:partitions))
    AND memories.position > coalesce(json_extract(:late, '$."' || (memories.partition & ~{DOCUMENTS}) || '"'), -1e18)
    AND NOT EXISTS (
        SELECT 1 FROM sources JOIN memories AS origin ON origin.id = sources.source_id
        WHERE sources.memory_id = memories.id AND sources.role = 'origin'
        AND (origin.thread_id NOT IN (SELECT value FROM json_each(:visible))
             OR (origin.briefed_by IS NOT NULL
                 AND origin.partition & ~{DOCUMENTS} NOT IN (SELECT value FROM json_each(:partitions))))))"""
"""An SQL condition on `memories` that holds for those in scope. Bind `Scope.parameters`."""


def partition(thread_id: int, owner_id: int | None = None, *, briefing: bool = False) -> int:
    """Return the number that encodes a memory's thread and owner, and whether it is a briefing.

    Apart from its position and its origins, these are all that decide whether the memory is in a scope.
    """
    return thread_id * 2**24 + (owner_id or 0) * 2 + briefing


@dataclass(frozen=True)
class Scope:
    """The memories that may be used for one turn or command in the thread `thread_id`."""

    agent_ids: frozenset[int]
    """The agents whose own memories are included."""
    thread_id: int
    visible_threads: frozenset[int]
    """The ids of the threads that are visible in this one."""
    known: Mapping[int, float]
    """The visible threads whose shared memories are included, each with the position after which they are."""
    partition_offset: int = 0
    """The offset of the partitions that an index searches: 0 for chat, or `DOCUMENTS` for documents."""

    @cached_property
    def documents(self) -> "Scope":
        """The same scope, for searching documents instead of chat."""
        return replace(self, partition_offset=DOCUMENTS)

    @cached_property
    def partitions(self) -> dict[int, float]:
        """What indexes filter on: each partition, with the position after which its memories are in scope."""
        own = [partition(thread_id, agent_id) for thread_id in self.visible_threads for agent_id in self.agent_ids]
        own += [partition(self.thread_id, agent_id, briefing=True) for agent_id in self.agent_ids]
        found = dict.fromkeys(own, BEGINNING) | {partition(thread_id): after for thread_id, after in self.known.items()}
        return (
            {number + self.partition_offset: after for number, after in found.items()}
            if self.partition_offset
            else found
        )

    @cached_property
    def late(self) -> dict[int, float]:
        """The partitions that are in scope only after some position, as when an agent joined a role-play late."""
        return {number: after for number, after in self.partitions.items() if after > BEGINNING}

    @cached_property
    def parameters(self) -> Mapping[str, int | str]:
        """The SQL parameters that `IN_SCOPE` needs, and `:here` for the thread's id."""
        return {
            "here": self.thread_id,
            "visible": json.dumps(sorted(self.visible_threads)),
            "partitions": json.dumps([number - self.partition_offset for number in self.partitions]),
            "late": json.dumps({number - self.partition_offset: after for number, after in self.late.items()}),
        }


async def _visible_threads(db: Reader, gateway: Gateway | None, thread: Thread) -> list[Thread]:
    """Return the threads that are visible in `thread`, including itself."""
    if thread.channel.isolated:
        return [thread]
    place = thread.place
    listed = await gateway.visible_places(place) if gateway else ()
    others = await threads_of(db, place.gateway, None if place.private else place.server, listed)
    if thread.partner_id and len(ids := await linked_ids(db, thread.partner_id)) > 1:
        others += await dms_of(db, ids)
    # A DM is never visible in a shared channel, even one with the same readers, because more may join later.
    return [*(one for one in others if not one.channel.isolated and (place.private or not one.place.private)), thread]


async def make_scope(db: Reader, roster: Roster, gateway: Gateway | None, thread: Thread, agent: Agent | None) -> Scope:
    """Return an agent's scope in a thread.

    With no agent, it covers every agent's memories that are visible there. Never use that scope for a prompt.
    """
    visible = await _visible_threads(db, gateway, thread)
    known = {}
    for one in visible:
        if (arrival := cast_arrivals(roster, one).get(agent.id) if agent else BEGINNING) is not None:
            known[one.id] = arrival if one.channel.roleplay else BEGINNING
    targets = {thread_key(one) for one in visible if one.id in known}
    if not thread.channel.isolated:
        shared = [one.place for one in visible if not one.place.private]
        targets |= {EVERYWHERE, *(server_key(place.gateway, place.server) for place in shared)}
    known |= {knowledge.id: BEGINNING for knowledge in await knowledge_threads(db, targets)}
    agents = [agent] if agent else roster.everyone
    return Scope(
        frozenset(one.id for one in agents), thread.id, frozenset([*(one.id for one in visible), *known]), known
    )
