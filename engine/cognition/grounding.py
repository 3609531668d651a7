"""Checking what a model has noted against the messages. It cites nothing itself: its words are traced to them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

from config.shipped import word_lists
from engine.cognition.dating import without_dates
from engine.cognition.talk import Said, labels, sentences
from engine.memory.claims import voice_of
from engine.memory.signs import speaks_of
from engine.memory.words import is_lone_character, is_telling, listed_terms, terms, words

_COVERED = 0.7
"""Of a claim's weight. The rest may be the model's own wording."""
_SUMMARY_COVERED = 0.5
_MOST_ORIGINS = 3
_BURST_SECONDS = 180

_DENIES = re.compile(
    r"(?i)(?:\b(?:not|never|no|cannot|dont|doesnt|didnt|isnt|wont)\b|n['’]t\b)"
    r"(?! (?:wait|believe|forget|only|stop|help)\b)|[不没]"
)
_DISLIKES = re.compile(r"(?i)\b(?:hates?|dislikes?|allergic|without|avoids?)\b")
_FIRST_PERSON = re.compile(r"(?i)\b(?:i|im|ive|me|my|mine|we|us|our)\b")
_I = re.compile(r"(?i)\b(?:i|im|ive|me|we|us)\b")
_SECOND_PERSON = re.compile(r"(?i)\b(?:you|your|u|ur)\b")
_SUPPOSES = re.compile(r"(?i)^\W*(?:if|imagine|suppose|pretend|what if)\b|\bi wish\b|\bjust kidding\b|\bjk\b")
_INTENDS = re.compile(r"(?i)(?:\b(?:gonna|will|(?:going|plan\w*|hop\w+|want\w*) to)|['’]ll) (?:\w+ly )?(\w+)")
_PASSING = re.compile(
    r"(?i)\b(?:shared?s? (?:an? )?(?:photo|pic)|look\w* forward|on (?:his|her|their) mind|keen to|finds? (?:joy|it)"
    r"|emotions?\b|feel(?:s|ings?)\b"
    r"|(?:is|are|was|feels?|felt) (?:\w+ly |very )?(?:proud|excited|grateful|thankful|happy|glad|impressed|inspired))"
)
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|\d+")


@dataclass(frozen=True)
class Support:
    said: Said
    sentence: str
    origins: list[Said]
    """With those that its other words come from, so that it is forgotten with any of them."""
    subject: str
    """The speaker or the name that the claim begins with, if any."""

    @property
    def is_change(self) -> bool:
        return not listed_terms("change").isdisjoint(found := terms(self.sentence)) or "new" in found

    @property
    def is_of_oneself(self) -> bool:
        return bool(_FIRST_PERSON.search(self.sentence))


@cache
def _synonyms() -> dict[str, str]:
    return {term: terms(group)[0] for group in word_lists()["alike"].split(",") for term in terms(group)}


def _meanings(text: str) -> set[str]:
    return {_synonyms().get(term, term) for term in terms(text)}


def is_denial(text: str) -> bool:
    return bool(_DENIES.search(text))


def is_unreal(sentence: str) -> bool:
    return bool(_SUPPOSES.search(sentence))


def _weight(found: Collection[str]) -> float:
    return sum(1 if is_telling(term) else 0.1 if is_lone_character(term) else 0.4 for term in found)


def _subject(claim: str, names: Collection[str]) -> str:
    starts = [name for name in names if re.match(rf"(?i){re.escape(name)}(?![a-z0-9])", claim)]
    opening = re.match(r"[A-Z]\w+(?: [A-Z]\w+)*", claim)
    return max(starts, key=len, default=opening[0] if opening and terms(opening[0]) else "")


def _may_state(said: Said, label: str, subject: str, names: Collection[str], people: Collection[str]) -> bool:
    """An agent's words are never a fact about a person. In a role-play, they are about anything else."""
    if not said.is_human and (not said.roleplay or subject in people):
        return False
    return subject not in names or subject == label or any(speaks_of(said.memory, name) for name in terms(subject))


