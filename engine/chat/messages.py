"""The record of what was said."""

from dataclasses import dataclass

from config.text import storable
from engine.chat.agents import Agent
from engine.chat.people import Person
from engine.storage.database import Reader, Row, Transaction

MAX_MESSAGE_CHARACTERS = 32_000


@dataclass(frozen=True)
class Message:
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


def _message(row: Row) -> Message:
    return Message(**dict(row))


async def first_sight(tx: Transaction, thread_id: int, platform_id: str) -> bool:
    """Whether this platform id is new. Platforms deliver an event again after a restart."""
    sql = "INSERT INTO seen VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
    return await tx.one(sql, (thread_id, platform_id)) is not None


async def add_message(
    tx: Transaction,
    thread_id: int,
    speaker: Person | Agent,
    text: str,
    time: float,
    *,
    platform_id: str | None = None,
    reply_to: int | None = None,
    backdated: bool = False,
) -> Message:
    """A live message goes last, whatever its sender's clock says. A backdated one goes by its time."""
    last = await tx.value("SELECT max(position) FROM messages WHERE thread_id = ?", (thread_id,))
    position = time if backdated or last is None else max(time, last)
    person_id, agent_id = (None, speaker.id) if isinstance(speaker, Agent) else (speaker.id, None)
    row = await tx.one(
        """INSERT INTO messages
           (thread_id, platform_id, person_id, agent_id, speaker, text, time, position, reply_to)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING *""",
        (thread_id, platform_id, person_id, agent_id, speaker.name, storable(text), time, position, reply_to),
    )
    assert row
    return _message(row)


async def get_message(db: Reader, message_id: int) -> Message | None:
    row = await db.one("SELECT * FROM messages WHERE id = ?", (message_id,))
    return _message(row) if row else None


async def find_message(db: Reader, thread_id: int, platform_id: str) -> Message | None:
    """The message behind a platform id, which may be one part of an agent's long reply."""
    row = await db.one(
        """SELECT * FROM messages WHERE thread_id = :thread AND platform_id = :id
           UNION ALL
           SELECT messages.* FROM outbox_parts JOIN outbox ON outbox.id = entry_id
           JOIN messages ON messages.id = outbox.message_id
           WHERE outbox_parts.platform_id = :id AND outbox.thread_id = :thread""",
        {"thread": thread_id, "id": platform_id},
    )
    return _message(row) if row else None


async def latest_messages(
    db: Reader, thread_id: int, limit: int, start: tuple[float, int] = (float("-inf"), 0)
) -> list[Message]:
    """Up to `limit` of the newest messages from `start` (a position and an id) on, oldest first."""
    rows = await db.all(
        """SELECT * FROM messages WHERE thread_id = ? AND (position, id) >= (?, ?)
           ORDER BY position DESC, id DESC LIMIT ?""",
        (thread_id, *start, limit),
    )
    return [_message(row) for row in reversed(rows)]
