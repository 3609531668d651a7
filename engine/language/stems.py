"""Stemming the words of languages other than English, so that keyword search finds their other forms.

Stems are index terms of their own, beside those of `terms`. A short text's language may be misjudged, and its exact
words are then still found.
"""

import re
import unicodedata
from collections.abc import Collection

import regex
import Stemmer

from engine.language.identify import LANGUAGES, likely_language
from engine.language.scripts import UNSPACED
from engine.language.terms import plain, terms

ANY_LANGUAGE = "_l"
"""The index term of every memory that is not in English."""

_WORD = regex.compile(rf"(?V1)[[\p{{L}}\p{{M}}]--[{UNSPACED}]]{{2,40}}")
# Snowball has no stemmer for these two, which share many endings with Russian.
_BORROWED = {"uk": "ru", "bg": "ru"}
_WITHOUT_STEMMER = ("he", "ja", "ko", "th", "vi", "zh")
# Nor has it one for Hebrew, and its Arabic one leaves the "and" that is written before an article.
_ATTACHED = {"he": re.compile("(?=(ו?ש?[בכלמ]?ה?))"), "ar": re.compile("(?=([وف]?(?=[بك]?ال|لل)|))")}
_LEAST_LETTERS = 2


def language_term(code: str) -> str:
    """Return the index term that marks the memories in a language."""
    return f"{ANY_LANGUAGE}{code}"


def marked_language(stored_terms: str) -> str | None:
    """Return the code of a memory's language, given its stored terms, or None for English."""
    return next((code for code in LANGUAGES if f" {language_term(code)} " in stored_terms), None)


def _words(text: str) -> list[str]:
    # Accents stay on, since the stemmers' rules depend on them.
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def _stems(found: list[str], code: str) -> list[list[str]]:
    """Return the index terms for each word's stem. There are several where a word may begin with an article."""
    stemmer = None if code in _WITHOUT_STEMMER else Stemmer.Stemmer(_BORROWED.get(code, code), 0)
    stems = []
    for word in found:
        forms = [word]
        if code in _ATTACHED and (attached := _ATTACHED[code].match(word := plain(word))):
            forms = [word[cut:] for cut in range(len(attached[1]) + 1) if len(word) - cut >= _LEAST_LETTERS]
        stems.append([f"_t{plain(form)}" for form in (stemmer.stemWords(forms) if stemmer else forms)])
    return stems


def stem_terms(text: str) -> list[str]:
    """Return the index terms for a text's language and for the stems of its words, or none if it is in English."""
    if not (code := likely_language(text)):
        return []
    stems = _stems(_words(text), code) if code in _ATTACHED or code not in _WITHOUT_STEMMER else []
    return [ANY_LANGUAGE, language_term(code), *(stem for own in stems for stem in dict.fromkeys(own))]


def query_stems(text: str, codes: Collection[str]) -> dict[str, set[str]]:
    """Map a query's terms to the stems that they have in these languages. A query is too short to tell its own."""
    found, stems = _words(text) if codes else [], dict[str, set[str]]()
    for code in codes:
        for word, own in zip(found, _stems(found, code), strict=True):
            for term in terms(word)[:1]:
                stems.setdefault(term, set()).update(own)
    return stems
