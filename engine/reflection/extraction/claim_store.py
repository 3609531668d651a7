"""Stores facts and their relations, and removes those that a new reading of their messages takes the place of."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time, tzinfo

from engine.language.terms import terms
from engine.memory.layers.claims import IMPORTANCE, Parts, add_claim, claims_stated_in_unscoped, speaker_key
from engine.memory.layers.corrections import decided_among, pinned_among, set_pinned
from engine.memory.layers.decisions import decision_on
from engine.memory.layers.derived import derive, supersede
from engine.memory.layers.entities import find_entity_unscoped, store_entity
from engine.memory.memories import Memory
from engine.reflection.extraction.facts import NewFact
from engine.reflection.store import mark_pending
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

_PLACE_TOPICS = ("home", "work", "study")
_TOPICS_OF_TIES = ("partner", "family", "pet")


async def _remove_earlier(tx: Transaction, jobs: Jobs, said: Memory) -> None:
    """Remove the claims from an earlier reading of a message, except those that someone has decided about."""
    earlier = await claims_stated_in_unscoped(tx, [said.id])
    decided = await decided_among(tx, [claim.memory.id for claim in earlier])
    if ids := [claim.memory.id for claim in earlier if decided.isdisjoint([claim.memory.id, claim.parts.fact_id])]:
        await supersede(tx, jobs, ids)


async def _has_pin(db: Reader, said: Memory, text: str) -> bool:
    """Return True if a fact from this message that shares a word with the text is pinned."""
    own = set(terms(text)).difference(terms(said.speaker))
    stated = [claim.memory for claim in await claims_stated_in_unscoped(db, [said.id])]
    return bool(await pinned_among(db, [one.id for one in stated if own.intersection(terms(one.text))]))


async def store_facts(
    tx: Transaction, jobs: Jobs, zone: tzinfo, messages: Sequence[Memory], facts: Sequence[NewFact], *, is_first: bool
) -> None:
    """Store the facts that the messages state. Those of their first part take the place of any from an earlier reading.

    A fact that someone had corrected or forgotten is not stored again, and one that was pinned is pinned again.
    """
    for said in messages:
        if is_first:
            await _remove_earlier(tx, jobs, said)
        for fact in {fact.text: fact for fact in facts if fact.support.said.memory.id == said.id}.values():
            if not (decision := await decision_on(tx, said, fact.text)):
                await _store(tx, jobs, zone, fact)
            elif decision == "pinned" and not await _has_pin(tx, said, fact.text):
                await set_pinned(tx, await _store(tx, jobs, zone, fact), True)


async def _store(tx: Transaction, jobs: Jobs, zone: tzinfo, fact: NewFact) -> int:
    """Store a fact and its relation, and return the fact's id."""
    said, roleplay = fact.support.said.memory, fact.support.said.roleplay
    origins, by = list(dict.fromkeys(one.memory for one in fact.support.origins)), None if roleplay else said

    async def identified(name: str, *, is_place: bool = False) -> tuple[int, int | None]:
        entity = await find_entity_unscoped(tx, name, said, roleplay=roleplay, is_place=is_place)
        return await store_entity(tx, entity), entity.person_id

    subject_id, person_id = await identified(fact.subject)
    since = datetime.combine(fact.day, time(12), zone).timestamp() if fact.day else said.time
    parts = Parts(
        speaker_key(said), since, fact.subject, subject_id, said_id=said.id, quote=fact.support.quote,
        topic=fact.topic, state=fact.state, importance=IMPORTANCE[fact.topic],
        is_hearsay=person_id not in (None, said.person_id),
    )  # fmt: skip
    fact_id = await derive(tx, jobs, "fact", fact.text, origins, by=by)
    await add_claim(tx, fact_id, parts)
    await mark_pending(tx, fact_id, said.thread_id, ["compare"])
    if not fact.link:
        return fact_id
    subject, predicate, target = fact.link
    subject_id, person_id = await identified(subject)
    object_id, object_person = await identified(target, is_place=fact.topic in _PLACE_TOPICS)
    # "Noor is sister of Sam" comes with a fact about Noor's job, but does not end with that job.
    text = f"{subject} {predicate} {target}."
    ends_with_fact = fact.topic in _TOPICS_OF_TIES or object_person != said.person_id or text[:-1] in fact.text
    relation = replace(
        parts, subject=subject, subject_id=subject_id, predicate=predicate, object=target, object_id=object_id,
        fact_id=fact_id if ends_with_fact else None, is_hearsay=person_id not in (None, said.person_id),
    )  # fmt: skip
    await add_claim(tx, await derive(tx, jobs, "relation", text, origins, by=by), relation)
    return fact_id
