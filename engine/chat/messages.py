"""Storing and reading the messages of threads."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from config.text import storable
from engine.chat.agents import Agent
from engine.chat.people import Person
from engine.chat.threads import BEGINNING, Place
from engine.storage.bulk import bulk_insert
from engine.storage.database import Reader, Row, Transaction

MAX_MESSAGE_CHARACTERS = 32_000
COTERIE = "[Coterie]"
"""The speaker name of Coterie's own announcements. No person or agent can have brackets in their name."""
FOREIGN = "import:"
"""The prefix of an imported message's id, if that is no id on the platform of the thread that holds it."""
_STEP = 0.001  # a live message's position is at least half of this after the previous one's


class Message(NamedTuple):
    """A stored message. The fields are in the order of the table's columns."""

    id: int
    thread_id: int
    platform_id: str | None
    person_id: int | None
    agent_id: int | None
    speaker: str
    text: str
    time: float
    position: float
    reply_to: int | None
    round_id: int | None


def _message(row: Row) -> Message:
    return Message._make(row)


async def mark_seen(tx: Transaction, thread_id: int, platform_id: str) -> bool:
    """Mark a platform id as seen, and return True if it is new. Platforms repeat events after a restart."""
    sql = "INSERT INTO seen VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    return await tx.one(sql, (thread_id, platform_id)) is not None


async def was_seen(db: Reader, place: Place, platform_id: str) -> bool:
    """Return True if the message with this platform id has already been seen in that place."""
    sql = """SELECT 1 FROM seen JOIN threads ON threads.id = thread_id
             WHERE gateway = ? AND server = ? AND threads.platform_id = ? AND seen.platform_id = ?"""
    return await db.one(sql, (place.gateway, place.server, place.platform_id, platform_id)) is not None


async def was_dropped(db: Reader, place: Place, platform_id: str) -> bool:
    """Return True if another thread on the server saw this message but lacks it. It may have been forgotten."""
    row = await db.one(
        """SELECT 1 FROM threads CROSS JOIN seen ON thread_id = threads.id AND seen.platform_id = :id
           WHERE gateway = :gateway AND server = :server AND threads.platform_id != :here
           AND NOT EXISTS (SELECT 1 FROM messages WHERE thread_id = threads.id AND platform_id = :id)""",
        {"gateway": place.gateway, "server": place.server, "here": place.platform_id, "id": platform_id},
    )
    return row is not None


async def add_message(
    tx: Transaction,
    thread_id: int,
    speaker: Person | Agent | None,
    text: str,
    time: float,
    *,
    platform_id: str | None = None,
    reply_to: int | None = None,
    round_id: int | None = None,
) -> Message:
    """Store and return a message. With no speaker, it is Coterie's own announcement.

    It goes last in the thread, whatever its sender's clock says.
    """
    position = max(time, await end_of_thread(tx, thread_id) + _STEP / 2)
    person_id, agent_id = (None, speaker.id) if isinstance(speaker, Agent) else (speaker and speaker.id, None)
    name = speaker.name if speaker else COTERIE
    row = await tx.one(
        """INSERT INTO messages
           (thread_id, platform_id, person_id, agent_id, speaker, text, time, position, reply_to, round_id)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *""",
        (thread_id, platform_id, person_id, agent_id, name, storable(text), time, position, reply_to, round_id),
    )
    assert row
    return _message(row)


async def add_past_messages(
    tx: Transaction, rows: Sequence[tuple[int, str, int | None, int | None, str, str, float, float]]
) -> int:
    """Store many messages, and mark them as seen. Return the first id; the others follow in order.

    Each has a thread, a platform id that is new there, a person, an agent, a speaker's name, a text, a time and a
    position.
    """
    newest: int = await tx.value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'messages'")
    insert = "INSERT INTO messages (thread_id, platform_id, person_id, agent_id, speaker, text, time, position)"
    for sql, groups in bulk_insert(insert, rows):
        await tx.run_many(sql, groups)
    await tx.run("INSERT INTO seen SELECT thread_id, platform_id FROM messages WHERE id > ?", (newest,))
    return newest + 1


