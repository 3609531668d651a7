"""Has the model read a conversation's messages, and stores the facts that they tell and what each message does."""

import asyncio
import logging
import math
from collections.abc import Sequence
from dataclasses import replace

from engine.chat.threads import Thread
from engine.context.subcontext import Unusable
from engine.language.identify import language_of
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.bursts import Burst, bursts
from engine.reflection.extraction.claim_store import store_facts
from engine.reflection.extraction.facts import NewFact, new_fact
from engine.reflection.extraction.grounding import Unsupported
from engine.reflection.extraction.notes import Reading
from engine.reflection.extraction.reader import BURST_TOKENS, fitting, read_many, read_one, with_acts
from engine.reflection.job_spec import JobSpec, queue_conversation_jobs
from engine.reflection.store import UNUSABLE, count_rejected, mark_read
from engine.reflection.transcript import (
    Utterance,
    answered_by_unscoped,
    conversation_unscoped,
    parts_of,
    talk_until_unscoped,
)
from engine.work.jobs import Job

log = logging.getLogger(__name__)

_CONTRADICTED = -0.5
_ANSWER_SECONDS = 15 * 60
_SAMPLED_MESSAGES = 30


async def _unread(context: ReflectionContext, talk: Sequence[Utterance]) -> list[Burst]:
    inside = {said.memory.message_id for said in talk}
    answering = [said for said in talk if said is talk[0] or (said.reply_to and said.reply_to not in inside)]
    earlier = [
        one for said in answering for one in await answered_by_unscoped(context.db, context.zone, said, _ANSWER_SECONDS)
    ]
    return [burst for burst in bursts(talk, earlier) if burst.first.act is None]


async def _with_languages(context: ReflectionContext, chosen: Sequence[Burst]) -> list[Burst]:
    """Return the bursts with their languages. One that is too short to tell takes its speaker's, or the thread's."""
    recent = await talk_until_unscoped(
        context.db, context.zone, chosen[-1].said[-1].memory, math.inf, _SAMPLED_MESSAGES
    )

    def with_language(burst: Burst) -> Burst:
        own = [said for said in recent if said.memory.person_id == burst.first.memory.person_id]
        samples = (" ".join(said.own_text[:200] for said in some if said.is_human) for some in (own, recent))
        return replace(burst, language=language_of([burst.text, *samples]))

    return await asyncio.to_thread(lambda: [with_language(burst) for burst in chosen])


async def _readings(context: ReflectionContext, thread: Thread, chosen: Sequence[Burst]) -> list[Reading | None]:
    """Return the model's reading of each burst, or None for one on which it wrote nothing usable."""
    if not context.model_settings(thread).is_small and any(burst.is_worth_reading for burst in chosen):
        try:
            return list(await read_many(context, thread, chosen))
        except Unusable as error:
            log.warning("Reflection reads a conversation message by message instead. %s", error)
    found: list[Reading | None] = []
    for burst in chosen:
        try:
            found.append(await read_one(context, thread, burst) if burst.is_worth_reading else Reading())
        except Unusable as error:
            log.warning("Reflection could not read m%d. %s", burst.first.memory.id, error)
            found.append(None)
    return found


def _facts(
    reading: Reading, burst: Burst, talk: Sequence[Utterance], shown: Sequence[Utterance]
) -> tuple[list[NewFact], int]:
    """Return the facts that a reading makes, and how many of its notes could not be used."""
    facts, rejected = list[NewFact](), reading.unusable
    for note in reading.notes if burst.may_state_facts else ():
        try:
            facts += filter(None, [new_fact(note, burst, talk, shown)])
        except Unsupported as reason:
            log.info("A note on m%d was not kept: %s.", burst.first.memory.id, reason)
            rejected += 1
    return facts, rejected


async def _not_contradicted(context: ReflectionContext, facts: Sequence[NewFact]) -> list[NewFact]:
    pairs = [(f"{fact.support.said.memory.speaker} says: {fact.support.quote}", fact.text) for fact in facts]
    scores = await context.classifiers.entailment(pairs) if pairs else []
    return [fact for fact, score in zip(facts, scores, strict=True) if score > _CONTRADICTED]


async def _read(
    context: ReflectionContext, thread: Thread, job: Job, talk: Sequence[Utterance], unread: Sequence[Burst]
) -> None:
    """Read the next bursts, or the next part of a long message, and store the result."""
    is_small, first = context.model_settings(thread).is_small, unread[0]
    parts = parts_of(first.first, BURST_TOKENS if is_small else context.chunk_tokens(thread) // 2)
    if is_long := len(parts) > 1 and first.is_worth_reading:
        chosen = [Burst((parts[min(job.cursor, len(parts) - 1)],), None if job.cursor else first.previous)]
    else:
        chosen = [first] if is_small else fitting(context, thread, unread)
    chosen = await _with_languages(context, chosen)
    readings = await _readings(context, thread, chosen)
    chosen = with_acts(chosen, [reading or Reading() for reading in readings])
    results = []
    for number, (burst, reading) in enumerate(zip(chosen, readings, strict=True)):
        before = [said for earlier in chosen[:number] for said in earlier.said]
        facts, rejected = await asyncio.to_thread(_facts, reading, burst, talk, before) if reading else ([], 0)
        kept = await _not_contradicted(context, facts) if is_small else facts
        results.append((burst, reading, kept, rejected + len(facts) - len(kept)))
    is_first, is_unfinished = not (is_long and job.cursor), is_long and job.cursor + 1 < len(parts)
    async with context.db.transaction() as tx:
        shown = [said for burst in chosen for said in (*burst.said, *filter(None, [burst.answered]))]
        await require_not_forgotten(tx, [said.memory for said in shown])
        for burst, reading, facts, rejected in results:
            messages = [said.memory for said in burst.said]
            if reading:
                await store_facts(tx, context.jobs, context.zone, messages, facts, is_first=is_first)
            # Only a message's last part decides its act, so an unusable earlier one is counted as a lost note.
            await count_rejected(tx, messages[0].id, rejected if reading else int(is_unfinished), is_first=is_first)
            if not is_unfinished:
                await mark_read(tx, [said.id for said in messages], reading.act if reading else UNUSABLE)
        await context.jobs.advance(tx, job, job.cursor + 1 if is_unfinished else 0, 1 - len(unread) / len(talk))


async def digest(context: ReflectionContext, job: Job) -> None:
    """Read on in a conversation, or queue what follows once it is read. The cursor counts a message's parts."""
    thread, conversation_id = await context.thread_of(job), job.ids["conversation"]
    talk = await conversation_unscoped(context.db, context.zone, conversation_id)
    if unread := await _unread(context, talk):
        return await _read(context, thread, job, talk, unread)
    async with context.db.transaction() as tx:
        talk = await conversation_unscoped(tx, context.zone, conversation_id)
        if any(said.act is None for said in talk):  # a message was edited meanwhile
            return await context.jobs.advance(tx, job, 0, 0)
        await context.jobs.finish(tx, job)
        await queue_conversation_jobs(context, tx, thread.id, conversation_id, talk)
        return await context.queue(tx, "compare", thread.id)


JOB = JobSpec("digest", digest, "preparation", "reading a conversation", order=3)
