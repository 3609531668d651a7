"""The job that gives each memory its vector."""

from config.errors import CoterieError
from engine.models.embedder import RETRY_SECONDS, Embedder
from engine.storage.database import Database, Transaction
from engine.work.jobs import Job, Jobs, Postpone

INDEXING = "index"
"""Its kind, key and lane: there is only ever one."""

_BATCH = 32


async def queue_indexing(tx: Transaction, jobs: Jobs, memory_id: int) -> None:
    await jobs.add(tx, INDEXING, INDEXING, lane=INDEXING, ids={"first": memory_id}, cursor=memory_id - 1)


async def index_batch(db: Database, jobs: Jobs, embedder: Embedder, job: Job) -> None:
    rows = await db.all("SELECT id, speaker, text FROM memories WHERE id > ? ORDER BY id LIMIT ?", (job.cursor, _BATCH))
    try:
        vectors = await embedder.embed([f"{row['speaker']}: {row['text']}" for row in rows]) if rows else ()
    except CoterieError as error:
        raise Postpone(RETRY_SECONDS) from error
    cursor = rows[-1]["id"] if rows else job.cursor
    async with db.transaction() as tx:
        for row, vector in zip(rows, vectors, strict=True):
            await tx.run(
                "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM memories WHERE id = ?",
                (embedder.name, vector.astype("<f4").tobytes(), row["id"]),
            )
        # Decided inside the transaction: a memory stored meanwhile has queued no job of its own.
        newest = await tx.value("SELECT max(id) FROM memories") or 0
        if newest > cursor:
            first = job.ids["first"]
            await jobs.advance(tx, job, cursor, (cursor - first + 1) / (newest - first + 1))
        else:
            await jobs.finish(tx, job)
