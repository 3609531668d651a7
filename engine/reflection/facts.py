"""Decides which of the facts that a model has extracted are kept."""

import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from engine.memory.layers.claims import Parts
from engine.reflection.extraction.claim_store import NewClaim, new_claim
from engine.reflection.extraction.grounding import Support, find_support
from engine.reflection.transcript import Utterance, labels
from engine.reflection.worth import is_worth_keeping

_MOST_CHARACTERS = 300
_PRONOUN = re.compile(r"(She|He|They|Her|His|Their) ")
# A report that something is broken will soon be out of date.
_MALFUNCTION = re.compile(
    r"(?i)\b(?:my|the|our) (?:\w+ ){1,2}(?:keeps \w+ing|won['’]?t \w+|(?:is ?n['’]?t|stopped) working|crash|fails)"
)
_IMPERSONAL = re.compile(r"(?i)(?:(?:also|btw|fyi|oh|and|so|ok)\W+)*(?P<statement>the .*)")


def _trace(text: str, talk: Sequence[Utterance]) -> tuple[str, Support] | None:
    """Return the fact with its support, correcting its subject if necessary, or None if it is unsupported.

    In a busy chat, a small model attributes one person's words to another.
    """
    if support := find_support(text, talk):
        return text, support
    speakers = labels(talk)
    people = list(dict.fromkeys(speakers.label(said.memory) for said in talk if said.is_human))
    for wrong in (name for name in people if re.match(rf"{re.escape(name)}(?![a-z])", text)):
        for name in (name for name in people if name not in text):
            support = find_support(corrected := name + text.removeprefix(wrong), talk)
            if support and speakers.label(support.said.memory) == name and support.is_of_oneself:
                return corrected, support
    return None


def _self_contained(text: str, support: Support, speaker: str) -> tuple[str, str] | None:
    """Return the fact's subject and a text that makes sense outside its conversation, or None if there is none."""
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


def facts(extracted: Sequence[str], talk: Sequence[Utterance], zone: tzinfo) -> Iterator[NewClaim]:
    """Yield the extracted facts that the conversation supports and that are worth keeping."""
    speakers = labels(talk)
    for text in (" ".join(fact.split()) for fact in extracted):
        if len(text) > _MOST_CHARACTERS or not (traced := _trace(text, talk)):
            continue
        text, support = traced
        if _MALFUNCTION.search(support.sentence) or not (
            own := _self_contained(text, support, speakers.label(support.said.memory))
        ):
            continue
        if len(own[1]) <= _MOST_CHARACTERS and is_worth_keeping(own[1], support.sentence, speakers.names):
            yield new_claim(own[1], Parts(own[0]), support, talk, zone)
