"""Facts and relations: who said them, since when they hold, and what has replaced them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from engine.language.terms import words
from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction

ALIAS = "is also called"


@dataclass(frozen=True)
class Parts:
    subject: str
    """Empty where a fact is about nobody in particular."""
    predicate: str | None = None
    object: str | None = None


class Claim(NamedTuple):
    memory: Memory
    voice: int
    since: float
    is_change: bool
    parts: Parts


_SELECT = f"""SELECT {MEMORY_COLUMNS}, voice, since, is_change, subject, predicate, object
    FROM claims CROSS JOIN {MEMORY_TABLES} WHERE memories.id = memory_id"""


def entity_key(name: str) -> str:
    found = words(name)
    return " ".join(found[1:] if found[1:] and found[0] in ("the", "a", "an") else found) or name.strip()


def voice_of(said: Memory) -> int:
    return said.person_id or -(said.agent_id or 0)


async def add_claim(tx: Transaction, memory_id: int, voice: int, since: float, is_change: bool, parts: Parts) -> None:
    await tx.run(
        "INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            memory_id, voice, since, is_change, parts.subject, entity_key(parts.subject),
            parts.predicate, parts.object, parts.object and entity_key(parts.object),
        ),
    )  # fmt: skip


async def claims_where(db: Reader, condition: str, parameters: Mapping[str, object], limit: int) -> list[Claim]:
    """Newest first."""
    rows = await db.all(f"{_SELECT} AND {condition} ORDER BY memory_id DESC LIMIT {limit}", parameters)
    return [Claim(Memory._make(row[:-6]), row[-6], row[-5], bool(row[-4]), Parts(*row[-3:])) for row in rows]


async def successors(db: Reader, scope: Scope, ids: Collection[int]) -> dict[int, tuple[int, float]]:
    """For those that are retired, as far as this scope knows: what took their place, and when."""
    rows = await db.all(
        f"""SELECT old_id, new_id, since FROM replacements JOIN memories ON memories.id = new_id
            JOIN claims ON memory_id = new_id WHERE old_id {AMONG_IDS} AND {IN_SCOPE} ORDER BY since DESC""",
        {**scope.parameters, **with_ids(ids)},
    )
    return {old_id: (new_id, since) for old_id, new_id, since in rows}


async def own_names(db: Reader, people: Collection[int]) -> list[str]:
    """What they are called, and were called when they said something of themselves."""
    rows = await db.all(
        f"""SELECT name FROM people WHERE id {AMONG_IDS} UNION
            SELECT subject FROM claims JOIN memories ON id = memory_id WHERE voice {AMONG_IDS} AND subject = speaker""",
        with_ids(people),
    )
    return [row[0] for row in rows]
