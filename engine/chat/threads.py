"""Threads: the forum's conversations, one for each channel or DM."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from config.text import storable
from engine.storage.database import Reader, Row, Transaction


@dataclass(frozen=True)
class Place:
    """A channel or DM, as its gateway knows it."""

    gateway: str
    server: str
    platform_id: str
    name: str
    private: bool = False


@dataclass(frozen=True)
class Thread:
    id: int
    place: Place


def _thread(row: Row | None) -> Thread:
    assert row, "threads are never deleted"
    place = Place(row["gateway"], row["server"], row["platform_id"], row["name"], bool(row["private"]))
    return Thread(row["id"], place)


async def open_thread(tx: Transaction, place: Place) -> Thread:
    row = await tx.one(
        """INSERT INTO threads (gateway, server, platform_id, name, private) VALUES (?, ?, ?, ?, ?)
           ON CONFLICT DO UPDATE SET name = excluded.name RETURNING *""",
        (place.gateway, place.server, place.platform_id, storable(place.name), place.private),
    )
    return _thread(row)


async def get_thread(db: Reader, thread_id: int) -> Thread:
    return _thread(await db.one("SELECT * FROM threads WHERE id = ?", (thread_id,)))


async def threads_of(
    db: Reader, gateway: str, server: str, platform_ids: Collection[str] | None = None
) -> list[Thread]:
    rows = await db.all(
        """SELECT * FROM threads WHERE gateway = :gateway AND server = :server
           AND (:ids IS NULL OR platform_id IN (SELECT value FROM json_each(:ids)))""",
        {
            "gateway": gateway,
            "server": server,
            "ids": None if platform_ids is None else json.dumps(list(platform_ids)),
        },
    )
    return [_thread(row) for row in rows]
