"""Rebuilds derived memories from their remaining origins after one origin has been forgotten."""

from engine.memory.forgetting.forget import mark_remade
from engine.memory.kinds import KINDS
from engine.reflection.context import ReflectionContext
from engine.reflection.job_spec import JobSpec, declared_jobs
from engine.reflection.jobs.segment import queue_work
from engine.reflection.store import mark_pending, mark_read
from engine.work.jobs import Job

_BATCH = 500
_OF_THE_THREAD = "FROM to_remake CROSS JOIN memories ON id = source_id WHERE memories.thread_id = ?"


async def remake(context: ReflectionContext, job: Job) -> None:
    """Queue the jobs that rebuild a thread's lost memories, for one batch of origins in each step."""
    thread_id = job.ids["thread"]
    async with context.db.transaction() as tx:
        rows = await tx.all(
            f"""SELECT source_id, to_remake.kind, memories.kind,
                    (SELECT conversation_id FROM talk WHERE memory_id = source_id) {_OF_THE_THREAD} LIMIT {_BATCH}""",
            (thread_id,),
        )
        conversations = set()
        for source_id, lost, own, conversation_id in rows:
            if not (spec := KINDS.get(lost)) or not spec.rebuild_job:
                continue
            if spec.is_claim:
                await mark_read(tx, [source_id], None)
            if spec.is_claim or declared_jobs()[spec.rebuild_job].phase == "conversation":
                conversations.add(conversation_id)
            elif own == spec.origin_kind:
                await mark_pending(tx, source_id, thread_id, [spec.rebuild_job])
        for conversation_id in conversations - {None}:
            await queue_work(context, tx, thread_id, conversation_id)
        await mark_remade(tx, [row[:2] for row in rows])
        await (context.jobs.advance(tx, job, rows[-1][0], 0) if rows else context.jobs.finish(tx, job))


JOB = JobSpec("remake", remake, "preparation", "making up for what was forgotten", order=2)
