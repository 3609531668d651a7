"""Turns relative dates into absolute ones, from the message's date. Code does this because small models miscount."""

import re
from collections.abc import Sequence
from datetime import date

from engine.language.en.times import Days, day_phrases, names_a_year
from engine.language.terms import may_be_english

_PAST = re.compile(
    r"(?i)\b(?:was|were|had|did|been|since|went|saw|got(?! an? )|met|took|bought|came|made|ran|flew|drove|won|lost|left"
    r"|began|broke|sold|found|gave|wrote|spent|ate|sang|swam|fell|told|sent|built|caught|paid|rode|slept)\b"
    r"|(?<!\bbe )(?<!\bis )(?<!\bam )(?<!\bare )(?<!['’]m )(?<!\bget )(?<!\bgets )(?<!getting )(?<!being )"
    r"\b\w{2,}[^e]ed\b"
)
_RECURS = re.compile(r"(?i)\b(?:every|each|birthday|anniversary|always|usually|(?:night|morning|evening|afternoon)s)\b")
_NAMES_A_DAY = re.compile(r"(?i)(?!last |next |this )(?:\w+[ -])?(?:(?:mon|tues|wednes|thurs|fri|satur|sun)day)$")
_NAMES_A_MONTH = re.compile(r"(?i)(?:in|of|during|since|early|late|mid)[ -]")
_HAS_PREPOSITION = re.compile(r"(?i)\b(?:since|until|till|by|from|for|before|after|of|on|in) $")
_STATED = re.compile(
    r"(?i)(?:19|20)\d\d|\d\D{0,7}(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|月)|^[a-z]{3,9}\.? \d"
)


def name_of(days: Days) -> tuple[str, str]:
    """Return a preposition and a name for a span of days, such as ("in", "March 2025")."""
    first, length = days.first, days.length
    middle = first + (days.last - first) / 2
    whole = f"{first.day} {first:%B %Y}"
    if length == 1:
        return "on", whole
    if (length, first.weekday()) in ((2, 5), (7, 0)):
        return ("on", f"the weekend of {whole}") if length == 2 else ("in", f"the week of {whole}")
    if first.day == 1 and length in range(28, 32):
        return "in", f"{first:%B %Y}"
    if length > 300:
        return "in" if first.year == days.last.year else "around", str(middle.year)
    return "around", f"{middle:%B %Y}" if length > 21 else f"{middle.day} {middle:%B %Y}"


def in_digits(days: Days) -> str:
    """Return a span of days in a form that belongs to no language, such as "2025-03"."""
    middle = days.first + (days.last - days.first) / 2
    return str(days.first) if days.length <= 2 else f"{middle:%Y}" if days.length > 300 else f"{middle:%Y-%m}"


def is_past(text: str) -> bool:
    """Return True if the text seems to have a verb in the past tense."""
    return bool(_PAST.search(text))


def relative_dates(text: str, today: date, is_ahead: bool | None = None) -> list[tuple[int, int, Days]]:
    """Return the start, end and days of each relative date in the text.

    An ambiguous one, such as "on Friday", means the coming day if `is_ahead`, or by default unless a verb is in the
    past tense.
    """
    ahead, found = not is_past(text) if is_ahead is None else is_ahead, []
    for start, end, meanings in day_phrases(text, today):
        phrase, days = text[start:end], meanings[-1 if ahead else 0]
        is_month = _NAMES_A_MONTH.match(phrase)
        if _STATED.search(phrase) or ((is_month or _NAMES_A_DAY.match(phrase)) and _RECURS.search(text)):
            continue
        if is_month and ahead and days.last < today:
            days = day_phrases(phrase, days.first.replace(year=days.first.year + 1))[0][2][0]
        found.append((start, end, days))
    return found


def _written(text: str, phrases: Sequence[tuple[int, int, Days | None]]) -> str:
    """Replace each phrase with its absolute date, or remove it if its days are None."""
    for start, end, days in sorted(phrases, key=lambda phrase: -phrase[0]):
        before, own = text[:start], re.match(r"(?i)(?:since|of|during|early|late|mid)[ -]", text[start:end])
        if days is None:
            text = f"{before.rstrip()}{text[end:]}"
        elif not text[start:end].isascii():
            text = f"{before}{in_digits(days)}{text[end:]}"
        else:
            preposition, name = name_of(days)
            bare = _HAS_PREPOSITION.search(before) or text[end : end + 2] in ("'s", "’s")
            text = f"{before}{own[0] if own else '' if bare else f'{preposition} '}{name}{text[end:]}"
    return text


def with_dates(text: str, today: date) -> str:
    """Return the text with its relative dates made absolute."""
    return _written(text, relative_dates(text, today))


def without_dates(text: str, today: date) -> str:
    """Return the text with its dates removed."""
    return _written(text, [(start, end, None) for start, end, _ in day_phrases(text, today)])


def with_date(fact: str, when: str, today: date, *, is_ahead: bool) -> tuple[str, date | None]:
    """Return a fact with its date made absolute, and the first day of that date if it has one.

    `when` is the model's English for the words of time in the fact's message, which may be in any language.
    """
    own = relative_dates(fact, today, is_ahead)
    # Where nothing tells whether "in August" is past or to come, a wrong date would be worse than none.
    is_clear = is_ahead or is_past(fact) or not when.lower().startswith("in ") or bool(_STATED.search(when))
    stated = relative_dates(when, today, is_ahead) or [
        (start, end, meanings[-1 if is_ahead else 0]) for start, end, meanings in day_phrases(when, today)
    ]
    if own:
        return _written(fact, own), own[0][2].first
    if _RECURS.search(f"{when} {fact}"):
        return fact, None
    if not (stated and is_clear):
        return fact, next((meanings[-1].first for _, _, meanings in day_phrases(fact, today) if is_ahead), None)
    days = stated[0][2]
    if (days.first == days.last == today and not is_ahead) or names_a_year(fact):
        return fact, days.first
    name = " ".join(name_of(days)) if may_be_english(fact) and fact.isascii() else in_digits(days)
    return f"{fact.rstrip('.。')} ({name}){'。' if fact.endswith('。') else '.'}", days.first
