"""Checking for background work at intervals. What is due is in the database, so a missed check loses nothing."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC

log = logging.getLogger(__name__)

_WAKE_SECONDS = 60


async def run_periodically(wakes: Sequence[Callable[[], Awaitable[None]]]) -> None:
    """Call each function now and then every minute, until cancelled. Calls missed in a system sleep become one."""
    from apscheduler.schedulers.asyncio import AsyncIOScheduler

    due = asyncio.Event()

    async def ring() -> None:
        due.set()

    # The work runs in this task, since the scheduler would not wait for its own when it shuts down.
    scheduler = AsyncIOScheduler(timezone=UTC)
    scheduler.add_job(ring, "interval", seconds=_WAKE_SECONDS, coalesce=True, misfire_grace_time=None)
    scheduler.start()
    try:
        while True:
            due.clear()
            for wake in wakes:
                try:
                    await wake()
                except Exception:
                    log.exception("Looking for background work failed.")
            await due.wait()
    finally:
        scheduler.shutdown(wait=False)
