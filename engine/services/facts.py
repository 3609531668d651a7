"""Listing what is known about a person, and correcting or pinning a fact."""

from collections.abc import Collection
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.messages import end_of_thread
from engine.chat.people import Person
from engine.chat.profiles import linked_ids
from engine.chat.rights import NotAllowed
from engine.language.terms import terms
from engine.memory.layers.claims import (
    Claim,
    Parts,
    add_claim,
    add_replacements,
    claims_among,
    facts_about,
    inherit_successors,
    successors,
    twins,
)
from engine.memory.layers.corrections import pinned, pinned_among, plans_from_unscoped, retract, set_pinned
from engine.memory.layers.entities import name_in, people_called, person_entity, person_of, store_entity
from engine.memory.memories import Memory, add_memory, all_exist, fetch, notes_by
from engine.memory.scope import Scope
from engine.memory.visibility import Viewer, owns_or_moderates, showable
from engine.reflection.store import mark_pending
from engine.services.base import Engine, viewer_scope
from engine.services.memories import add_note, remember
from engine.services.quotes import Quote, quotes
from engine.storage.database import Reader, Transaction

PAGE = 30
MOST_PINS = 20
MOST_PINNED_CHARACTERS = 300


class Known(NamedTuple):
    """A fact or a note, as it is listed."""

    quote: Quote
    parts: Parts | None
    """None for a note."""
    is_pinned: bool


class Listing(NamedTuple):
    """One page of what is known about a person."""

    name: str
    known: list[Known]
    pages: int


