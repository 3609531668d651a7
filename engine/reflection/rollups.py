"""Merges several summaries into one."""

from collections.abc import Sequence

from engine.chat.threads import Thread
from engine.memory.layers.derived import derive, is_unwanted, supersede
from engine.memory.memories import Kind, Memory
from engine.models.counting import estimate
from engine.models.request import Part
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.schemas import Summary
from engine.reflection.store import mark_done
from engine.work.jobs import Job

_SHORT_TOKENS = 130
_ANSWER_TOKENS = 250


async def merged(context: ReflectionContext, thread: Thread, role: str, notes: Sequence[Memory]) -> str:
    """Return one summary of the notes. Give the most important first: a small model runs out of room."""
    texts = [note.text for note in notes]
    if role == "condense" and estimate(" ".join(texts)) <= _SHORT_TOKENS:
        return " ".join(note.text for note in sorted(notes, key=lambda note: note.position))
    task = (Part("\n".join(f"- {text}" for text in texts)),)
    return supported_part((await context.ask(thread, role, task, Summary, _ANSWER_TOKENS)).summary[:800], texts)


def within(notes: Sequence[Memory], tokens: int) -> list[Memory]:
    """Return the first note, and as many more as fit in `tokens`."""
    return [
        note for n, note in enumerate(notes) if not n or sum(estimate(one.text) for one in notes[: n + 1]) <= tokens
    ]


async def roll_up(
    context: ReflectionContext,
    job: Job,
    kind: Kind,
    notes: Sequence[Memory],
    old: Sequence[Memory],
    pending: Sequence[Memory],
) -> None:
    """Replace the `old` summaries with one made from `notes`, and mark `pending` as done. This is one job step."""
    thread = await context.thread_of(job)
    notes = within(notes, context.chunk_tokens(thread))
    wanted = notes and not await is_unwanted(context.db, kind, notes)
    text = await merged(context, thread, "condense", notes) if wanted else ""
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, notes)
        if text:
            await supersede(tx, context.jobs, [memory.id for memory in old])
            await derive(tx, context.jobs, kind, text, notes)
        await mark_done(tx, kind, [memory.id for memory in pending])
        await (context.jobs.advance(tx, job, pending[-1].id, 0) if pending else context.jobs.finish(tx, job))
