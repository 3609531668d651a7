"""Splits a thread into conversations at pauses, new days and changes of topic."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from engine.memory.layers.claims import speaker_key
from engine.models.vectors import Vectors
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.job_spec import JobSpec
from engine.reflection.store import add_conversation, mark_pending, rejoin_conversations
from engine.reflection.transcript import (
    LONG_CHARACTERS,
    Utterance,
    conversation_unscoped,
    substance,
    unsegmented_unscoped,
)
from engine.storage.database import Transaction
from engine.work.jobs import Job

_BATCH = 200
_PAUSE_SECONDS = 30 * 60
_MOST_MESSAGES = 36
_MOST_CHARACTERS = 3200
_WINDOW = 3
"""How many messages with content are compared on each side of a split. It is also the fewest in a topic."""
_NEW_TOPIC = 0.2


def _is_break(before: Utterance, after: Utterance) -> bool:
    gap = after.memory.time - before.memory.time
    return (
        gap > _PAUSE_SECONDS
        or before.roleplay != after.roleplay
        or max(len(before.text), len(after.text)) > LONG_CHARACTERS
        # Two people in two time zones are on different days all evening.
        or (before.day != after.day and (before.memory.person_id == after.memory.person_id or gap > _PAUSE_SECONDS / 6))
    )


def _cohesion(talk: Sequence[Utterance], vectors: Vectors) -> dict[int, float]:
    """Map each index where a topic could begin to the similarity of the messages on its two sides."""
    rich = [number for number, said in enumerate(talk) if substance(said.text)]
    found = {}
    for place in range(_WINDOW, len(rich) - _WINDOW + 1):
        start = rich[place]
        if talk[start].is_human and not talk[start].reply_to:
            left, right = (
                vectors[side].sum(axis=0) for side in (rich[place - _WINDOW : place], rich[place:][:_WINDOW])
            )
            alike = float(left @ right / max(np.linalg.norm(left) * np.linalg.norm(right), 1e-9))
            found[start] = alike + 0.1 * bool(talk[start - 1].questions)  # an answer stays with its question
    return found


def _by_topic(talk: Sequence[Utterance], vectors: Vectors) -> list[Sequence[Utterance]]:
    """Split recursively where cohesion is lowest, until each part is short enough and has one topic."""
    cohesion = _cohesion(talk, vectors)
    too_long = len(talk) > _MOST_MESSAGES or sum(len(said.text) for said in talk) > _MOST_CHARACTERS
    if not (too_long and talk[1:]) and min(cohesion.values(), default=1) >= _NEW_TOPIC:
        return [talk]
    # A cut that is only for length is better near the middle.
    off_centre = {place: too_long * 0.3 * abs(place / len(talk) - 0.5) for place in cohesion}
    cut = min(cohesion, key=lambda place: cohesion[place] + off_centre[place], default=len(talk) // 2)
    return [*_by_topic(talk[:cut], vectors[:cut]), *_by_topic(talk[cut:], vectors[cut:])]


async def _cut(context: ReflectionContext, talk: Sequence[Utterance]) -> list[Sequence[Utterance]]:
    starts = [0, *(number for number, pair in enumerate(pairwise(talk), 1) if _is_break(*pair)), len(talk)]
    found: list[Sequence[Utterance]] = []
    for stretch in (talk[start:end] for start, end in pairwise(starts) if end > start):
        texts = [said.text[:LONG_CHARACTERS] for said in stretch]
        vectors = (
            await context.classifiers.vectors(texts)
            if len(texts) >= 2 * _WINDOW
            else np.empty((len(texts), 0), np.float32)
        )
        found += _by_topic(stretch, vectors)
    return found


async def queue_work(context: ReflectionContext, tx: Transaction, thread_id: int, conversation_id: int) -> None:
    """Queue the reading of a conversation, which its other jobs follow."""
    talk = await conversation_unscoped(tx, context.zone, conversation_id)
    if any(said.memory.agent_id for said in talk):
        for said in {speaker_key(said.memory): said for said in talk}.values():
            await mark_pending(tx, said.memory.id, thread_id, ["views"])
    await context.queue(tx, "digest", thread_id, conversation=conversation_id)


async def segment(context: ReflectionContext, job: Job) -> None:
    """Split a thread's new messages into conversations. One that is still going on waits, unless someone `asked`."""
    thread_id = job.ids["thread"]
    async with context.db.transaction() as tx:
        for conversation_id in await rejoin_conversations(tx, thread_id, _BATCH):
            await queue_work(context, tx, thread_id, conversation_id)
    talk = await unsegmented_unscoped(context.db, context.zone, thread_id, _BATCH)
    parts, more = await _cut(context, talk), len(talk) == _BATCH
    quiet_since = context.clock() - context.settings.quiet_minutes * 60
    if talk and (more or (talk[-1].memory.time > quiet_since and not job.ids["asked"])):
        parts.pop()
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [said.memory for said in talk])
        for part in parts:
            await queue_work(context, tx, thread_id, await add_conversation(tx, [said.memory for said in part]))
        await context.jobs.finish(tx, job)
        if more:  # at the back of the queue, so that a long history does not hold up other threads
            await context.queue(tx, "segment", thread_id, asked=job.ids["asked"])


JOB = JobSpec("segment", segment, "preparation", "finding conversations", order=1)
