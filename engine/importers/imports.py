"""The list of imports: what each brought in, and how far it has got."""

import json
from collections.abc import Collection
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from engine.chat.profiles import clear_unused_names
from engine.chat.threads import Channel
from engine.importers.store import Counts
from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Reader, Row, Transaction

State = Literal["running", "done", "stopped", "failed", "undoing", "undone"]
CATCH_UP = "catchup"
"""The format of an import that reads a channel's history from its platform."""
Changes = dict[int, tuple[Channel, Channel]]
"""The settings of the threads that an import has changed, before and after, by thread id."""
CHANGES = TypeAdapter(Changes)


class Import(NamedTuple):
    """One import. The fields are in the order of the table's columns."""

    id: int
    source: str
    format: str
    person_id: int | None
    thread_id: int | None
    time: float
    after_id: int
    state: State
    plan: str
    dm_id: int | None
    changes: str
    counts: Counts


def _import(row: Row) -> Import:
    return Import._make([*row[:-1], Counts(json.loads(row["counts"]))])


async def add_import(
    tx: Transaction, source: str, format: str, asked: tuple[int, int] | None, time: float, plan: str, counts: Counts,
    dm_id: int | None = None, changes: Changes | None = None,
) -> Import:  # fmt: skip
    """Store and return a running import. `asked` is the person and the thread, if it was asked for in chat."""
    row = await tx.one(
        """INSERT INTO imports VALUES (NULL, ?, ?, ?, ?, ?, (SELECT coalesce(max(id), 0) FROM memories), 'running',
                                       ?, ?, ?, ?) RETURNING *""",
        (source, format, *(asked or (None, None)), time, plan, dm_id, CHANGES.dump_json(changes or {}).decode(),
         json.dumps(counts)),
    )  # fmt: skip
    assert row
    return _import(row)


async def get_import(db: Reader, import_id: int) -> Import | None:
    """Return the import with this id, or None."""
    row = await db.one("SELECT * FROM imports WHERE id = ?", (import_id,))
    return _import(row) if row else None


async def all_imports(db: Reader) -> list[Import]:
    """Return every import, oldest first."""
    return [_import(row) for row in await db.all("SELECT * FROM imports ORDER BY id")]


async def is_running(db: Reader, import_id: int) -> bool:
    """Return False if the import has ended, or has been stopped."""
    return bool(await db.value("SELECT state = 'running' FROM imports WHERE id = ?", (import_id,)))


async def record_step(tx: Transaction, import_id: int, counts: Counts, plan: str | None = None) -> None:
    """Add to an import's counts, and replace its plan if one is given."""
    total = Counts(json.loads(await tx.value("SELECT counts FROM imports WHERE id = ?", (import_id,)))) + counts
    sql = "UPDATE imports SET counts = ?, plan = coalesce(?, plan) WHERE id = ?"
    await tx.run(sql, (json.dumps(total), plan, import_id))


async def set_state(tx: Transaction, import_id: int, state: State) -> None:
    """Record that an import is no longer running. Its plan, which holds people's names, is not kept."""
    await tx.run("UPDATE imports SET state = ?, plan = '' WHERE id = ?", (state, import_id))


async def _erase(tx: Transaction, condition: str, ids: Collection[int]) -> None:
    await tx.run(
        f"""UPDATE imports SET source = '', plan = '', changes = '{{}}',
            state = iif(state = 'running', 'stopped', state)
            WHERE {condition}""",
        with_ids(ids),
    )
    await clear_unused_names(tx)


async def erase_people(tx: Transaction, ids: Collection[int]) -> None:
    """Stop the imports into these people's DMs, and erase their files' names."""
    await _erase(tx, f"coalesce(thread_id, dm_id) IN (SELECT id FROM threads WHERE partner_id {AMONG_IDS})", ids)


async def erase_threads(tx: Transaction, ids: Collection[int]) -> None:
    """Stop the imports that were asked for in these threads, or went there, and erase their names."""
    await _erase(tx, f"coalesce(thread_id, dm_id) {AMONG_IDS}", ids)
