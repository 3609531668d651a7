"""Personas: the characters that people play in a role-play channel. A platform thread has its channel's too."""

import json
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from engine.chat.people import Person
from engine.chat.threads import Thread, with_parent
from engine.storage.database import Reader, Transaction

NARRATOR = "Narrator"
_AMONG = "IN (SELECT value FROM json_each(?))"


class Persona(NamedTuple):
    """The name and the description of a person's character."""

    name: str
    description: str


async def personas_in(db: Reader, thread: Thread) -> dict[int, Persona]:
    """Return the thread's personas by person id. Outside role-play there are none."""
    if not thread.channel.roleplay:
        return {}
    sql = (
        f"SELECT person_id, name, description FROM personas WHERE thread_id {_AMONG} ORDER BY thread_id = ?, person_id"
    )
    rows = await db.all(sql, (json.dumps(await with_parent(db, thread)), thread.id))
    return {person_id: Persona(name, description) for person_id, name, description in rows}


async def as_player(db: Reader, thread: Thread, person: Person) -> Person:
    """Return the person under the name of their persona, if they have one there."""
    persona = (await personas_in(db, thread)).get(person.id)
    return replace(person, name=persona.name) if persona else person


async def set_persona(tx: Transaction, thread_id: int, person_id: int, persona: Persona | None) -> None:
    """Store a person's persona in a thread, or with None, remove it."""
    await tx.run("DELETE FROM personas WHERE thread_id = ? AND person_id = ?", (thread_id, person_id))
    if persona:
        await tx.run("INSERT INTO personas VALUES (?, ?, ?, ?)", (thread_id, person_id, *persona))


async def personas_of(db: Reader, people: Collection[int]) -> list[Persona]:
    """Return these people's personas in all threads."""
    sql = f"SELECT name, description FROM personas WHERE person_id {_AMONG}"
    return await db.records(Persona, sql, (json.dumps([*people]),))


async def erase_people(tx: Transaction, ids: Collection[int]) -> None:
    """Erase these people's personas."""
    await tx.run(f"DELETE FROM personas WHERE person_id {_AMONG}", (json.dumps([*ids]),))


async def erase_threads(tx: Transaction, ids: Collection[int]) -> None:
    """Erase the personas in these threads."""
    await tx.run(f"DELETE FROM personas WHERE thread_id {_AMONG}", (json.dumps([*ids]),))
