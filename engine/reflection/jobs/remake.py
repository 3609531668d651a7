"""After forgetting: having what went with it made again from its other origins."""

from engine.reflection.context import ReflectionContext, mark_pending
from engine.reflection.jobs.segment import queue_work
from engine.work.jobs import Job

_BATCH = 500
_FROM_A_READING = "fact", "relation", "conversation", "message", "lesson"
_OWED = {(kind, "conversation"): kind for kind in ("running", "week", "theme")} | {
    ("self", "conversation"): "growth",
    ("view", None): "views",
}
"""By the kinds of what was lost and of its origin: the job that makes it again."""
_OF_THE_THREAD = "FROM to_remake CROSS JOIN memories ON id = source_id WHERE memories.thread_id = ?"


async def remake(context: ReflectionContext, job: Job) -> None:
    thread_id = job.ids["thread"]
    async with context.db.transaction() as tx:
        rows = await tx.all(
            f"""SELECT source_id, to_remake.kind, memories.kind,
                    (SELECT conversation_id FROM talk WHERE memory_id = source_id) {_OF_THE_THREAD} LIMIT {_BATCH}""",
            (thread_id,),
        )
        for source_id, lost, own, _ in rows:
            if (lost, own) in _OWED:
                await mark_pending(tx, source_id, thread_id, [_OWED[lost, own]])
        for conversation_id in {row[3] for row in rows if row[1] in _FROM_A_READING} - {None}:
            await queue_work(context, tx, thread_id, conversation_id)
        await tx.run_many("DELETE FROM to_remake WHERE source_id = ? AND kind = ?", [row[:2] for row in rows])
        await (context.jobs.advance(tx, job, rows[-1][0], 0) if rows else context.jobs.finish(tx, job))
