"""Searching memory by person, period or words, and opening the talk around a hit. An agent asks for these itself."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date, datetime

from engine.language.en.times import Days
from engine.language.terms import terms
from engine.memory.keywords import name_term
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import AMONG_IDS, Memory, fetch, with_ids
from engine.memory.scope import Scope
from engine.retrieval.candidates import surroundings
from engine.retrieval.query import Query
from engine.retrieval.recall import Recall
from engine.storage.database import Reader

_SEARCHED = 100
_EARLIEST = date(1971, 1, 1)


@dataclass(frozen=True)
class Lookup:
    """What an agent has asked its memory for."""

    words: str = ""
    person: str = ""
    since: date | None = None
    until: date | None = None
    is_around: bool = False
    """True if it wants the messages around the best hit, rather than the hits."""


async def talk_around(db: Reader, scope: Scope, memory: Memory) -> list[Memory]:
    """Return the messages in scope around a message, or around the first that a memory was made from, in order."""
    centre = [memory.id] if memory.message_id else sorted((await origin_ids(db, [memory.id])).get(memory.id, ()))[:1]
    runs, linked = await surroundings(db, centre)
    found = await fetch(db, scope, [*linked, *(id for run in runs for id in run)])
    ephemeral = await db.column(f"SELECT id FROM memories WHERE id {AMONG_IDS} AND ephemeral", with_ids(found))
    return sorted((one for one in found.values() if one.id not in ephemeral), key=lambda one: (one.position, one.id))


async def look_up(recall: Recall, scope: Scope, lookup: Lookup, query: Query, exclude: Collection[int]) -> list[Memory]:
    """Return the memories that a lookup finds, best first. `query` says who is asking, and when."""
    query = replace(
        query, text=f"{lookup.person} {lookup.words}".strip() or "what happened", earlier=(), is_search=True
    )
    question, names = await recall.parse(scope, query), terms(lookup.person)[:1]
    period = Days(lookup.since or _EARLIEST, min(lookup.until or date.max, query.now.date()))
    if lookup.since or lookup.until:
        question = replace(question, days=[period], is_overview=not lookup.words)
    found = [
        one.memory
        for one in await recall.search(scope, query, _SEARCHED, exclude, question=question)
        if all(f" {name} " in one.memory.terms or f" {name_term(name)} " in one.memory.terms for name in names)
        if period.first <= datetime.fromtimestamp(one.memory.time, query.now.tzinfo).date() <= period.last
    ]
    return await talk_around(recall.db, scope, found[0]) if lookup.is_around and found else found
