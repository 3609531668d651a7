"""Claims (facts and relations): who made them, about whom, since when they hold, and what has replaced them."""

import json
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass, fields
from typing import Literal, NamedTuple

from engine.language.terms import words
from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction

ALIAS = "is also called"
IMPORTANCE = {
    "work": 2, "study": 2, "home": 2, "partner": 2, "family": 2, "pet": 2, "health": 3, "diet": 3, "hobby": 1,
    "possession": 1, "identity": 2, "like": 1, "goal": 2, "appointment": 1, "nickname": 2, "style": 3, "other": 1,
}  # fmt: skip
"""The topics of facts, each with how much it matters to get it right, from 1 to 3."""

State = Literal["lasting", "goal", "upcoming"]
"""What a fact tells: that something holds, that it is aimed at, or that it is about to happen."""


@dataclass(frozen=True)
class Parts:
    """The columns of `claims`. A relation has a predicate and an object, and a fact has neither."""

    voice: int
    """Who stated it (see `speaker_key`)."""
    since: float
    subject: str
    subject_id: int
    predicate: str | None = None
    object: str | None = None
    object_id: int | None = None
    said_id: int | None = None
    """The memory of the message that states it. None if someone typed it in a command."""
    fact_id: int | None = None
    """For a relation, the fact with which it ends."""
    quote: str = ""
    topic: str = ""
    state: State = "lasting"
    importance: int = 2
    is_hearsay: bool = False
    """True if its subject is another person who writes here."""


class Claim(NamedTuple):
    """A fact or a relation."""

    memory: Memory
    parts: Parts

    @property
    def stated_at(self) -> float:
        """When it was said. A correction of a fact that had ended takes that fact's place in time."""
        return self.memory.time if self.parts.said_id else self.parts.since


class Successor(NamedTuple):
    """The claim that has replaced another."""

    id: int
    since: float
    is_retraction: bool
    """True if it says that the other was wrong, and not merely that it has stopped holding."""


_PARTS = [part.name for part in fields(Parts)]
_NOT_FICTION = "NOT EXISTS (SELECT 1 FROM talk WHERE talk.memory_id = said_id AND roleplay)"
_SELECT = f"""SELECT {MEMORY_COLUMNS}, {", ".join(_PARTS)}
    FROM claims CROSS JOIN {MEMORY_TABLES} WHERE memories.id = memory_id AND memories.kind != 'retraction'"""


def entity_key(name: str) -> str:
    """Return the normalised form by which an entity's name is matched: its words, without a leading article."""
    found = words(name)
    return " ".join(found[1:] if found[1:] and found[0] in ("the", "a", "an") else found) or name.strip()


def speaker_key(said: Memory) -> int:
    """Return one number that identifies a memory's speaker: a person's id, or an agent's id negated."""
    return said.person_id or -(said.agent_id or 0)


async def add_claim(tx: Transaction, memory_id: int, parts: Parts) -> None:
    """Record the details of the claim that a stored memory makes."""
    await tx.run(
        f"""INSERT INTO claims (memory_id, subject_key, object_key, {", ".join(_PARTS)})
            VALUES (?, ?, ?{", ?" * len(_PARTS)})""",
        (memory_id, entity_key(parts.subject), parts.object and entity_key(parts.object), *astuple(parts)),
    )


async def delete_claims(tx: Transaction, ids: Collection[int]) -> None:
    """Delete the claims that these memories make, and the record of what they replace or are replaced by."""
    await tx.run(f"DELETE FROM claims WHERE memory_id {AMONG_IDS}", with_ids(ids))
    await tx.run(f"DELETE FROM replacements WHERE old_id {AMONG_IDS} OR new_id {AMONG_IDS}", with_ids(ids))


async def _claims(db: Reader, condition: str, parameters: Mapping[str, object], limit: int = -1) -> list[Claim]:
    rows = await db.all(f"{_SELECT} AND {condition} ORDER BY memory_id DESC LIMIT {limit}", parameters)
    return [Claim(Memory._make(row[: -len(_PARTS)]), Parts(*row[-len(_PARTS) :])) for row in rows]


