"""Checks a model's extractions against the messages. The model cites nothing, so its words are traced instead."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.language.sentences import sentences
from engine.language.terms import is_content_word, is_lone_character, listed_terms, terms
from engine.memory.layers.claims import speaker_key
from engine.reflection.extraction.dating import without_dates
from engine.reflection.stance import FIRST_PERSON, SECOND_PERSON, contradicts, invents_an_attitude, meanings
from engine.reflection.transcript import Utterance, labels
from engine.retrieval.features import speaks_of

_COVERED = 0.8
"""The share of a claim's term weight that its sources must contain. The rest may be the model's own wording."""
_SUMMARY_COVERED = 0.5
_MOST_ORIGINS = 3
_BURST_SECONDS = 180

_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|\d+")


@dataclass(frozen=True)
class Support:
    """The utterance and sentence that a claim rests on."""

    said: Utterance
    sentence: str
    origins: list[Utterance]
    """Every utterance that the claim's words come from, so that it is forgotten with any of them."""
    subject: str
    """The speaker or the name that the claim begins with, if any."""

    @property
    def is_change(self) -> bool:
        """Return True if the sentence reports that something has changed."""
        return not listed_terms("change").isdisjoint(found := terms(self.sentence)) or "new" in found

    @property
    def is_of_oneself(self) -> bool:
        """Return True if the sentence is in the first person."""
        return bool(FIRST_PERSON.search(self.sentence))


def _weight(found: Collection[str]) -> float:
    return sum(1 if is_content_word(term) else 0.1 if is_lone_character(term) else 0.4 for term in found)


def _subject(claim: str, names: Collection[str]) -> str:
    starts = [name for name in names if re.match(rf"(?i){re.escape(name)}(?![a-z0-9])", claim)]
    opening = re.match(r"[A-Z]\w+(?: [A-Z]\w+)*", claim)
    return max(starts, key=len, default=opening[0] if opening and terms(opening[0]) else "")


def _may_state(said: Utterance, label: str, subject: str, names: Collection[str], people: Collection[str]) -> bool:
    """Return True if the utterance can support a claim about this subject.

    An agent's words never support a fact about a person. In role-play, they can support one about anything else.
    """
    if not said.is_human and (not said.roleplay or subject in people):
        return False
    return subject not in names or subject == label or any(speaks_of(said.memory, name) for name in terms(subject))


def _statements(said: Utterance, *, is_subject: bool) -> list[str]:
    """Return the utterance's statements. If its speaker is the claim's subject, skip those only about "you"."""
    return [
        text
        for text in said.statements
        if not is_subject or FIRST_PERSON.search(text) or not SECOND_PERSON.search(text)
    ]


def find_support(claim: str, talk: Sequence[Utterance]) -> Support | None:
    """Return the messages that a claim rests on, or None if the conversation does not support it."""
    speakers = labels(talk)
    named = [speakers.label(said.memory) for said in talk]
    names, people = set(named), {name for name, said in zip(named, talk, strict=True) if said.is_human}
    subject = _subject(claim, names)
    bare = without_dates(claim, talk[0].day).replace(" years old", "").replace("cannot", "")
    given = set(terms(" ".join(names)))
    whole = meanings(bare) - given
    if not (content := whole - listed_terms("framing")):
        return None
    matched = {
        number: content & meanings(" ".join(_statements(said, is_subject=subject == named[number])))
        for number, said in enumerate(talk)
        if _may_state(said, named[number], subject, names, people)
    }
    best = max(matched, key=lambda number: _weight(matched[number]), default=None)
    if best is None or not matched[best]:
        return None
    said, taken = talk[best], {best: matched[best]}
    sentence = max(
        _statements(said, is_subject=subject == named[best]), key=lambda text: _weight(content & meanings(text))
    )
    if contradicts(claim, sentence, whole, about_speaker=subject == named[best]):
        return None
    for number, gives in _extra_sources(talk, best, content, matched):
        if len(taken) < _MOST_ORIGINS and any(map(is_content_word, gives.difference(*taken.values()))):
            taken[number] = gives
    missing = content.difference(*taken.values())
    exact = set(terms(" ".join([*_NAME.findall(bare), subject])))
    # A word from elsewhere in the conversation is not a paraphrase. It shows that the model mixed two things up.
    elsewhere = {term for one in talk for term in meanings(one.text) if is_content_word(term)}
    if _weight(missing) > (1 - _COVERED) * _weight(content) or missing & (exact | elsewhere):
        return None
    origins = [talk[number] for number in taken]
    if invents_an_attitude(claim, " ".join(one.text for one in origins)):
        return None
    # Anyone else that it names has to be spoken of there, or be the only one whom "you" can mean.
    others = set(terms(bare)).intersection(given).difference(terms(f"{subject} {named[best]}"))
    is_addressed = len(names) == 2 and SECOND_PERSON.search(sentence)
    if not is_addressed and not all(any(speaks_of(one.memory, name) for one in origins) for name in others):
        return None
    return Support(said, sentence, origins, subject)


def _extra_sources(
    talk: Sequence[Utterance], best: int, content: set[str], matched: dict[int, set[str]]
) -> list[tuple[int, set[str]]]:
    """Return the other utterances that may supply some of a claim's words, each with those words.

    They are the question that the best utterance answers, the rest of its burst, and an earlier message that names the
    one thing that "it" referred to. A claim that is pieced together from more than that is often wrong.
    """
    said, found = talk[best], []
    if best and (before := talk[best - 1]).questions and said.memory.time - before.memory.time <= _BURST_SECONDS * 5:
        found.append((best - 1, content & meanings(before.text if before.is_human else " ".join(before.questions))))
    keys = [speaker_key(one.memory) for one in talk]
    for number in sorted((n for n in matched if n != best and keys[n] == keys[best]), key=lambda n: abs(n - best)):
        is_burst = len(set(keys[min(number, best) : max(number, best) + 1])) == 1
        if is_burst or (number < best and sum(map(is_content_word, matched[number] - matched[best])) == 1):
            found.append((number, matched[number]))
    return found


def supported_part(text: str, sources: Sequence[str]) -> str:
    """Return the sentences of a summary whose names, numbers and at least half of whose words are in its sources."""
    known = meanings(" ".join(sources))
    kept = []
    for number, sentence in enumerate(found := sentences(" ".join(text.split()))):
        content = set(filter(is_content_word, meanings(sentence))) - listed_terms("reporting")
        exact = meanings(" ".join(_NAME.findall(sentence)))
        cut_off = 0 < number == len(found) - 1 and sentence[-1].isalnum()
        if (
            content
            and known.issuperset(exact)
            and len(content & known) >= _SUMMARY_COVERED * len(content)
            and not cut_off
        ):
            kept.append(sentence)
    return " ".join(kept)
