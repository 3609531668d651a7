"""The jobs that read upload batches, and the one message per batch that reports their progress."""

import asyncio
from collections.abc import Awaitable, Collection, Mapping
from contextlib import suppress

from config.errors import CoterieError
from engine.chat.gateway import Gateway, Post
from engine.chat.outbox import Outbox
from engine.chat.threads import get_thread
from engine.documents.files import SWEEP
from engine.documents.ingestion import Ingestion, Withdrawn, begun
from engine.documents.upload_report import Outcome, outcome_of
from engine.documents.uploads import (
    READ,
    REPORT,
    State,
    Upload,
    UploadBatch,
    close_batch,
    close_upload,
    get_batch,
    next_upload,
    uploads_of,
    uploads_with,
)
from engine.memory.queues import EMBEDDING, FEEDING
from engine.storage.database import Transaction
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Handler, Job
from engine.work.progress import Progress, Report
from engine.work.tasks import running

WAIT_SECONDS = 30
"""The longest that an answer waits for a file that came with its question."""
_FIRST_WORD_SECONDS = 2
_UPDATE_SECONDS = 4
_WORTH_WAITING_FOR = 800
"""About this many memories can be embedded in `WAIT_SECONDS`. An answer does not wait for more."""
_NO_TEXT = "It is of a kind", "It is empty", "It is an archive", "OCR found no text", "It is a picture", "Audio cannot"


