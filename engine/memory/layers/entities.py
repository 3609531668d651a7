"""Entities: the people, pets, places and things that claims are about, each with an id.

A person who writes here is one entity under all their names. Any other name means what its speaker meant by it before,
so two people's "my sister" stay apart. In doubt, a name becomes a new entity.
"""

from collections.abc import Collection
from typing import NamedTuple

from engine.chat.profiles import has_opted_out, linked_ids
from engine.language.terms import terms
from engine.memory.layers.claims import ALIAS, entity_key, speaker_key
from engine.memory.memories import AMONG_IDS, Memory, with_ids
from engine.storage.database import Reader, Transaction

_RECENT_MESSAGES = 2000
_MOST_NAMES = 1000


class Entity(NamedTuple):
    """What a name refers to. An `id` of 0 means that it has not been stored yet."""

    id: int = 0
    person_id: int | None = None
    is_place: bool = False


async def person_entity(db: Reader, person_id: int) -> Entity:
    """Return the entity that is this person."""
    return Entity(await db.value("SELECT id FROM entities WHERE person_id = ?", (person_id,)) or 0, person_id)


async def linked_entities(db: Reader, entity: Entity) -> list[int]:
    """Return the stored ids of an entity: its own, and for a person those of their linked accounts too."""
    if not entity.person_id:
        return [entity.id] * bool(entity.id)
    people = await linked_ids(db, entity.person_id)
    return await db.column(f"SELECT id FROM entities WHERE person_id {AMONG_IDS}", with_ids(people))


async def person_of(db: Reader, entity_id: int) -> int | None:
    """Return the id of the person that an entity is, if it is one."""
    person_id: int | None = await db.value("SELECT person_id FROM entities WHERE id = ?", (entity_id,))
    return person_id


async def store_entity(tx: Transaction, entity: Entity) -> int:
    """Return the entity's id, after storing it if it is new."""
    sql = """INSERT INTO entities (person_id, is_place) VALUES (?, ?)
             ON CONFLICT DO UPDATE SET person_id = person_id RETURNING id"""
    return entity.id or int(await tx.value(sql, (entity.person_id, entity.is_place)))


async def _recent_speakers(db: Reader, threads: Collection[int]) -> list[tuple[int, str]]:
    """Return the id and the name of each person who has written in these threads lately, the latest first."""
    sql = f"""SELECT max(position), person_id, speaker FROM (
                  SELECT position, person_id, speaker FROM messages WHERE thread_id = ?
                  ORDER BY position DESC LIMIT {_RECENT_MESSAGES})
              WHERE person_id GROUP BY person_id, speaker"""
    rows = [tuple(row) for thread_id in threads for row in await db.all(sql, (thread_id,))]
    return [(person_id, speaker) for _, person_id, speaker in sorted(rows, reverse=True)]


async def name_in(db: Reader, people: Collection[int], threads: Collection[int]) -> str | None:
    """Return the name under which one of these people last wrote in these threads. They may have others elsewhere."""
    return next((name for person_id, name in await _recent_speakers(db, threads) if person_id in people), None)


async def people_called(db: Reader, name: str, threads: Collection[int]) -> set[int]:
    """Return the ids of the people who go by this name in these threads.

    If nobody has written under it, it may be a nickname that someone gave themselves, or a first name.
    """
    written = [(person_id, entity_key(speaker)) for person_id, speaker in await _recent_speakers(db, threads)]
    key = entity_key(name)
    nicknamed = await db.column(
        f"""SELECT voice FROM claims JOIN entities ON entities.id = subject_id JOIN memories ON memories.id = memory_id
            WHERE object_key = :key AND predicate = '{ALIAS}' AND voice = person_id AND thread_id {AMONG_IDS}""",
        {"key": key, **with_ids(threads)},
    )
    first_named = [person_id for person_id, own in written if own.startswith(f"{key} ")]
    return {person_id for person_id, own in written if own == key} or {*nicknamed, *first_named}


async def _members_called(db: Reader, name: str, thread_id: int) -> set[int]:
    """Return the ids of the people who write under this name in any channel of that thread's server."""
    sql = """SELECT people.id FROM threads AS here JOIN people ON people.gateway = here.gateway
             WHERE here.id = :thread AND NOT here.private AND people.name = :name COLLATE NOCASE AND EXISTS (
                 SELECT 1 FROM memories JOIN threads AS there ON there.id = thread_id
                 WHERE author_id = people.id AND speaker = people.name AND there.server = here.server
                 AND NOT there.private AND NOT coalesce(json_extract(there.channel, '$.isolated'), 0))"""
    return set(await db.column(sql, {"name": name, "thread": thread_id}))


async def _named_before(db: Reader, name: str, said: Memory, roleplay: bool) -> set[int]:
    """Return the entities, other than people here, that the speaker has called by this name or a form of it."""
    # In a role-play, a name means the same to every player, and nothing outside it.
    whose = "author_id IS NULL AND thread_id = :thread" if roleplay else "voice = :voice AND author_id IS NOT NULL"
    rows = await db.all(
        f"""SELECT entities.id, iif(entities.id = subject_id, subject, object) FROM claims
            JOIN memories ON memories.id = memory_id JOIN entities ON entities.id IN (subject_id, object_id)
            WHERE {whose} AND person_id IS NULL ORDER BY memory_id DESC LIMIT {_MOST_NAMES}""",
        {"thread": said.thread_id, "voice": speaker_key(said)},
    )
    own = set(terms(name))
    known = [(id, found) for id, other in rows if (found := set(terms(other)))]
    nested = {id for id, other in known if own and (own <= other or other <= own)}
    # "My sister" has been Anna, so it is not Beth. "Sam's character" is not "Sam's character's horse".
    taken = {id for id, other in known if not (own <= other or other <= own)}
    return {id for id, other in known if other == own} or (set() if roleplay else nested - taken)


async def find_entity_unscoped(
    db: Reader, name: str, said: Memory, *, roleplay: bool, is_place: bool = False
) -> Entity:
    """Return what the speaker of `said` means by a name."""
    if said.person_id and not roleplay and entity_key(name) == entity_key(said.speaker):
        return await person_entity(db, said.person_id)
    people = set() if roleplay else await people_called(db, name, [said.thread_id])
    own = await _named_before(db, name, said, roleplay)
    if not (people or own or roleplay or is_place):
        people = await _members_called(db, name, said.thread_id)
    if len(people) == 1 and not await has_opted_out(db, person_id := min(people)):
        return await person_entity(db, person_id)
    if len(own) == 1:
        return Entity(min(own))
    sql = "SELECT id FROM claims JOIN entities ON id = object_id WHERE object_key = ? AND is_place LIMIT 1"
    is_place = is_place and not roleplay
    return Entity((is_place and await db.value(sql, (entity_key(name),))) or 0, is_place=is_place)
