"""Loading the candidates that the indexes have proposed, and the messages around them."""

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
"""How many messages on each side of a match count as its surroundings."""
_SAME_CONVERSATION_SECONDS = 30 * 60
_DATED_READ = 2000
_SPANS = 4
_REPLIES = 3


class Candidate(NamedTuple):
    """A memory that is to be ranked, with its vector and the id of the message that it replies to."""

    memory: Memory
    vector: bytes | None
    reply_to: int | None


async def load(db: Reader, scope: Scope, ids: Sequence[int], limit: int) -> dict[int, Candidate]:
    """Return the first `limit` of `ids` that are recallable and in scope. This overrides what an index proposed.

    An agent's message that someone has corrected is left out, so that the mistake is not repeated.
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
    """Return the first `said` of the ids that are messages or notes, and then the first `derived` of the others."""
    rows = await db.all(f"SELECT id FROM memories WHERE id {AMONG_IDS} AND kind IS NOT NULL", with_ids(ids))
    derived_ids = {row[0] for row in rows}
    return [id for id in ids if id not in derived_ids][:said] + [id for id in ids if id in derived_ids][:derived]


async def surroundings(db: Reader, ids: Collection[int]) -> tuple[list[list[int]], list[int]]:
    """Return the run of consecutive messages around each of these, and the messages linked to them by a reply."""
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


async def ids_on_days(
    db: Reader, scope: Scope, days: Sequence[Days], zone: tzinfo, weights: Mapping[str, float], limit: int
) -> list[int]:
    """Return the ids of the messages, notes and summaries from those days, best match first and then longest first."""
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
