"""Claims (facts and relations): who made them, since when they hold, and what has replaced them."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from engine.chat.profiles import linked_ids
from engine.language.terms import words
from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction

ALIAS = "is also called"


@dataclass(frozen=True)
class Parts:
    """A claim's subject, and for a relation also its predicate and object."""

    subject: str
    """Empty where a fact is about nobody in particular."""
    predicate: str | None = None
    object: str | None = None


class Claim(NamedTuple):
    """A fact or a relation, with who stated it (see `speaker_key`), since when it holds, and whether it is a change."""

    memory: Memory
    voice: int
    since: float
    is_change: bool
    parts: Parts


_SELECT = f"""SELECT {MEMORY_COLUMNS}, voice, since, is_change, subject, predicate, object
    FROM claims CROSS JOIN {MEMORY_TABLES} WHERE memories.id = memory_id"""


def entity_key(name: str) -> str:
    """Return the normalised form by which an entity's name is matched: its words, without a leading article."""
    found = words(name)
    return " ".join(found[1:] if found[1:] and found[0] in ("the", "a", "an") else found) or name.strip()


def speaker_key(said: Memory) -> int:
    """Return one number that identifies a memory's speaker: a person's id, or an agent's id negated."""
    return said.person_id or -(said.agent_id or 0)


async def add_claim(tx: Transaction, memory_id: int, voice: int, since: float, is_change: bool, parts: Parts) -> None:
    """Record the details of the claim that a stored memory makes."""
    await tx.run(
        "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            memory_id, voice, since, is_change, parts.subject, entity_key(parts.subject),
            parts.predicate, parts.object, parts.object and entity_key(parts.object),
        ),
    )  # fmt: skip


async def delete_claims(tx: Transaction, ids: Collection[int]) -> None:
    """Delete the claims that these memories make."""
    await tx.run(f"DELETE FROM claims WHERE memory_id {AMONG_IDS}", with_ids(ids))


async def _claims(db: Reader, condition: str, parameters: Mapping[str, object], limit: int) -> list[Claim]:
    rows = await db.all(f"{_SELECT} AND {condition} ORDER BY memory_id DESC LIMIT {limit}", parameters)
    return [Claim(Memory._make(row[:-6]), row[-6], row[-5], bool(row[-4]), Parts(*row[-3:])) for row in rows]


async def relations_naming(db: Reader, scope: Scope, keys: Collection[str], limit: int) -> list[Claim]:
    """Return the relations in scope whose subject or object begins with one of these entity keys, newest first."""
    # "Dana" also finds "Dana Smith": a space sorts just before "!".
    condition = f"""memory_id IN (
        SELECT memory_id FROM json_each(:keys) CROSS JOIN claims INDEXED BY claims_by_subject
        WHERE predicate IS NOT NULL AND subject_key >= value AND subject_key < value || '!' UNION
        SELECT memory_id FROM json_each(:keys) CROSS JOIN claims INDEXED BY claims_by_object
        WHERE object_key >= value AND object_key < value || '!') AND {IN_SCOPE}"""
    return await _claims(db, condition, {**scope.parameters, "keys": json.dumps(sorted(keys))}, limit)


async def standing_claims_unscoped(db: Reader, said: Memory, limit: int) -> list[Claim]:
    """Return the claims by the speaker of `said` in its thread, except earlier ones that have been replaced."""
    condition = """voice = :voice AND memories.thread_id = :thread AND (
        NOT EXISTS (SELECT 1 FROM replacements WHERE old_id = memory_id) OR memories.time >= :time)"""
    return await _claims(
        db, condition, {"voice": speaker_key(said), "thread": said.thread_id, "time": said.time}, limit
    )


async def claims_about_unscoped(db: Reader, subject: str, said: Memory, limit: int, *, roleplay: bool) -> list[Claim]:
    """Return what the speaker of `said` has claimed about a subject at other times.

    For role-play and for an agent's claims, only the thread of `said` is searched.
    """
    person_id = None if roleplay else said.person_id
    # What people say of themselves is compared whatever they were called at the time.
    about = "subject = memories.speaker" if person_id and subject == said.speaker else "subject_key = :subject"
    whose = "author_id" if person_id else "author_id IS NULL AND memories.thread_id = :thread"
    voices = with_ids(await linked_ids(db, person_id) if person_id else [speaker_key(said)])
    values = {**voices, "subject": entity_key(subject), "time": said.time, "thread": said.thread_id}
    return await _claims(db, f"voice {AMONG_IDS} AND {about} AND memories.time != :time AND {whose}", values, limit)


async def add_replacements(tx: Transaction, pairs: Collection[tuple[int, int]]) -> None:
    """Record, for each pair of memory ids, that the first claim is replaced by the second."""
    await tx.run_many("INSERT INTO replacements VALUES (?, ?)", pairs)


async def successors(db: Reader, scope: Scope, ids: Collection[int]) -> dict[int, tuple[int, float]]:
    """Map each of these claims that has been replaced by one in scope to that claim's id and start time."""
    rows = await db.all(
        f"""SELECT old_id, new_id, since FROM replacements JOIN memories ON memories.id = new_id
            JOIN claims ON memory_id = new_id WHERE old_id {AMONG_IDS} AND {IN_SCOPE} ORDER BY since DESC""",
        {**scope.parameters, **with_ids(ids)},
    )
    return {old_id: (new_id, since) for old_id, new_id, since in rows}


async def own_names_unscoped(db: Reader, people: Collection[int]) -> list[str]:
    """Return these people's current names, and the names that they had when they made claims about themselves."""
    return await db.column(
        f"""SELECT name FROM people WHERE id {AMONG_IDS} UNION
            SELECT subject FROM claims JOIN memories ON id = memory_id WHERE voice {AMONG_IDS} AND subject = speaker""",
        with_ids(people),
    )
