"""Upkeep of the record and the index. Nothing here returns what a memory says, so nothing takes a `Viewer`."""

import sqlite3
from contextlib import aclosing, closing
from pathlib import Path

from config.errors import CoterieError
from engine.documents.files import stored_path
from engine.importers.file_imports import IMPORT
from engine.memory.index.embedded import EmbeddedIndex
from engine.memory.index.indexing import collection_name
from engine.memory.index.language_fit import embedder_mismatch
from engine.memory.queues import EMBEDDING, FEEDING, KEYWORDS, STEMS
from engine.services.base import Engine
from engine.storage.home import RECORD_NAME
from engine.work.progress import Progress, Report


async def catch_up_index(engine: Engine, report: Report) -> bool:
    """Wait until all memories are indexed. Return False if the embedder or the index is missing, which is logged."""
    memory, jobs, whole, shown = engine.memory, engine.jobs, True, None
    try:
        await memory.embedding.embedder.prepare(report)
        await memory.embedding.check()
        if any(job.due > engine.clock() for job in await jobs.queued(EMBEDDING)):
            await jobs.hurry(EMBEDDING)
    except CoterieError:
        whole = False
    while True:
        changed = jobs.next_change()
        queued = await jobs.queued(IMPORT, KEYWORDS, STEMS, FEEDING, *([EMBEDDING] if whole else []))
        if all(job.due > engine.clock() for job in queued):
            break
        embedded, fed, newest = await memory.indexing.progress()
        shown = embedded + fed if shown is None else min(shown, embedded + fed)
        if embedded + fed > shown:  # only once there turns out to be work
            report(Progress("Indexing", embedded + fed - shown, 2 * newest - shown))
        await changed.wait()
    tally = await jobs.tally()
    return whole and not queued and not any((kind, True) in tally for kind in (KEYWORDS, STEMS, EMBEDDING, FEEDING))


async def embedder_advice(engine: Engine) -> str:
    """Return advice for the operator if the embedder does not know the languages spoken, or else an empty string."""
    return await embedder_mismatch(engine.db, engine.memory.embedding.embedder)


async def reindex(engine: Engine, report: Report, *, embed: bool) -> tuple[int, str | None]:
    """Fill the index anew from the record. Return how many memories it holds, and its Weaviate collection if any."""
    await engine.memory.indexing.rebuild()
    if embed:
        async with engine.db.transaction() as tx:
            await engine.memory.embedding.start_again(tx)
    await engine.jobs.hurry(FEEDING)
    if not await catch_up_index(engine, report):
        raise CoterieError("The index is not complete. Nothing is lost: it is filled once that is mended.")
    count = int(await engine.db.value("SELECT total(size) FROM partitions"))
    return count, None if engine.memory.indexing.is_in_home else await collection_name(engine.db)


async def record_damage(engine: Engine) -> str | None:
    """Return the first fault that SQLite's integrity check finds in the record, if it finds one."""
    check: str = await engine.db.value("PRAGMA integrity_check(1)")
    return None if check == "ok" else check


async def leave_out_forgotten(home: Path, copy: Path) -> set[Path]:
    """Wipe forgotten vectors from a backup's copy of the index, and return the home's forgotten, undeleted files."""
    with closing(sqlite3.connect(copy / RECORD_NAME)) as record:
        vector_ids = [row[0] for row in record.execute("SELECT * FROM stale_vectors")]
        files = {stored_path(home, row[0]) for row in record.execute("SELECT * FROM stale_files")}
    if vector_ids:
        async with aclosing(EmbeddedIndex(copy)) as index:
            await index.open()
            await index.remove(vector_ids)
    return files
