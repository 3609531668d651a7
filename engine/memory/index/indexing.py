"""Keeping the vector index in sync with the database, including after an outage or a change of index."""

import asyncio
import importlib
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from config.errors import CoterieError
from config.schema import MemorySettings
from engine.memory.index import Entry, VectorIndex, store
from engine.memory.index.embedded import FILE_NAME, EmbeddedIndex
from engine.memory.queues import FEEDING, queue
from engine.memory.scope import Scope
from engine.models.vectors import Vectors
from engine.storage.database import Database, Reader
from engine.work.jobs import Job, Jobs, Postpone

log = logging.getLogger(__name__)

_BATCH = 1000
_RETRY_SECONDS = 15
_SEARCH_SECONDS = 2


async def collection_name(db: Reader) -> str:
    """Return the name of this home's collection on a Weaviate server."""
    return f"Coterie_{await db.value('SELECT home FROM indexing')}"


async def _weaviate(db: Reader, settings: MemorySettings) -> Any:
    # Imported here, and off the event loop: the client alone takes a second.
    module = await asyncio.to_thread(importlib.import_module, "engine.memory.index.weaviate")
    return module.WeaviateIndex(settings, await collection_name(db))


async def choose_index(db: Reader, settings: MemorySettings, home: Path) -> VectorIndex:
    """Return the vector index that the settings select. If that is Weaviate, delete the embedded index's file."""
    if not settings.weaviate:
        return EmbeddedIndex(home)
    (home / FILE_NAME).unlink(missing_ok=True)  # nothing would wipe forgotten vectors from it
    index: VectorIndex = await _weaviate(db, settings)
    return index


class Indexing:
    """Feeds stored vectors to the vector index, removes forgotten ones, and searches it."""

    def __init__(self, db: Database, jobs: Jobs, index: VectorIndex, settings: MemorySettings) -> None:
        self.index = index
        self.is_in_home = not settings.weaviate
        self.failure: CoterieError | None = None
        """The last error, until the index works again. Meanwhile only the job retries it, so that no reply waits."""
        self._db = db
        self._jobs = jobs
        self._settings = settings
        self._feeding = asyncio.Lock()
        self._is_open = False

    async def start(self) -> None:
        """Queue the indexing job to run at once, so that the index catches up after a restart."""
        async with self._db.transaction() as tx:
            await queue(tx, self._jobs, FEEDING)
        await self._jobs.hurry(FEEDING)

    async def rebuild(self) -> None:
        """Queue the emptying and refilling of the index."""
        async with self._feeding, self._db.transaction() as tx:
            await store.restart_feeding(tx)
            await queue(tx, self._jobs, FEEDING)

    @asynccontextmanager
    async def _in_use(self) -> AsyncIterator[None]:
        """Lock and open the index for the duration of the block, and record whether it worked."""
        async with self._feeding:
            try:
                await self._open()
                yield
            except CoterieError as error:
                self._fail(error)
                raise
            if self.failure and self._is_open:
                log.info("The vector index works again.")
                self.failure = None

    def _fail(self, error: CoterieError) -> None:
        if str(error) != str(self.failure):
            log.warning("%s Recall goes on with keywords, and the index catches up afterwards.", error)
        self.failure, self._is_open = error, False

    async def _open(self) -> None:
        [(target, outdated)] = await self._db.all("SELECT target, outdated FROM indexing")
        if self._is_open and not outdated:
            return
        newest = await self.index.open()
        if outdated or target != self.index.name:
            # If the new address holds the collection already, it is the same server.
            if target not in ("", EmbeddedIndex.name, self.index.name) and not (newest and self._settings.weaviate):
                await self._drop_old_collection(target.split()[0])
            if newest or target:
                await self.index.clear()
            newest = 0
        async with self._db.transaction() as tx:
            await store.set_target(tx, self.index.name, newest, was_cleared=outdated)
        self._is_open = True

    async def _drop_old_collection(self, url: str) -> None:
        """Delete the collection on the Weaviate server that was used before, or else ask the operator to."""
        if url == self._settings.weaviate:  # only the number of replicas has changed
            return
        if not self._settings.weaviate:  # otherwise the key is the new server's, and not for the old one to see
            with suppress(CoterieError):
                async with aclosing(
                    await _weaviate(self._db, self._settings.model_copy(update={"weaviate": url}))
                ) as old:
                    await old.drop()
                return
        log.warning("Memory has moved. Delete %s on the old Weaviate server yourself.", await collection_name(self._db))

    @asynccontextmanager
    async def writes_paused(self) -> AsyncIterator[None]:
        """Prevent changes to the index for the duration of the block. Searches still work."""
        async with self._feeding:
            yield

    async def purge(self) -> None:
        """Remove forgotten vectors from the index now. Raise `CoterieError` if the index is unavailable."""
        async with self._in_use():
            await self._remove_stale()

    async def _remove_stale(self) -> None:
        while stale := await self._db.column("SELECT * FROM stale_vectors LIMIT ?", (_BATCH,)):
            await self.index.remove(stale)
            async with self._db.transaction() as tx:
                await store.clear_stale(tx, stale)

    async def step(self, job: Job) -> None:
        """Remove forgotten vectors and add the next batch of new ones. Postpone the job if the index fails."""
        try:
            async with self._in_use():
                await self._remove_stale()
                await self._add_next(job)
        except CoterieError as error:
            raise Postpone(_RETRY_SECONDS) from error

    async def _add_next(self, job: Job) -> None:
        waiting = """FROM indexing CROSS JOIN vectors CROSS JOIN memories
                     WHERE memory_id > fed AND memory_id <= embedded AND id = memory_id AND NOT outdated"""
        rows = await self._db.all(
            """SELECT id, layer, partition, position, vector FROM vectors CROSS JOIN memories ON id = memory_id
                WHERE memory_id > (SELECT fed FROM indexing)
                AND memory_id <= (SELECT embedded FROM indexing WHERE NOT outdated) ORDER BY memory_id LIMIT ?""",
            (_BATCH,),
        )
        if rows:
            vectors = np.frombuffer(b"".join(row["vector"] for row in rows), "<f4").reshape(len(rows), -1)
            await self.index.add([Entry(*row[:-1]) for row in rows], vectors)
        async with self._db.transaction() as tx:
            if rows:
                await store.set_fed(tx, rows[-1]["id"])
            more = await tx.value(
                f"SELECT outdated OR EXISTS (SELECT 1 FROM stale_vectors) OR EXISTS (SELECT 1 {waiting}) FROM indexing"
            )
            await (self._jobs.advance(tx, job, 0, 0) if more or not self._is_open else self._jobs.finish(tx, job))

    async def search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        """Return the ids of the nearest memories, or an empty list if the index is unavailable or too slow."""
        if self.failure or await self._db.value("SELECT outdated AND ? FROM indexing", (self._is_open,)):
            return []
        try:
            async with asyncio.timeout(_SEARCH_SECONDS):
                if not self._is_open:
                    async with self._in_use():
                        pass
                return await self.index.search(scope, query, limit)
        except TimeoutError:
            self._fail(CoterieError("The vector index is too slow to answer."))
        except CoterieError as error:
            self._fail(error)
        async with self._db.transaction() as tx:
            await queue(tx, self._jobs, FEEDING)
        return []

    async def progress(self) -> tuple[int, int, int]:
        """Return the last memory id that is embedded, the last that is indexed, and the newest that exists."""
        [row] = await self._db.all(
            "SELECT embedded, fed * (NOT outdated), (SELECT coalesce(max(id), 0) FROM memories) FROM indexing"
        )
        return min(row[0], row[2]), min(row[1], row[2]), row[2]