async def relations_naming(db: Reader, scope: Scope, keys: Collection[str], limit: int) -> list[Claim]:
    """Return the relations in scope whose subject or object begins with one of these entity keys, newest first."""
    # "Dana" also finds "Dana Smith": a space sorts just before "!".
    condition = f"""memory_id IN (
        SELECT memory_id FROM json_each(:keys) CROSS JOIN claims INDEXED BY claims_by_subject
        WHERE predicate IS NOT NULL AND subject_key >= value AND subject_key < value || '!' UNION
        SELECT memory_id FROM json_each(:keys) CROSS JOIN claims INDEXED BY claims_by_object
        WHERE object_key >= value AND object_key < value || '!') AND {IN_SCOPE}"""
    return await _claims(db, condition, {**scope.parameters, "keys": json.dumps(sorted(keys))}, limit)


async def claims_among(db: Reader, scope: Scope, ids: Collection[int]) -> list[Claim]:
    """Return those of these memories that are claims in scope, newest first."""
    return await _claims(db, f"memory_id {AMONG_IDS} AND {IN_SCOPE}", {**scope.parameters, **with_ids(ids)})


async def facts_about(db: Reader, scope: Scope, people: Collection[int]) -> list[Claim]:
    """Return the facts in scope about these people, and those that they told of their own circle, newest first."""
    condition = f"""memory_id IN (
        SELECT memory_id FROM entities JOIN claims ON subject_id = entities.id WHERE person_id {AMONG_IDS} UNION
        SELECT memory_id FROM claims WHERE voice {AMONG_IDS} AND NOT is_hearsay) AND predicate IS NULL AND {IN_SCOPE}
        AND {_NOT_FICTION}"""
    return await _claims(db, condition, {**scope.parameters, **with_ids(people)})


async def claims_on(db: Reader, scope: Scope, entity_id: int, person_id: int | None, limit: int) -> list[Claim]:
    """Return the newest claims in scope that name an entity, and those that its person told of their own circle."""
    newest = f"""SELECT * FROM (SELECT memory_id FROM claims CROSS JOIN memories ON memories.id = memory_id
                 WHERE <> AND {IN_SCOPE} ORDER BY memory_id DESC LIMIT {limit})"""
    ways = "subject_id = :entity", "object_id = :entity", f"voice = :person AND NOT is_hearsay AND {_NOT_FICTION}"
    condition = f"memory_id IN ({' UNION '.join(newest.replace('<>', way) for way in ways)})"
    return await _claims(db, condition, {**scope.parameters, "entity": entity_id, "person": person_id}, limit)


async def move_claims(tx: Transaction, ids: Collection[int], old_id: int, new_id: int, person_id: int | None) -> None:
    """Have these claims, and their relations, name another entity. `person_id` is the person that it is, if any."""
    values = with_ids(ids) | {"old": old_id, "new": new_id, "person": person_id}
    chosen = f"(memory_id {AMONG_IDS} OR fact_id {AMONG_IDS})"
    await tx.run(
        f"""UPDATE claims SET subject_id = :new, is_hearsay = coalesce(voice != :person, 0)
            WHERE subject_id = :old AND {chosen}""",
        values,
    )
    await tx.run(f"UPDATE claims SET object_id = :new WHERE object_id = :old AND {chosen}", values)


async def replaced_by(db: Reader, memory_id: int) -> list[int]:
    """Return the ids of the claims that this one has replaced. The caller has to `fetch` them."""
    return await db.column("SELECT old_id FROM replacements WHERE new_id = ?", (memory_id,))


async def twins(db: Reader, scope: Scope, claim: Claim) -> list[Claim]:
    """Return the other claims in scope in which the same speaker says the same words, as in a second thread."""
    condition = f"voice = :voice AND memories.text = :text AND memory_id != :id AND {IN_SCOPE}"
    values = {"voice": claim.parts.voice, "text": claim.memory.text, "id": claim.memory.id}
    return await _claims(db, condition, {**scope.parameters, **values})


async def claims_among_unscoped(db: Reader, ids: Collection[int]) -> list[Claim]:
    """Return those of these memories that are claims, from any thread."""
    return await _claims(db, f"memory_id {AMONG_IDS}", with_ids(ids))


async def claims_stated_in_unscoped(db: Reader, messages: Collection[int]) -> list[Claim]:
    """Return the claims that these messages' memories state, newest first."""
    return await _claims(db, f"said_id {AMONG_IDS}", with_ids(messages))


