"""Holds imported messages back from reflection, and releases them a portion at a time, the best first.

Years of history would otherwise stand in the queue ahead of new talk, and be read from the oldest message on.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable

from engine.memory.memories import AMONG_IDS, with_ids
from engine.reflection.store import add_talk
from engine.storage.database import Reader, Transaction
from engine.work.clock import DAY_SECONDS

_COUNTED_CHARACTERS = 200
_RECENT_SECONDS = 30 * DAY_SECONDS
"""Talk of this age has to be twice as rich as today's to be read first."""


async def hold(
    tx: Transaction, import_id: int, messages: Iterable[tuple[int, float, bool, int]], day_start: float
) -> None:
    """Record messages as unread. Each is a thread's id, a time, whether it is role-play, and its length if a person's.

    `day_start` is any moment at which one day ends and the next begins.
    """
    days: defaultdict[tuple[int, float, bool], list[float]] = defaultdict(list)
    characters: defaultdict[tuple[int, float, bool], int] = defaultdict(int)
    for thread_id, time, roleplay, length in messages:
        days[key := (thread_id, (time - day_start) // DAY_SECONDS, roleplay)].append(time)
        characters[key] += length if length < _COUNTED_CHARACTERS else _COUNTED_CHARACTERS
    await tx.run_many(
        """INSERT INTO unread_days VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
           first = min(first, excluded.first), last = max(last, excluded.last),
           messages = messages + excluded.messages, characters = characters + excluded.characters""",
        [(import_id, *key, min(times), max(times), len(times), characters[key]) for key, times in days.items()],
    )


async def unread(db: Reader) -> dict[int, int]:
    """Map each thread that has messages held back to their number."""
    return {row[0]: row[1] for row in await db.all("SELECT thread_id, sum(messages) FROM unread_days GROUP BY 1")}


async def release(tx: Transaction, threads: Collection[int], portion: int, now: float) -> set[int]:
    """Release at least `portion` messages, from the newest and richest days of these threads. Return their threads."""
    days = await tx.all(
        f"""SELECT * FROM unread_days WHERE thread_id {AMONG_IDS}
            ORDER BY (1.0 + characters / messages) / (max(:now - last, 0) + {_RECENT_SECONDS}) DESC LIMIT {portion}""",
        {"now": now, **with_ids(threads)},
    )
    released, left = set(), portion
    for day in map(dict, days):
        if left <= 0:
            break
        most = portion * 2  # room for most days whole, so that their conversations are not cut
        rows = await tx.all(
            f"""SELECT id, position FROM memories WHERE thread_id = :thread_id AND layer = 'episodic'
                AND position BETWEEN :first AND :last AND import_id = :import_id
                AND id NOT IN (SELECT memory_id FROM talk) ORDER BY position DESC, message_id DESC LIMIT {most}""",
            day,
        )
        await add_talk(tx, [(id, day["roleplay"], None) for id, _ in rows])
        this_day = "import_id = :import_id AND thread_id = :thread_id AND day = :day AND roleplay = :roleplay"
        if len(rows) == most < day["messages"]:
            await tx.run(
                f"""UPDATE unread_days SET last = :until, messages = messages - {most},
                    characters = characters * (messages - {most}) / messages WHERE {this_day}""",
                day | {"until": rows[-1]["position"]},
            )
        else:
            await tx.run(f"DELETE FROM unread_days WHERE {this_day}", day)
        released.add(day["thread_id"])
        left -= len(rows)
    return released


async def drop(tx: Transaction, import_id: int) -> None:
    """Forget which of an import's messages were unread, since it is being undone."""
    await tx.run("DELETE FROM unread_days WHERE import_id = ?", (import_id,))
