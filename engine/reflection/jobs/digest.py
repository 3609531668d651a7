"""Extracts a conversation's summary, facts and relations in one pass."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from engine.context.prompt import wording
from engine.language.sentences import sentences
from engine.language.terms import may_be_english
from engine.memory.kinds import KINDS
from engine.memory.layers.derived import derive, is_unwanted, made_from_unscoped
from engine.memory.memories import AMONG_IDS, Kind, with_ids
from engine.models.counting import estimate
from engine.reflection.context import ReflectionContext, require_not_forgotten
from engine.reflection.extraction.claim_store import NewClaim, in_character, store_claim
from engine.reflection.extraction.dating import with_dates
from engine.reflection.extraction.grounding import supported_part
from engine.reflection.facts import facts
from engine.reflection.job_spec import JobSpec
from engine.reflection.relations import relations
from engine.reflection.schemas import Notes
from engine.reflection.store import mark_pending
from engine.reflection.transcript import Utterance, conversation_unscoped, transcript
from engine.reflection.triage import LONG_CHARACTERS, triage
from engine.storage.database import Transaction
from engine.work.jobs import Job

ANSWER_TOKENS = 600
_MOST_NOTES = 24
_CONTRADICTED = -0.5
_MOST_SUMMARY_CHARACTERS = 800


def _parts(said: Utterance, tokens: int) -> list[Utterance]:
    """Split a long utterance into parts that fit in `tokens`, between sentences where possible."""
    if (whole := estimate(said.text)) <= tokens:
        return [said]
    size, texts = len(said.text) * tokens // whole * 4 // 5, [""]
    for sentence in sentences(said.text):
        for piece in (sentence[start : start + size] for start in range(0, len(sentence), size)):
            texts[-1:] = [texts[-1], piece] if len(texts[-1]) + len(piece) > size else [f"{texts[-1]} {piece}".strip()]
    return [replace(said, text=text) for text in texts if text]


def chunks(talk: Sequence[Utterance], tokens: int) -> list[list[Utterance]]:
    """Group the utterances into chunks of about `tokens` at most. Most conversations make one chunk."""
    found: list[list[Utterance]] = []
    used = tokens
    for part in (part for said in talk for part in _parts(said, tokens)):
        if (used := used + (cost := estimate(part.text) + 4)) > tokens:
            found.append([])
            used = cost
        found[-1].append(part)
    return found


async def _checked(context: ReflectionContext, notes: Notes, talk: Sequence[Utterance]) -> list[NewClaim]:
    """Return the supported facts and relations, without facts that the entailment model finds contradicted."""
    sql = f"SELECT value FROM tags WHERE memory_id {AMONG_IDS} AND kind IN ('person', 'place', 'group', 'name')"
    entities = await context.db.column(sql, with_ids(said.memory.id for said in talk))
    zone = context.zone
    found = await asyncio.to_thread(
        lambda: [
            *facts(notes.facts[:_MOST_NOTES], talk, zone),
            *relations(notes.relations[:_MOST_NOTES], talk, entities, zone),
        ]
    )
    pairs = [(f"{one.support.said.memory.speaker} says: {one.support.sentence[:600]}", one.text) for one in found]
    scores = await context.classifiers.entailment(pairs)
    return [one for one, score in zip(found, scores, strict=True) if score > _CONTRADICTED or one.kind == "relation"]


async def _store_summary(
    context: ReflectionContext, tx: Transaction, text: str, talk: Sequence[Utterance], is_first: bool
) -> None:
    """Store the supported part of a summary unless it is already stored, and mark it as pending for later jobs."""
    origins = list(dict.fromkeys(said.memory for said in talk))
    kind: Kind = "message" if len(origins) == 1 and len(origins[0].text) > LONG_CHARACTERS else "conversation"
    text = supported_part(text[:_MOST_SUMMARY_CHARACTERS], [transcript(talk)])
    if not text or await is_unwanted(tx, kind, origins):
        return
    # A conversation that is digested again to rebuild a fact may still have its summary.
    if (is_first or kind == "conversation") and await made_from_unscoped(tx, [kind], [origins[-1].id]):
        return
    text = in_character(text, talk) if talk[0].roleplay else with_dates(text, talk[0].day)
    if text not in [summary.text for summary in await made_from_unscoped(tx, [kind], [origins[-1].id])]:
        memory_id = await derive(tx, context.jobs, kind, text, origins)
        readers = [spec.rebuild_job for spec in KINDS.values() if spec.origin_kind == kind]
        await mark_pending(tx, memory_id, origins[0].thread_id, readers)


async def digest(context: ReflectionContext, job: Job) -> None:
    """Extract a summary, facts and relations from one chunk of a conversation. The cursor counts the chunks."""
    thread = await context.thread_of(job)
    verdict = triage(await conversation_unscoped(context.db, context.zone, job.ids["conversation"]))
    pieces = chunks(verdict.read, context.chunk_tokens(thread))
    talk = pieces[job.cursor] if job.cursor < len(pieces) else []
    notes, found = Notes(facts=[]), []
    if talk:
        text = transcript(talk)
        role = "digest" if may_be_english(text) else "digest_foreign"
        notes = await context.ask(thread, role, wording("digest_task", text=text), Notes, ANSWER_TOKENS)
    if talk and verdict.facts:
        found = await _checked(context, notes, talk)
    async with context.db.transaction() as tx:
        await require_not_forgotten(tx, [said.memory for said in talk])
        for claim in found:
            await store_claim(tx, context.jobs, thread, claim)
        if talk and verdict.summary:
            await _store_summary(context, tx, notes.summary, talk, is_first=not job.cursor)
        if job.cursor + 1 < len(pieces):
            await context.jobs.advance(tx, job, job.cursor + 1, (job.cursor + 1) / len(pieces))
        else:
            await context.jobs.finish(tx, job)


JOB = JobSpec(
    "digest", digest, "conversation", "reading a conversation", order=4, wants=lambda verdict, _: verdict.read
)
