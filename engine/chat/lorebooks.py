"""Channels' lorebooks, World Info files, and the timers of sticky entries and cooldowns."""

import hashlib
import json
from collections.abc import Collection, Iterable

from pydantic import ValidationError

from config.errors import CoterieError
from engine.chat.cards import MAX_PERSONA_CHARACTERS, Lorebook, LoreEntry, parse_json
from engine.chat.threads import Thread, with_parent
from engine.storage.database import Reader, Transaction

MOST_ENTRIES = 5000
MOST_TIMED_MESSAGES = 200


def parse_world_info(text: str) -> Lorebook:
    """Return the book in a World Info file, in a lorebook of the card specification, or in a card's JSON."""
    root = parse_json(text, "lorebook")
    for key in ("data", "character_book"):
        root = root[key] if isinstance(root, dict) and "entries" not in root and root.get(key) else root
    if not isinstance(root, dict) or not isinstance(entries := root.get("entries"), dict | list):
        raise CoterieError("That is JSON, but not a lorebook: it has no entries.")
    # What World Info leaves to SillyTavern's settings gets their defaults: recursion, and no budget of its own.
    defaults = {"recursive_scanning": True, "token_budget": 0} if isinstance(entries, dict) else {}
    try:
        listed = [*entries.values()] if isinstance(entries, dict) else entries
        book = Lorebook.model_validate(
            defaults | {key: root[key] for key in Lorebook.model_fields if key in root} | {"entries": listed}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise CoterieError(f"That lorebook's {'.'.join(map(str, fault['loc']))} is wrong: {fault['msg']}.") from None
    if not any(entry.content.strip() for entry in book.entries):
        raise CoterieError("None of that lorebook's entries has a content. Export it from SillyTavern as World Info.")
    if any(len(entry.content) > MAX_PERSONA_CHARACTERS for entry in book.entries):
        raise CoterieError(f"One of that lorebook's entries is over {MAX_PERSONA_CHARACTERS:,} characters.")
    return book


async def own_book(db: Reader, thread_id: int) -> Lorebook | None:
    """Return the lorebook that has been given to this very thread."""
    stored = await db.value("SELECT book FROM lorebooks WHERE thread_id = ?", (thread_id,))
    return Lorebook.model_validate_json(stored) if stored else None


async def books_in(db: Reader, thread: Thread) -> list[Lorebook]:
    """Return the thread's lorebook, and that of the channel that it is in."""
    return [book for id in await with_parent(db, thread) if (book := await own_book(db, id))]


async def set_book(tx: Transaction, thread_id: int, book: Lorebook) -> None:
    """Store a thread's lorebook. One with no entries is removed."""
    await erase_books(tx, [thread_id])
    if book.entries:
        await tx.run("INSERT INTO lorebooks VALUES (?, ?)", (thread_id, book.model_dump_json(exclude_none=True)))


async def erase_books(tx: Transaction, thread_ids: Collection[int]) -> None:
    """Remove these threads' lorebooks."""
    await tx.run(
        "DELETE FROM lorebooks WHERE thread_id IN (SELECT value FROM json_each(?))", (json.dumps([*thread_ids]),)
    )


async def erase_books_in_dms(tx: Transaction, people: Collection[int]) -> None:
    """Remove the lorebooks of these people's DMs."""
    sql = "SELECT id FROM threads WHERE partner_id IN (SELECT value FROM json_each(?))"
    await erase_books(tx, await tx.column(sql, (json.dumps([*people]),)))


def timer_key(entry: LoreEntry) -> str:
    """Return what an entry's timer is known by. Editing its text starts it afresh."""
    return hashlib.blake2s(entry.content.encode(), digest_size=8).hexdigest()


async def start_timers(tx: Transaction, message_id: int, keys: Iterable[str]) -> None:
    """Record that entries have fired for a reply. Undoing or retrying it takes that back."""
    await tx.run_many("INSERT OR IGNORE INTO lore_timers VALUES (?, ?)", [(message_id, key) for key in keys])


async def timers(db: Reader, thread: Thread) -> tuple[dict[str, int], int]:
    """Return how many messages ago each timer was started, and how many the transcript has, up to a limit."""
    sql = """SELECT id, entry FROM (SELECT id, position FROM messages WHERE thread_id = ? AND position > ?
             ORDER BY position DESC LIMIT ?) LEFT JOIN lore_timers ON message_id = id ORDER BY position"""
    rows = await db.all(sql, (thread.id, thread.channel.fresh_after, MOST_TIMED_MESSAGES))
    ages = {id: age for age, id in enumerate(reversed(dict.fromkeys(row[0] for row in rows)), start=1)}
    return {entry: ages[id] for id, entry in rows if entry}, len(ages)
