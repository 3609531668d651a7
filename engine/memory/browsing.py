"""Listing memories by person, agent, thread, layer and date, newest first.

Each listing reads the end of a few index ranges, so that it takes no longer in a large record than in a small one.
"""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import NamedTuple

from engine.memory.kinds import KINDS
from engine.memory.memories import AMONG_IDS, MEMORY_TABLES, Memory, with_ids
from engine.memory.scope import Scope
from engine.storage.database import Reader

LAYERS = tuple(dict.fromkeys(["episodic", *(spec.layer for spec in KINDS.values())]))
Cursor = tuple[float, int]
"""A memory's position and id. A page has what comes before it."""
END: Cursor = 1e18, 0


@dataclass(frozen=True)
class Filters:
    """What to list. None matches everything."""

    person_id: int | None = None
    agent_id: int | None = None
    thread_id: int | None = None
    layer: str | None = None
    since: float = -1e18
    before: Cursor = END


class Writer(NamedTuple):
    """A person, with the name and the time of their latest message in scope."""

    id: int
    name: str
    gateway: str
    time: float


_THREADS = "(SELECT value FROM json_each(:threads))"
_IN_RANGE = "{0}.position BETWEEN :since AND :position AND ({0}.position < :position OR memories.id < :id)"
_MATCHES = """memories.thread_id IN {threads} AND layer IN (SELECT value FROM json_each(:layers))
    AND (:person_id IS NULL OR author_id = :person_id) AND (:agent_id IS NULL OR :agent_id IN (owner_id, agent_id))"""


def _ends(ranges: str, condition: str) -> str:
    """Return a query for the newest memories in each of several index ranges, which `ranges` lists."""
    return f"""SELECT own.id, own.position FROM {ranges} CROSS JOIN memories AS own WHERE own.id IN (
        SELECT id FROM memories WHERE {condition} AND layer = layers.value AND {_IN_RANGE.format("memories")}
        ORDER BY position DESC, id DESC LIMIT :limit)"""


async def newest(
    db: Reader, scope: Scope, filters: Filters, limit: int, among: Collection[int] | None = None
) -> list[tuple[int, float]]:
    """Return the ids and positions of the newest matches in the scope's threads. The caller has to `fetch` them."""
    layers = "json_each(:layers) AS layers"
    if among is not None:
        sql = f"""SELECT memories.id, memories.position FROM {MEMORY_TABLES} WHERE memories.id {AMONG_IDS}
                  AND {_MATCHES.format(threads=_THREADS).replace("memories.thread_id", "+memories.thread_id")}
                  AND {_IN_RANGE.format("memories")}"""
    elif filters.person_id:
        own = " AND owner_id = :agent_id" * bool(filters.agent_id)
        sql = _ends(layers, f"author_id = :person_id AND +thread_id IN {_THREADS}{own}")
    elif filters.agent_id:
        sql = f"""{_ends(layers, f"owner_id = :agent_id AND +thread_id IN {_THREADS}")} UNION ALL SELECT * FROM (
            SELECT memories.id, memories.position FROM messages CROSS JOIN memories ON message_id = messages.id
            WHERE agent_id = :agent_id AND coalesce(:layer, 'episodic') = 'episodic'
            AND +messages.thread_id IN {_THREADS} AND {_IN_RANGE.format("messages")}
            ORDER BY messages.position DESC, messages.id DESC LIMIT :limit)"""
    else:
        sql = _ends(f"json_each(:threads) AS threads CROSS JOIN {layers}", "thread_id = threads.value")
    threads = [id for id in scope.visible_threads if filters.thread_id in (None, id)]
    values = asdict(filters) | with_ids(among or ()) | dict(zip(("position", "id"), filters.before, strict=True))
    values |= {"threads": json.dumps(threads), "layers": json.dumps([filters.layer] if filters.layer else LAYERS)}
    rows = await db.all(f"{sql} ORDER BY 2 DESC, 1 DESC LIMIT :limit", values | {"limit": limit})
    return [(id, position) for id, position in rows]


async def ids_around(db: Reader, said: Memory, count: int) -> list[int]:
    """Return the ids of a message and of up to `count` on each side of it. The caller has to `fetch` them."""
    side = """SELECT * FROM (SELECT id FROM memories WHERE thread_id = ?1 AND layer = 'episodic' AND position {} ?2
              ORDER BY position {} LIMIT ?3)"""
    sql = f"{side.format('<', 'DESC')} UNION {side.format('>', 'ASC')}"
    return [said.id, *await db.column(sql, (said.thread_id, said.position, count))]


async def linked_ids_of(db: Reader, memory_id: int, limit: int) -> tuple[list[int], list[int], list[int]]:
    """Return the ids of a memory's origins, of what was derived from it, and of the replies that recalled it."""
    sql = "SELECT {} FROM sources WHERE {} = ? AND role = ? ORDER BY 1 DESC LIMIT ?"
    down, up = sql.format("source_id", "memory_id"), sql.format("memory_id", "source_id")
    return (
        await db.column(down, (memory_id, "origin", limit)),
        await db.column(up, (memory_id, "origin", limit)),
        await db.column(up, (memory_id, "recalled", limit)),
    )


async def writers(db: Reader, scope: Scope, person_id: int | None = None) -> list[Writer]:
    """Return everyone who has written in the scope's threads, or just one person, the latest first."""
    # In a role-play, a message may be under a character's name.
    name = "iif((SELECT json_extract(channel, '$.roleplay') FROM threads WHERE id = thread_id), people.name, speaker)"
    sql = f"""SELECT people.id, {name}, gateway, time FROM people CROSS JOIN memories ON memories.id = (
                  SELECT id FROM memories WHERE author_id = people.id AND layer = 'episodic'
                  AND +thread_id IN {_THREADS} ORDER BY position DESC LIMIT 1)
              {"WHERE people.id = :person" * bool(person_id)} ORDER BY time DESC"""
    return await db.records(Writer, sql, {"threads": json.dumps([*scope.visible_threads]), "person": person_id})
