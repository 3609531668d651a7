"""Compares each new fact with earlier ones: it may repeat one, or take its place."""

import json
import logging
import math
from collections.abc import Sequence
from functools import cache

from config.shipped import comparing_prompt
from engine.chat.profiles import linked_ids
from engine.chat.threads import Thread
from engine.context.subcontext import Unusable
from engine.language.terms import is_content_word, terms, words
from engine.memory.layers.claims import (
    Claim,
    add_replacements,
    claims_among_unscoped,
    claims_before_unscoped,
    inherit_replacements,
)
from engine.memory.layers.corrections import decided_among, pinned_among, retracted_among
from engine.memory.layers.decisions import record_decision
from engine.memory.layers.derived import supersede
from engine.memory.layers.entities import Entity, linked_entities, person_of
from engine.memory.memories import add_sources
from engine.models.request import Part
from engine.reflection.context import Instructions, ReflectionContext, require_not_forgotten
from engine.reflection.extraction.grounding import mentions, names_in, shared_terms
from engine.reflection.job_spec import JobSpec
from engine.reflection.schemas import Comparison, Verdict
from engine.reflection.store import mark_done
from engine.reflection.transcript import pending_unscoped
from engine.storage.database import Transaction
from engine.work.jobs import Job

log = logging.getLogger(__name__)

_SEARCHED = 500
_COMPARED_BY_SMALL = 3
_COMPARED_BY_CAPABLE = 8
_ONE_AT_A_TIME = ({"home"}, {"work", "study"}, {"partner"}, {"diet"})
"""Within each group of topics, a new fact often ends an old one with which it shares no word."""
_ANSWER_TOKENS = 30


def _own_terms(claim: Claim) -> set[str]:
    return set(filter(is_content_word, terms(claim.memory.text))).difference(terms(claim.memory.speaker))


def _in_order(one: Claim, other: Claim) -> tuple[Claim, Claim]:
    """Return two claims in the order in which they were said. A history can be imported after what followed it."""
    return (one, other) if (one.stated_at, one.memory.id) < (other.stated_at, other.memory.id) else (other, one)


def _are_linked(old: Claim, new: Claim) -> bool:
    """Return True if claims on different subjects may conflict, like "Rob is my boyfriend" and "we split up"."""
    name_each_other = mentions(new.memory.text, old.parts.subject) and mentions(old.memory.text, new.parts.subject)
    return name_each_other or old.parts.topic == new.parts.topic == "partner"


def _likeness(old: Claim, new: Claim) -> int:
    """Return how likely two claims are to be on one matter. At 0, a small model would only imagine a change."""
    shared = min(len(shared_terms(_own_terms(new), old.memory.text)), 2)
    if any({new.parts.topic, old.parts.topic or new.parts.topic} <= group for group in _ONE_AT_A_TIME):
        return 2 * bool(old.parts.topic) + shared + 1
    old_names, new_names = (names_in(one.memory.text) - set(terms(one.memory.speaker)) for one in (old, new))
    if old_names and new_names and not shared_terms(old_names, new.memory.text):
        return 0  # as with a cat called Mog and a dog called Rex
    return shared + 2 * (old.parts.topic == new.parts.topic) if shared else 0


async def _candidates(context: ReflectionContext, thread: Thread, new: Claim) -> list[Claim]:
    """Return the earlier claims that the new one may repeat or conflict with, the likeliest first."""
    db, author, subject_id = context.db, new.memory.person_id, new.parts.subject_id
    subjects = await linked_entities(db, Entity(subject_id, await person_of(db, subject_id)))
    voices = await linked_ids(db, author) if author else {new.parts.voice}
    is_small, scored = context.model_settings(thread).is_small, []
    for old in await claims_before_unscoped(db, new.memory, subjects, voices, _SEARCHED):
        earlier, later = _in_order(old, new)
        # Nobody can replace what another has said, except what was said about them. Role-play stays in its thread.
        may_replace = old.parts.voice in voices or (earlier.parts.is_hearsay and not later.parts.is_hearsay)
        is_same_world = bool(old.memory.person_id) == bool(author) and (author or old.memory.thread_id == thread.id)
        if not (may_replace and is_same_world) or (new.parts.said_id and old.parts.said_id == new.parts.said_id):
            continue
        if old.parts.subject_id not in subjects and not (old.parts.voice in voices and _are_linked(old, new)):
            continue
        if (likeness := _likeness(old, new)) or not is_small:
            scored.append((likeness, old))
    most = _COMPARED_BY_SMALL if is_small else _COMPARED_BY_CAPABLE
    ranked = [old for _, old in sorted(scored, key=lambda entry: -entry[0])[: most * 2]]
    return [old for old in ranked if await context.may_show(thread, old.memory)][:most]