class UploadJobs:
    """Runs the jobs that read batches of uploads, and reports their progress and outcome."""

    def __init__(self, ingestion: Ingestion, outbox: Outbox, gateways: Mapping[str, Gateway], clock: Clock) -> None:
        self.files = ingestion.files
        self._ingestion = ingestion
        self._db = ingestion.db
        self._jobs = ingestion.jobs
        self._outbox = outbox
        self._gateways = gateways
        self._clock = clock
        self._awaited: dict[int, tuple[Report, asyncio.Future[Outcome]]] = {}
        self._jobs.register(READ, Handler(self._read, self._can_fetch, self._give_up))
        self._jobs.register(REPORT, Handler(self._report))
        self._jobs.register(SWEEP, Handler(self.files.sweep))

    def expect(self, batch_id: int, report: Report) -> Awaitable[Outcome]:
        """Return an awaitable for a silent batch's outcome, and send its progress to `report`.

        Call this before the transaction that creates the batch commits.
        """
        self._awaited[batch_id] = report, asyncio.get_running_loop().create_future()
        return self._awaited[batch_id][1]

    async def _can_fetch(self, job: Job) -> bool:
        upload = await next_upload(self._db, job.ids["reading"])
        return not upload or upload.way != "gateway" or await self._outbox.reaches(job)

    async def _read(self, job: Job) -> None:
        if batch := await get_batch(self._db, job.ids["reading"]):
            async with running(self._report_progress(batch)):
                while upload := await next_upload(self._db, batch.id):
                    await self._read_one(job, batch, upload)
        await self._ingestion.parsers.rest()
        async with self._db.transaction() as tx:
            await self._jobs.finish(tx, job)
            await self._queue_report(tx, job)

    async def _queue_report(self, tx: Transaction, job: Job) -> None:
        """Queue the report in its own lane, so that the next batch need not wait for this one's vectors."""
        key = f"{REPORT}:{job.ids['reading']}"
        newest = await tx.value("SELECT coalesce(max(id), 0) FROM memories")
        await self._jobs.add(tx, REPORT, key, lane=key, ids=job.ids, cursor=newest)

    async def _read_one(self, job: Job, batch: UploadBatch, upload: Upload) -> None:
        try:
            await self._ingestion.read(job, batch, upload)
        except (Withdrawn, CoterieError) as error:
            state: State = "skipped" if upload.way == "folder" and str(error).startswith(_NO_TEXT) else "failed"
            async with self._db.transaction() as tx:
                await self._fail(tx, upload, state, str(error))
        self._jobs.wake()

    async def _fail(self, tx: Transaction, upload: Upload, state: State, reason: str) -> None:
        document = await begun(tx, upload)
        await close_upload(tx, upload, state, reason)
        await self._ingestion.forgetting.forget(tx, [document.id] if document else [], remake=False)
        tx.after_commit.append(self._jobs.wake)

    async def _give_up(self, tx: Transaction, job: Job) -> None:
        """Fail only the file that the job was reading, and queue a new job for the remaining files."""
        if upload := await next_upload(tx, job.ids["reading"]):
            await self._fail(tx, upload, "failed", "Reading it failed three times. The log has the details.")
        await self._jobs.finish(tx, job)
        await self._jobs.add(tx, READ, job.key, lane=job.lane, ids=job.ids)

    async def _unindexed(self, memory_id: int) -> int:
        """Return how many ids up to this one the vector index lacks, or 0 while it or the embedder is failing."""
        working = [job for job in await self._jobs.queued(EMBEDDING, FEEDING) if job.due <= self._clock()]
        return max(memory_id - int(await self._db.value("SELECT fed FROM indexing")), 0) if working else 0

    async def _report(self, job: Job) -> None:
        if batch := await get_batch(self._db, job.ids["reading"]):
            is_new = any(one.state == "read" for one in await uploads_of(self._db, batch.id))
            async with running(self._report_progress(batch, job.cursor)):
                while (changed := self._jobs.next_change()) and is_new and await self._unindexed(job.cursor):
                    await changed.wait()
        await self.files.remove_stale()
        async with self._db.transaction() as tx:
            await self._jobs.finish(tx, job)
            if batch := await get_batch(tx, job.ids["reading"]):
                await self._conclude(tx, batch)
            else:
                await self._outbox.revise(tx, f"reading:{job.ids['reading']}", "")
        self._resolve_waiter(job.ids["reading"], Outcome("The files were forgotten while being read.", failed=True))

    def _resolve_waiter(self, batch_id: int, outcome: Outcome) -> None:
        if (awaited := self._awaited.pop(batch_id, None)) and not awaited[1].done():
            awaited[1].set_result(outcome)

    async def _conclude(self, tx: Transaction, batch: UploadBatch) -> None:
        uploads = await uploads_of(tx, batch.id)
        reported = [one for one in uploads if batch.manner != "unasked" or not one.is_media]
        outcome = await outcome_of(tx, reported)
        tx.after_commit.append(lambda: self._resolve_waiter(batch.id, outcome))
        if not batch.is_silent and outcome.text:
            await self._outbox.put(tx, batch.thread_id, batch.key, outcome.text)
        # Mention a missing extra only once a day, since a channel may be full of pictures.
        if lacking := next((one for one in uploads if one not in reported and "pip install" in one.note), None):
            key = f"no extra:{batch.thread_id}:{int(self._clock() // DAY_SECONDS)}"
            if not await tx.one("SELECT 1 FROM outbox WHERE key = ?", (key,)):
                await self._outbox.put(tx, batch.thread_id, key, f"That file was not read. {lacking.note}")
        await close_batch(tx, batch)

    async def _progress(self, batch: UploadBatch, newest: int) -> Progress | None:
        uploads = await uploads_of(self._db, batch.id)
        if batch.manner == "unasked" and all(one.is_media for one in uploads):
            return None
        waiting = [one for one in uploads if one.state == "waiting"]
        name = uploads[0].name if len({one.name for one in uploads}) == 1 else "the files"
        if not waiting:
            sql = "SELECT total(stored) + count(*) FROM documents WHERE batch_id = ?"
            stored, left = int(await self._db.value(sql, (batch.id,))), await self._unindexed(newest)
            return Progress(f"Indexing {name}", max(stored - left, 0), stored, "passages")
        if name != uploads[0].name:
            return Progress(f"Reading {name}", len(uploads) - len(waiting), len(uploads), "files")
        document = await begun(self._db, waiting[0])
        return Progress(f"Reading {name}", *((document.done, document.total, f"{document.unit}s") if document else ()))

    async def _report_progress(self, batch: UploadBatch, newest: int = 0) -> None:
        """Report a batch's progress every few seconds, until cancelled."""
        place = (await get_thread(self._db, batch.thread_id)).place
        gateway = self._gateways.get(place.gateway)
        await asyncio.sleep(_FIRST_WORD_SECONDS)
        while progress := await self._progress(batch, newest):
            count = f": {progress.done:,} of {progress.total:,} {progress.unit}" * bool(progress.total)
            if batch.id in self._awaited:
                self._awaited[batch.id][0](progress)
            elif gateway and gateway.on_host:  # what is printed cannot be revised
                gateway.draft(place, Post(batch.key, f"{progress.task}{count}…", None))
            elif not batch.is_silent:
                async with self._db.transaction() as tx:
                    await self._outbox.put(tx, batch.thread_id, batch.key, f"{progress.task}{count}…")
            await asyncio.sleep(_UPDATE_SECONDS)

    async def wait_for(self, message_ids: Collection[int]) -> None:
        """Wait until the files of these messages are searchable, or until `WAIT_SECONDS` after their upload."""
        if not (uploads := await uploads_with(self._db, message_ids)):
            return
        batch = await get_batch(self._db, uploads[-1].batch_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(batch.opened + WAIT_SECONDS - self._clock() if batch else 0):
                while (changed := self._jobs.next_change()) and await self._is_under_way(message_ids):
                    await changed.wait()

    async def _is_under_way(self, message_ids: Collection[int]) -> bool:
        uploads = await uploads_with(self._db, message_ids)
        if any(one.state == "waiting" for one in uploads):
            return True
        sql = "SELECT coalesce(max(memory_id), 0) FROM passages WHERE document_id = ?"
        newest = await self._db.value(sql, (max((one.document_id or 0 for one in uploads), default=0),))
        return 0 < await self._unindexed(newest) <= _WORTH_WAITING_FOR

    async def is_busy(self, thread_id: int) -> bool:
        """Return True if a file or voice message from this thread is still being processed."""
        sql = f"""SELECT 1 FROM jobs WHERE kind IN ('{READ}', '{REPORT}', 'listen') AND NOT set_aside
                  AND json_extract(ids, '$.thread') = ?"""
        return await self._db.one(sql, (thread_id,)) is not None

    async def aclose(self) -> None:
        """Stop the idle parser processes."""
        await self._ingestion.parsers.rest()
