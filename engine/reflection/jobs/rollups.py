"""Summaries of summaries: a thread's running one, and one for each week."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta

from engine.chat.threads import Thread
from engine.memory.layers.derived import derive, is_unwanted, latest_unscoped, supersede
from engine.memory.memories import SELECT_MEMORIES, Kind, Memory
from engine.models.counting import estimate
from engine.models.request import Part
from engine.reflection.context import ReflectionContext, mark_done, still_there
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.schemas import Summary
from engine.reflection.transcript import pending_unscoped
from engine.work.jobs import Job

_RUNNING_CONVERSATIONS = 6
_WEEK_CONVERSATIONS = 12
_SHORT_TOKENS = 130
_ANSWER_TOKENS = 250


async def merged(context: ReflectionContext, thread: Thread, role: str, notes: Sequence[Memory]) -> str:
    """The most important note first: a small model runs out of room before the last."""
    texts = [note.text for note in notes]
    if role == "condense" and estimate(" ".join(texts)) <= _SHORT_TOKENS:
        return " ".join(note.text for note in sorted(notes, key=lambda note: note.position))
    task = (Part("\n".join(f"- {text}" for text in texts)),)
    return supported_part((await context.ask(thread, role, task, Summary, _ANSWER_TOKENS)).summary[:800], texts)


def within(notes: Sequence[Memory], tokens: int) -> list[Memory]:
    """The first, and as many more as fit."""
    return [
        note for n, note in enumerate(notes) if not n or sum(estimate(one.text) for one in notes[: n + 1]) <= tokens
    ]


async def _roll_up(
    context: ReflectionContext,
    job: Job,
    kind: Kind,
    notes: Sequence[Memory],
    old: Sequence[Memory],
    pending: Sequence[Memory],
) -> None:
    thread = await context.thread_of(job)
    notes = within(notes, context.chunk_tokens(thread))
    wanted = notes and not await is_unwanted(context.db, kind, notes)
    text = await merged(context, thread, "condense", notes) if wanted else ""
    async with context.db.transaction() as tx:
        await still_there(tx, notes)
        if text:
            await supersede(tx, context.jobs, [memory.id for memory in old])
            await derive(tx, context.jobs, kind, text, notes)
        await mark_done(tx, kind, [memory.id for memory in pending])
        await (context.jobs.advance(tx, job, pending[-1].id, 0) if pending else context.jobs.finish(tx, job))


async def running(context: ReflectionContext, job: Job) -> None:
    """Made anew from the latest conversations, so that no error is handed on and forgetting reaches it exactly."""
    thread = await context.thread_of(job)
    pending = await pending_unscoped(context.db, "running", thread.id, -1)
    notes = await latest_unscoped(context.db, "conversation", thread.id, _RUNNING_CONVERSATIONS) if pending else []
    notes = [note for note in notes if note.position > thread.channel.fresh_after]
    await _roll_up(context, job, "running", notes, await latest_unscoped(context.db, "running", thread.id, -1), pending)


def week_of(moment: float, context: ReflectionContext) -> tuple[float, float]:
    day = datetime.fromtimestamp(moment, context.meter.zone).date()
    monday = datetime.combine(day - timedelta(day.weekday()), time(), context.meter.zone)
    return monday.timestamp(), (monday + timedelta(7)).timestamp()


async def week(context: ReflectionContext, job: Job) -> None:
    """One week a step, once it is over."""
    thread_id, now = job.ids["thread"], context.meter.clock()
    pending = await pending_unscoped(context.db, "week", thread_id, -1)
    start, end = week_of(pending[0].position if pending else now, context)
    sql = f"""{SELECT_MEMORIES} WHERE kind = ? AND memories.thread_id = ? AND memories.position >= ?
              AND memories.position < ? ORDER BY length(memories.text) DESC LIMIT {_WEEK_CONVERSATIONS}"""
    notes, old = [
        [Memory(*row) for row in await context.db.all(sql, (kind, thread_id, start, end))] if end <= now else []
        for kind in ("conversation", "week")
    ]
    done = [memory for memory in pending if memory.position < end <= now]
    await _roll_up(context, job, "week", notes if len(notes) > 1 else [], old, done)
