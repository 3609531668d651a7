"""Reading from the record what the indexes have proposed, with the talk around it."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from engine.language.en.times import Days
from engine.memory.kinds import kind_is
from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, Memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader

REACH = 6
"""Messages on each side of a match that count as its surroundings."""
_SAME_CONVERSATION_SECONDS = 30 * 60
_DATED_READ = 2000
_SPANS = 4
_REPLIES = 3


class Candidate(NamedTuple):
    memory: Memory
    vector: bytes | None
    reply_to: int | None


async def load(db: Reader, scope: Scope, ids: Sequence[int], limit: int) -> dict[int, Candidate]:
    """The first of `ids` that exist and are in scope. This has the last word over any index.

    An agent's line that someone has corrected is left out, so that the mistake is not made again.
    """
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, reply_to,
                (SELECT vector FROM vectors WHERE memory_id = memories.id
                 AND memory_id <= (SELECT embedded FROM indexing))
            FROM json_each(:ids) AS proposed CROSS JOIN memories ON memories.id = proposed.value
            LEFT JOIN messages ON messages.id = message_id WHERE NOT ephemeral AND {IN_SCOPE}
            AND (kind IS NULL AND layer != 'self' OR {kind_is(lambda spec: spec.is_recalled)})
            AND (agent_id IS NULL OR NOT EXISTS (
                SELECT 1 FROM feedback WHERE line_id = memories.id AND mark = 'correction')) LIMIT :limit""",
        {**scope.parameters, **with_ids(ids), "limit": limit},
    )
    return {row[0]: Candidate(Memory._make(row[:-2]), row[-1], row[-2]) for row in rows}


async def nearest_of_each(db: Reader, ids: Sequence[int], said: int, derived: int) -> list[int]:
    """The first so many of those that were said or typed, and of the rest."""
    rows = await db.all(f"SELECT id FROM memories WHERE id {AMONG_IDS} AND kind IS NOT NULL", with_ids(ids))
    made = {row[0] for row in rows}
    return [id for id in ids if id not in made][:said] + [id for id in ids if id in made][:derived]


async def surroundings(db: Reader, ids: Collection[int]) -> tuple[list[list[int]], list[int]]:
    """For each message, the run of talk that it stands in. Also what it replies to, and the replies to it."""
    sides = ", ".join(
        f"""(SELECT json_group_array(id) FROM (
                SELECT id FROM memories WHERE thread_id = own.thread_id AND layer = 'episodic'
                AND position BETWEEN own.position - {before} AND own.position + {after}
                AND (position != own.position OR message_id {compared} own.message_id)
                ORDER BY position {order}, message_id {order} LIMIT {REACH}))"""
        for before, after, compared, order in (
            (_SAME_CONVERSATION_SECONDS, 0, "<", "DESC"),
            (0, _SAME_CONVERSATION_SECONDS, ">", "ASC"),
        )
    )
    rows = await db.all(
        f"""SELECT own.id, {sides}, (SELECT json_group_array(id) FROM memories WHERE message_id IN (
                SELECT reply_to FROM messages WHERE id = own.message_id UNION ALL
                SELECT * FROM (SELECT id FROM messages WHERE reply_to = own.message_id LIMIT {_REPLIES})))
            FROM memories AS own WHERE own.id {AMONG_IDS} AND own.message_id IS NOT NULL""",
        with_ids(ids),
    )
    runs = [[*reversed(json.loads(before)), own, *json.loads(after)] for own, before, after, _ in rows]
    return runs, [linked for row in rows for linked in json.loads(row[3])]


async def said_on(
    db: Reader, scope: Scope, days: Sequence[Days], zone: tzinfo, weights: Mapping[str, float], limit: int
) -> list[int]:
    """Messages of those days: first those with the most of these terms, and then the longest."""
    found = []
    for span in days[:_SPANS]:
        start, end = (datetime.combine(day, time(), zone).timestamp() for day in (span.first, span.last + timedelta(1)))
        rows = await db.all(
            f"""WITH wanted AS MATERIALIZED (SELECT ' ' || key || ' ' AS term, value FROM json_each(:weights))
                SELECT id FROM (
                    SELECT id, terms FROM memories WHERE thread_id IN (SELECT value FROM json_each(:threads))
                    AND layer IN ('episodic', 'fact', 'summary') AND position >= :start AND position < :end
                    AND (kind IS NULL OR layer = 'summary')
                    LIMIT {_DATED_READ})
                ORDER BY (SELECT total(value) FROM wanted WHERE instr(terms, term)) DESC, length(terms) DESC
                LIMIT :limit""",
            {
                "threads": json.dumps(list(scope.known)), "weights": json.dumps(dict(weights)),
                "start": start, "end": end, "limit": limit,
            },
        )  # fmt: skip
        found += [row[0] for row in rows]
    return found
