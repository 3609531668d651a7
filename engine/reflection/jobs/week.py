"""Summarises each week of a thread."""

from datetime import datetime, time, timedelta

from engine.memory.memories import SELECT_MEMORIES, Memory
from engine.reflection.context import ReflectionContext
from engine.reflection.job_spec import JobSpec
from engine.reflection.rollups import roll_up
from engine.reflection.transcript import pending_unscoped
from engine.work.jobs import Job

_WEEK_CONVERSATIONS = 12


def _week_of(moment: float, context: ReflectionContext) -> tuple[float, float]:
    day = datetime.fromtimestamp(moment, context.zone).date()
    monday = datetime.combine(day - timedelta(day.weekday()), time(), context.zone)
    return monday.timestamp(), (monday + timedelta(7)).timestamp()


async def week(context: ReflectionContext, job: Job) -> None:
    """Summarise one week in each step, once it is over."""
    thread_id, now = job.ids["thread"], context.clock()
    pending = await pending_unscoped(context.db, "week", thread_id, -1)
    start, end = _week_of(pending[0].position if pending else now, context)
    sql = f"""{SELECT_MEMORIES} WHERE kind = ? AND memories.thread_id = ? AND memories.position >= ?
              AND memories.position < ? ORDER BY length(memories.text) DESC LIMIT {_WEEK_CONVERSATIONS}"""
    notes, old = [
        await context.db.records(Memory, sql, (kind, thread_id, start, end)) if end <= now else []
        for kind in ("conversation", "week")
    ]
    done = [memory for memory in pending if memory.position < end <= now]
    await roll_up(context, job, "week", notes if len(notes) > 1 else [], old, done)


JOB = JobSpec("week", week, "nightly", "a week's summary", order=12)
