"""Maintains a thread's running summary, which stands in for what has scrolled out of the transcript."""

from engine.memory.layers.derived import latest_unscoped
from engine.reflection.context import ReflectionContext
from engine.reflection.job_spec import JobSpec
from engine.reflection.rollups import roll_up
from engine.reflection.transcript import pending_unscoped
from engine.work.jobs import Job

_RUNNING_CONVERSATIONS = 6


async def running(context: ReflectionContext, job: Job) -> None:
    """Summarise the latest conversations from scratch, so that errors do not accumulate and forgetting is exact."""
    thread = await context.thread_of(job)
    pending = await pending_unscoped(context.db, "running", thread.id, -1)
    notes = await latest_unscoped(context.db, "conversation", thread.id, _RUNNING_CONVERSATIONS) if pending else []
    notes = [note for note in notes if note.position > thread.channel.fresh_after]
    await roll_up(context, job, "running", notes, await latest_unscoped(context.db, "running", thread.id, -1), pending)


JOB = JobSpec("running", running, "afterwards", "the running summary", order=10)
