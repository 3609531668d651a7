"""Which of the facts that a model has noted are kept."""

import re
from collections.abc import Iterator, Sequence
from datetime import tzinfo

from engine.cognition.findings import Finding, finding_of
from engine.cognition.grounding import Support, find_support, is_worth_keeping
from engine.cognition.talk import Said, labels
from engine.memory.claims import Parts
from engine.memory.question import TROUBLE
from engine.memory.words import terms

_MOST_CHARACTERS = 300
_IMPERSONAL = re.compile(r"(?i)(?:(?:also|btw|fyi|oh|and|so|ok)\W+)*(?P<statement>the .*)")


def _trace(text: str, talk: Sequence[Said]) -> tuple[str, Support] | None:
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


def facts(noted: Sequence[str], talk: Sequence[Said], zone: tzinfo, *, is_task: bool) -> Iterator[Finding]:
    speakers = labels(talk)
    for text in (" ".join(fact.split()) for fact in noted):
        if len(text) > _MOST_CHARACTERS or not is_worth_keeping(text, speakers.names):
            continue
        if not (traced := _trace(text, talk)) or (is_task and TROUBLE.search(traced[1].sentence)):  # it will pass
            continue
        text, support = traced
        subject, speaker, plain = (
            support.subject,
            speakers.label(support.said.memory),
            _IMPERSONAL.match(support.sentence),
        )
        if plain and speaker in text and not support.is_of_oneself and len(plain["statement"]) <= _MOST_CHARACTERS:
            # Whoever says that the code has changed need not have changed it, nor is it theirs.
            subject, text = "", f"T{plain['statement'][1:]}"
        elif text.startswith("The ") and terms(text)[0] not in terms(support.sentence):
            continue  # "the main character" means nothing outside its conversation
        elif not subject and text[0].islower():  # "has a cat"
            subject, text = speaker, f"{speaker} {text}"
        yield finding_of(text, Parts(subject), support, talk, zone)