@cache
def instructions() -> Instructions:
    """Return the instructions for comparing two facts."""
    prompt = comparing_prompt()
    examples = [
        (prompt["pair"].format(earlier=earlier, later=later), json.dumps({"fact": verdict}))
        for earlier, later, verdict in prompt["examples"]
    ]
    return Instructions((Part(prompt["task"], trusted=True),), tuple(examples))


async def _verdict(context: ReflectionContext, thread: Thread, old: Claim, new: Claim) -> Verdict:
    """Return what the later of two claims tells of the earlier. Where the model cannot judge, both stay."""
    if words(old.memory.text) == words(new.memory.text):
        return "confirmed"
    earlier, later = (" ".join(claim.memory.text.split()) for claim in _in_order(old, new))
    try:
        task = (Part(comparing_prompt()["pair"].format(earlier=earlier, later=later)),)
        return (await context.ask(thread, instructions(), task, Comparison, _ANSWER_TOKENS)).fact
    except Unusable as error:
        log.warning("Reflection could not compare m%d and m%d, so both stay. %s", old.memory.id, new.memory.id, error)
        return "unaffected"


async def _is_repeat(context: ReflectionContext, tx: Transaction, thread: Thread, old: Claim, new: Claim) -> bool:
    """Return True if one of two facts that the model finds to agree can stand for both."""
    if (old.memory.thread_id, old.parts.voice, old.memory.kind) != (thread.id, new.parts.voice, "fact"):
        return False
    if not new.parts.said_id or await decided_among(tx, [new.memory.id]):
        return False
    if new.memory.time > (await retracted_among(tx, [old.memory.id])).get(old.memory.id, math.inf):
        return False  # it was marked as wrong, and has been said again since
    # A small model may call a more detailed fact the same, and the detail must not be lost.
    adds_detail = _own_terms(new) - shared_terms(_own_terms(new), old.memory.text)
    return not (adds_detail and context.model_settings(thread).is_small)


async def _merge(context: ReflectionContext, tx: Transaction, old: Claim, new: Claim) -> None:
    """Remove a repeat, and make its message a further source of the fact that it repeats."""
    # A fact that someone typed must not be forgotten with a message.
    if old.parts.said_id and new.parts.said_id:
        await add_sources(tx, old.memory.id, [("origin", new.parts.said_id)])
    if await retracted_among(tx, [old.memory.id]):
        await record_decision(tx, [new.memory.id], "unwanted")
    await _remove(context, tx, new)


async def _remove(context: ReflectionContext, tx: Transaction, fact: Claim) -> None:
    relations = await tx.column("SELECT memory_id FROM claims WHERE fact_id = ?", (fact.memory.id,))
    await supersede(tx, context.jobs, [fact.memory.id, *relations])


async def _record(
    context: ReflectionContext, tx: Transaction, thread: Thread, new: Claim, verdicts: Sequence[tuple[Claim, Verdict]]
) -> None:
    pins = await pinned_among(tx, [new.memory.id, *(old.memory.id for old, _ in verdicts)])
    pairs = [_in_order(old, new) for old, verdict in verdicts if verdict == "no longer"]
    await add_replacements(tx, [(one.memory.id, other.memory.id) for one, other in pairs if one.memory.id not in pins])
    for old in (old for old, verdict in verdicts if verdict == "confirmed"):
        await inherit_replacements(tx, old.memory.id, new.memory.id)
        # A fact that has come back after a change is a new fact, though its words are old.
        if any(one is not new for one, _ in pairs) or not await _is_repeat(context, tx, thread, old, new):
            continue
        if not (thread.channel.retention_days and new.memory.time > old.memory.time):
            return await _merge(context, tx, old, new)
        if old.parts.said_id and not await decided_among(tx, [old.memory.id]):
            await _remove(context, tx, old)  # merged, the fact would expire with the first time that it was said
    return None


async def compare(context: ReflectionContext, job: Job) -> None:
    """Compare the thread's next new fact with earlier ones."""
    thread = await context.thread_of(job)
    pending = await pending_unscoped(context.db, "compare", thread.id, 1)
    claims = await claims_among_unscoped(context.db, [memory.id for memory in pending])
    verdicts = [
        (old, await _verdict(context, thread, old, new))
        for new in claims
        for old in await _candidates(context, thread, new)
    ]
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [*pending, *(old.memory for old, _ in verdicts)])
        await mark_done(tx, "compare", [memory.id for memory in pending])
        for new in claims:
            await _record(context, tx, thread, new, verdicts)
        await (context.jobs.advance(tx, job, pending[0].id, 0) if pending else context.jobs.finish(tx, job))


JOB = JobSpec("compare", compare, "afterwards", "comparing facts", order=9)
