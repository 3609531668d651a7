"""Takes an import back, with all that was derived from it."""

from dataclasses import dataclass

from engine.chat.messages import mark_unseen
from engine.chat.profiles import clear_unused_names
from engine.chat.threads import get_thread, set_channel
from engine.importers import imports
from engine.importers.imports import Import
from engine.importers.store import Counts
from engine.memory.forgetting.forget import Forgetting
from engine.reflection import history
from engine.storage.database import Database, Transaction
from engine.work.jobs import Job, Jobs

UNDO = "undo import"
"""The kind and the lane of the job."""
_BATCH = 2000


@dataclass(frozen=True)
class Undoing:
    """Forgets what an import brought. Unlike other forgotten messages, these can be imported again."""

    db: Database
    jobs: Jobs
    forgetting: Forgetting

    async def start(self, tx: Transaction, entry: Import) -> None:
        """Stop the import if it is running, and queue the job that undoes it."""
        await imports.set_state(tx, entry.id, "undoing")
        await history.drop(tx, entry.id)
        await _restore_settings(tx, entry)
        later = [one for one in await imports.all_imports(tx) if one.id > entry.id and one.state != "undone"]
        if any(one.counts["known"] and one.format == entry.format for one in later):
            await imports.record_step(tx, entry.id, Counts(overlaps=1))
        await self.jobs.add(tx, UNDO, f"{UNDO}:{entry.id}", lane=UNDO, ids={"import": entry.id}, cursor=entry.after_id)

    async def step(self, job: Job) -> None:
        """Forget the next batch of the import's memories."""
        await self.jobs.wait_for_replies()
        sql = "SELECT id, message_id, author_id FROM memories WHERE id > ? AND import_id = ? ORDER BY id LIMIT ?"
        rows = await self.db.all(sql, (job.cursor, job.ids["import"], _BATCH))
        async with self.db.transaction() as tx:
            if not rows:
                await imports.set_state(tx, job.ids["import"], "undone")
                await clear_unused_names(tx)
                await self.jobs.finish(tx, job)
                return
            await mark_unseen(tx, [message_id for _, message_id, _ in rows if message_id])
            forgotten = await self.forgetting.forget(tx, [id for id, *_ in rows])
            await clear_unused_names(tx, {author_id for *_, author_id in rows if author_id})
            await imports.record_step(
                tx,
                job.ids["import"],
                Counts(undone=forgotten.chosen, derived=forgotten.derived + forgotten.replies),
            )
            await self.jobs.advance(tx, job, rows[-1][0], 0)


async def _restore_settings(tx: Transaction, entry: Import) -> None:
    """Put back the casts and the transcripts' starts that the import has set, unless they have been set again since."""
    for thread_id, (before, after) in imports.CHANGES.validate_json(entry.changes).items():
        thread = await get_thread(tx, thread_id)
        unchanged = [name for name in ("cast", "fresh_after") if getattr(thread.channel, name) == getattr(after, name)]
        await set_channel(tx, thread, **{name: getattr(before, name) for name in unchanged})
