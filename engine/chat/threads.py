"""Threads and their settings. A thread is any place with its own transcript, such as a channel or a DM."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace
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
    parent: str | None = None
    """For a platform's thread, the platform id of the channel that it is in."""

    @property
    def realm(self) -> str:
        """A name for its server that is unique across gateways."""
        return f"{self.gateway} {self.server}"


BEGINNING = -1e18
"""A position before every message."""

_WITHOUT_TEXTS = "json_remove(channel, '$.scene', '$.note', '$.style', '$.options')"
_INHERITED_SETTINGS = ("on", "isolated", "retention_days")

Mode = Literal["mention", "natural", "round-robin"]
Length = Literal["", "short", "medium", "long"]


class ReplyOptions(BaseModel, frozen=True):
    """What an API client has asked of the replies in its conversation."""

    sampling: dict[str, int | float] = {}
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()


class Channel(BaseModel, frozen=True):
    """The settings that people have made for a thread with commands."""

    on: bool = True
    mode: Mode = "mention"
    isolated: bool = False
    roleplay: bool = False
    summon: bool = True
    proxies: bool = False
    speak_first: bool = False
    scene: str = ""
    note: str = ""
    """The author's note."""
    style: str = ""
    length: Length = ""
    options: ReplyOptions = ReplyOptions()
    cast: dict[int, float] | None = None
    """The agents' ids in speaking order, each with the position after which it joined. None if no cast is set."""
    muted: frozenset[int] = frozenset()
    fresh_after: float = BEGINNING
    """The transcript in the prompt starts after this position."""
    retention_days: int = 0
    """Messages older than this many days are forgotten. 0 keeps them all."""

    def has_expired(self, time: float, now: float) -> bool:
        """Return True if a message from that time is older than the retention period."""
        return 0 < self.retention_days * 86400 < now - time


@dataclass(frozen=True)
class Thread:
    """A stored place, with its id and settings."""

    id: int
    place: Place
    channel: Channel = field(default_factory=Channel)
    partner_id: int | None = None
    """The id of the person whose DM this is, if it is one."""


def _thread(row: Row | None) -> Thread:
    assert row, "threads are never deleted"
    place = Place(row["gateway"], row["server"], row["platform_id"], row["name"], bool(row["private"]), row["parent"])
    return Thread(row["id"], place, Channel.model_validate_json(row["channel"]), row["partner_id"])


async def set_channel(tx: Transaction, thread: Thread, **changes: object) -> Thread:
    """Change a thread's settings and return the updated thread. Some changes also apply to a channel's threads."""
    channel = Channel.model_validate(dict((await get_thread(tx, thread.id)).channel) | changes)
    await tx.run("UPDATE threads SET channel = ? WHERE id = ?", (channel.model_dump_json(), thread.id))
    if inherited := {key: changes[key] for key in _INHERITED_SETTINGS if key in changes}:
        for child in await threads_of(tx, thread.place.gateway, thread.place.server):
            if child.place.parent == thread.place.platform_id:
                await set_channel(tx, child, **inherited)
    return replace(thread, channel=channel)


async def open_thread(tx: Transaction, place: Place) -> Thread:
    """Return the thread for a place, creating it if necessary. A new platform thread copies its channel's settings."""
    values = vars(place) | {"name": storable(place.name)}
    # Read first: rewriting an unchanged row would add pages to the write-ahead log for every message.
    row = await tx.one(
        """SELECT * FROM threads
           WHERE gateway = :gateway AND server = :server AND platform_id = :platform_id AND name = :name""",
        values,
    ) or await tx.one(
        """INSERT INTO threads (gateway, server, platform_id, name, private, parent, channel)
           VALUES (:gateway, :server, :platform_id, :name, :private, :parent, coalesce((
               SELECT json_remove(channel, '$.fresh_after') FROM threads
               WHERE gateway = :gateway AND server = :server AND platform_id = :parent), '{}'))
           ON CONFLICT DO UPDATE SET name = excluded.name RETURNING *""",
        values,
    )
    return _thread(row)


