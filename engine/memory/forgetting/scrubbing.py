"""Removing the bytes of forgotten text from the database and index files."""

import logging
import sqlite3
from contextlib import suppress

from config.errors import CoterieError
from engine.memory.forgetting.prompt_caches import PromptCaches
from engine.memory.index.indexing import Indexing
from engine.memory.keywords import merge_segments
from engine.storage.database import Database, Transaction
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs, Postpone

log = logging.getLogger(__name__)

SCRUBBING = "scrub"
# Pairs of a database size and a period. Scrubbing blocks all other writes, so a large database gets it less often.
_SCHEDULE = ((50e6, 600), (500e6, 2 * 3600), (float("inf"), 20 * 3600))
_QUICK_BYTES = 200e6
_RETRY_SECONDS = 600


class Scrubbing:
    """Rewrites the home's files some time after forgetting, so that no deleted text stays in them."""

    def __init__(self, db: Database, jobs: Jobs, indexing: Indexing, caches: PromptCaches, clock: Clock) -> None:
        self._db = db
        self._jobs = jobs
        self._indexing = indexing
        self._caches = caches
        self._clock = clock
        self._is_rewritten = False
        """True if nothing has been forgotten since the database was last rewritten."""

    async def queue(self, tx: Transaction) -> None:
        """Schedule a scrub for the end of the current period, whose length depends on the database's size."""
        self._is_rewritten = False
        size = await self._db.size()
        period = next(seconds for most, seconds in _SCHEDULE if size <= most)
        # The key includes the due time, so that text forgotten during one scrub is covered by the next.
        due = (int(self._clock()) // period + 1) * period
        await self._jobs.add(tx, SCRUBBING, f"{SCRUBBING}:{due}", lane=SCRUBBING, due=due)

    async def step(self, job: Job) -> None:
        """Run the scrub job, and postpone it if the files cannot be rewritten now."""
        try:
            await self.now()
        except CoterieError as error:
            log.warning("%s", error)
            raise Postpone(_RETRY_SECONDS) from error

    async def before_closing(self) -> None:
        """Run any pending scrub at shutdown, since the next start may be a long way off.

        A large database would delay the exit, so its job stays queued instead.
        """
        with suppress(CoterieError):
            if await self._db.size() <= _QUICK_BYTES:
                await self.now()

    async def now(self) -> None:
        """Run any pending scrub without waiting until it is due. Raise `CoterieError` if that is impossible."""
        if not (pending := await self._jobs.queued(SCRUBBING)):
            return
        began = self._clock()
        await self._caches.sweep()
        if not self._is_rewritten:
            await self._rewrite()
        if not await self._db.empty_log():
            raise CoterieError("Forgotten text cannot be scrubbed while another program reads coterie.db.")
        async with self._db.transaction() as tx:
            for job in pending:
                if self._is_rewritten or job.due <= began:  # otherwise it must cover text forgotten meanwhile
                    await self._jobs.finish(tx, job)

    async def _rewrite(self) -> None:
        try:
            async with self._db.transaction() as tx:
                await merge_segments(tx)
                self._is_rewritten = True
            if self._indexing.is_in_home:
                await self._indexing.purge()
            await self._db.rewrite()
        except BaseException as error:
            self._is_rewritten = False
            if isinstance(error, sqlite3.Error):
                raise CoterieError(
                    f"Forgotten text cannot be scrubbed yet ({error}). That needs room for two copies of coterie.db."
                ) from None
            raise
