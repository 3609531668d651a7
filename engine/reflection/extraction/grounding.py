"""Checks where a model's words come from: the quote, the speaker, and the names and numbers.

Nothing here judges what a sentence means, so it works in any language.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from difflib import SequenceMatcher
from os.path import commonprefix

import regex

from engine.language.en.dating import without_dates
from engine.language.identify import is_rather, language_of
from engine.language.scripts import UNSPACED
from engine.language.sentences import sentences
from engine.language.terms import is_content_word, is_lone_character, plain, terms, words
from engine.memory.layers.claims import speaker_key
from engine.reflection.extraction.bursts import Burst
from engine.reflection.extraction.notes import Note
from engine.reflection.transcript import Utterance

_QUOTE_CHARACTERS = 300
_QUOTE_COVERED = 0.7
_SUMMARY_COVERED = 0.5
_LARGEST_SPELLED_NUMBER = 31
_ANY_DAY = date(2000, 1, 1)
_CAPITALISES_NOUNS = ("de", "lb")
_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\w+")
_PIECE = regex.compile(rf"[{UNSPACED}]|(?:(?![{UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}])+")
"""A word, or one character of a script without spaces."""
_NUMBER = re.compile(r"\d+")
_NAMESAKE_NUMBER = re.compile(r" \(\d\d?\)")


class Unsupported(Exception):
    """A note cannot be traced to the message that it is said to come from. The text says why, and quotes nothing."""


@dataclass(frozen=True)
class Support:
    """Where a note comes from."""

    said: Utterance
    """The message that states it, whose author is its speaker."""
    quote: str
    origins: list[Utterance]
    """Every message that its words come from, so that it is forgotten with any of them."""
    text: str
    """The note's text. If that is a translation, or mixes in words from elsewhere, it is the quote instead."""


def is_form_of(one: str, other: str) -> bool:
    """Return True if two terms are the same but for a short ending, as an inflected word and its base form are."""
    if one == other or one.isdecimal() or other.isdecimal():
        return one == other
    shared = len(commonprefix([one, other]))  # noqa: RUF071 (they are words, not paths)
    if shared == 2 and max(len(one), len(other)) == 3:
        return not one.isascii()  # "Оля" and "Оли" are one name, but "Sam" and "Sal" are two
    return shared >= max(3, min(len(one), len(other)) - 2) and shared * 2 >= max(len(one), len(other))


def shared_terms(wanted: Collection[str], text: str) -> set[str]:
    """Return those of the wanted terms that the text has in some form."""
    present = set(terms(text))
    return {term for term in wanted if any(is_form_of(term, other) for other in present)}


def mentions(text: str, name: str) -> bool:
    """Return True if the text has this name, or a part of it, in some form."""
    wanted = set(terms(name))
    wanted = {term for term in wanted if not is_lone_character(term)} or wanted
    return bool(shared_terms(wanted, text)) or f" {' '.join(words(name))} " in f" {' '.join(words(text))} "


def names_in(text: str) -> set[str]:
    """Return the terms of the text's capitalised words, other than its first word and its dates."""
    return set(terms(" ".join(_NAME.findall(without_dates(text, _ANY_DAY)))))


def find_quote(text: str, quote: str) -> str:
    """Return the passage of the text that a quote stands for, word for word, or "" if there is none.

    Models mend spelling and skip words as they copy, so the passage need only have most of the quote's words in order.
    """
    spans, wanted = list(_PIECE.finditer(text)), [plain(piece) for piece in _PIECE.findall(quote)]
    if not wanted:  # as with a quote that is all emoji
        return quote.strip() if quote.strip() in text else ""
    matcher = SequenceMatcher(None, [plain(span[0]) for span in spans], wanted, autojunk=False)
    blocks = matcher.get_matching_blocks()[:-1]
    if sum(block.size for block in blocks) < _QUOTE_COVERED * len(wanted):
        return ""
    return text[spans[blocks[0].a].start() : spans[blocks[-1].a + blocks[-1].size - 1].end()]


def _best_sentence(text: str, wanted: set[str]) -> str:
    """Return a short text whole, or else its sentence that has most of the wanted terms."""
    if len(text) <= _QUOTE_CHARACTERS:
        return text
    return max(sentences(text), key=lambda one: len(shared_terms(wanted, one)))


def _check_names_and_numbers(text: str, sources: str, said: Utterance, language: str | None) -> None:
    bare, stated = without_dates(text, said.day), set(_NUMBER.findall(sources))
    for number in set(_NUMBER.findall(bare)) - stated:
        is_spelled = not stated and len(number) <= 2 and int(number) <= _LARGEST_SPELLED_NUMBER
        if not (is_spelled or abs(int(number[:5]) - said.day.year) <= 1 or number in "".join(words(sources))):
            raise Unsupported("it has a number that the message lacks")
    unknown = [name for name in _NAME.findall(bare) if terms(name) and not mentions(sources, name)]
    if unknown and (language or language_of([f"{said.text} {text}"])) not in _CAPITALISES_NOUNS:
        raise Unsupported("it has a name that the message lacks")