async def link_replies(tx: Transaction, replies: Iterable[tuple[int, str]]) -> None:
    """Record what messages reply to, given the id of each and the platform id of its target, if that is stored."""
    await tx.run_many(
        """UPDATE messages SET reply_to = (
               SELECT id FROM messages AS target WHERE target.thread_id = messages.thread_id AND platform_id = ?2)
           WHERE id = ?1""",
        replies,
    )


async def seen_among(db: Reader, thread_id: int, platform_ids: Collection[str]) -> dict[str, str | None]:
    """Map each of these ids that the thread has seen to its message's text, or to None if that is not stored."""
    rows = await db.all(
        """SELECT value, text FROM json_each(?1) CROSS JOIN seen ON seen.thread_id = ?2 AND seen.platform_id = value
           LEFT JOIN messages ON messages.thread_id = ?2 AND messages.platform_id = value""",
        (json.dumps(list(platform_ids)), thread_id),
    )
    return {row[0]: row[1] for row in rows}


async def mark_unseen(tx: Transaction, message_ids: Collection[int]) -> None:
    """Take these messages' platform ids out of those seen, so that they can be imported again once deleted."""
    await tx.run(
        """DELETE FROM seen WHERE (thread_id, platform_id) IN (
               SELECT thread_id, platform_id FROM messages WHERE id IN (SELECT value FROM json_each(?)))""",
        (json.dumps(list(message_ids)),),
    )


async def set_text(tx: Transaction, message_id: int, text: str) -> None:
    """Replace the text of a message that has been edited."""
    await tx.run("UPDATE messages SET text = ? WHERE id = ?", (text, message_id))


async def delete_messages(tx: Transaction, ids: Collection[int]) -> None:
    """Delete messages as a part of forgetting them. Their platform ids stay among those seen."""
    await tx.run_many("DELETE FROM messages WHERE id = ?", [(id,) for id in ids])


async def get_message(db: Reader, message_id: int) -> Message | None:
    """Return the message with this id, or None."""
    row = await db.one("SELECT * FROM messages WHERE id = ?", (message_id,))
    return _message(row) if row else None


async def find_message(db: Reader, thread_id: int, platform_id: str) -> Message | None:
    """Return the thread's message with this platform id, which may be the id of one part of a long reply."""
    row = await db.one(
        """SELECT * FROM messages WHERE thread_id = :thread AND platform_id = :id
           UNION ALL
           SELECT messages.* FROM outbox_parts JOIN outbox ON outbox.id = entry_id
           JOIN messages ON messages.id = outbox.message_id
           WHERE outbox_parts.platform_id = :id AND outbox.thread_id = :thread""",
        {"thread": thread_id, "id": platform_id},
    )
    return _message(row) if row else None


async def copies_of(db: Reader, gateway: str, platform_id: str) -> list[Message]:
    """Return all messages with this platform id. A thread's starter is stored in both the channel and the thread."""
    rows = await db.all(
        """SELECT messages.* FROM messages JOIN threads ON threads.id = thread_id WHERE gateway = :gateway
           AND messages.id IN (
               SELECT id FROM messages WHERE platform_id = :id UNION
               SELECT message_id FROM outbox_parts JOIN outbox ON id = entry_id WHERE platform_id = :id)""",
        {"gateway": gateway, "id": platform_id},
    )
    return [_message(row) for row in rows]


async def copy_message(tx: Transaction, message: Message, thread_id: int, platform_id: str) -> Message:
    """Copy a message into another thread, and return the copy."""
    row = await tx.one(
        """INSERT INTO messages (thread_id, platform_id, person_id, agent_id, speaker, text, time, position)
           SELECT ?, ?, person_id, agent_id, speaker, text, time, position FROM messages WHERE id = ? RETURNING *""",
        (thread_id, platform_id, message.id),
    )
    assert row
    return _message(row)


