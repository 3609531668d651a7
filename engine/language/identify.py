"""Identifies the language of a text."""

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from engine.language.terms import listed_words, may_be_foreign, word_count

LANGUAGES = (
    "ar", "bg", "ca", "cs", "da", "de", "el", "es", "et", "eu", "fa", "fi", "fr", "ga", "he", "hi", "hu", "hy", "id",
    "it", "ja", "ko", "lt", "ne", "nl", "no", "pl", "pt", "ro", "ru", "sr", "sv", "ta", "th", "tr", "uk", "vi",
    "zh",
)  # fmt: skip
"""The languages besides English in which recall knows stems or dates."""

_SAMPLE_CHARACTERS = 1000
_WORD = re.compile(r"[^\W\d]+")
_SURE = 0.9
_LEAST_WORDS = 4


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # slow to load, and most commands never need it

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def language_of(samples: Iterable[str]) -> str | None:
    """Return the ISO 639 code of the first sample whose language is clear, or None if there is none."""
    for sample in samples:
        if word_count(sample) >= _LEAST_WORDS:
            code, probability = _identifier().classify(sample)
            if probability >= _SURE:
                return str(code)
    return None


def likely_language(text: str, spoken: Collection[str] = ()) -> str | None:
    """Return the likeliest of `LANGUAGES` for a text of any length, or None if English is likelier.

    A text that looks English may still be in one of the `spoken` languages, as "Was war am Montag?" is.
    """
    sample = text[:_SAMPLE_CHARACTERS]
    if may_be_foreign(sample):
        spoken = LANGUAGES
    elif not spoken:
        has_a_sign = any(
            not word.isascii() or word in listed_words("foreign") for word in _WORD.findall(sample.lower())
        )
        return code if has_a_sign and (code := language_of([sample])) in LANGUAGES else None
    return _likeliest(sample, spoken)


def _likeliest(sample: str, spoken: Collection[str]) -> str | None:
    code = next(code for code, _ in _identifier().rank(sample) if code == "en" or code in spoken)
    return None if code == "en" else str(code)


def language_among(text: str, spoken: Collection[str]) -> str | None:
    """Return the text's language if that is clear, or else the likeliest of `spoken`. Return None for English."""
    if not spoken and not may_be_foreign(text):
        return None
    code = language_of([text[:_SAMPLE_CHARACTERS]]) or _likeliest(text[:_SAMPLE_CHARACTERS], spoken)
    return None if code == "en" else code


def is_rather(text: str, code: str, other: str) -> bool:
    """Return True if the text is more likely to be in the first of two languages than in the second."""
    probabilities = dict(_identifier().rank(text))
    return bool(probabilities[code] > probabilities[other])


def language_name(code: str) -> str:
    """Return a language's name in English, such as "German" for "de"."""
    import pycountry

    found = pycountry.languages.get(alpha_2=code) or pycountry.languages.get(alpha_3=code)
    return str(found.name).partition(" (")[0] if found else code
