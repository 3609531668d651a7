"""Briefings: secrets that a moderator gives to one agent for one thread."""

from collections.abc import Collection

from engine.chat.agents import Agent
from engine.chat.people import Person
from engine.memory.memories import AMONG_IDS, SELECT_MEMORIES, Memory, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

BRIEFED = "Your secret"
"""The text that is stored as a briefing's speaker."""


async def brief(tx: Transaction, jobs: Jobs, thread_id: int, agent: Agent, by: Person, text: str, time: float) -> None:
    """Store a briefing from the moderator `by`, which only this agent can recall, and only in this thread."""
    await add_memory(
        tx, jobs, "fact", thread_id, BRIEFED, text, time, author_id=by.id, owner_id=agent.id, briefing=True
    )


async def briefings(db: Reader, scope: Scope, limit: int) -> list[Memory]:
    """Return the briefings in scope that were given for the scope's own thread, newest first."""
    return await db.records(
        Memory,
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer = 'fact' AND briefed_by IS NOT NULL
            AND {IN_SCOPE} ORDER BY memories.id DESC LIMIT :limit""",
        {**scope.parameters, "limit": limit},
    )


async def briefing_ids(db: Reader, agent: Agent, thread_id: int | None = None) -> list[int]:
    """Return the ids of an agent's briefings in one thread, or in all."""
    return await db.column(
        """SELECT id FROM memories WHERE layer = 'fact' AND owner_id = :agent AND briefed_by IS NOT NULL
           AND thread_id IN (SELECT id FROM threads WHERE id = coalesce(:thread, id))""",
        {"agent": agent.id, "thread": thread_id},
    )


async def briefers(db: Reader, ids: Collection[int]) -> dict[int, set[int]]:
    """Map each of `ids` that is a briefing, or is derived from briefings, to the ids of the people who gave them."""
    rows = await db.all(
        f"""SELECT id, briefed_by FROM memories WHERE id {AMONG_IDS} AND briefed_by IS NOT NULL UNION
            SELECT memory_id, briefed_by FROM sources JOIN memories ON id = source_id
            WHERE memory_id {AMONG_IDS} AND role = 'origin' AND briefed_by IS NOT NULL""",
        with_ids(ids),
    )
    found: dict[int, set[int]] = {}
    for memory_id, person_id in rows:
        found.setdefault(memory_id, set()).add(person_id)
    return found
