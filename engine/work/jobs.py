"""The job queue. It is stored in the database, so work survives a crash.

Jobs of one lane run one at a time, oldest first; lanes run side by side.
"""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from config.errors import CoterieError
from engine.storage.database import Database, DiskFull, Reader, Row, Transaction
from engine.work.clock import Clock
from engine.work.priority_lock import Priority

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 3
_FREE_KILLS = 2
"""A job that was running at this many kills in a row is suspected of causing them."""
_SUSPECT_SECONDS = 60
"""How long a suspected job runs before another may start, so that only the one that causes a crash is blamed."""
_WARN_SECONDS = 600
_LULL_SECONDS = 60


@dataclass(frozen=True)
class Job:
    """One queued unit of work. `ids` names the rows that it is about, and `cursor` is where it resumes."""

    id: int
    kind: str
    key: str
    lane: str
    ids: Mapping[str, int]
    due: float
    cursor: int
    progress: float
    attempts: int
    kills: int = 0
    """How many times in a row the process has died while this job was running."""
    priority: int = Priority.BACKGROUND


class Postpone(Exception):
    """Something outside is unavailable. The job runs again later, and this attempt does not count."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds


@dataclass(frozen=True)
class Handler:
    """The functions that carry out the jobs of one kind."""

    run: Callable[[Job], Awaitable[None]]
    """Does the job, and commits its result in the same transaction as `Jobs.finish` or `Jobs.advance`."""
    ready: Callable[[Job], Awaitable[bool]] | None = None
    """Returns True if this process can do the job now. Call `Jobs.wake` when that may have changed."""
    on_set_aside: Callable[[Transaction, Job], Awaitable[None]] | None = None
    starts_early: bool = False
    """If True, `run` starts before the job is due, so that it can prepare, and calls `Jobs.until_due` itself."""


def _job(row: Row) -> Job:
    return Job(
        row["id"], row["kind"], row["key"], row["lane"], json.loads(row["ids"]),
        row["due"], row["cursor"], row["progress"], row["attempts"], row["kills"], row["priority"],
    )  # fmt: skip


async def _wait(changed: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await changed.wait()


class Jobs:
    """The one job queue. It is kept in the record, so that work resumes after a restart."""

    def __init__(self, db: Database, clock: Clock, retry_seconds: float = 2) -> None:
        self._db = db
        self._clock = clock
        self._retry_seconds = retry_seconds
        self.last_reply = 0.0
        """When a reply, or the posting of one, was last begun."""
        self._handlers: dict[str, Handler] = {}
        self._running: dict[str, tuple[Job, asyncio.Task[None]]] = {}
        self._changed = asyncio.Event()
        self._hit_full_disk: set[int] = set()
        self._warned = 0.0
        self._suspect: tuple[Job, float] | None = None
        """The suspect that was started last, and when."""
        self._is_stopped = False

    def register(self, kind: str, handler: Handler) -> None:
        """Set the handler for a kind of job."""
        self._handlers[kind] = handler

    def wake(self) -> None:
        """Signal that the queue has changed, so that it is checked for jobs that can start."""
        self._changed.set()
        self._changed = asyncio.Event()

    def next_change(self) -> asyncio.Event:
        """Return an event that is set at the queue's next change. Get it before reading the queue, to miss none."""
        return self._changed

    async def add(
        self,
        tx: Transaction,
        kind: str,
        key: str,
        *,
        lane: str,
        ids: Mapping[str, int] | None = None,
        priority: Priority = Priority.BACKGROUND,
        due: float = 0,
        cursor: int = 0,
    ) -> None:
        """Queue a job, unless its key is queued already. One that was set aside gets another chance."""
        is_new = await tx.one(
            """INSERT INTO jobs (kind, key, lane, ids, priority, due, cursor) VALUES (?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT (key) DO UPDATE SET set_aside = 0, attempts = 0, kills = 0 WHERE set_aside RETURNING 1""",
            (kind, key, lane, json.dumps(ids or {}), priority, due, cursor),
        )
        if is_new:
            tx.after_commit.append(self.wake)

    async def finish(self, tx: Transaction, job: Job) -> bool:
        """Take the job off the queue. Return False if it was removed meanwhile, and then commit no result."""
        tx.after_commit.append(self.wake)
        return await tx.one("DELETE FROM jobs WHERE id = ? RETURNING id", (job.id,)) is not None

    async def remove(self, tx: Transaction, key: str) -> None:
        """Take the job with this key off the queue, if there is one. It is not interrupted if it is running."""
        await tx.run("DELETE FROM jobs WHERE key = ?", (key,))

    async def advance(self, tx: Transaction, job: Job, cursor: int, progress: float) -> None:
        """Record one finished step. The job stays queued, and its next run starts at `cursor`."""
        await tx.run(
            "UPDATE jobs SET cursor = ?, progress = ?, attempts = 0, kills = 0, is_running = 0 WHERE id = ?",
            (cursor, progress, job.id),
        )

    async def hurry(self, lane: str) -> None:
        """Make a lane's postponed jobs due now."""
        async with self._db.transaction() as tx:
            await tx.run("UPDATE jobs SET due = 0 WHERE lane = ?", (lane,))
        self.wake()

    async def restart(self, tx: Transaction, job: Job, due: float) -> None:
        """Interrupt the job if it is running. It keeps its place, and runs again when `due`."""
        await tx.run("UPDATE jobs SET due = ? WHERE id = ?", (due, job.id))
        tx.after_commit += [lambda: self.is_running(job) and self._running[job.lane][1].cancel(), self.wake]

    async def until_due(self, job: Job) -> None:
        """Wait until the job is due."""
        while (wait := job.due - self._clock()) > 0:
            await _wait(self.next_change(), wait)

    def is_running(self, job: Job) -> bool:
        """Return True if this process is running the job now."""
        return job.lane in self._running and self._running[job.lane][0].id == job.id

    @property
    def is_replying(self) -> bool:
        """Whether a reply is being written or posted."""
        return any(job.priority == Priority.REPLY for job, _ in self._running.values())

    async def wait_for_replies(self) -> None:
        """Wait until no reply is being written or posted, but for no longer than a minute."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_LULL_SECONDS):
                while self.is_replying:
                    await self.next_change().wait()

    async def queued(self, *lanes: str, db: Reader | None = None) -> list[Job]:
        """Return the jobs of these lanes that are waiting or running, oldest first."""
        rows = await (db or self._db).all(
            "SELECT * FROM jobs WHERE set_aside = 0 AND lane IN (SELECT value FROM json_each(?)) ORDER BY id",
            (json.dumps(lanes),),
        )
        return [_job(row) for row in rows]

    async def tally(self) -> dict[tuple[str, bool], int]:
        """Return the number of jobs for each pair of a kind and whether they are set aside."""
        rows = await self._db.all("SELECT kind, set_aside, count(*) FROM jobs GROUP BY kind, set_aside")
        return {(kind, bool(set_aside)): count for kind, set_aside, count in rows}

    async def failures(self) -> list[tuple[str, int, str]]:
        """Return each kind of job that has some set aside, with how many they are and how one of them failed."""
        rows = await self._db.all("SELECT kind, count(*), max(failure) FROM jobs WHERE set_aside GROUP BY kind")
        return [(kind, count, failure or "") for kind, count, failure in rows]

    async def retry(self, kind: str) -> None:
        """Give the jobs of a kind that were set aside another chance."""
        async with self._db.transaction() as tx:
            await tx.run("UPDATE jobs SET set_aside = 0, attempts = 0, kills = 0 WHERE set_aside AND kind = ?", (kind,))
        self.wake()

    async def serve(self) -> None:
        """Run jobs until cancelled."""
        try:
            await self._note_kills()
            while True:
                changed = self.next_change()
                await _wait(changed, await self._start_due_jobs())
        finally:
            await self.stop()

    async def _note_kills(self) -> None:
        """Refund the attempts that the last process died in, except to jobs that keep running when it dies."""
        if await self._db.one("SELECT 1 FROM jobs WHERE is_running"):
            with suppress(DiskFull):
                async with self._db.transaction() as tx:
                    await tx.run(
                        """UPDATE jobs SET attempts = attempts - (kills < ?), kills = kills + 1, is_running = 0
                           WHERE is_running""",
                        (_FREE_KILLS,),
                    )

    async def stop(self) -> None:
        """Start nothing more, and interrupt what is running. It all stays queued for the next start."""
        self._is_stopped = True
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _start_due_jobs(self) -> float:
        """Start what can start, and return the seconds until something else falls due."""
        # Taken before the query: a lane that ends during it may still show its finished job.
        busy = set(self._running)
        heads = await self._db.all(
            """SELECT * FROM jobs WHERE id IN (SELECT min(id) FROM jobs WHERE set_aside = 0 GROUP BY lane)
               ORDER BY priority, id"""
        )
        delay = 60.0  # the event loop's timers stand still while the machine sleeps
        for job in map(_job, heads):
            if job.lane in busy:
                continue
            handler = self._handlers.get(job.kind)
            if (wait := job.due - self._clock()) > 0 and handler and (job.attempts or not handler.starts_early):
                delay = min(delay, wait)
                continue
            if handler and handler.ready and not await handler.ready(job):
                continue
            if job.kills >= _FREE_KILLS:
                if (wait := self._suspect_seconds_left()) > 0:
                    delay = min(delay, wait)
                    continue
                self._suspect = job, self._clock()
            if self._is_stopped:
                break
            task = asyncio.create_task(self._attempt(job, handler), name=job.key)
            self._running[job.lane] = job, task
            task.add_done_callback(self._ended)
        return delay

    def _suspect_seconds_left(self) -> float:
        if not self._suspect or not self.is_running(self._suspect[0]):
            return 0
        return self._suspect[1] + _SUSPECT_SECONDS - self._clock()

    def _ended(self, ended: asyncio.Task[None]) -> None:
        self._running = {lane: entry for lane, entry in self._running.items() if entry[1] is not ended}
        self.wake()

    async def _attempt(self, job: Job, handler: Handler | None) -> None:
        if job.priority == Priority.REPLY:
            self.last_reply = self._clock()
        if job.id in self._hit_full_disk:  # its last attempt failed on a full disk, and could not be refunded
            self._hit_full_disk.remove(job.id)
            job = replace(job, attempts=0)
        try:
            if not handler or job.attempts >= MAX_ATTEMPTS:
                await self._set_aside(job, handler)
            else:
                await self._run(job, handler)
        except DiskFull as error:
            if self._clock() > self._warned + _WARN_SECONDS:
                self._warned = self._clock()
                log.error("%s.", error.strerror)
            self._hit_full_disk.add(job.id)
            await asyncio.sleep(self._retry_seconds)
        except Exception:
            log.exception("The record could not be updated for job %s.", job.key)
            await asyncio.sleep(self._retry_seconds)  # or it would be a busy loop

    async def _run(self, job: Job, handler: Handler) -> None:
        try:
            # Counted first, so that a job which kills the process cannot do so for ever.
            if await self._save_attempts(job, job.attempts + 1, is_running=True):
                await handler.run(job)
        except Postpone as postponed:
            await self._save_attempts(job, job.attempts, delay=postponed.seconds)
        except asyncio.CancelledError:
            await self._save_attempts(job, job.attempts)
            raise
        except DiskFull:
            raise
        except Exception as error:
            plain = isinstance(error, CoterieError)  # any other's text could hold a prompt or a memory
            failure = str(error) if plain else "The log has the details."
            log.error(
                "Job %s failed (attempt %d of %d). %s",
                job.key, job.attempts + 1, MAX_ATTEMPTS, failure * plain, exc_info=not plain,
            )  # fmt: skip
            await self._save_attempts(job, job.attempts + 1, delay=self._retry_seconds, failure=failure)

    async def _save_attempts(
        self, job: Job, attempts: int, delay: float = 0, failure: str | None = None, *, is_running: bool = False
    ) -> bool:
        """Store a job's attempt count and state. Return False if the job is no longer queued."""
        async with self._db.transaction(brief=True) as tx:
            row = await tx.one(
                """UPDATE jobs SET attempts = ?1, due = max(due, ?2), failure = coalesce(?3, failure),
                   is_running = ?4, kills = kills * ?4 WHERE id = ?5 RETURNING id""",
                (attempts, self._clock() + delay if delay else 0, failure, is_running, job.id),
            )
        return row is not None

    async def _set_aside(self, job: Job, handler: Handler | None) -> None:
        failure = None
        if not handler:
            failure = f"This version of Coterie has no job of the kind {job.kind}."
            log.error("Job %s is set aside. %s", job.key, failure)
        else:
            log.error("Job %s is set aside after %d attempts.", job.key, MAX_ATTEMPTS)
        async with self._db.transaction() as tx:
            await tx.run(
                "UPDATE jobs SET set_aside = 1, failure = coalesce(?, failure) WHERE id = ?", (failure, job.id)
            )
            if handler and handler.on_set_aside:
                await handler.on_set_aside(tx, job)
