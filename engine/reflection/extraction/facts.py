"""Turns a model's notes into facts: with a subject, absolute dates, and a relation for the graph."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import regex

from engine.language.en.dating import is_past, with_date
from engine.memory.layers.claims import ALIAS, State, entity_key
from engine.reflection.extraction.bursts import Burst
from engine.reflection.extraction.grounding import Support, Unsupported, find_support, mentions
from engine.reflection.extraction.notes import Note
from engine.reflection.transcript import Utterance

_STATES: dict[str, State] = {"goal": "goal", "appointment": "upcoming"}
_WORD = r"[\w'’-]*"
_ENDS_IN_A_NAME = regex.compile(
    rf" (?P<predicate>\p{{Ll}}{_WORD}(?: {_WORD}){{0,5}}?)(?P<name>(?: \p{{Lu}}{_WORD})+)\.?"
)


@dataclass(frozen=True)
class NewFact:
    """A note that has been traced to its message and is ready to be stored."""

    text: str
    subject: str
    topic: str
    state: State
    day: date | None
    """The day from which it holds, or on which it happens, if the message gives one."""
    link: tuple[str, str, str] | None
    support: Support


def in_character(text: str, talk: Sequence[Utterance]) -> str:
    """Replace each role-player's name with "<name>'s character", so that fiction is never taken as fact about them."""
    players = sorted(
        {said.memory.speaker for said in talk if said.roleplay and said.is_human and not said.is_persona},
        key=len,
        reverse=True,
    )
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, players))})(?![a-z0-9])(?!['’]s character)"
    return re.sub(pattern, r"\1's character", text) if players else text


def _subject_and_text(note: Note, support: Support, talk: Sequence[Utterance]) -> tuple[str, str]:
    """Return whom the note is about, and a text that says so outside its conversation."""
    said, text, about = support.said, support.text, " ".join(note.about.split())
    speaker, people = said.memory.speaker, {one.memory.speaker for one in talk if one.is_human}
    about = re.sub(r" \(\d+\)$", "", about)
    opener = next((name for name in people - {speaker} if mentions(text[: len(name) + 2], name)), None)
    if entity_key(about) == entity_key(speaker) or not (about in people or (about and mentions(note.text, about))):
        about = opener if opener and not mentions(text, speaker) else speaker
    if about in people and not said.is_human:
        raise Unsupported("an agent's words are no source on a person")
    is_addressed = any(one.memory.speaker == about for one in support.origins) or len(people) == 2
    is_named = any(mentions(one.text, about) for one in support.origins)
    if about != speaker and about in people and not (is_addressed or is_named):
        raise Unsupported("the message does not name the person whom it is about")
    if not any(mentions(f"{one.memory.speaker} {one.text}", about) for one in (*support.origins, *talk)):
        raise Unsupported("it is about someone whom nobody has named")
    return about, text if about != speaker or mentions(text, speaker) else f"{speaker}: {text}"


def _stated_link(text: str, subject: str) -> list[str]:
    """Return the three parts of a fact that has the form "subject, a few words, name", or nothing."""
    found = _ENDS_IN_A_NAME.fullmatch(text[len(subject) :]) if text.startswith(subject) else None
    return [subject, found["predicate"], found["name"]] if found else []


def _link(note: Note, subject: str, text: str) -> tuple[str, str, str] | None:
    parts = [" ".join(part.split())[:80] for part in note.link or _stated_link(text, subject)]
    if len(parts) != 3 or note.topic in _STATES:
        return None
    subject, predicate, target = parts
    if not predicate or entity_key(subject) == entity_key(target) or not all(mentions(text, end) for end in parts[::2]):
        return None
    return subject, ALIAS if note.topic == "nickname" else predicate, target


def new_fact(note: Note, burst: Burst, talk: Sequence[Utterance], shown: Sequence[Utterance] = ()) -> NewFact | None:
    """Return the fact that a note makes, or None if it will not last. Raise `Unsupported` if it cannot be traced.

    `talk` is the conversation, and `shown` those of its earlier messages that the model saw.
    """
    support = find_support(note, burst, {said.memory.speaker for said in talk}, shown)
    said, (subject, text) = support.said, _subject_and_text(note, support, talk)
    link = None if text.endswith('"') else _link(note, subject, text)
    if said.roleplay:
        link = link and (in_character(link[0], talk), link[1], in_character(link[2], talk))
        return NewFact(
            in_character(text, talk), in_character(subject, talk), note.topic, "lasting", None, link, support
        )
    state = _STATES.get(note.topic, "lasting")
    text, day = with_date(text, note.when or "", said.day, is_ahead=state != "lasting" and not is_past(text))
    if state == "upcoming" and not day:
        return None  # with no day, nobody could tell later whether it is over
    is_over = state == "upcoming" and day and day < said.day
    return NewFact(text, subject, note.topic, "lasting" if is_over else state, day, link, support)
