"""When reflection runs, and when it has to wait. What is due follows from the record and the clock."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial

from engine.chat.threads import get_thread
from engine.cognition.digest import digest
from engine.cognition.enrich import enrich
from engine.cognition.lessons import lesson
from engine.cognition.mind import LANE, Held, Mind
from engine.cognition.remake import remake
from engine.cognition.rollups import running, week
from engine.cognition.segment import segment
from engine.cognition.themes import theme
from engine.storage.database import Transaction
from engine.work.jobs import Handler, Job, Postpone
from engine.work.progress import Progress, Report, unheard
from engine.work.scheduler import keep_waking

log = logging.getLogger(__name__)

_Step = Callable[[Mind, Job], Awaitable[None]]
_READING: tuple[_Step, ...] = (segment, remake, enrich, digest, lesson)
_AFTERWARDS: tuple[_Step, ...] = (running,)
_NIGHTLY: tuple[_Step, ...] = (week, theme)
_FIRST_WAIT_SECONDS = 60
_LONGEST_WAIT_SECONDS = 3600


def _kinds(steps: Collection[_Step]) -> list[str]:
    return [step.__name__ for step in steps]


class Reflection:
    def __init__(self, mind: Mind) -> None:
        self.mind = mind
        self.held: Held | None = None
        self._wait_seconds = 0
        self._watchers = 0
        """Its jobs run only in a process that reflects: importing and recalling call no language model."""
        for step in (*_READING, *_AFTERWARDS, *_NIGHTLY):
            mind.jobs.register(step.__name__, Handler(partial(self._run, step), self._is_ready))

    async def _is_ready(self, job: Job) -> bool:
        return self._watchers > 0 and not (self.held and self.held.until_asked)

    async def _run(self, step: _Step, job: Job) -> None:
        mind = self.mind
        if step not in _READING and await self._is_reading(job.ids["thread"]):
            async with mind.db.transaction() as tx:  # to the back: it is made of what those will find
                await mind.jobs.finish(tx, job)
                await mind.queue(tx, job.kind, job.ids["thread"])
            return
        try:
            await step(mind, job)
        except Held as held:
            if str(held) != str(self.held):
                log.warning("Reflection waits. %s", held)
            self.held = held
            self._wait_seconds = min(max(self._wait_seconds * 2, _FIRST_WAIT_SECONDS), _LONGEST_WAIT_SECONDS)
            raise Postpone(self._wait_seconds) from None
        self.held, self._wait_seconds = None, 0

    async def _is_reading(self, thread_id: int) -> bool:
        return any(job.kind in _kinds(_READING) for job in await self.backlog([thread_id]))

    async def backlog(self, threads: Collection[int] | None = None) -> list[Job]:
        return [job for job in await self.mind.jobs.queued(LANE) if threads is None or job.ids["thread"] in threads]

    async def failed(self, threads: Collection[int] | None = None) -> list[Job]:
        return [job for job in await self.mind.jobs.set_aside(LANE) if threads is None or job.ids["thread"] in threads]

    async def unread(self) -> dict[int, tuple[int, float]]:
        """By thread: how many messages wait, and the position of the last."""
        rows = await self.mind.db.all(
            "SELECT thread_id, count(*), max(position) FROM talk WHERE conversation_id IS NULL GROUP BY thread_id"
        )
        return {thread_id: (count, last) for thread_id, count, last in rows}

    async def _queue(self, tx: Transaction, kind: str, threads: Collection[int], **ids: int) -> None:
        """Nothing for a thread that no agent could recall, and nothing again that has been set aside."""
        failed = {(job.kind, job.ids["thread"]) for job in await self.failed()}
        for thread_id in threads:
            thread = await get_thread(tx, thread_id)
            if thread.channel.on and self.mind.roster.cast(thread) and (kind, thread_id) not in failed:
                await self.mind.queue(tx, kind, thread_id, **ids)

    async def _queue_sequels(
        self, tx: Transaction, steps: Collection[_Step], being_read: set[int], threads: Collection[int] | None
    ) -> None:
        for kind in _kinds(steps):
            rows = await tx.all("SELECT DISTINCT thread_id FROM owed WHERE job = ?", (kind,))
            await self._queue(tx, kind, being_read | {row[0] for row in rows if threads is None or row[0] in threads})

    async def _to_remake(self) -> set[int]:
        rows = await self.mind.db.all("SELECT DISTINCT thread_id FROM to_remake CROSS JOIN memories ON id = source_id")
        return {row[0] for row in rows}

    async def wake(self) -> None:
        """Queue what has fallen due."""
        mind, settings = self.mind, self.mind.settings
        now, lost = mind.meter.clock(), await self._to_remake()
        due = {
            thread_id
            for thread_id, (count, last) in (await self.unread()).items()
            if count >= settings.pile_messages or last <= now - settings.quiet_minutes * 60 or thread_id in lost
        }
        # By its date, so that a night on which the clocks change has one run too.
        night = str((datetime.fromtimestamp(now, mind.meter.zone) - timedelta(hours=settings.night_hour)).date())
        async with mind.db.transaction() as tx:
            await self._queue(tx, "segment", due, asked=0)
            await self._queue(tx, "remake", lost)
            is_night = await tx.one(
                "UPDATE reflection SET last_night = ?1 WHERE last_night != ?1 RETURNING 1", (night,)
            )
            await self._queue_sequels(tx, (*_AFTERWARDS, *(_NIGHTLY if is_night else ())), due | lost, None)
        if not await self.backlog():
            await mind.helpers.rest()

    @contextmanager
    def watched(self) -> Iterator[None]:
        self._watchers += 1
        self.mind.jobs.wake()
        try:
            yield
        finally:
            self._watchers -= 1

    async def serve(self) -> None:
        """Reflect in the background until cancelled."""
        if not self.mind.settings.background:
            await asyncio.Future()
        with self.watched():
            await keep_waking(self.wake)

    async def now(self, threads: Collection[int] | None, report: Report = unheard) -> None:
        """Do all that is pending, with what was set aside. Returns early if reflection is `held`."""
        mind, lost, unread = self.mind, await self._to_remake(), await self.unread()
        chosen = {id for id in (*unread, *lost) if threads is None or id in threads}
        async with mind.db.transaction() as tx:
            for job in await self.failed(threads):
                await mind.jobs.add(tx, job.kind, job.key, lane=LANE)
            await self._queue(tx, "segment", chosen & unread.keys(), asked=1)
            await self._queue(tx, "remake", chosen & lost)
            chosen |= {job.ids["thread"] for job in (*await self.backlog(threads), *await self.failed(threads))}
            await self._queue_sequels(tx, (*_AFTERWARDS, *_NIGHTLY), chosen, threads)
        self.held, self._wait_seconds = None, 0
        await mind.jobs.hurry(LANE)
        for thread_id in {job.ids["thread"] for job in await self.backlog(threads)} if report is not unheard else ():
            with suppress(Held):  # only so that a download is shown; the job that needs the model will say why not
                await mind.prepare(await get_thread(mind.db, thread_id), report)
        seen: set[int] = set()
        with self.watched():
            while True:
                changed = mind.jobs.next_change()
                if not (backlog := await self.backlog(threads)) or self.held:
                    return
                seen |= (left := {job.id for job in backlog if job.kind == "digest"})
                if seen:
                    report(Progress("Reflecting", len(seen - left), len(seen), "conversations"))
                await changed.wait()
