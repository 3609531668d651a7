"""Stores facts and their relations, and removes those that a new reading of their messages takes the place of."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time, tzinfo

from engine.memory.layers.claims import IMPORTANCE, Parts, add_claim, claims_stated_in_unscoped, speaker_key
from engine.memory.layers.corrections import decided_among
from engine.memory.layers.derived import derive, is_unwanted, supersede
from engine.memory.layers.entities import find_entity_unscoped, store_entity
from engine.memory.memories import Memory
from engine.reflection.extraction.facts import NewFact
from engine.reflection.store import mark_pending
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

_PLACE_TOPICS = ("home", "work", "study")
_TOPICS_OF_TIES = ("partner", "family", "pet")


async def _is_settled(db: Reader, said: Memory) -> bool:
    """Return True if someone has corrected, pinned or forgotten a claim from this message."""
    stated = [claim.memory.id for claim in await claims_stated_in_unscoped(db, [said.id])]
    return bool(await decided_among(db, stated)) or any(
        [await is_unwanted(db, kind, [said]) for kind in ("fact", "relation")]
    )


async def store_facts(
    tx: Transaction, jobs: Jobs, zone: tzinfo, messages: Sequence[Memory], facts: Sequence[NewFact], *, is_first: bool
) -> None:
    """Store the facts that the messages state. Those of their first part take the place of any from an earlier reading.

    A message about whose facts someone has decided is left as it is, so that reflection never undoes that.
    """
    for said in messages:
        if not await _is_settled(tx, said):
            if is_first and (earlier := await claims_stated_in_unscoped(tx, [said.id])):
                await supersede(tx, jobs, [claim.memory.id for claim in earlier])
            for fact in {fact.text: fact for fact in facts if fact.support.said.memory.id == said.id}.values():
                await _store(tx, jobs, zone, fact)


async def _store(tx: Transaction, jobs: Jobs, zone: tzinfo, fact: NewFact) -> None:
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
        return
    subject, predicate, target = fact.link
    subject_id, person_id = await identified(subject)
    object_id, object_person = await identified(target, is_place=fact.topic in _PLACE_TOPICS)
    # "Noor is sister of Sam" comes with a fact about Noor's job, but does not end with that job.
    ends_with_fact = fact.topic in _TOPICS_OF_TIES or object_person != said.person_id
    relation = replace(
        parts, subject=subject, subject_id=subject_id, predicate=predicate, object=target, object_id=object_id,
        fact_id=fact_id if ends_with_fact else None, is_hearsay=person_id not in (None, said.person_id),
    )  # fmt: skip
    await add_claim(
        tx, await derive(tx, jobs, "relation", f"{subject} {predicate} {target}.", origins, by=by), relation
    )
