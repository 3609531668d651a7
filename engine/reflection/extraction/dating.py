"""Turns relative dates into absolute ones, from the message's date. Code does this because small models miscount."""

import re
from collections.abc import Sequence
from datetime import date

from engine.language.en.times import Days, day_phrases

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


def _name(days: Days) -> tuple[str, str]:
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


def is_past(text: str) -> bool:
    """Return True if the text seems to have a verb in the past tense."""
    return bool(_PAST.search(text))


def coming_day(text: str, today: date) -> date | None:
    """Return the single day, today or later, that the text refers to, or None."""
    stated = [meanings[-1] for _, _, meanings in day_phrases(text, today)]
    if len(stated) != 1 or _RECURS.search(text) or (is_past(text) and stated[0].first <= today):
        return None
    [days] = [days for _, _, days in _relative(text, today)] or stated
    return days.last if days.length <= 2 and days.last >= today else None


def _relative(text: str, today: date) -> list[tuple[int, int, Days]]:
    """Return the start, end and days of each relative date in the text.

    An ambiguous one, such as "on Friday", means the coming day unless a verb is in the past tense.
    """
    ahead, found = not is_past(text), []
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
            text = f"{before}{days.first if days.length < 28 else f'{days.first:%Y-%m}'}{text[end:]}"
        else:
            preposition, name = _name(days)
            bare = _HAS_PREPOSITION.search(before) or text[end : end + 2] in ("'s", "’s")
            text = f"{before}{own[0] if own else '' if bare else f'{preposition} '}{name}{text[end:]}"
    return text


def with_dates(text: str, today: date) -> str:
    """Return the text with its relative dates made absolute."""
    return _written(text, _relative(text, today))


def without_dates(text: str, today: date) -> str:
    """Return the text with its relative dates removed."""
    return _written(text, [(start, end, None) for start, end, _ in _relative(text, today)])


def dated(claim: str, source: str, today: date, nearby: Sequence[str] = ()) -> tuple[str, date | None]:
    """Return the claim with the absolute date from its source sentence, and that date.

    If the source does not have exactly one date, a date in the claim is kept only if the source or `nearby` has it.
    """
    stated = [days for _, _, days in _relative(source, today)]
    own = _relative(claim, today)
    if len(stated) != 1:
        known = {
            text[start:end].lower(): days for text in (*nearby, source) for start, end, days in _relative(text, today)
        }
        kept = [(start, end, known.get(claim[start:end].lower())) for start, end, _ in own]
        return _written(claim, kept), next((days.first for _, _, days in kept if days), None)
    [days] = stated
    if own:
        return _written(claim, [(*own[0][:2], days), *((start, end, None) for start, end, _ in own[1:])]), days.first
    return f"{claim.rstrip('.。')} ({' '.join(_name(days))}).", days.first


def without_years(text: str) -> str:
    """Remove the absolute dates that `dated` has written."""
    return re.sub(
        r"\(?(?:\b(?:on|in|around) )?(?:the week(?:end)? of )?(?:\d\d? )?(?:[A-Z][a-z]+ )(?:19|20)\d\d\)?", "", text
    )
