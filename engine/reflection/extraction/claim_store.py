"""Prepares and stores facts and relations that have been traced to their messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, tzinfo

from config.shipped import word_lists
from engine.chat.threads import Thread
from engine.language.terms import listed_terms
from engine.memory.layers.claims import (
    ALIAS,
    Claim,
    Parts,
    add_claim,
    add_replacements,
    claims_about_unscoped,
    entity_key,
    speaker_key,
    standing_claims_unscoped,
)
from engine.memory.layers.derived import derive, is_unwanted, origin_ids, supersede
from engine.memory.memories import Kind, add_sources
from engine.reflection.extraction.dating import dated
from engine.reflection.extraction.grounding import Support
from engine.reflection.replacing import replaces
from engine.reflection.stance import is_denial, meanings
from engine.reflection.transcript import Utterance
from engine.storage.database import Transaction
from engine.work.jobs import Jobs

_COMPARED = 500
_MOST_SOURCES = 4


@dataclass(frozen=True)
class NewClaim:
    """A fact or relation that is supported by a message and is ready to be stored."""

    text: str
    parts: Parts
    support: Support
    since: float

    @property
    def kind(self) -> Kind:
        return "relation" if self.parts.predicate else "fact"


def in_character(text: str, talk: Sequence[Utterance]) -> str:
    """Replace each role-player's name with "<name>'s character", so that fiction is never taken as fact about them."""
    players = sorted({said.memory.speaker for said in talk if said.roleplay and said.is_human}, key=len, reverse=True)
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, players))})(?![a-z0-9])(?!['’]s character)"
    return re.sub(pattern, r"\1's character", text) if players else text


def new_claim(text: str, parts: Parts, support: Support, talk: Sequence[Utterance], zone: tzinfo) -> NewClaim:
    """Return a claim ready for storing, with absolute dates and with role-play attributed to the character."""
    said, day = support.said, None
    if not parts.predicate and not said.roleplay:
        text, day = dated(
            text, support.sentence, said.day, [one for said in support.origins for one in said.statements]
        )
    since = datetime.combine(day, time(12), zone).timestamp() if day else said.memory.time

    def stored(words: str) -> str:
        """Remove the number that tells namesakes apart in a prompt, and attribute role-play to the character."""
        for name in {said.memory.speaker for said in talk}:
            words = re.sub(rf"(?<={re.escape(name)}) \(\d+\)", "", words)
        return in_character(words, talk)

    return NewClaim(
        stored(text),
        Parts(stored(parts.subject), parts.predicate, parts.object and stored(parts.object)),
        support,
        since,
    )


def _already_covers(old: Claim, claim: NewClaim) -> bool:
    """Return True if the stored claim already says everything that the new one does."""
    own, other = (meanings(text) - listed_terms("filler") for text in (claim.text, old.memory.text))
    turning = meanings(" ".join(word_lists()[name] for name in ("kin", "change", "attitudes")))
    return (
        (old.memory.kind, entity_key(old.parts.subject)) == (claim.kind, entity_key(claim.parts.subject))
        and is_denial(old.memory.text) == is_denial(claim.text)
        and own <= other
        and turning.isdisjoint(other - own)  # "Sam's wife is a nurse" has all the words of "Sam is a nurse"
    )


async def store_claim(tx: Transaction, jobs: Jobs, thread: Thread, claim: NewClaim) -> None:
    """Store a fact or relation. If it is already known, add this message as a source."""
    said, origins = claim.support.said, [one.memory for one in claim.support.origins]
    if await is_unwanted(tx, claim.kind, origins):
        return
    # A replaced claim that is said again is stored afresh. Extracting it again from the same message changes nothing.
    known = await standing_claims_unscoped(tx, said.memory, _COMPARED)
    if same := next((old.memory for old in known if _already_covers(old, claim)), None):
        if not (thread.channel.retention_days and said.memory.time > same.time):
            if claim.parts.predicate != ALIAS and len((await origin_ids(tx, [same.id]))[same.id]) < _MOST_SOURCES:
                await add_sources(tx, same.id, [("origin", said.memory.id)])
            return
        await supersede(tx, jobs, [same.id])  # or it would expire with the first time that it was said
    memory_id = await derive(tx, jobs, claim.kind, claim.text, origins, by=None if said.roleplay else said.memory)
    await add_claim(tx, memory_id, speaker_key(said.memory), claim.since, claim.support.is_change, claim.parts)
    if claim.parts.predicate != ALIAS:
        await _record_replacements(tx, memory_id, claim)


async def _record_replacements(tx: Transaction, memory_id: int, claim: NewClaim) -> None:
    """Record which claims the new one replaces, or is replaced by.

    Only the same speaker's claims are compared, so nobody can replace what another has said. Role-play claims are
    compared only within their thread.
    """
    said = claim.support.said
    subject, pairs = claim.parts.subject, []
    for other in await claims_about_unscoped(tx, subject, said.memory, _COMPARED, roleplay=said.roleplay):
        text = subject + other.memory.text.removeprefix(other.parts.subject)
        if other.memory.time > said.memory.time:  # a history can be imported after what followed it
            if replaces(text, claim.text, subject, is_change=other.is_change):
                pairs.append((memory_id, other.memory.id))
        elif replaces(claim.text, text, subject, is_change=claim.support.is_change):
            pairs.append((other.memory.id, memory_id))
    await add_replacements(tx, pairs)
