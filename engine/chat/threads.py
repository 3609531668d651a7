"""Threads: the forum's conversations, one for each channel or DM."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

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

    @property
    def realm(self) -> str:
        """Its server, named so that no other gateway's is the same."""
        return f"{self.gateway} {self.server}"


BEGINNING = -1e18
"""A position before every message."""

Mode = Literal["mention", "natural", "round-robin"]


class Channel(BaseModel, frozen=True):
    """What has been set for a thread from the chat."""

    on: bool = True
    mode: Mode = "mention"
    isolated: bool = False
    roleplay: bool = False
    summon: bool = True
    scene: str = ""
    cast: dict[int, float] | None = None
    """Agent ids in seating order, each with the position after which it arrived. None: no cast is set."""
    muted: frozenset[int] = frozenset()
    fresh_after: float = BEGINNING
    """The working context starts after this position."""


@dataclass(frozen=True)
class Thread:
    id: int
    place: Place
    channel: Channel = field(default_factory=Channel)


def _thread(row: Row | None) -> Thread:
    assert row, "threads are never deleted"
    place = Place(row["gateway"], row["server"], row["platform_id"], row["name"], bool(row["private"]))
    return Thread(row["id"], place, Channel.model_validate_json(row["channel"]))


async def set_channel(tx: Transaction, thread: Thread, **changes: object) -> Thread:
    channel = Channel.model_validate(dict((await get_thread(tx, thread.id)).channel) | changes)
    await tx.run("UPDATE threads SET channel = ? WHERE id = ?", (channel.model_dump_json(), thread.id))
    return Thread(thread.id, thread.place, channel)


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
