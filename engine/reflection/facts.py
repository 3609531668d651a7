"""Which of the facts that a model has noted are kept."""

import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from engine.memory.layers.claims import Parts
from engine.reflection.extraction.claim_store import Finding, finding_of
from engine.reflection.extraction.grounding import Support, find_support
from engine.reflection.transcript import Utterance, labels
from engine.reflection.worth import is_worth_keeping

_MOST_CHARACTERS = 300
_PRONOUN = re.compile(r"(She|He|They|Her|His|Their) ")
# Trouble with a thing will have passed.
_MALFUNCTION = re.compile(
    r"(?i)\b(?:my|the|our) (?:\w+ ){1,2}(?:keeps \w+ing|won['’]?t \w+|(?:is ?n['’]?t|stopped) working|crash|fails)"
)
_IMPERSONAL = re.compile(r"(?i)(?:(?:also|btw|fyi|oh|and|so|ok)\W+)*(?P<statement>the .*)")


def _trace(text: str, talk: Sequence[Utterance]) -> tuple[str, Support] | None:
    """In a busy chat, a small model gives one person's words to another. The record knows whose they were."""
    if support := find_support(text, talk):
        return text, support
    speakers = labels(talk)
    people = list(dict.fromkeys(speakers.label(said.memory) for said in talk if said.is_human))
    for wrong in (name for name in people if re.match(rf"{re.escape(name)}(?![a-z])", text)):
        for name in (name for name in people if name not in text):
            support = find_support(mended := name + text.removeprefix(wrong), talk)
            if support and speakers.label(support.said.memory) == name and support.is_of_oneself:
                return mended, support
    return None


def _standing_alone(text: str, support: Support, speaker: str) -> tuple[str, str] | None:
    """Its subject and its text, if it can be understood outside its conversation."""
    plain = _IMPERSONAL.match(support.sentence)
    if plain and speaker in text and not support.is_of_oneself:
        # Whoever says that the code has changed need not have changed it, nor is it theirs.
        return "", f"T{plain['statement'][1:]}"
    if pronoun := _PRONOUN.match(text):
        owns = "'s" * (pronoun[1] not in ("She", "He", "They"))
        return (speaker, f"{speaker}{owns}{text[pronoun.end(1) :]}") if support.is_of_oneself else None
    if text.startswith("The ") and not re.search(
        rf"(?i)\b(?:the|our|my) {re.escape(text.split()[1])}", support.sentence
    ):  # "the main character"
        return None
    if not support.subject and text[0].islower():  # "has a cat"
        return speaker, f"{speaker} {text}"
    return support.subject, text


def facts(noted: Sequence[str], talk: Sequence[Utterance], zone: tzinfo) -> Iterator[Finding]:
    speakers = labels(talk)
    for text in (" ".join(fact.split()) for fact in noted):
        if len(text) > _MOST_CHARACTERS or not (traced := _trace(text, talk)):
            continue
        text, support = traced
        if _MALFUNCTION.search(support.sentence) or not (
            own := _standing_alone(text, support, speakers.label(support.said.memory))
        ):
            continue
        if len(own[1]) <= _MOST_CHARACTERS and is_worth_keeping(own[1], support.sentence, speakers.names):
            yield finding_of(own[1], Parts(own[0]), support, talk, zone)