async def end_of_thread(db: Reader, thread_id: int) -> float:
    """Return a position after every message so far, and not after any live message to come."""
    last = await db.value("SELECT max(position) FROM messages WHERE thread_id = ?", (thread_id,))
    return BEGINNING if last is None else float(last + _STEP / 2)


def just_before(message: Message) -> float:
    """Return a position between that live message and the one before it."""
    return message.position - _STEP / 2


async def latest_messages(db: Reader, thread_id: int, limit: int, after: float) -> list[Message]:
    """Return the last `limit` messages after the position `after`, oldest first."""
    rows = await db.all(
        "SELECT * FROM messages WHERE thread_id = ? AND position > ? ORDER BY position DESC, id DESC LIMIT ?",
        (thread_id, after, limit),
    )
    return [_message(row) for row in reversed(rows)]


async def threads_with_replies(db: Reader, after: float, limit: int) -> list[int]:
    """Return the ids of the threads in which an agent has written since that position, the latest first."""
    sql = """SELECT thread_id FROM messages WHERE agent_id IN (SELECT id FROM agents) AND position > ?
             GROUP BY thread_id ORDER BY max(position) DESC LIMIT ?"""
    return await db.column(sql, (after, limit))


async def latest_platform_ids(db: Reader, thread_id: int, limit: int) -> list[str]:
    """Return the platform ids of the latest messages, newest first, with one for each part of a long reply."""
    rows = await db.all(
        """SELECT coalesce(messages.platform_id, outbox_parts.platform_id) FROM messages
           LEFT JOIN outbox ON outbox.message_id = messages.id LEFT JOIN outbox_parts ON entry_id = outbox.id
           WHERE messages.thread_id = ? ORDER BY position DESC LIMIT ?""",
        (thread_id, limit),
    )
    return [row[0] for row in rows if row[0] and not row[0].startswith(FOREIGN)]


async def posted_as(db: Reader, message_id: int) -> str | None:
    """Return the platform id of a message or of its first part, or None if it has not been posted."""
    found: str | None = await db.value(
        """SELECT coalesce(messages.platform_id, outbox_parts.platform_id) FROM messages
           LEFT JOIN outbox ON outbox.message_id = messages.id LEFT JOIN outbox_parts ON entry_id = outbox.id
           WHERE messages.id = ? ORDER BY part LIMIT 1""",
        (message_id,),
    )
    return None if found and found.startswith(FOREIGN) else found


async def last_line(db: Reader, thread_id: int, agent_id: int | None = None) -> Message | None:
    """Return the thread's newest message from that agent, or from any agent if none is given."""
    row = await db.one(
        """SELECT * FROM messages WHERE thread_id = ? AND agent_id = coalesce(?, agent_id)
           ORDER BY position DESC LIMIT 1""",
        (thread_id, agent_id),
    )
    return _message(row) if row else None


async def is_answered(db: Reader, message: Message) -> bool:
    """Return True if an agent has replied to the message in its round."""
    sql = "SELECT 1 FROM messages WHERE round_id = ? AND reply_to = ? AND agent_id"
    return await db.one(sql, (message.round_id, message.id)) is not None


async def join_round(tx: Transaction, message: Message, round_id: int) -> None:
    """Assign a message to a round."""
    await tx.run("UPDATE messages SET round_id = ? WHERE id = ?", (round_id, message.id))


async def round_messages(db: Reader, round_id: int) -> list[Message]:
    """Return a round's messages in the order in which they were stored."""
    return [_message(row) for row in await db.all("SELECT * FROM messages WHERE round_id = ? ORDER BY id", (round_id,))]


async def lines_since_a_human(db: Reader, thread_id: int, limit: int) -> int:
    """Return how many agent messages have followed the last message from a human, up to `limit`."""
    rows = await db.all(
        """SELECT agent_id FROM messages LEFT JOIN people ON people.id = person_id
           WHERE thread_id = ? AND (agent_id OR NOT bot) ORDER BY position DESC LIMIT ?""",
        (thread_id, limit),
    )
    return next((count for count, row in enumerate(rows) if row["agent_id"] is None), len(rows))
