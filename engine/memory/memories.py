"""The one table that holds every layer, and the sources that tie its rows together."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Literal

from engine.chat.messages import Message
from engine.memory.indexing import queue_indexing
from engine.memory.keywords import searchable
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

SourceRole = Literal["origin", "recalled", "transcript"]


@dataclass(frozen=True)
class Memory:
    id: int
    layer: str
    thread_id: int
    speaker: str
    text: str
    time: float
    position: float
    message_id: int | None
    platform_id: str | None
    person_id: int | None
    agent_id: int | None


SELECT_MEMORIES = """SELECT memories.id, layer, memories.thread_id, memories.speaker, memories.text, memories.time,
    memories.position, message_id, platform_id, person_id, agent_id
    FROM memories LEFT JOIN messages ON messages.id = message_id"""


async def remember_message(
    tx: Transaction, jobs: Jobs, message: Message, sources: Iterable[tuple[SourceRole, int]] = ()
) -> int:
    memory_id: int = await tx.value(
        """INSERT INTO memories (layer, thread_id, message_id, speaker, text, time, position)
           VALUES ('episodic', ?, ?, ?, ?, ?, ?) RETURNING id""",
        (message.thread_id, message.id, message.speaker, message.text, message.time, message.position),
    )
    await make_searchable(tx, jobs, memory_id, f"{message.speaker}: {message.text}")
    if sources:
        await tx.run(
            """INSERT OR IGNORE INTO sources (memory_id, source_id, role)
               SELECT ?, memories.id, json_extract(value, '$[0]') FROM json_each(?)
               JOIN memories ON memories.id = json_extract(value, '$[1]')""",
            (memory_id, json.dumps(list(sources))),
        )
    return memory_id


async def make_searchable(tx: Transaction, jobs: Jobs, memory_id: int, text: str) -> None:
    """Keywords find it as soon as this commits, and vectors once the indexing job has run."""
    await tx.run("INSERT INTO keywords (rowid, terms) VALUES (?, ?)", (memory_id, searchable(text)))
    await queue_indexing(tx, jobs, memory_id)


async def fetch(db: Reader, scope: Scope, ids: Collection[int]) -> dict[int, Memory]:
    """Those of `ids` that exist and are in scope. This has the last word over any index."""
    rows = await db.all(
        f"{SELECT_MEMORIES} WHERE memories.id IN (SELECT value FROM json_each(:ids)) AND {IN_SCOPE}",
        {**scope.parameters, "ids": json.dumps(list(ids))},
    )
    return {row["id"]: Memory(**dict(row)) for row in rows}


async def memory_of(db: Reader, scope: Scope, message_id: int) -> Memory | None:
    row = await db.one(
        f"{SELECT_MEMORIES} WHERE message_id = :id AND {IN_SCOPE}", {**scope.parameters, "id": message_id}
    )
    return Memory(**dict(row)) if row else None


async def recent_talk(db: Reader, scope: Scope, limit: int) -> list[Memory]:
    """The newest messages of the scope's own thread that its agent knows, oldest first."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer = 'episodic' AND {IN_SCOPE}
            ORDER BY memories.position DESC, message_id DESC LIMIT :limit""",
        {**scope.parameters, "limit": limit},
    )
    return [Memory(**dict(row)) for row in reversed(rows)]


async def neighbours(db: Reader, ids: Collection[int], seconds: float) -> list[tuple[int, int, int]]:
    """For each message, those up to two places away and within `seconds`: (its id, theirs, the offset)."""
    sides = " UNION ALL ".join(
        f"""SELECT own.id, (
                SELECT id FROM memories WHERE thread_id = own.thread_id AND layer = 'episodic'
                AND position BETWEEN own.position - {0 if offset > 0 else ":seconds"}
                                 AND own.position + {":seconds" if offset > 0 else 0}
                AND (position != own.position OR message_id {">" if offset > 0 else "<"} own.message_id)
                ORDER BY position {order}, message_id {order} LIMIT 1 OFFSET {abs(offset) - 1}
            ), {offset} FROM own"""
        for offset, order in ((-2, "DESC"), (-1, "DESC"), (1, "ASC"), (2, "ASC"))
    )
    rows = await db.all(
        f"""WITH own AS (SELECT id, thread_id, position, message_id FROM memories
                         WHERE id IN (SELECT value FROM json_each(:ids)) AND layer = 'episodic') {sides}""",
        {"ids": json.dumps(list(ids)), "seconds": seconds},
    )
    return [(own, other, offset) for own, other, offset in rows if other is not None]


async def prompt_threads(db: Reader, message_id: int) -> set[int]:
    """The threads of everything that was in a reply's prompt."""
    rows = await db.all(
        """SELECT DISTINCT source.thread_id FROM memories JOIN sources ON memory_id = memories.id
           JOIN memories AS source ON source.id = source_id WHERE memories.message_id = ?""",
        (message_id,),
    )
    return {row[0] for row in rows}
