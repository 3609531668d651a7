"""Briefings: what a moderator has told one agent alone, for one thread."""

from engine.chat.agents import Agent
from engine.chat.people import Person
from engine.memory.memories import SELECT_MEMORIES, Memory, make_searchable
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs


async def brief(tx: Transaction, jobs: Jobs, thread_id: int, agent: Agent, by: Person, text: str, time: float) -> None:
    memory_id = await tx.value(
        """INSERT INTO memories (layer, thread_id, owner_id, briefed_by, speaker, text, time, position)
           VALUES ('fact', ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        (thread_id, agent.id, by.id, "Your secret", text, time, time),
    )
    await make_searchable(tx, jobs, memory_id, text)


async def briefings(db: Reader, scope: Scope, limit: int) -> list[Memory]:
    """Newest first."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer = 'fact' AND briefed_by IS NOT NULL
            AND {IN_SCOPE} ORDER BY memories.id DESC LIMIT :limit""",
        {**scope.parameters, "limit": limit},
    )
    return [Memory(**dict(row)) for row in rows]


async def forget_briefings(tx: Transaction, agent: Agent, thread_id: int | None = None) -> int:
    """In one thread, or in all. Returns how many there were."""
    rows = await tx.all(
        """DELETE FROM memories WHERE owner_id = :agent AND briefed_by IS NOT NULL
           AND (:thread IS NULL OR thread_id = :thread) RETURNING id""",
        {"agent": agent.id, "thread": thread_id},
    )
    return len(rows)
