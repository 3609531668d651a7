"""The data that is held about a person, for them to see and export. It needs no scope, since it is their own."""

from collections.abc import Collection
from typing import Any

from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Reader

# Their words, and whatever an agent said in their DMs or derived from their words alone.
_THEIRS = f"""memories.id IN (
    SELECT id FROM memories WHERE author_id {AMONG_IDS} AND kind IS NOT 'answer' UNION
    SELECT id FROM memories WHERE (owner_id IS NULL OR layer = 'self')
    AND thread_id IN (SELECT id FROM threads WHERE partner_id {AMONG_IDS}) UNION
    SELECT memory_id FROM memories AS own JOIN sources ON source_id = own.id AND role = 'origin'
    WHERE own.author_id {AMONG_IDS} AND NOT EXISTS (
        SELECT 1 FROM sources AS other JOIN memories AS origin ON origin.id = other.source_id
        WHERE other.memory_id = sources.memory_id AND other.role = 'origin'
        AND (origin.message_id IS NOT NULL OR origin.author_id IS NOT NULL)
        AND coalesce(origin.author_id, 0) NOT {AMONG_IDS}))"""
# A moderator's answer is kept in the DM that its question came from, whose name would tell who asked.
_PLACE = f"iif(private AND partner_id NOT {AMONG_IDS}, 'a DM', name)"
_KIND = """CASE WHEN briefed_by THEN 'briefing' WHEN message_id THEN 'message' WHEN layer = 'graph' THEN 'relation'
    WHEN kind = 'superseded' THEN 'older version' WHEN layer IN ('self', 'document') THEN kind
    WHEN layer = 'working' THEN 'summary' WHEN author_id AND kind IS NULL THEN 'note' ELSE layer END"""
_TIME = "'%Y-%m-%dT%H:%M:%SZ'"
_FLAGS = ("pinned", "wrong")


async def tally_unscoped(db: Reader, people: Collection[int]) -> list[tuple[str, str, str, int]]:
    """Return the gateway, place, kind and count of what is held about these people, the largest count first."""
    rows = await db.all(
        f"""SELECT gateway, {_PLACE}, {_KIND} AS shown, count(*) FROM memories JOIN threads ON threads.id = thread_id
            WHERE {_THEIRS} AND kind IS NOT 'retraction' GROUP BY thread_id, shown ORDER BY count(*) DESC""",
        with_ids(people),
    )
    return [tuple(row) for row in rows]


async def everything_unscoped(db: Reader, people: Collection[int]) -> list[dict[str, Any]]:
    """Return every memory that is held about these people, oldest first, as rows for their export.

    A fact also has its quote, and `pinned`, `wrong` or `until` if they apply.
    """
    # Only what these people can know of: someone else's private word may have ended what was said about them.
    later = "FROM replacements JOIN memories AS later ON later.id = new_id WHERE old_id = memories.id"
    rows = await db.all(
        f"""SELECT 'm' || memories.id AS id, {_KIND} AS kind, gateway, {_PLACE} AS channel, speaker AS author,
                strftime({_TIME}, time, 'unixepoch') AS time, text,
                (SELECT nullif(quote, '') FROM claims WHERE memory_id = memories.id) AS quote,
                (SELECT 1 FROM pins WHERE memory_id = memories.id) AS pinned,
                (SELECT 1 {later} AND kind = 'retraction' AND thread_id = memories.thread_id) AS wrong,
                (SELECT strftime({_TIME}, min(time), 'unixepoch') {later} AND author_id {AMONG_IDS}) AS until
            FROM memories JOIN threads ON threads.id = thread_id WHERE {_THEIRS} AND kind IS NOT 'retraction'
            ORDER BY memories.time, memories.id""",
        with_ids(people),
    )
    return [
        {key: bool(value) if key in _FLAGS else value for key, value in dict(row).items() if value is not None}
        for row in rows
    ]
