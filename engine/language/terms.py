"""Turning text into the terms that keyword search compares. Stored text and queries go through the same steps."""

import re
import threading
import unicodedata
from functools import cache

import regex
import Stemmer

from config.shipped import word_lists
from engine.language.scripts import UNSPACED

_MAX_TERM_CHARACTERS = 40
_MAX_QUERY_TERMS = 32
_WORDS_TO_IDENTIFY = 8
_WORDS_WITHOUT_ENGLISH = 3
_SHORT_ENGLISH = "i", "is", "it", "my", "of", "to", "we", "at", "up", "if"
_LONE_CHARACTER_WEIGHT = 0.3
_UNSPACED_RUN = re.compile(f"([{UNSPACED}]+)")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
# Accents, Hebrew points and Arabic vowels are optional in writing. In other scripts, a mark is part of its letter.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0640]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "ð": "d", "þ": "th"})
_HIRAGANA = re.compile("[\u3041-\u3096]")  # mostly particles and endings
_NEGATION = re.compile(r"\b\w+n['’]t\b")
_stemmers = threading.local()  # a stemmer has state


def plain(text: str) -> str:
    """Return the text in lower case, without accents or differences of character width."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def words(text: str) -> list[str]:
    """Return the text's words, normalised with `plain`."""
    return _WORD.findall(plain(text))


@cache
def listed_words(*names: str) -> frozenset[str]:
    """Return the words in the word lists with these names."""
    return frozenset(word for name in names for word in words(word_lists()[name]))


@cache
def _base_forms() -> dict[str, str]:
    return {form: group.split()[0] for group in word_lists()["irregular"].split(",") for form in group.split()}


def terms(text: str) -> list[str]:
    """Return the text's stemmed words in order, with repeats and without stop words.

    In a script without spaces, each character and each pair of adjacent characters is a term.
    """
    if not hasattr(_stemmers, "english"):
        _stemmers.english = Stemmer.Stemmer("english", 0)  # with no cache, in which forgotten words would linger
    stop, found = listed_words("stop", "foreign"), list[str]()
    for word in _WORD.findall(_NEGATION.sub(" ", plain(text))):
        for number, piece in enumerate([word] if word.isascii() else _UNSPACED_RUN.split(word)):
            if number % 2:
                grams = (piece[start : start + size] for size in (1, 2) for start in range(len(piece) - size + 1))
                found += [gram for gram in grams if gram not in stop]
            elif piece and piece not in stop:
                found.append(_stemmers.english.stemWord(_base_forms().get(piece, piece[:_MAX_TERM_CHARACTERS])))
    return found


@cache
def listed_terms(name: str) -> frozenset[str]:
    """Return the terms of the word list with this name."""
    return frozenset(terms(word_lists()[name]))


def is_content_word(term: str) -> bool:
    """Return True if the term is specific enough to indicate a topic."""
    return term not in listed_terms("everyday") and not is_lone_character(term) and not _HIRAGANA.search(term)


def is_latin(text: str) -> bool:
    """Return True if at least two thirds of the text's letters are in the Latin script."""
    letters = [char for char in text if char.isalpha()]
    return sum(char <= "\u024f" or "\u1e00" <= char <= "\u1eff" for char in letters) * 3 >= len(letters) * 2


def may_be_english(text: str) -> bool:
    """Return False if the text is plainly in another language, which a model that knows only English cannot judge."""
    found = set(words(text))
    english = len(found & listed_words("stop"))
    if not is_latin(text) or len(found & listed_words("foreign")) >= max(english + 1, 2):
        return False
    # A short text cannot be identified, and one with this much English grammar need not be: the model is slow to load.
    if len(found) < _WORDS_TO_IDENTIFY or english * 5 >= len(found):
        return True
    import py3langid

    return bool(py3langid.classify(text)[0] == "en")


def may_be_foreign(text: str) -> bool:
    """Return True if English hints may miss what the text says, so that their silence proves nothing.

    Unlike `may_be_english`, this gives a short text no benefit of the doubt.
    """
    found = [word for word in _WORD.findall(text.lower()) if word.isalpha()]
    # Most two-letter words, such as "no" and "me", are words of other languages too.
    english = sum(
        word in _SHORT_ENGLISH or (len(word) > 2 and word in listed_words("stop", "everyday")) for word in found
    )
    foreign = sum(not word.isascii() or word in listed_words("foreign") for word in found)
    return foreign > english or (not english and len(found) >= _WORDS_WITHOUT_ENGLISH) or not may_be_english(text)


def word_count(text: str) -> float:
    """Return the text's length in words. In a script without spaces, two characters count as one word."""
    return len(_WORD.findall(_UNSPACED_RUN.sub(" ", text))) + sum(map(len, _UNSPACED_RUN.findall(text))) / 2


def is_lone_character(term: str) -> bool:
    """Return True if the term is a single character of a script without spaces."""
    return len(term) == 1 and bool(_UNSPACED_RUN.match(term))


def query_terms(query: str) -> dict[str, float]:
    """Return a query's terms with their weights. A long query keeps only both ends, where the question usually is."""
    found, half = list(dict.fromkeys(terms(query))), _MAX_QUERY_TERMS // 2
    kept = found if len(found) <= _MAX_QUERY_TERMS else found[:half] + found[-half:]
    return {term: _LONE_CHARACTER_WEIGHT if is_lone_character(term) else 1.0 for term in kept}


def text_terms(stored: str) -> list[str]:
    """Return those of a memory's stored terms that come from its text. The others begin with an underscore."""
    return [term for term in stored.split() if term[0] != "_"]
