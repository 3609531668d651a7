"""The messages behind claims, and what has become of the things that a claim or a message says."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from engine.memory.layers.claims import Successor, successors
from engine.memory.memories import AMONG_IDS, Memory, fetch, with_ids
from engine.memory.scope import Scope
from engine.storage.database import Reader

_SUCCESSIONS = 4


class Change(NamedTuple):
    """The end of a claim, and the claim that holds now, unless it was only called wrong."""

    id: int
    """The memory that ended it."""
    since: float
    was_wrong: bool
    new: Memory | None


async def stating_messages(
    db: Reader, scope: Scope, claims: Collection[int], *, quotes_only: bool = False
) -> dict[int, Memory]:
    """Map claims to the message that states each. With `quotes_only`, its text is cut to the words that state them.

    Left out are claims that are pinned, fiction or answers, and those whose message also states an unwanted fact.
    """
    rows = await db.all(
        f"""SELECT memory_id, said_id, quote FROM claims WHERE memory_id {AMONG_IDS} AND said_id IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM talk WHERE talk.memory_id = said_id AND roleplay)
            AND NOT EXISTS (SELECT 1 FROM decisions JOIN memories USING (message_id)
                            WHERE id = said_id AND decision = 'unwanted')
            AND memory_id NOT IN (SELECT memory_id FROM pins) AND NOT EXISTS (
                SELECT 1 FROM sources JOIN memories ON id = source_id WHERE sources.memory_id = claims.memory_id
                AND role = 'origin' AND message_id IS NOT NULL AND author_id IS NOT voice)
            ORDER BY memory_id""",
        with_ids(claims),
    )
    said = await fetch(db, scope, [row[1] for row in rows]) if rows else {}
    for id, message in said.items() if quotes_only else ():
        quotes = dict.fromkeys(quote for _, said_id, quote in rows if said_id == id and quote)
        said[id] = message._replace(text=" … ".join(quotes) or message.text)
    return {claim_id: said[said_id] for claim_id, said_id, _ in rows if said_id in said}


async def changes_to(db: Reader, scope: Scope, memories: Sequence[Memory]) -> dict[int, list[Change]]:
    """Map each of these claims that has been replaced in scope, and each message that states one, to its changes."""
    rows = await db.all(
        f"SELECT said_id, memory_id FROM claims WHERE said_id {AMONG_IDS} AND predicate IS NULL",
        with_ids(memory.id for memory in memories if not memory.kind),
    )
    stated = [*((memory.id, memory.id) for memory in memories if memory.is_claim), *map(tuple, rows)]
    ended: dict[int, Successor] = {}
    newest = [claim_id for _, claim_id in stated]
    for _ in range(_SUCCESSIONS):
        found = await successors(db, scope, newest) if newest else {}
        ended |= found
        newest = [successor.id for successor in found.values()]
    if not ended:
        return {}
    known = await fetch(db, scope, [successor.id for successor in ended.values()])
    changes: dict[int, dict[int, Change]] = {}
    for memory_id, claim_id in stated:
        if first := ended.get(claim_id):
            last = first
            for _ in range(_SUCCESSIONS):
                last = ended.get(last.id, last)
            new = one if (one := known.get(last.id)) and one.kind != "retraction" else None
            changes.setdefault(memory_id, {})[last.id] = Change(first.id, first.since, first.is_retraction, new)
    return {memory_id: list(own.values()) for memory_id, own in changes.items()}
