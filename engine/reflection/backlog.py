"""Counts the work that reflection has left. It counts in SQL, because a long history is thousands of jobs."""

import json
from collections.abc import Collection
from typing import NamedTuple

from engine.reflection.context import LANES
from engine.reflection.store import UNUSABLE
from engine.storage.database import Reader

Threads = Collection[int] | None
"""The ids of the threads to include, or None for all of them."""

_THREAD = "json_extract(ids, '$.thread')"
_OURS = f"lane GLOB '{LANES}*' AND (:threads IS NULL OR {_THREAD} IN (SELECT value FROM json_each(:threads)))"


class Waiting(NamedTuple):
    """The number of queued jobs of one kind in one lane and thread."""

    lane: str
    kind: str
    thread_id: int
    jobs: int


class Failed(NamedTuple):
    """A reflection job that has been set aside, with the reason."""

    key: str
    kind: str
    thread_id: int
    reason: str


class Lost(NamedTuple):
    """How many messages the model wrote nothing usable about, and how many of its notes failed the checks."""

    messages: int
    notes: int


def _chosen(threads: Threads) -> dict[str, str | None]:
    return {"threads": None if threads is None else json.dumps(list(threads))}


async def waiting(db: Reader, threads: Threads = None) -> list[Waiting]:
    """Count the queued reflection jobs by lane, kind and thread."""
    sql = f"SELECT lane, kind, {_THREAD}, count(*) FROM jobs WHERE set_aside = 0 AND {_OURS} GROUP BY 1, 2, 3"
    return await db.records(Waiting, sql, _chosen(threads))


async def failed(db: Reader, threads: Threads = None) -> list[Failed]:
    """Return the reflection jobs that have been set aside, oldest first."""
    sql = f"""SELECT key, kind, {_THREAD}, coalesce(failure, 'Coterie stopped during it.') FROM jobs
              WHERE set_aside = 1 AND {_OURS} ORDER BY id"""
    return await db.records(Failed, sql, _chosen(threads))


async def is_queued(db: Reader, lane: str, kinds: Collection[str], thread_id: int) -> bool:
    """Return True if a job of one of these kinds is queued for the thread in this lane."""
    sql = """SELECT 1 FROM json_each(?1) CROSS JOIN jobs WHERE lane = ?3 AND NOT set_aside
             AND jobs.key >= value || ':' || ?2 || ':' AND jobs.key < value || ':' || ?2 || ';' LIMIT 1"""
    return await db.one(sql, (json.dumps(list(kinds)), thread_id, lane)) is not None


async def unread(db: Reader) -> dict[int, tuple[int, float]]:
    """Map each thread's id to its count of messages in no conversation yet, and the last one's position."""
    sql = "SELECT thread_id, count(*), max(position) FROM talk WHERE conversation_id IS NULL GROUP BY thread_id"
    return {thread_id: (count, last) for thread_id, count, last in await db.all(sql)}


async def to_remake(db: Reader) -> set[int]:
    """Return the ids of the threads with forgotten derived memories that should be rebuilt."""
    return set(await db.column("SELECT DISTINCT thread_id FROM to_remake CROSS JOIN memories ON id = source_id"))


async def with_pending_work(db: Reader, kind: str, threads: Threads) -> set[int]:
    """Return the ids of the threads that have pending work for this kind of job."""
    rows = await db.all("SELECT DISTINCT thread_id FROM pending_work WHERE job = ?", (kind,))
    return {row[0] for row in rows if threads is None or row[0] in threads}


async def is_unread(db: Reader, conversation_id: int) -> bool:
    """Return True if the model has still to read one of a conversation's messages."""
    return await db.one("SELECT 1 FROM talk WHERE conversation_id = ? AND act IS NULL", (conversation_id,)) is not None


async def lost(db: Reader, threads: Threads) -> Lost:
    """Count what the model's mistakes have cost in these threads."""
    [(messages, notes)] = await db.all(
        f"""SELECT total(act IS '{UNUSABLE}'), total(rejected) FROM talk
            WHERE :threads IS NULL OR thread_id IN (SELECT value FROM json_each(:threads))""",
        _chosen(threads),
    )
    return Lost(int(messages), int(notes))
