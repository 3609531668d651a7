"""Finding the dates that a text mentions, relative to the day on which it was written."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from engine.language.terms import is_lone_character, plain, terms

_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = {"a": 1, "an": 1, "a couple of": 2, "a couple": 2, "a few": 3, "several": 4} | {
    name: number
    for number, name in enumerate(("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"), 1)
}
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_NEAR_DAYS = {
    "the day before yesterday": -2, "yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "this morning": 0,
    "this afternoon": 0, "this evening": 0, "the day after tomorrow": 2, "tomorrow": 1,
}  # fmt: skip
_UNSPACED_DAYS = {
    "一昨日": -2,
    "前天": -2,
    "昨天": -1,
    "昨日": -1,
    "어제": -1,
    "今天": 0,
    "今日": 0,
    "明天": 1,
    "明日": 1,
}
_UNSPACED_PERIODS = {
    "上周": "week", "先週": "week", "지난주": "week", "上个月": "month", "先月": "month", "지난달": "month",
    "去年": "year", "작년": "year",
}  # fmt: skip
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1}

_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\.?)"
_DAY = r"(?P<day>[0-3]?[0-9])(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)[0-9]{2})"
_STEP = rf"(?P<step>{'|'.join(_STEPS)})"
_A_YEAR = re.compile(r"(?<![0-9a-z_])(?:19|20)[0-9]{2}(?![0-9])")
_AN_ORDINAL = re.compile(r"[0-9](?:st|nd|rd|th) ")
_PARSED_CHARACTERS = 2000


class Days(NamedTuple):
    """A range of days, including both ends."""

    first: date
    last: date

    def gap(self, other: "Days") -> int:
        """Return the distance in days between two ranges, which is 0 if they overlap."""
        return max((self.first - other.last).days, (other.first - self.last).days, 0)

    @property
    def length(self) -> int:
        return (self.last - self.first).days + 1


def _around(day: date, before: int = 0, after: int = 0) -> Days:
    return Days(day - timedelta(before), day + timedelta(after))


def _month(year: int, month: int) -> Days:
    """Return the days of a month. A `month` outside 1 to 12 counts into an earlier or later year."""
    first, following = (date(year + number // 12, number % 12 + 1, 1) for number in (month - 1, month))
    return Days(first, following - timedelta(1))


def _year(year: int) -> Days:
    return Days(date(year, 1, 1), date(year, 12, 31))


def _calendar(found: re.Match[str], today: date) -> Iterator[Days]:
    parts = found.groupdict()
    if not (name := parts.get("month")):
        yield _year(int(parts["year"]))
        return
    month = int(name) if name.isdecimal() else [full[:3] for full in _MONTHS].index(name[:3]) + 1
    if not 1 <= month <= 12:
        return
    # With no year it is the latest, or the coming one if that is near: "in May", said in April, is usually a plan.
    latest = today.year - (month > today.month or (month == today.month and parts.get("step") == "last"))
    years = [latest, latest + 1] if 0 < (month - today.month) % 12 <= 4 else [latest]
    if parts.get("step") in ("last", "next"):
        years = [latest + (parts["step"] == "next")]
    for year in [int(parts["year"])] if parts.get("year") else years:
        yield _around(date(year, month, int(parts["day"]))) if parts.get("day") else _month(year, month)


def _day_of_month(found: re.Match[str], today: date) -> Iterator[Days]:
    """Yield the previous and the next date with that day of the month."""
    passed = int(found["day"]) <= today.day
    for step in (passed - 1, passed):
        with suppress(ValueError):
            yield _around(_month(today.year, today.month + step).first.replace(day=int(found["day"])))


def _weekday(found: re.Match[str], today: date) -> Iterator[Days]:
    weekday = [name[:3] for name in _WEEKDAYS].index(found["weekday"][:3])
    if found["step"] != "next":
        yield _around(today - timedelta((today.weekday() - weekday - 1) % 7 + 1))
    if found["step"] not in ("last", "this past"):
        yield _around(today + timedelta((weekday - today.weekday()) % 7 or 7 * (found["step"] == "next")))


def _period(unit: str, step: int, today: date) -> Days:
    monday = today - timedelta(today.weekday() - 7 * step)
    if unit in ("week", "weekend"):
        return Days(monday + timedelta(5 * (unit == "weekend")), monday + timedelta(6))
    return _month(today.year, today.month + step) if unit == "month" else _year(today.year + step)


def period_of(day: date, unit: str) -> Days:
    """Return the week, month or year that a day is in. For any other unit, return the day alone."""
    return _period(unit, 0, day) if unit in ("week", "month", "year") else _around(day)


def _ago(found: re.Match[str], today: date) -> Iterator[Days]:
    count, days = _NUMBERS.get(found["count"]) or int(found["count"]), _DAYS_IN[found["unit"]]
    vagueness = days // 2 + days * (found["count"] in ("a few", "several"))
    yield _around(today - timedelta(count * days), vagueness, vagueness)


_Parser = Callable[[re.Match[str], date], Iterator[Days]]
_FORMS: tuple[tuple[str, _Parser], ...] = (
    (rf"\b{_YEAR}[-/.](?P<month>[01]?[0-9])[-/.](?P<day>[0-3]?[0-9])\b", _calendar),
    (rf"(?:{_YEAR}[年년] ?)?(?P<month>[01]?[0-9])[月월] ?(?:(?P<day>[0-3]?[0-9])[日号일])?", _calendar),
    (rf"\b{_DAY} (?:of )?{_MONTH}(?![a-z])(?:,? ?{_YEAR}\b)?", _calendar),
    (rf"\b{_MONTH} (?:the )?{_DAY}\b(?:,? ?{_YEAR}\b)?", _calendar),
    (rf"\b{_MONTH},? (?:of )?{_YEAR}\b", _calendar),
    # On their own, these may be a name, a verb or an amount.
    (
        rf"\b(?:in|of|during|since|early|late|mid|(?P<step>last|next))[ -]{_MONTH}\b(?!['’]s|,? (?:of )?[0-9])",
        _calendar,
    ),
    (rf"\b(?:in|of|during|since) {_YEAR}\b(?![-/.][0-9])", _calendar),
    (rf"\b(?:{_STEP} |on )?(?P<weekday>{'|'.join(_WEEKDAYS)})\b", _weekday),
    (r"\bon the (?P<day>[0-3]?[0-9])(?:st|nd|rd|th)(?= *(?:[.,?!]|$| at\b))", _day_of_month),
    (rf"\b{_STEP} (?P<weekday>mon|tues?|wed|thur?s?|fri|sat)\b", _weekday),
    (
        rf"(?<!the )\b{_STEP} (?P<unit>weekend|week|month|year)\b",
        lambda found, today: iter([_period(found["unit"], _STEPS[found["step"]], today)]),
    ),
    (rf"\b(?P<count>[0-9]{{1,3}}|{'|'.join(_NUMBERS)}) (?P<unit>day|week|month|year)s? (?:ago|back)\b", _ago),
    (
        rf"\b(?:{'|'.join(_NEAR_DAYS)})\b|{'|'.join(_UNSPACED_DAYS)}",
        lambda found, today: iter([_around(today + timedelta((_NEAR_DAYS | _UNSPACED_DAYS)[found[0]]))]),
    ),
    ("|".join(_UNSPACED_PERIODS), lambda found, today: iter([_period(_UNSPACED_PERIODS[found[0]], -1, today)])),
)
_PATTERNS = [(re.compile(pattern), parse) for pattern, parse in _FORMS]


@cache
def _cues() -> frozenset[str]:
    named = [*_MONTHS, *_WEEKDAYS, *(name[:3] for name in (*_MONTHS, *_WEEKDAYS)), *_UNSPACED_DAYS, *_UNSPACED_PERIODS]
    near = "yesterday today tonight tomorrow night morning afternoon evening ago week weekend month year sept 月"
    return frozenset(term for term in terms(" ".join([*named, near])) if term == "月" or not is_lone_character(term))


def may_name_days(stored_terms: str) -> bool:
    """Return True if a text with these terms might mention a date. This is much quicker than parsing it."""
    return not _cues().isdisjoint(stored_terms.split()) or any(
        form.search(stored_terms) for form in (_A_YEAR, _AN_ORDINAL)
    )


def names_a_year(text: str) -> bool:
    """Return True if the text contains a year from 1900 to 2099."""
    return bool(_A_YEAR.search(text))


def leaves_year_open(text: str) -> bool:
    """Return True if the text names a month but no year."""
    text = plain(text[:_PARSED_CHARACTERS])
    return bool(re.search(rf"(?<!last )(?<!next )\b{_MONTH}(?![a-z])|[0-9][月월]", text) and not _A_YEAR.search(text))


def day_phrases(text: str, today: date) -> list[tuple[int, int, list[Days]]]:
    """Return the start and end of each date phrase, with the ranges that it could mean, earliest first."""
    rest = "".join(char.lower()[0] for char in text[:_PARSED_CHARACTERS])  # the same length, so offsets stay valid
    phrases = []
    for pattern, parse in _PATTERNS:
        for found in pattern.finditer(rest):
            with suppress(ValueError, OverflowError):
                if meanings := list(parse(found, today)):
                    phrases.append((found.start(), found.end(), meanings))
                    rest = rest[: found.start()] + " " * len(found[0]) + rest[found.end() :]
    # In "Friday 13 March", the date says which Friday.
    dates = {start for start, end, _ in phrases if any(map(str.isdecimal, text[start:end]))}
    return sorted(phrase for phrase in phrases if dates.isdisjoint(range(phrase[1] + 1, phrase[1] + 3)))


def read_days(text: str, today: date) -> tuple[list[Days], str]:
    """Return the date ranges that the text could mean, and its normalised text without the date phrases."""
    days: list[Days] = []
    rest, unparsed = plain(text[:_PARSED_CHARACTERS]), text[_PARSED_CHARACTERS:]
    for pattern, parse in _PATTERNS:
        for found in pattern.finditer(rest):
            with suppress(ValueError, OverflowError):  # 31 February
                days += parse(found, today)
                rest = rest.replace(found[0], " ", 1)
    return days, rest + unparsed
