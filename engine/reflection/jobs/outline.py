"""Summarises a document's sections, then its chapters, then the whole."""

from collections.abc import Sequence
from itertools import groupby, takewhile

from engine.chat.threads import Thread
from engine.context.passage_selection import spread
from engine.documents.locators import heading_marks
from engine.documents.store import Document, Found, add_summary, finish_outline, of_kind_unscoped, to_outline_unscoped
from engine.memory.memories import Kind, add_memory
from engine.models.request import Part
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.job_spec import JobSpec
from engine.reflection.rollups import within
from engine.reflection.schemas import Summary
from engine.storage.database import Reader
from engine.work.jobs import Job

_AHEAD = 40
_ANSWER_TOKENS = 200
_SHORT_CHAPTER = 3
"""A chapter with fewer chunks than this is summarised together with the next."""


async def to_outline(db: Reader) -> set[int]:
    """Return the ids of the threads that have a document to summarise."""
    return {one.thread_id for one in await to_outline_unscoped(db)}


def _fitting(found: Sequence[Found], tokens: int) -> list[Found]:
    return list(found[: len(within([one.memory for one in found], tokens))])


async def _next(db: Reader, document: Document, tokens: int) -> tuple[Kind, list[Found]]:
    """Return the kind of summary to write next for a document, and the chunks or summaries to make it from."""
    sections = await of_kind_unscoped(db, document.id, "section")
    start = sections[-1].ordinal + 1 if sections else 0
    if ahead := await of_kind_unscoped(db, document.id, "passage", range(start, start + _AHEAD)):
        chapter = ahead[min(_SHORT_CHAPTER, len(ahead)) - 1].chapter
        own = takewhile(lambda one: one.chapter == chapter, ahead[_SHORT_CHAPTER:])
        return "section", _fitting([*ahead[:_SHORT_CHAPTER], *own], tokens)
    chapters = await of_kind_unscoped(db, document.id, "chapter")
    groups = [list(group) for _, group in groupby(sections, key=lambda one: one.chapter)]
    done = {one.ordinal: one for one in chapters}
    for group in groups if len(groups) > 1 else ():
        if len(group) > 1 and group[-1].ordinal not in done:
            return "chapter", group
    return "overview", [done.get(group[-1].ordinal, group[0]) for group in groups] if len(groups) > 1 else sections


def _span(read: Sequence[Found]) -> str:
    """Return the place that these chunks cover, such as "pages 3–7"."""
    (unit, _, first), (last_unit, _, last) = read[0].place.partition(" "), read[-1].place.partition(" ")
    if first == last or not unit.startswith(("page", "slide", "line")) or unit[:4] != last_unit[:4]:
        return read[0].place
    return f"{unit.rstrip('s')}s {first.partition('–')[0]}–{last.rpartition('–')[2]}"


async def _summary(context: ReflectionContext, thread: Thread, kind: Kind, read: Sequence[Found]) -> str:
    # If there are more summaries than fit, take an even sample.
    tokens = context.chunk_tokens(thread)
    shown = sorted(_fitting(spread(read), tokens), key=lambda one: one.ordinal) if kind != "section" else read
    texts = [one.memory.text[: tokens * 3] for one in shown]
    answer = await context.ask(
        thread, "section" if kind == "section" else "overview", (Part("\n".join(texts)),), Summary, _ANSWER_TOKENS
    )
    return supported_part(answer.summary[:800], texts) or texts[0][:300]


async def outline(context: ReflectionContext, job: Job) -> None:
    """Write one summary, then go to the back of the queue, so that a book does not hold up other reflection."""
    thread = await context.thread_of(job)
    waiting = [one for one in await to_outline_unscoped(context.db) if one.thread_id == thread.id]
    document = min(waiting, key=lambda one: one.stored, default=None)
    kind, read = await _next(context.db, document, context.chunk_tokens(thread)) if document else ("overview", [])
    text = await _summary(context, thread, kind, read) if read else ""
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [one.memory for one in read])
        if document and read:
            chapter = "" if kind == "overview" else read[-1].chapter
            memory_id = await add_memory(
                tx, context.jobs, "document", thread.id, chapter, text, document.time, position=read[0].memory.position,
                owner_id=document.owner_id, briefing=document.is_briefing, kind=kind, marks=heading_marks([chapter]),
                author_id=document.uploader_id if document.is_briefing else None,
                sources=[("origin", one.memory.id) for one in read],
            )  # fmt: skip
            place = "" if kind == "overview" else _span(read)
            await add_summary(tx, memory_id, document.id, read[-1].ordinal, chapter, place)
        if document and kind == "overview":
            await finish_outline(tx, document.id)
        await context.jobs.finish(tx, job)
        if document:
            await context.queue(tx, job.kind, thread.id)


JOB = JobSpec("outline", outline, "document", "summarising a document", order=12)
