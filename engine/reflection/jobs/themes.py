"""Finding what keeps coming up in a thread's conversations."""

from engine.language.terms import words
from engine.memory.layers.derived import derive, is_unwanted, latest, made_from, origin_ids, supersede
from engine.memory.memories import Memory
from engine.reflection.context import Mind, settle, still_there
from engine.reflection.jobs.rollups import merged, within
from engine.reflection.transcript import owed_to
from engine.retrieval.open_questions import speakers_in
from engine.work.jobs import Job

_COMPARED = 150
_TRIED = 50
_ALIKE = 0.45
_LEAST_DAYS = 3
_MOST_CONVERSATIONS = 6
_COVERED = 0.6


async def _cluster(mind: Mind, thread_id: int, owed: list[Memory]) -> tuple[list[Memory], list[Memory]]:
    """The first group of like conversations that no theme covers yet, and those of `owed` that it settles."""
    notes = list(dict.fromkeys([*owed, *await latest(mind.db, "conversation", thread_id, _COMPARED)]))
    names = set(words(" ".join(await speakers_in(mind.db, thread_id))))  # or all that two people say would be alike
    bare = [" ".join(word for word in words(note.text) if word not in names) for note in notes]
    vectors = await mind.helpers.vectors(bare)
    for number in range(len(owed)):
        likeness = vectors @ vectors[number]
        group = [notes[other] for other in (-likeness).argsort()[:_MOST_CONVERSATIONS] if likeness[other] >= _ALIKE]
        ids = {note.id for note in group}
        if len({note.time // 86400 for note in group}) >= _LEAST_DAYS and not await is_unwanted(
            mind.db, "theme", group
        ):
            covers = await origin_ids(mind.db, [theme.id for theme in await made_from(mind.db, ["theme"], ids)])
            if len(ids & set().union(*covers.values())) < _COVERED * len(ids):
                return group, owed[: number + 1]
    return [], owed


async def theme(mind: Mind, job: Job) -> None:
    """At most one theme a step."""
    thread = await mind.thread_of(job)
    owed = await owed_to(mind.db, "theme", thread.id, _TRIED)
    group, done = await _cluster(mind, thread.id, owed) if owed else ([], [])
    group = within(group, mind.reading_tokens(thread))
    text = await merged(mind, thread, "theme", group) if group else ""
    async with mind.db.transaction() as tx:
        await still_there(tx, group)
        if text:
            ids = {note.id for note in group}
            earlier = await origin_ids(tx, [old.id for old in await made_from(tx, ["theme"], ids)])
            await supersede(tx, mind.jobs, [id for id, origins in earlier.items() if len(origins & ids) >= _LEAST_DAYS])
            await derive(tx, mind.jobs, "theme", text, group)
        await settle(tx, "theme", [note.id for note in (*done, *group)])
        await (mind.jobs.advance(tx, job, done[-1].id, 0) if done else mind.jobs.finish(tx, job))
