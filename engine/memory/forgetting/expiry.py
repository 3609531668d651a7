"""Forgetting by age: messages past their channel's retention period, and those of people who have opted out."""

from collections.abc import Collection
from dataclasses import dataclass

from engine.chat.threads import Thread, threads_of
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Database, Reader
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Job, Jobs, Postpone

EPHEMERAL_SECONDS = 3600
_CHECK_SECONDS = 300
_BATCH = 500
RETENTION_DAYS = "json_extract(channel, '$.retention_days')"
"""A thread's retention period, as an SQL expression on `threads`."""


async def older_than(db: Reader, thread: Thread, time: float) -> int:
    """Return the number of messages from before `time` in a channel and its platform threads."""
    family = [
        one.id
        for one in await threads_of(db, thread.place.gateway, thread.place.server)
        if thread.place.platform_id in (one.place.platform_id, one.place.parent)
    ]
    sql = f"SELECT count(*) FROM memories WHERE thread_id {AMONG_IDS} AND layer = 'episodic' AND position < :time"
    return int(await db.value(sql, {**with_ids(family), "time": time}))


async def expired_until(db: Reader, threads: Collection[int], now: float) -> dict[int, float]:
    """Map those of these threads that have a retention period to the time before which their messages have expired."""
    sql = f"SELECT id, {RETENTION_DAYS} FROM threads WHERE id {AMONG_IDS} AND {RETENTION_DAYS}"
    return {id: now - days * DAY_SECONDS for id, days in await db.all(sql, with_ids(threads))}


@dataclass(frozen=True)
class Expiry:
    """Forgets memories that are ephemeral or past their channel's retention period."""

    db: Database
    jobs: Jobs
    forgetting: Forgetting
    clock: Clock

    async def sweep(self) -> None:
        """Forget everything that has expired by now."""
        while rows := await self.db.all(
            f"""SELECT id FROM memories WHERE ephemeral AND time < :now - {EPHEMERAL_SECONDS} UNION ALL
                SELECT memories.id FROM threads CROSS JOIN memories WHERE {RETENTION_DAYS} AND thread_id = threads.id
                AND layer = 'episodic' AND position < :now - {RETENTION_DAYS} * {DAY_SECONDS} LIMIT {_BATCH}""",
            {"now": self.clock()},
        ):
            async with self.db.transaction() as tx:
                # Do not rebuild: the rest of these conversations expires soon, and nobody asked for model calls.
                await self.forgetting.forget(tx, [row[0] for row in rows], remake=False)

    async def step(self, job: Job) -> None:
        """Run the expiry job once. It stays queued for as long as anything may expire."""
        await self.sweep()
        async with self.db.transaction() as tx:
            for hook in self.forgetting.on_expiry:
                await hook(tx, self.clock())
            more = await tx.value(
                f"""SELECT EXISTS (SELECT 1 FROM memories WHERE ephemeral)
                    OR EXISTS (SELECT 1 FROM threads WHERE {RETENTION_DAYS})"""
            )
            if not more:
                await self.jobs.finish(tx, job)
        if more:
            raise Postpone(_CHECK_SECONDS)