async def note_partner(tx: Transaction, thread: Thread, person_id: int) -> Thread:
    """Record the person as the owner of a DM that has none yet, and return the updated thread."""
    if not thread.place.private or thread.partner_id:
        return thread
    await tx.run("UPDATE threads SET partner_id = ? WHERE id = ?", (person_id, thread.id))
    return replace(thread, partner_id=person_id)


async def dms_of(db: Reader, people: Collection[int]) -> list[Thread]:
    """Return the DM threads of these people."""
    sql = "SELECT * FROM threads WHERE partner_id IN (SELECT value FROM json_each(?))"
    return [_thread(row) for row in await db.all(sql, (json.dumps(list(people)),))]


async def with_parent(db: Reader, thread: Thread) -> list[int]:
    """Return the id of the thread, and that of the channel which it is in, if it is a platform's thread."""
    place = thread.place
    parents = await threads_of(db, place.gateway, place.server, [place.parent]) if place.parent else []
    return [thread.id, *(one.id for one in parents)]


async def threads_among(db: Reader, ids: Collection[int]) -> list[Thread]:
    """Return the threads with these ids, by gateway and name."""
    sql = "SELECT * FROM threads WHERE id IN (SELECT value FROM json_each(?)) ORDER BY gateway, server, private, name"
    return [_thread(row) for row in await db.all(sql, (json.dumps(list(ids)),))]


async def threads_outside_dms(db: Reader, people: Collection[int]) -> list[int]:
    """Return the ids of all threads, except for the DMs of others than these people."""
    sql = "SELECT id FROM threads WHERE NOT private OR partner_id IN (SELECT value FROM json_each(?))"
    return await db.column(sql, (json.dumps(list(people)),))


async def clear_scenes(tx: Transaction, ids: Collection[int]) -> None:
    """Remove the scene, the note and the style that have been set for each of these threads."""
    await tx.run_many(f"UPDATE threads SET channel = {_WITHOUT_TEXTS} WHERE id = ?", [(id,) for id in ids])


async def anonymise_dms(tx: Transaction, people: Collection[int]) -> None:
    """Remove the name and the scene of these people's DMs."""
    sql = f"UPDATE threads SET name = 'a DM', channel = {_WITHOUT_TEXTS} WHERE partner_id = ?"
    await tx.run_many(sql, [(id,) for id in people])


async def move_threads(tx: Transaction, gateway: str, server: str, old: str, new: str) -> None:
    """Change a channel's platform id, also in its threads, whose ids begin with that id and a space."""
    await tx.run(
        """UPDATE OR IGNORE threads
           SET platform_id = replace(platform_id, :old, :new), parent = replace(parent, :old, :new)
           WHERE gateway = :gateway AND server = :server AND instr(platform_id || ' ', :old || ' ') = 1""",
        {"gateway": gateway, "server": server, "old": old, "new": new},
    )


async def get_thread(db: Reader, thread_id: int) -> Thread:
    """Return the thread with this id, which must exist."""
    return _thread(await db.one("SELECT * FROM threads WHERE id = ?", (thread_id,)))


async def all_threads(db: Reader) -> list[Thread]:
    """Return every thread, oldest first."""
    return [_thread(row) for row in await db.all("SELECT * FROM threads ORDER BY id")]


async def threads_of(
    db: Reader, gateway: str, server: str | None, platform_ids: Collection[str] | None = None
) -> list[Thread]:
    """Return a gateway's threads, limited to one server and to these platform ids where they are given."""
    rows = await db.all(
        """SELECT * FROM threads WHERE gateway = :gateway AND server = coalesce(:server, server)
           AND (:ids IS NULL OR platform_id IN (SELECT value FROM json_each(:ids)))""",
        {"gateway": gateway, "server": server, "ids": None if platform_ids is None else json.dumps(list(platform_ids))},
    )
    return [_thread(row) for row in rows]