async def claims_before_unscoped(
    db: Reader, new: Memory, entities: Collection[int], voices: Collection[int], limit: int
) -> list[Claim]:
    """Return the claims from any thread that were stored before `new`, and are about these entities or by these voices.

    One that had been replaced in its own thread when `new` was said is left out. One that was replaced only in another
    thread is included, since it still stands where that thread is not visible. Of the relations, only those with no
    topic are included: they have no fact to be replaced with.
    """
    condition = f"""(subject_id {AMONG_IDS} OR voice IN (SELECT value FROM json_each(:voices))) AND memory_id < :new
        AND (predicate IS NULL OR (topic = '' AND predicate != '{ALIAS}')) AND NOT EXISTS (
            SELECT 1 FROM replacements JOIN memories AS later ON later.id = new_id
            WHERE old_id = memory_id
            AND (new_id = :new OR later.thread_id = memories.thread_id AND later.time < :time))"""
    values = {**with_ids(entities), "voices": json.dumps(list(voices)), "new": new.id, "time": new.time}
    return await _claims(db, condition, values, limit)


async def add_replacements(tx: Transaction, pairs: Collection[tuple[int, int]], *, with_history: bool = True) -> None:
    """Record, for each pair of memory ids, that the second claim replaces the first and the first one's relations.

    `with_history`, it also replaces all that the first replaced. Those then stay replaced where the first is out of
    scope, or has been forgotten.
    """
    sql = """INSERT OR IGNORE INTO replacements
             SELECT memory_id, ?2 FROM claims WHERE memory_id = ?1 OR fact_id = ?1"""
    await tx.run_many(sql, pairs)
    for old_id, new_id in pairs if with_history else ():
        await inherit_replacements(tx, old_id, new_id)


async def inherit_replacements(tx: Transaction, earlier_id: int, new_id: int) -> None:
    """Record that a claim replaces whatever an earlier one replaced, except what has been pinned since."""
    sql = """INSERT OR IGNORE INTO replacements SELECT old_id, ?2 FROM replacements
             WHERE new_id = ?1 AND old_id != ?2 AND old_id NOT IN (SELECT memory_id FROM pins)"""
    await tx.run(sql, (earlier_id, new_id))


async def inherit_successors(tx: Transaction, wrong_id: int, new_id: int) -> None:
    """Record that whatever has replaced a claim also replaces its correction."""
    sql = "INSERT OR IGNORE INTO replacements SELECT ?2, new_id FROM replacements WHERE old_id = ?1"
    await tx.run(sql, (wrong_id, new_id))


async def _retracted(db: Reader, scope: Scope, ids: Collection[int]) -> set[int]:
    sql = f"""SELECT old_id FROM replacements JOIN memories ON memories.id = new_id
              WHERE old_id {AMONG_IDS} AND kind = 'retraction' AND {IN_SCOPE}"""
    return set(await db.column(sql, {**scope.parameters, **with_ids(ids)}))


async def successors(db: Reader, scope: Scope, ids: Collection[int]) -> dict[int, Successor]:
    """Map each of these claims that has been replaced by one in scope to the first such one.

    A replacement that has itself been retracted does not count, so the claim before it holds again.
    """
    rows = await db.all(
        f"""SELECT old_id, new_id, since, kind = 'retraction' FROM replacements JOIN memories ON memories.id = new_id
            JOIN claims ON memory_id = new_id WHERE old_id {AMONG_IDS} AND {IN_SCOPE}
            ORDER BY kind != 'retraction', memories.time DESC""",
        {**scope.parameters, **with_ids(ids)},
    )
    wrong = await _retracted(db, scope, {row["new_id"] for row in rows}) if rows else set()
    rows = [row for row in rows if row["new_id"] not in wrong]
    retracted = {old_id for old_id, _, _, is_retraction in rows if is_retraction}
    return {old_id: Successor(new_id, since, old_id in retracted) for old_id, new_id, since, _ in rows}


async def own_names_unscoped(db: Reader, people: Collection[int]) -> list[str]:
    """Return these people's current names, and the names that they had when they made claims about themselves."""
    return await db.column(
        f"""SELECT name FROM people WHERE id {AMONG_IDS} UNION
            SELECT subject FROM claims JOIN memories ON id = memory_id WHERE voice {AMONG_IDS} AND subject = speaker""",
        with_ids(people),
    )
