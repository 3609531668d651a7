"""A fact or a relation that has been traced to its message, and storing it among those that are known."""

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
class Finding:
    text: str
    parts: Parts
    support: Support
    since: float

    @property
    def kind(self) -> Kind:
        return "relation" if self.parts.predicate else "fact"


def in_character(text: str, talk: Sequence[Utterance]) -> str:
    """What a player says in a role-play is true of the character, and must never pass for true of the player."""
    players = sorted({said.memory.speaker for said in talk if said.roleplay and said.is_human}, key=len, reverse=True)
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, players))})(?![a-z0-9])(?!['’]s character)"
    return re.sub(pattern, r"\1's character", text) if players else text


def finding_of(text: str, parts: Parts, support: Support, talk: Sequence[Utterance], zone: tzinfo) -> Finding:
    said, day = support.said, None
    if not parts.predicate and not said.roleplay:
        text, day = dated(
            text, support.sentence, said.day, [one for said in support.origins for one in said.statements]
        )
    since = datetime.combine(day, time(12), zone).timestamp() if day else said.memory.time

    def stored(words: str) -> str:
        """Without the number by which one prompt has told two people of one name apart."""
        for name in {said.memory.speaker for said in talk}:
            words = re.sub(rf"(?<={re.escape(name)}) \(\d+\)", "", words)
        return in_character(words, talk)

    return Finding(
        stored(text),
        Parts(stored(parts.subject), parts.predicate, parts.object and stored(parts.object)),
        support,
        since,
    )


def _says_as_much(old: Claim, finding: Finding) -> bool:
    own, other = (meanings(text) - listed_terms("filler") for text in (finding.text, old.memory.text))
    turning = meanings(" ".join(word_lists()[name] for name in ("kin", "change", "attitudes")))
    return (
        (old.memory.kind, entity_key(old.parts.subject)) == (finding.kind, entity_key(finding.parts.subject))
        and is_denial(old.memory.text) == is_denial(finding.text)
        and own <= other
        and turning.isdisjoint(other - own)  # "Sam's wife is a nurse" has all the words of "Sam is a nurse"
    )


async def store_claim(tx: Transaction, jobs: Jobs, thread: Thread, finding: Finding) -> None:
    """Store a fact or relation. If it is already known, add this message as a source."""
    said, origins = finding.support.said, [one.memory for one in finding.support.origins]
    if await is_unwanted(tx, finding.kind, origins):
        return
    # What was replaced and is said again holds anew. Being read again from the same message changes nothing.
    known = await standing_claims_unscoped(tx, said.memory, _COMPARED)
    if twin := next((old.memory for old in known if _says_as_much(old, finding)), None):
        if not (thread.channel.retention_days and said.memory.time > twin.time):
            if finding.parts.predicate != ALIAS and len((await origin_ids(tx, [twin.id]))[twin.id]) < _MOST_SOURCES:
                await add_sources(tx, twin.id, [("origin", said.memory.id)])
            return
        await supersede(tx, jobs, [twin.id])  # or it would expire with the first time that it was said
    memory_id = await derive(tx, jobs, finding.kind, finding.text, origins, by=None if said.roleplay else said.memory)
    await add_claim(tx, memory_id, speaker_key(said.memory), finding.since, finding.support.is_change, finding.parts)
    if finding.parts.predicate != ALIAS:
        await _retire(tx, memory_id, finding)


async def _retire(tx: Transaction, memory_id: int, finding: Finding) -> None:
    """Among its own speaker's claims: nobody ends what another has said. A story's stay within its thread."""
    said = finding.support.said
    subject, pairs = finding.parts.subject, []
    for other in await claims_about_unscoped(tx, subject, said.memory, _COMPARED, roleplay=said.roleplay):
        text = subject + other.memory.text.removeprefix(other.parts.subject)
        if other.memory.time > said.memory.time:  # a history can be imported after what followed it
            if replaces(text, finding.text, subject, is_change=other.is_change):
                pairs.append((memory_id, other.memory.id))
        elif replaces(finding.text, text, subject, is_change=finding.support.is_change):
            pairs.append((other.memory.id, memory_id))
    await add_replacements(tx, pairs)
