"""Stages an export, and runs the job that stores it. The job resumes after a restart."""

import asyncio
import secrets
from contextlib import aclosing
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.outbox import Outbox
from engine.importers import imports
from engine.importers.batches import SIZE, batches
from engine.importers.imports import Import, State
from engine.importers.manifest import Manifest, read_manifest
from engine.importers.planning import Plan
from engine.importers.reports import outcome_text
from engine.importers.restoring import restore_learned
from engine.importers.staging import CAPS
from engine.importers.store import Counts, queue_indexing, store
from engine.language.timestamps import AmbiguousDates, DateOrder
from engine.storage.database import Database, Transaction
from engine.work.child import Child
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs
from engine.work.pausing import pause_when_busy
from engine.work.progress import Report
from engine.work.tasks import running

IMPORT = "import"
"""The kind and the lane of the job."""
_UNCONFIRMED_SECONDS = 900
_LOOK_SECONDS = 0.02
_PAUSE_SECONDS = 60
_QUIET_SECONDS = 120
_SIZE_IN_COMPANY = 1000
"""While people are talking, transactions are this small, since each new message has to wait for one."""


class Staged(NamedTuple):
    """An export that has been read, but not stored."""

    name: str
    path: Path
    manifest: Manifest


@dataclass(frozen=True)
class FileImports:
    """Imports exports, by way of staging files in `folder`."""

    folder: Path
    db: Database
    jobs: Jobs
    outbox: Outbox
    clock: Clock
    zone: tzinfo

    def new_path(self) -> Path:
        """Return a path for a file that is not to outlast this process. Backups leave it out."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        return self.folder / f"{secrets.token_hex(8)}.part"

    async def stage(
        self, source: Path, name: str, zone: tzinfo, dates: DateOrder | None, most_bytes: int, report: Report
    ) -> Staged:
        """Read an export to its end. The caller passes the result to `start`, or deletes its file."""
        path = self.new_path()
        arguments = {"source": str(source), "name": name, "target": str(path), "zone": str(zone), "dates": dates}
        try:
            async with (
                aclosing(Child(f"Reading {name}", "engine.importers.staging:Worker", caps=CAPS)) as child,
                running(pause_when_busy(child, lambda: self.jobs.is_replying, _PAUSE_SECONDS)),
            ):
                if doubt := await child.work("stage", report, now=self.clock(), most_bytes=most_bytes, **arguments):
                    raise AmbiguousDates(*doubt)
            manifest = await asyncio.to_thread(read_manifest, path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        asyncio.get_running_loop().call_later(_UNCONFIRMED_SECONDS, path.unlink, True)
        return Staged(name, path, manifest)

    async def start(
        self, tx: Transaction, staged: Staged, plan: Plan, format: str, total: int, asked: tuple[int, int] | None
    ) -> Import:
        """List the import, and queue its job. `asked` is the person and the thread to tell, if there is one."""
        counts = Counts(total=total, skipped=staged.manifest.empty)
        new = await imports.add_import(
            tx, staged.name, format, asked, self.clock(), plan.model_dump_json(), counts, plan.dm_id, plan.changes
        )
        try:
            staged.path.replace(self.folder / str(new.id))
        except FileNotFoundError:
            raise CoterieError("That was too long ago. Send the file again.") from None
        await self.jobs.add(tx, IMPORT, f"{IMPORT}:{new.id}", lane=IMPORT, ids={"import": new.id})
        return new

    async def sweep(self) -> None:
        """Delete the files that no running import needs, as after a kill. Call this before any is staged."""
        needed = {str(one.id) for one in await imports.all_imports(self.db) if one.state == "running"}
        for path in self.folder.glob("*"):
            if path.name not in needed:
                path.unlink()

    async def run(self, job: Job) -> None:
        """Store an import's messages, a batch to a transaction, and let replies go first."""
        entry = await imports.get_import(self.db, job.ids["import"])
        assert entry, "imports are never deleted"
        path = self.folder / str(entry.id)
        state: State = "done" if path.exists() else "failed"
        if entry.state == "running" and state == "done":
            await self._store(job, entry, path, Plan.model_validate_json(entry.plan))
        async with self.db.transaction() as tx:
            await self.jobs.finish(tx, job)
            await self._end(tx, job, state)

    async def _store(self, job: Job, entry: Import, path: Path, plan: Plan) -> None:
        async with aclosing(batches(path, plan, job.cursor)) as reading:
            async for batch in reading:
                is_quiet = self.clock() > self.jobs.last_reply + _QUIET_SECONDS
                size = SIZE if is_quiet else _SIZE_IN_COMPANY
                for start in range(0, max(len(batch.lines), 1), size):
                    await asyncio.sleep(0 if is_quiet else _LOOK_SECONDS)  # for a new message's turn to start
                    await self.jobs.wait_for_replies()
                    async with self.db.transaction() as tx:
                        if not await imports.is_running(tx, entry.id):
                            return
                        lines = batch.lines[start : start + size]
                        await imports.record_step(
                            tx, entry.id, await store(tx, self.jobs, entry.id, lines, self.clock(), self.zone)
                        )
                        if start + size >= len(batch.lines):
                            await self.jobs.advance(tx, job, batch.cursor, 0)
        if plan.restores_learned:
            await restore_learned(self.db, self.jobs, entry.id, path, plan)

    async def give_up(self, tx: Transaction, job: Job) -> None:
        """End an import whose job keeps failing. Importing the file again goes on from there."""
        await self.jobs.finish(tx, job)
        await self._end(tx, job, "failed")

    async def _end(self, tx: Transaction, job: Job, state: State) -> None:
        entry = await imports.get_import(tx, job.ids["import"])
        assert entry
        if entry.state == "running":
            await imports.set_state(tx, entry.id, state)
            if entry.thread_id:
                text = outcome_text(entry._replace(state=state))
                await self.outbox.put(tx, entry.thread_id, f"{IMPORT}:{entry.id}:end", text)
        await queue_indexing(tx, self.jobs, entry.id, entry.after_id)
        tx.after_commit.append(lambda: (self.folder / str(entry.id)).unlink(missing_ok=True))
