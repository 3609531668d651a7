"""Who may know what. Every read of memory takes a `Scope`; no prompt is ever asked to keep a secret."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from engine.chat.agents import Agent, Roster
from engine.chat.casts import seats
from engine.chat.gateway import Gateway
from engine.chat.threads import BEGINNING, Thread, threads_of
from engine.storage.database import Reader

IN_SCOPE = """(
    memories.thread_id IN (SELECT value FROM json_each(:audible))
    AND (memories.owner_id = :agent OR (
        memories.owner_id IS NULL AND memories.position > json_extract(:known, '$."' || memories.thread_id || '"')))
    AND (memories.briefed_by IS NULL OR memories.thread_id = :here)
    AND NOT EXISTS (
        SELECT 1 FROM sources JOIN memories AS origin ON origin.id = sources.source_id
        WHERE sources.memory_id = memories.id AND sources.role = 'origin'
        AND origin.thread_id NOT IN (SELECT value FROM json_each(:audible))))"""
"""The rule as an SQL condition on `memories`. Bind `Scope.parameters`."""


@dataclass(frozen=True)
class Scope:
    agent_id: int
    thread_id: int
    audible: frozenset[int]
    """The threads that everyone here may hear."""
    known: Mapping[int, float]
    """Those of them whose group memory the agent knows, each with the position after which it does."""

    @property
    def parameters(self) -> dict[str, int | str]:
        return {
            "agent": self.agent_id,
            "here": self.thread_id,
            "audible": json.dumps(sorted(self.audible)),
            "known": json.dumps(dict(self.known)),
        }


async def make_scope(db: Reader, roster: Roster, gateway: Gateway | None, thread: Thread, agent: Agent) -> Scope:
    place = thread.place
    listed = await gateway.audible(place) if gateway and not thread.channel.isolated else ()
    others = await threads_of(db, place.gateway, None if place.private else place.server, listed)
    # A DM informs no shared place even while the same people read both: more can join that place later.
    audible = [other for other in others if not other.channel.isolated and (place.private or not other.place.private)]
    known = {}
    for heard in [*audible, thread]:
        if (arrival := seats(roster, heard).get(agent.id)) is not None:
            known[heard.id] = arrival if heard.channel.roleplay else BEGINNING
    return Scope(agent.id, thread.id, frozenset([thread.id, *(heard.id for heard in audible)]), known)
