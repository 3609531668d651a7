"""The table `api_history`, by which the texts that an API client sends again are recognised.

It holds a digest of one or more texts with the message that they stand for, and never the texts themselves.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from engine.chat.people import Author
from engine.storage.database import Reader, Transaction


class Entry(NamedTuple):
    """The message that some texts stand for, and when that was noted."""

    thread_id: int
    message_id: int
    time: float
    is_passed: bool
    """True if the thread has gone on since that message."""


def _digest(author: Author, texts: Sequence[str]) -> bytes:
    plain = [author.platform_id, *(" ".join(text.split()) for text in texts)]
    return hashlib.blake2b(json.dumps(plain).encode(), digest_size=8).digest()


async def find_entry(db: Reader, author: Author, *texts: str) -> Entry | None:
    """Return what was noted for these texts from this author, if anything was."""
    row = await db.one(
        """SELECT thread_id, message_id, time, EXISTS (
               SELECT 1 FROM messages WHERE thread_id = api_history.thread_id AND +id > message_id
               AND (person_id OR reply_to))
           FROM api_history WHERE digest = ?""",
        (_digest(author, texts),),
    )
    return Entry(*row) if row else None


async def add_entry(tx: Transaction, author: Author, thread_id: int, message_id: int, time: float, *texts: str) -> None:
    """Note that these texts from this author stand for that message."""
    row = _digest(author, texts), thread_id, message_id, time
    await tx.run("INSERT OR REPLACE INTO api_history VALUES (?, ?, ?, ?)", row)


async def remove_entries(tx: Transaction, thread_id: int, message_id: int) -> None:
    """Remove all that was noted for a message, so that its text counts as new when it is sent again."""
    await tx.run("DELETE FROM api_history WHERE thread_id = ? AND message_id = ?", (thread_id, message_id))


async def last_used(db: Reader, gateway: str, author: Author) -> dict[str, float]:
    """Return the time at which each of the author's threads was last used, by its platform id."""
    rows = await db.all(
        """SELECT platform_id, (SELECT max(time) FROM api_history WHERE thread_id = id) FROM threads
           WHERE gateway = ? AND partner_id IN (SELECT id FROM people WHERE gateway = ?1 AND platform_id = ?)""",
        (gateway, author.platform_id),
    )
    return {platform_id: time or 0 for platform_id, time in rows}
