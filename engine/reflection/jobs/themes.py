"""Finds the themes that recur in a thread's conversations."""

from engine.language.terms import words
from engine.memory.layers.derived import derive, is_unwanted, latest_unscoped, made_from_unscoped, origin_ids, supersede
from engine.memory.memories import Memory
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.rollups import merged, within
from engine.reflection.store import mark_done
from engine.reflection.transcript import pending_unscoped
from engine.retrieval.open_questions import speakers_in
from engine.work.jobs import Job

_COMPARED = 150
_TRIED = 50
_ALIKE = 0.45
_LEAST_DAYS = 3
_MOST_CONVERSATIONS = 6
_COVERED = 0.6


async def _cluster(
    context: ReflectionContext, thread_id: int, pending: list[Memory]
) -> tuple[list[Memory], list[Memory]]:
    """Return the first group of similar conversations that no theme covers, and the part of `pending` examined."""
    notes = list(dict.fromkeys([*pending, *await latest_unscoped(context.db, "conversation", thread_id, _COMPARED)]))
    names = set(words(" ".join(await speakers_in(context.db, thread_id))))  # or all that two people say would be alike
    bare = [" ".join(word for word in words(note.text) if word not in names) for note in notes]
    vectors = await context.classifiers.vectors(bare)
    for number in range(len(pending)):
        likeness = vectors @ vectors[number]
        group = [notes[other] for other in (-likeness).argsort()[:_MOST_CONVERSATIONS] if likeness[other] >= _ALIKE]
        ids = {note.id for note in group}
        if len({note.time // 86400 for note in group}) >= _LEAST_DAYS and not await is_unwanted(
            context.db, "theme", group
        ):
            covers = await origin_ids(
                context.db, [theme.id for theme in await made_from_unscoped(context.db, ["theme"], ids)]
            )
            if len(ids & set().union(*covers.values())) < _COVERED * len(ids):
                return group, pending[: number + 1]
    return [], pending


async def theme(context: ReflectionContext, job: Job) -> None:
    """Store at most one new theme that connects a thread's conversations."""
    thread = await context.thread_of(job)
    pending = await pending_unscoped(context.db, "theme", thread.id, _TRIED)
    group, done = await _cluster(context, thread.id, pending) if pending else ([], [])
    group = within(group, context.chunk_tokens(thread))
    text = await merged(context, thread, "theme", group) if group else ""
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, group)
        if text:
            ids = {note.id for note in group}
            earlier = await origin_ids(tx, [old.id for old in await made_from_unscoped(tx, ["theme"], ids)])
            await supersede(
                tx, context.jobs, [id for id, origins in earlier.items() if len(origins & ids) >= _LEAST_DAYS]
            )
            await derive(tx, context.jobs, "theme", text, group)
        await mark_done(tx, "theme", [note.id for note in (*done, *group)])
        await (context.jobs.advance(tx, job, done[-1].id, 0) if done else context.jobs.finish(tx, job))


JOB = JobSpec("theme", theme, "nightly", "finding themes", order=13)