async def known_about(engine: Engine, viewer: Viewer, name: str | None, page: int = 1) -> list[Listing]:
    """Return what can be shown here about each person of that name, or about the viewer.

    Pinned facts come first, then the others by importance and topic, then notes, and last what no longer holds.
    """
    db, scope, listings = engine.db, await viewer_scope(engine, viewer), []
    people = await people_called(db, name, scope.visible_threads) if name else {viewer.person.id}
    for ids in sorted({await linked_ids(db, person_id) for person_id in people}, key=min):
        parts = {claim.memory: claim.parts for claim in await facts_about(db, scope, ids)}
        memories = await showable(db, viewer, [*parts, *await notes_by(db, scope, ids)])
        numbers = [memory.id for memory in memories]
        ended, pins = await successors(db, scope, numbers), await pinned_among(db, numbers)
        order = {memory: (-own.importance, own.topic) for memory, own in parts.items()}
        memories.sort(key=lambda one: (one.id in ended, one.id not in pins, order.get(one, (0, "")), one.time))
        # What was said in two threads is stored in both.
        distinct = list({(one.text, one.person_id, one.id in ended, one.id in pins): one for one in memories}.values())
        shown = await quotes(engine, viewer, distinct[(page - 1) * PAGE : page * PAGE])
        known = [Known(quote, parts.get(quote.memory), quote.memory.id in pins) for quote in shown]
        called = await name_in(db, ids & people, scope.visible_threads) if name else None
        listings.append(Listing(called or name or viewer.person.name, known, -(-len(distinct) // PAGE)))
    return listings


async def _may_decide(db: Reader, viewer: Viewer, memory: Memory, claim: Claim | None) -> bool:
    is_about_them = claim and await person_of(db, claim.parts.subject_id) in await linked_ids(db, viewer.person.id)
    return bool(is_about_them) or await owns_or_moderates(db, viewer, memory)


async def _own_fact(engine: Engine, viewer: Viewer, memory_id: int, verb: str) -> tuple[Memory, Claim | None]:
    """Return a fact or note that the viewer said, that is about them, or that is from a thread that they moderate."""
    db, scope = engine.db, await viewer_scope(engine, viewer)
    found = await showable(db, viewer, list((await fetch(db, scope, [memory_id])).values()))
    if not found or not (found[0].is_claim or (found[0].layer == "fact" and not found[0].kind)):
        raise CoterieError(
            f"m{memory_id} is no fact that is known here. {viewer.gateway.command_prefix}memories lists them."
        )
    claim = next(iter(await claims_among(db, scope, [memory_id])), None)
    if not await _may_decide(db, viewer, found[0], claim):
        raise NotAllowed(f"You can {verb} only your own facts, or those from a channel that you moderate.")
    return found[0], claim


async def _require_standing(engine: Engine, viewer: Viewer, memory_id: int, *, only_if_wrong: bool = False) -> None:
    ended = (await successors(engine.db, await viewer_scope(engine, viewer), [memory_id])).get(memory_id)
    if ended and ended.is_retraction:
        raise CoterieError(f"m{memory_id} is already marked as wrong.")
    if ended and not only_if_wrong:
        raise CoterieError(f"m{memory_id} has been replaced by m{ended.id}. If that is wrong, correct it first.")


async def _subject_of_correction(tx: Transaction, person: Person, old: Parts, text: str) -> tuple[str, int]:
    """Return the name and the entity that a correction is about. It keeps no name that only the old message had."""
    if await person_of(tx, old.subject_id):
        return old.subject, old.subject_id
    if kept := [word for word in old.subject.split() if terms(word) and set(terms(word)) <= set(terms(text))]:
        return " ".join(kept), old.subject_id
    return person.name, await store_entity(tx, await person_entity(tx, person.id))


async def _add_correction(
    tx: Transaction, engine: Engine, viewer: Viewer, old: Claim, text: str, *, has_ended: bool
) -> int:
    """Store the viewer's words as a fact in the place of a wrong one, and return its id."""
    now, person, thread_id = engine.clock(), viewer.person, viewer.thread.id
    new_id = await add_memory(
        tx, engine.jobs, "fact", thread_id, person.name, text, now,
        position=max(now, await end_of_thread(tx, thread_id) + 1e-4), author_id=person.id, kind="fact",
    )  # fmt: skip
    subject, subject_id = await _subject_of_correction(tx, person, old.parts, text)
    parts = Parts(
        person.id, old.stated_at if has_ended else now, subject, subject_id, quote=text, topic=old.parts.topic,
        importance=old.parts.importance,
        is_hearsay=await person_of(tx, subject_id) not in (None, *await linked_ids(tx, person.id)),
    )  # fmt: skip
    await add_claim(tx, new_id, parts)
    if has_ended:
        await inherit_successors(tx, old.memory.id, new_id)
    await add_replacements(tx, [(old.memory.id, new_id)], with_history=False)
    # Whatever the wrong fact had ended holds again, until the model finds that the new one ends it too.
    await mark_pending(tx, new_id, thread_id, ["compare"])
    return new_id


async def _correct_claim(
    tx: Transaction, engine: Engine, viewer: Viewer, scope: Scope, old: Claim, text: str
) -> int | None:
    """Retract a claim, with the twins that `known_about` lists as one with it. Return the id of any new fact."""
    others = [one for one in await twins(tx, scope, old) if await _may_decide(tx, viewer, one.memory, one)]
    ended = await successors(tx, scope, [one.memory.id for one in (old, *others)])
    has_ended = old.memory.id in ended
    wrong = [old, *(one for one in others if not has_ended and one.memory.id not in ended)]
    new_id = await _add_correction(tx, engine, viewer, old, text, has_ended=has_ended) if text else None
    for claim in wrong:
        await retract(tx, engine.jobs, claim, claim.memory.thread_id, engine.clock())
    await engine.memory.forgetting.forget(tx, await plans_from_unscoped(tx, wrong), with_leaked_replies=False)
    return new_id


async def correct(engine: Engine, viewer: Viewer, memory_id: int, text: str) -> tuple[Memory, int | None]:
    """Mark a fact as wrong wherever it is known, and put `text`, if any, in its place. Return it and the new id.

    The new fact is stored in the viewer's thread, so words that are typed in private stay private. A note has no
    history, and is simply rewritten.
    """
    old, claim = await _own_fact(engine, viewer, memory_id, "correct")
    await _require_standing(engine, viewer, memory_id, only_if_wrong=True)
    if not claim and (old.thread_id != viewer.thread.id or not text or await _is_for_one_agent(engine, old)):
        raise CoterieError(f"m{memory_id} is a note. {viewer.gateway.command_prefix}forget it, and write a new one.")
    scope = await viewer_scope(engine, viewer)
    async with engine.db.transaction() as tx:
        if not await all_exist(tx, [memory_id]):
            raise CoterieError(f"m{memory_id} has just been forgotten or replaced.")
        was_pinned = await pinned_among(tx, [memory_id])
        if claim:
            new_id = await _correct_claim(tx, engine, viewer, scope, claim, text)
        else:
            await engine.memory.forgetting.forget(tx, [memory_id], with_leaked_replies=False)
            new_id = await add_note(tx, engine, viewer, old.thread_id, text)
        if new_id and was_pinned:
            await set_pinned(tx, new_id, True)
    return old, new_id


async def _is_for_one_agent(engine: Engine, memory: Memory) -> bool:
    return bool(await engine.db.value("SELECT owner_id FROM memories WHERE id = ?", (memory.id,)))


async def _require_room(engine: Engine, viewer: Viewer, speakers: Collection[int | None], text: str) -> None:
    if len(text) > MOST_PINNED_CHARACTERS:
        raise CoterieError(f"A pin is in every prompt, so it may have {MOST_PINNED_CHARACTERS} characters at most.")
    if (
        sum(one.person_id in speakers for one in await pinned(engine.db, await viewer_scope(engine, viewer)))
        >= MOST_PINS
    ):
        raise CoterieError(f"One person may have {MOST_PINS} pins. {viewer.gateway.command_prefix}unpin one first.")


async def pin(engine: Engine, viewer: Viewer, memory_id: int, *, is_pinned: bool = True) -> tuple[Memory, bool]:
    """Pin or unpin a fact or note. Return it, and whether that changed anything."""
    memory, _ = await _own_fact(engine, viewer, memory_id, "pin" if is_pinned else "unpin")
    if is_pinned and not await pinned_among(engine.db, [memory_id]):
        await _require_standing(engine, viewer, memory_id)
        await _require_room(engine, viewer, [memory.person_id], memory.text)
    async with engine.db.transaction() as tx:
        return memory, await set_pinned(tx, memory_id, is_pinned)


async def pin_note(engine: Engine, viewer: Viewer, text: str) -> int:
    """Store the viewer's words as a note, pin it, and return its id."""
    await _require_room(engine, viewer, await linked_ids(engine.db, viewer.person.id), text)
    memory_id, _ = await remember(engine, viewer, text)
    async with engine.db.transaction() as tx:
        await set_pinned(tx, memory_id, True)
    return memory_id