def _stating(note: Note, burst: Burst, wanted: set[str]) -> tuple[Utterance, str]:
    """Return the message of the burst that states the note, and the words in which it does."""
    asked = (note.quote or "").removeprefix(f"{burst.first.memory.speaker}:").strip()
    if asked and not find_quote(burst.text, asked):
        raise Unsupported("its quote is not in the message")
    quoted = [one for one in burst.said if asked and find_quote(one.own_text, asked)] or burst.said
    said = max(quoted, key=lambda one: len(shared_terms(wanted, one.own_text)))
    quote = find_quote(said.own_text, asked) or _best_sentence(said.own_text, wanted)
    return said, " ".join(quote.split())[:_QUOTE_CHARACTERS]


def _is_translation(text: str, burst: Burst, wanted: set[str]) -> bool:
    """Return True if a note on a message in another language is in English, and not in the message's words."""
    if burst.language in (None, "en") or len(shared_terms(wanted, burst.text)) == len(wanted):
        return False
    assert burst.language
    return is_rather(text, "en", burst.language) and is_rather(burst.text, burst.language, "en")


def _asks(said: Utterance) -> bool:
    return bool(said.questions or said.act == "question")


def _origins(said: Utterance, candidates: Sequence[Utterance], wanted: set[str]) -> tuple[list[Utterance], set[str]]:
    """Return `said` and the candidates that give the note further terms, and the terms that none of them has."""
    origins, missing = [said], wanted - shared_terms(wanted, said.own_text)
    for one in candidates:
        if gives := shared_terms(missing, one.own_text):
            missing -= gives
            origins.append(one)
    return origins, missing


def _may_lend(answered: Utterance, *, has_own_words: bool) -> bool:
    """Return True if a note may take words from the message that its burst answers.

    A question lends a name or a verb to its answer. A statement could put its own claim in the speaker's mouth.
    """
    return has_own_words or _asks(answered) or bool(answered.memory.agent_id)


def _lenders(missing: Collection[str], others: Sequence[Utterance]) -> list[Utterance] | None:
    """Return the other people's messages whose questions have some of these terms, or None if a statement has one."""
    wanted = set(filter(is_content_word, missing))
    found = [one for one in others if shared_terms(wanted, one.text)]
    asked = [" ".join(one.questions) or one.text * _asks(one) for one in found]
    is_asked = all(
        shared_terms(wanted, one.text) == shared_terms(wanted, text) for one, text in zip(found, asked, strict=True)
    )
    return found if is_asked else None


def find_support(note: Note, burst: Burst, people: Collection[str], earlier: Sequence[Utterance] = ()) -> Support:
    """Trace a note to its burst, or raise `Unsupported`.

    `people` are the conversation's speakers, and `earlier` has the other messages that the model was shown.
    """
    text, answered, speaker = _NAMESAKE_NUMBER.sub("", " ".join(note.text.split())), burst.answered, burst.first.memory
    wanted = set(terms(text)) - shared_terms(terms(text), speaker.speaker)
    said, quote = _stating(note, burst, wanted)
    has_own_words = bool(shared_terms(wanted - shared_terms(wanted, " ".join(people)), burst.text))
    if not (note.quote or has_own_words):
        raise Unsupported("it has neither a quote nor any of the message's words")

    own = [one for one in reversed(earlier) if speaker_key(one.memory) == speaker_key(speaker)]
    question = [answered] if answered and _may_lend(answered, has_own_words=has_own_words) else []
    origins, missing = _origins(said, [*burst.said, *question, *own], wanted)
    if answered and answered in origins:
        quote = f"({answered.memory.speaker}: {' '.join(answered.text.split())}) {quote}"
    lenders = _lenders(missing, [one for one in (*earlier, *filter(None, [answered])) if one not in own])

    # "Yes" confirms a whole question. "Yes, pizza please" is no source for the rest of what the asker said.
    is_borrowed = (
        not has_own_words and (lenders or answered in origins) and any(map(is_content_word, terms(burst.text)))
    )
    quoted = Support(said, quote, origins, f'{speaker.speaker}: "{quote}"')
    if lenders is None or is_borrowed or _is_translation(text, burst, wanted):
        return quoted
    shown = [f"{one.memory.speaker} {one.own_text}" for one in (*origins, *burst.said, *lenders)]
    sources = " ".join([*shown, answered.memory.speaker if answered else ""])
    try:
        _check_names_and_numbers(text, sources, said, burst.language)
    except Unsupported:
        if note.quote and has_own_words and mentions(note.about or speaker.speaker, speaker.speaker):
            return quoted  # the model has added something, but the words that it picked are the speaker's own
        raise
    return Support(said, quote, [*origins, *lenders], text)


def supported_part(text: str, sources: Sequence[str]) -> str:
    """Return the sentences of a summary whose names, numbers and at least half of whose words are in its sources."""
    known, kept = " ".join(sources), []
    for number, sentence in enumerate(found := sentences(" ".join(text.split()))):
        content = set(filter(is_content_word, terms(sentence)))
        exact = set(terms(" ".join([*_NAME.findall(sentence), *_NUMBER.findall(sentence)])))
        present = shared_terms(content | exact, known)
        is_cut_off = 0 < number == len(found) - 1 and sentence[-1].isalnum()
        if (
            content
            and exact <= present
            and len(content & present) >= _SUMMARY_COVERED * len(content)
            and not is_cut_off
        ):
            kept.append(sentence)
    return " ".join(kept)
