"""The versions of a reply that were not chosen. They are no memories, and are deleted with whatever they drew on."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from engine.chat.messages import Message
from engine.chat.outbox import posted_texts
from engine.memory.memories import AMONG_IDS, Sources, prompt_sources, with_ids
from engine.storage.database import Reader, Transaction

MOST_ALTERNATIVES = 20


class Version(NamedTuple):
    """One wording of a reply, with the memories that were in its prompt."""

    text: str
    footer: str
    sources: Sources


def chosen_number(others: Iterable[int]) -> int:
    """Return the number of the version that stands, which is the first that no alternative has."""
    taken = set(others)
    return next(number for number in itertools.count(1) if number not in taken)


async def version_of(db: Reader, line: Message) -> Version:
    """Return a reply as it stands."""
    posted = (await posted_texts(db, [line.id])).get(line.id, "")
    footer = posted.removeprefix(line.text) if posted.startswith(line.text) else ""
    return Version(line.text, footer, await prompt_sources(db, line.id))


async def alternatives_of(db: Reader, round_id: int | None) -> dict[int, Version]:
    """Return the alternatives to a round's reply, by number."""
    found = {}
    for id, number, text, footer in await db.all(
        "SELECT id, number, text, footer FROM alternatives WHERE round_id = ?", (round_id,)
    ):
        rows = await db.all("SELECT role, source_id FROM alternative_sources WHERE alternative_id = ?", (id,))
        found[number] = Version(text, footer, [(role, source_id) for role, source_id in rows])
    return found


async def set_alternatives(tx: Transaction, round_id: int, versions: dict[int, Version]) -> None:
    """Store the alternatives to a round's reply, in the place of any others in its thread."""
    await tx.run(
        """DELETE FROM alternatives WHERE (SELECT thread_id FROM rounds WHERE id = round_id)
           = (SELECT thread_id FROM rounds WHERE id = ?)""",
        (round_id,),
    )
    for number, (text, footer, sources) in sorted(versions.items())[:MOST_ALTERNATIVES]:
        ids = {id for _, id in sources}
        if await tx.value(f"SELECT count(*) FROM memories WHERE id {AMONG_IDS}", with_ids(ids)) == len(ids):
            sql = "INSERT INTO alternatives VALUES (NULL, ?, ?, ?, ?) RETURNING id"
            id = await tx.value(sql, (round_id, number, text, footer))
            await tx.run_many("INSERT INTO alternative_sources VALUES (?, ?, ?)", [(id, *one) for one in sources])
