"""What matters about people now. A profile is a view over the facts and notes in scope, and is never stored."""

import json
from collections.abc import Collection
from typing import NamedTuple

from engine.chat.profiles import has_opted_out, linked_ids, may_be_profiled
from engine.memory.layers.claims import IMPORTANCE, Successor, successors
from engine.memory.layers.corrections import pinned
from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Memory, notes_by, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader

TOPICS = (
    "health",
    "diet",
    "style",
    "work",
    "study",
    "home",
    "partner",
    "family",
    "pet",
    "identity",
    "nickname",
    "like",
)
"""The topics of the facts that a profile holds."""

_NOTE_RANK = 2.5
_MOST_FACTS = 150


class ProfileEntry(NamedTuple):
    """A pinned memory, a note that someone asked to have remembered, or a fact that they told of themselves."""

    memory: Memory
    person_id: int | None
    """Whose profile it is in. None for a pin, which is in every prompt."""
    successor: Successor | None = None


async def _own_facts(db: Reader, scope: Scope, people: Collection[int]) -> list[tuple[Memory, str]]:
    """Return the lasting facts that these people have told of themselves and their families, with their topics."""
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, topic FROM claims CROSS JOIN {MEMORY_TABLES}
            WHERE memories.id = memory_id AND voice {AMONG_IDS} AND memories.kind = 'fact' AND state = 'lasting'
            AND NOT is_hearsay AND topic IN (SELECT value FROM json_each(:topics))
            AND (topic IN ('partner', 'family', 'pet')
                 OR subject_id IN (SELECT id FROM entities WHERE person_id = voice))
            AND NOT EXISTS (SELECT 1 FROM talk WHERE talk.memory_id = said_id AND roleplay)
            AND {IN_SCOPE} ORDER BY importance DESC, memories.id DESC LIMIT {_MOST_FACTS}""",
        {**scope.parameters, **with_ids(people), "topics": json.dumps(TOPICS)},
    )
    return [(Memory._make(row[:-1]), row[-1]) for row in rows]


async def _ranked(db: Reader, scope: Scope, people: Collection[int]) -> list[ProfileEntry]:
    """Return these people's notes and facts, the most important first, and of those the newest."""
    owners = {
        id: person for person in people if not await has_opted_out(db, person) for id in await linked_ids(db, person)
    }
    allowed = [id for id, person in owners.items() if await may_be_profiled(db, person)]
    notes = await notes_by(db, scope, owners) if owners else []
    facts = await _own_facts(db, scope, allowed) if allowed else []
    ranked = [*((note, _NOTE_RANK) for note in notes), *((fact, IMPORTANCE[topic]) for fact, topic in facts)]
    ranked.sort(key=lambda entry: (-entry[1], -entry[0].id))
    return [ProfileEntry(memory, owners.get(memory.person_id or 0)) for memory, _ in ranked]


async def profile_entries(db: Reader, scope: Scope, people: Collection[int]) -> list[ProfileEntry]:
    """Return the pins and these people's profiles, the most important first, with what has replaced any of it.

    Of someone who may not be profiled there are only the notes, and of someone who has opted out nothing.
    """
    pins = [ProfileEntry(memory, None) for memory in reversed(await pinned(db, scope))]
    entries = [*pins, *await _ranked(db, scope, people)]
    ended = await successors(db, scope, [one.memory.id for one in entries]) if entries else {}
    distinct: dict[tuple[int | None, str, bool], ProfileEntry] = {}
    for memory, person_id, _ in entries:  # the same words may have been pinned too, or learned in two threads
        key = memory.person_id, memory.text, memory.id in ended
        distinct.setdefault(key, ProfileEntry(memory, person_id, ended.get(memory.id)))
    return list(distinct.values())


async def has_told_of_themselves(db: Reader, thread_id: int, person_id: int) -> bool:
    """Return True if the person has said something in this thread that a profile would hold."""
    sql = """SELECT 1 FROM claims JOIN memories ON id = memory_id WHERE voice = ? AND thread_id = ? AND kind = 'fact'
             AND NOT is_hearsay AND topic IN (SELECT value FROM json_each(?)) LIMIT 1"""
    return await db.one(sql, (person_id, thread_id, json.dumps(TOPICS))) is not None
