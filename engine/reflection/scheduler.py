"""Decides when reflection runs and when it must wait. What is due is worked out from the database and the clock."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from engine.chat.threads import Thread, get_thread
from engine.reflection import backlog, history
from engine.reflection.backlog import Threads, Waiting
from engine.reflection.context import LaneBlocked, ReflectionContext
from engine.reflection.job_spec import declared_jobs, kinds_in
from engine.reflection.jobs.outline import to_outline
from engine.reflection.store import UNUSABLE, begin_night, mark_unread
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Handler, Job, Postpone
from engine.work.progress import Progress, Report, ignore_progress
from engine.work.scheduler import run_periodically

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 3600
_LOOK_SECONDS_A_JOB = 1e-4
_HISTORY_FOR_SMALL, _HISTORY_FOR_CAPABLE = 50, 400
"""About how many imported messages a model is given at a time. New talk waits for no more than that."""
_HISTORY_SHARE = 0.5
"""Unless someone asks, no more history is begun past this share of the day's tokens. The rest is for new talk."""


class _Hold(NamedTuple):
    """The reason that a lane is waiting, and its current back-off."""

    cause: LaneBlocked
    seconds: int


def _as_part(report: Report, done: int, size: int, total: int) -> Report:
    """Return a function that reports the progress through one portion of history as a part of the whole."""

    def convert(progress: Progress) -> None:
        if progress.unit == "conversations":
            progress = Progress(progress.task, done + size * progress.done // progress.total, total, "messages")
        report(progress)

    return convert


class Reflection:
    """Queues reflection's jobs when they are due, runs them, and makes them wait while their model cannot be used."""

    def __init__(self, context: ReflectionContext) -> None:
        self.context = context
        self._holds: dict[str, _Hold] = {}
        """The lanes that are waiting, by name."""
        self._watchers = 0
        """Jobs run only while this is above 0, so that importing and recalling call no language model."""
        for kind in declared_jobs():
            context.jobs.register(kind, Handler(self._run, self._is_ready))

    async def _is_ready(self, job: Job) -> bool:
        return self._watchers > 0 and not (job.lane in self._holds and self._holds[job.lane].cause.until_asked)

    async def _run(self, job: Job) -> None:
        context, thread_id = self.context, job.ids["thread"]
        first = kinds_in("preparation", "conversation")
        if job.kind not in first and await backlog.is_queued(context.db, job.lane, first, thread_id):
            async with context.db.transaction() as tx:  # requeue it, because it needs those jobs' results
                await context.jobs.finish(tx, job)
                await context.queue(tx, job.kind, thread_id)
            return
        if job.kind in kinds_in("conversation") and await backlog.is_unread(context.db, job.ids["conversation"]):
            async with context.db.transaction() as tx:  # the reading queues it again
                await context.jobs.finish(tx, job)
                await context.queue(tx, "digest", thread_id, conversation=job.ids["conversation"])
            return
        try:
            await declared_jobs()[job.kind].run(context, job)
        except LaneBlocked as held:
            before = self._holds.get(job.lane)
            if not before or str(before.cause) != str(held):
                log.warning("Reflection waits. %s", held)
            seconds = min(before.seconds * 2, _LONGEST_WAIT_SECONDS) if before else _FIRST_WAIT_SECONDS
            self._holds[job.lane] = _Hold(held, seconds)
            raise Postpone(seconds) from None
        self._holds.pop(job.lane, None)

    def blocked_reasons(self, waiting: Collection[Waiting]) -> str:
        """Return the reasons why any of these jobs' lanes is held, or "" if none is."""
        return " ".join({str(self._holds[one.lane].cause) for one in waiting if one.lane in self._holds})

    async def _queue(self, tx: Transaction, kind: str, threads: Collection[int], **ids: int) -> None:
        """Queue a job for each thread, unless it is off, has no agents, or has such a job set aside."""
        failed = {(job.kind, job.thread_id) for job in await backlog.failed(tx, threads)}
        for thread_id in threads:
            thread = await get_thread(tx, thread_id)
            if self._is_active(thread) and (kind, thread_id) not in failed:
                await self.context.queue(tx, kind, thread_id, **ids)

    def _is_active(self, thread: Thread) -> bool:
        return thread.channel.on and bool(self.context.roster.cast(thread))

    async def active_threads(self, db: Reader, threads: Threads = None) -> list[int]:
        """Return those of the threads that have conversations, are on, and have agents."""
        ids = await db.column("SELECT DISTINCT thread_id FROM conversations")
        return [id for id in ids if (threads is None or id in threads) and self._is_active(await get_thread(db, id))]

    async def _queue_reading(self, tx: Transaction, conversations: Collection[tuple[int, int]]) -> None:
        for conversation_id, thread_id in conversations:
            await self.context.queue(tx, "digest", thread_id, conversation=conversation_id)

    async def read_again(self) -> None:
        """Queue a new reading of every conversation. Each message keeps its facts until it has been read."""
        async with self.context.db.transaction() as tx:
            await self._queue_reading(tx, await mark_unread(tx, await self.active_threads(tx)))

    async def _queue_later_phases(
        self, tx: Transaction, kinds: Collection[str], in_progress: set[int], threads: Threads
    ) -> None:
        """Queue these kinds of job for the threads being processed, and for those with pending work."""
        for kind in kinds:
            await self._queue(tx, kind, in_progress | await backlog.with_pending_work(tx, kind, threads))

    async def _waiting_history(self, db: Reader, threads: Threads) -> dict[int, int]:
        """Map those of the threads that are on, and have agents, to their number of unread imported messages."""
        counts = {id: count for id, count in (await history.unread(db)).items() if threads is None or id in threads}
        return {id: count for id, count in counts.items() if self._is_active(await get_thread(db, id))}

    async def _release_history(self, tx: Transaction, threads: Threads, busy_lanes: Collection[str] = ()) -> set[int]:
        """Give each lane that is not busy the next portion of imported history, and return the ids of its threads."""
        context, lanes, released = self.context, defaultdict[str, list[int]](list), set[int]()
        for thread_id in await self._waiting_history(tx, threads):
            lanes[await context.lane(tx, thread_id)].append(thread_id)
        for own in (own for lane, own in lanes.items() if lane not in busy_lanes):
            is_small = context.model_settings(await get_thread(tx, own[0])).is_small
            portion = _HISTORY_FOR_SMALL if is_small else _HISTORY_FOR_CAPABLE
            released |= await history.release(tx, own, portion, context.clock())
        return released

    async def wake(self) -> None:
        """Queue what has fallen due."""
        context, settings = self.context, self.context.settings
        now, lost = context.clock(), await backlog.to_remake(context.db)
        due = {
            thread_id
            for thread_id, (count, last) in (await backlog.unread(context.db)).items()
            if count >= settings.pile_messages or last <= now - settings.quiet_minutes * 60 or thread_id in lost
        }
        # A night is identified by its date, so that there is exactly one run even when the clocks change.
        night = str((datetime.fromtimestamp(now, context.zone) - timedelta(hours=settings.night_hour)).date())
        has_room = not 0 < settings.daily_tokens * _HISTORY_SHARE <= await context.tokens_today()
        async with context.db.transaction() as tx:
            await self._queue(tx, "segment", due, asked=0)
            if has_room:
                due |= await self._release_history(tx, None, {one.lane for one in await backlog.waiting(tx)})
                await self._queue(tx, "segment", due, asked=0)
            await self._queue(tx, "remake", lost)
            await self._queue(tx, "outline", await to_outline(tx))
            is_night = await begin_night(tx, night)
            later_kinds = kinds_in("afterwards", "nightly") if is_night else kinds_in("afterwards")
            await self._queue_later_phases(tx, later_kinds, due | lost, None)
        if not await backlog.waiting(context.db):
            await context.classifiers.rest()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Allow reflection jobs to run in this process for the duration of the block."""
        self._watchers += 1
        self.context.jobs.wake()
        try:
            yield
        finally:
            self._watchers -= 1

    async def serve(self, *others: Callable[[], Awaitable[None]]) -> None:
        """Reflect in the background until cancelled. `others` are called periodically too."""
        on = self.context.settings.background
        with self.watched() if on else nullcontext():
            await run_periodically([*[self.wake] * on, *others])

    async def now(self, threads: Threads, report: Report = ignore_progress) -> None:
        """Run all pending work now, retrying what was set aside. Return when it is done or its lanes are held."""
        context, begun = self.context, set[int]()
        async with context.db.transaction() as tx:
            for job in await backlog.failed(tx, threads):
                await context.jobs.add(tx, job.kind, job.key, lane="")
            await self._queue_reading(tx, await mark_unread(tx, await self.active_threads(tx, threads), UNUSABLE))
        total = left = sum((await self._waiting_history(context.db, threads)).values())
        while True:
            async with context.db.transaction() as tx:
                begun |= await self._release_history(tx, threads)
                before, left = left, sum((await self._waiting_history(tx, threads)).values())
                begun |= await self._queue_pending(tx, threads)
                if not left:
                    await self._queue_later_phases(tx, kinds_in("afterwards", "nightly"), begun, threads)
            is_whole = before == total and not left
            await self._run_queued(
                threads, report if is_whole else _as_part(report, total - before, before - left, total)
            )
            if not left or await backlog.waiting(context.db, threads):
                return

    async def _queue_pending(self, tx: Transaction, threads: Threads) -> set[int]:
        """Queue the work that these threads have, but for the nightly jobs. Return the ids of those that have any."""
        lost, unread = await backlog.to_remake(tx), await backlog.unread(tx)
        chosen = {id for id in (*unread, *lost) if threads is None or id in threads}
        await self._queue(tx, "segment", chosen & unread.keys(), asked=1)
        await self._queue(tx, "remake", chosen & lost)
        await self._queue(tx, "outline", [id for id in await to_outline(tx) if threads is None or id in threads])
        chosen |= {one.thread_id for one in await backlog.waiting(tx, threads)}
        await self._queue_later_phases(tx, kinds_in("afterwards"), chosen, threads)
        return chosen

    async def _run_queued(self, threads: Threads, report: Report) -> None:
        context = self.context
        for lane, thread_id in {one.lane: one.thread_id for one in await backlog.waiting(context.db, threads)}.items():
            self._holds.pop(lane, None)
            await context.jobs.hurry(lane)
            with suppress(LaneBlocked):  # this only shows a download; the job itself will report any failure
                await context.prepare(await get_thread(context.db, thread_id), report)
        with self.watched():
            await self.finished(threads, report)

    async def finished(self, threads: Threads, report: Report = ignore_progress) -> None:
        """Wait until these threads have no reflection jobs left outside held lanes, reporting progress."""
        done = left = 0
        while True:
            changed = self.context.jobs.next_change()
            if not (
                waiting := [
                    one for one in await backlog.waiting(self.context.db, threads) if one.lane not in self._holds
                ]
            ):
                return
            before, left = left, sum(one.jobs for one in waiting if one.kind == "digest")
            if (done := done + max(before - left, 0)) or left:
                report(Progress("Reflecting", done, done + left, "conversations"))
            await asyncio.sleep(_LOOK_SECONDS_A_JOB * sum(one.jobs for one in waiting))  # counting them takes time too
            await changed.wait()
