"""Who may know what. Every read of memory takes a `Scope`; no prompt is ever asked to keep a secret."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from engine.chat.agents import Agent, Roster
from engine.chat.casts import seats
from engine.chat.gateway import Gateway
from engine.chat.profiles import linked_ids
from engine.chat.threads import BEGINNING, Thread, dms_of, threads_of
from engine.memory.shared_knowledge import EVERYWHERE, annexes, server_key, thread_key
from engine.storage.database import Reader

DOCUMENTS = 2**23
"""Added to a partition's number, it gives the partition beside it, on which documents stand."""
IN_SCOPE = f"""(
    memories.partition & ~{DOCUMENTS} IN (SELECT value FROM json_each(:partitions))
    AND memories.position > coalesce(json_extract(:late, '$."' || (memories.partition & ~{DOCUMENTS}) || '"'), -1e18)
    AND NOT EXISTS (
        SELECT 1 FROM sources JOIN memories AS origin ON origin.id = sources.source_id
        WHERE sources.memory_id = memories.id AND sources.role = 'origin'
        AND (origin.thread_id NOT IN (SELECT value FROM json_each(:audible))
             OR (origin.briefed_by IS NOT NULL
                 AND origin.partition & ~{DOCUMENTS} NOT IN (SELECT value FROM json_each(:partitions))))))"""
"""The rule as an SQL condition on `memories`. Bind `Scope.parameters`."""


def partition(thread_id: int, owner_id: int | None = None, *, briefing: bool = False) -> int:
    """One number for all that decides who may know a memory, but its position and its origins."""
    return thread_id * 2**24 + (owner_id or 0) * 2 + briefing


@dataclass(frozen=True)
class Scope:
    agent_ids: frozenset[int]
    """Whose own memories it covers."""
    thread_id: int
    audible: frozenset[int]
    """The threads that everyone here may hear."""
    known: Mapping[int, float]
    """Those of them whose group memory it covers, each with the position after which it does."""
    side: int = 0
    """Which partitions an index is to search: those of talk, or with `DOCUMENTS`, those beside them."""

    @cached_property
    def documents(self) -> "Scope":
        return replace(self, side=DOCUMENTS)

    @cached_property
    def partitions(self) -> dict[int, float]:
        """What indexes filter on: each partition, with the position after which its memories are in scope."""
        own = [partition(thread_id, agent_id) for thread_id in self.audible for agent_id in self.agent_ids]
        own += [partition(self.thread_id, agent_id, briefing=True) for agent_id in self.agent_ids]
        found = dict.fromkeys(own, BEGINNING) | {partition(thread_id): after for thread_id, after in self.known.items()}
        return {number + self.side: after for number, after in found.items()} if self.side else found

    @cached_property
    def late(self) -> dict[int, float]:
        """The partitions that are not known from their beginning."""
        return {number: after for number, after in self.partitions.items() if after > BEGINNING}

    @cached_property
    def parameters(self) -> Mapping[str, int | str]:
        return {
            "here": self.thread_id,
            "audible": json.dumps(sorted(self.audible)),
            "partitions": json.dumps([number - self.side for number in self.partitions]),
            "late": json.dumps({number - self.side: after for number, after in self.late.items()}),
        }


async def _heard(db: Reader, gateway: Gateway | None, thread: Thread) -> list[Thread]:
    if thread.channel.isolated:
        return [thread]
    place = thread.place
    listed = await gateway.audible(place) if gateway else ()
    others = await threads_of(db, place.gateway, None if place.private else place.server, listed)
    if thread.partner_id and len(ids := await linked_ids(db, thread.partner_id)) > 1:
        others += await dms_of(db, ids)
    # A DM informs no shared place even while the same people read both: more can join that place later.
    return [*(one for one in others if not one.channel.isolated and (place.private or not one.place.private)), thread]


async def make_scope(db: Reader, roster: Roster, gateway: Gateway | None, thread: Thread, agent: Agent | None) -> Scope:
    """With no agent, it is all that the people here may hear: for finding what to forget, and never for a prompt."""
    heard = await _heard(db, gateway, thread)
    known = {}
    for one in heard:
        if (arrival := seats(roster, one).get(agent.id) if agent else BEGINNING) is not None:
            known[one.id] = arrival if one.channel.roleplay else BEGINNING
    targets = {thread_key(one) for one in heard if one.id in known}
    if not thread.channel.isolated:
        shared = [one.place for one in heard if not one.place.private]
        targets |= {EVERYWHERE, *(server_key(place.gateway, place.server) for place in shared)}
    known |= {annex.id: BEGINNING for annex in await annexes(db, targets)}
    agents = [agent] if agent else roster.everyone
    return Scope(frozenset(one.id for one in agents), thread.id, frozenset([*(one.id for one in heard), *known]), known)
