"""Reading the dates in a text of any language. English has rules of its own, which also know vague spans."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any

from engine.language.en import dating
from engine.language.en.times import Days, period_of
from engine.language.terms import listed_words, plain, words

_LITERAL = re.compile(r"`[^`]+`|(?<!\S)\S*[/\\_=]\S*")  # code, and words such as addresses and paths
_COUNTS_FROM_TODAY = re.compile(r"(?:in \d+ [a-z]+|\d+ [a-z]+ ago)(?: in| [\d:]+(?: [ap]m)?)?")
_PARSED_CHARACTERS = 600
_LEAST_NAME_LETTERS = 4  # a shorter name of a day or month, such as "so" or "mar", is usually another word


def _parse(phrase: str, today: date, code: str, **settings: Any) -> Days | None:
    from dateparser.date import DateDataParser

    own: Any = {"RELATIVE_BASE": datetime.combine(today, time(12)), **settings}
    found = DateDataParser(languages=[code], settings=own).get_date_data(phrase)
    return period_of(found.date_obj.date(), found.period or "day") if found.date_obj else None


def _counts_from_today(phrase: str, code: str) -> bool:
    """Return False for an age or a length of time, such as "5 Jahre", which the library also takes for a date."""
    from dateparser.conf import settings
    from dateparser.languages.loader import default_loader

    english = default_loader.get_locale(code).translate(phrase, settings=settings)
    return bool(_COUNTS_FROM_TODAY.fullmatch(" ".join(english.split()))) and not re.search(
        "hour|minute|second", english
    )


def _phrases(text: str, today: date, code: str) -> Iterator[tuple[str, list[Days], bool]]:
    """Yield each phrase that names a date, the days that it could mean, and whether it counts from today."""
    from dateparser.search import search_dates  # slow to load, and English never needs it

    base: Any = {"RELATIVE_BASE": datetime.combine(today, time(12))}
    try:
        found = search_dates(text[:_PARSED_CHARACTERS], languages=[code], settings=base) or []
    except (ValueError, OverflowError, LookupError):  # a year out of range, or odd punctuation
        return
    for phrase, *_ in found:
        numbers, said = [int(number) for number in re.findall(r"\d{1,4}", phrase)], words(phrase)
        if phrase not in text or not listed_words("tomorrow_or_morning").isdisjoint(said):
            continue
        if days := _parse(phrase, today, code, PARSERS=["relative-time"]):
            if _counts_from_today(phrase, code):
                head = phrase.rpartition(" ")[0]  # the search takes in a preposition that follows
                yield head if head and _parse(head, today, code) == days else phrase, [days], True
        elif any(len(word) >= _LEAST_NAME_LETTERS and word.isalpha() for word in said):
            # The search also takes in a preposition before a date, and German's "am" then passes for a time of day.
            bare = phrase if _parse(phrase, today, code) else phrase.partition(" ")[2]
            meanings = {_parse(bare, today, code, PREFER_DATES_FROM=side) for side in ("past", "future")}
            # A number that is neither the day nor the year, such as an hour, has been misread.
            if sound := [one for one in meanings if one and {one.first.day, one.first.year}.issuperset(numbers)]:
                yield phrase, sorted(sound), False


def read_foreign_days(text: str, today: date, code: str) -> tuple[list[Days], str]:
    """Return the date ranges that a text in that language could mean, and its normalised text without them."""
    days: list[Days] = []
    for phrase, meanings, _ in _phrases(text, today, code):
        days += meanings
        text = text.replace(phrase, " ", 1)
    return days, plain(text)


def _is_named_month(before: str, days: Days) -> bool:
    """Return True for a phrase such as "in June", which is clear enough, and whose year would be a guess."""
    return days.length > 1 and before.lower().endswith(f"{days.first:%B}".lower())


def with_dates_explained(text: str, today: date, code: str | None) -> str:
    """Return the text with the date after each phrase such as "yesterday". `code` is its language, unless English."""
    if code:
        relative = {phrase: days for phrase, [days, *_], is_relative in _phrases(text, today, code) if is_relative}
        ends = {text.index(phrase) + len(phrase): dating.in_digits(days) for phrase, days in relative.items()}
    else:
        found = dating.relative_dates(text, today)
        ends = {
            end: dating.name_of(days)[1]
            for _, end, days in found
            if not _is_named_month(text[:end], days)
            if all(start != end + 1 for start, _, _ in found)  # "on Friday last week" is not the nearest Friday
        }
    literal = [range(one.start(), one.end() + 1) for one in _LITERAL.finditer(text)]
    for end, name in sorted(ends.items(), reverse=True):
        if not any(end in span for span in literal):
            text = f"{text[:end]} [{name}]{text[end:]}"
    return text