def _contradicts(claim: str, sentence: str, content: set[str], about_speaker: bool) -> bool:
    if is_unreal(sentence):
        return True
    done = terms(" ".join(re.findall(r"\b\w{3,}ed\b", claim)))
    if not set(done).isdisjoint(terms(" ".join(_INTENDS.findall(sentence)))) and not _INTENDS.search(claim):
        return True
    if is_denial(claim):
        return not (is_denial(sentence) or _DISLIKES.search(sentence) or listed_terms("change") & set(terms(sentence)))
    for denial in _DENIES.finditer(sentence):
        denied = _meanings(" ".join(words(re.split(r"[,;:–—]| - | but | and ", sentence[denial.end() :])[0])[:4]))
        if not content.isdisjoint(denied) and not _DISLIKES.search(claim) and not listed_terms("change") & content:
            return True
    if not about_speaker:
        return False
    relatives = listed_terms("kin").intersection(terms(" ".join(re.findall(r"(?i)^\W*(?:my|our) (\w+ \w+)", sentence))))
    of_another = relatives and content.isdisjoint(relatives) and not _I.search(sentence)
    return bool(of_another or (_SECOND_PERSON.search(sentence) and not _FIRST_PERSON.search(sentence)))


def find_support(claim: str, talk: Sequence[Said]) -> Support | None:
    speakers = labels(talk)
    named = [speakers.label(said.memory) for said in talk]
    names, people = set(named), {name for name, said in zip(named, talk, strict=True) if said.is_human}
    subject, bare = _subject(claim, names), without_dates(claim, talk[0].day)
    given = set(terms(" ".join(names)))
    whole = _meanings(bare) - given
    if not (content := whole - listed_terms("framing")):
        return None
    held = {
        number: content & _meanings(" ".join(said.statements))
        for number, said in enumerate(talk)
        if _may_state(said, named[number], subject, names, people)
    }
    best = max(held, key=lambda number: _weight(held[number]), default=None)
    if best is None or not held[best]:
        return None
    said, taken = talk[best], {best: held[best]}
    sentence = max(said.statements, key=lambda text: _weight(content & _meanings(text)))
    if _contradicts(claim, sentence, whole, subject == named[best]):
        return None
    for number, gives in _more_witnesses(talk, best, content, held):
        if len(taken) < _MOST_ORIGINS and any(map(is_telling, gives.difference(*taken.values()))):
            taken[number] = gives
    missing = content.difference(*taken.values())
    exact = set(terms(" ".join([*_NAME.findall(bare), subject])))
    # A word from elsewhere in the talk is no wording of the model's own: it has mixed two things up.
    elsewhere = {term for one in talk for term in _meanings(one.text) if is_telling(term)}
    if _weight(missing) > (1 - _COVERED) * _weight(content) or missing & (exact | elsewhere):
        return None
    return Support(said, sentence, [talk[number] for number in taken], subject)


def _more_witnesses(
    talk: Sequence[Said], best: int, content: set[str], held: dict[int, set[str]]
) -> list[tuple[int, set[str]]]:
    """The question that it answers, and what its author says elsewhere, the nearest first."""
    said, found = talk[best], []
    if best and (before := talk[best - 1]).questions and said.memory.time - before.memory.time <= _BURST_SECONDS * 5:
        found.append((best - 1, content & _meanings(before.text if before.is_human else " ".join(before.questions))))
    own = [n for n in held if n != best and voice_of(talk[n].memory) == voice_of(said.memory)]
    return found + [(number, held[number]) for number in sorted(own, key=lambda number: abs(number - best))]


def is_worth_keeping(claim: str, names: Collection[str]) -> bool:
    """Not if it only reports the conversation, or a mood."""
    found = [term for term in terms(claim) if term not in terms(" ".join(names))]
    if not listed_terms("reporting").isdisjoint(found[:1]) or _PASSING.search(claim):
        return False
    lasting = {term for term in found if is_telling(term)} - listed_terms("vague") - listed_terms("reporting")
    return bool(lasting - listed_terms("framing"))


def supported_part(text: str, sources: Sequence[str]) -> str:
    """Those sentences of a summary whose names and numbers, and most of whose other words, are in its sources."""
    known = _meanings(" ".join(sources))
    kept = []
    for number, sentence in enumerate(found := sentences(" ".join(text.split()))):
        content = set(filter(is_telling, _meanings(sentence))) - listed_terms("reporting")
        exact = _meanings(" ".join(_NAME.findall(sentence)))
        cut_off = 0 < number == len(found) - 1 and sentence[-1].isalnum()
        if (
            content
            and known.issuperset(exact)
            and len(content & known) >= _SUMMARY_COVERED * len(content)
            and not cut_off
        ):
            kept.append(sentence)
    return " ".join(kept)
