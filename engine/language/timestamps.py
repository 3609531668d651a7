"""Reading the numeric dates and times of any locale, as a phone writes them in a chat log."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from functools import cache, lru_cache
from itertools import pairwise
from typing import Literal, get_args

from config.errors import CoterieError

DateOrder = Literal["day-first", "month-first", "year-first"]
Numbers = tuple[str, str, str]
"""The three numbers of a date, as they are written."""

_POSITIONS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
_PERIODS = {"am": range(12), "pm": range(12, 24)}
_BUDDHIST_YEARS = 543
_REIWA_YEARS = 2018
_PERSIAN_YEARS = range(1380, 1480)


class AmbiguousDates(CoterieError):
    """A log's dates fit two orders. Each front end has its own way to choose one, and says so with `advising`."""

    def __init__(self, fault: str, *orders: str) -> None:
        super().__init__(fault)
        self.orders = orders

    def advising(self, advice: str) -> CoterieError:
        """Return the error to show, where `advice` has a {} for each of the two orders."""
        return CoterieError(f"{self} {advice.format(*self.orders)}")


@lru_cache(10_000)
def calendar_date(numbers: Numbers, order: DateOrder, today: date) -> date | None:
    """Return the date that the numbers are in this order, or None if there is no such date up to tomorrow."""
    written, month, day = (numbers[position] for position in _POSITIONS[order])
    try:
        if written.startswith("R"):
            year = int(written[1:]) + _REIWA_YEARS
        elif (year := int(written) + 2000 * (len(written) == 2)) > today.year + 1:
            year += 500 * (len(written) == 2) - _BUDDHIST_YEARS
        if year in _PERSIAN_YEARS:
            from persiantools.jdatetime import JalaliDate

            found: date = JalaliDate(year, int(month), int(day)).to_gregorian()
        else:
            found = date(year, int(month), int(day))
    except ValueError:
        return None
    return found if found.year >= 2000 and found <= today + timedelta(1) else None


def date_order(dates: Sequence[Numbers], today: date) -> DateOrder:
    """Return the one order in which a log's dates exist and run forwards. Raise `AmbiguousDates` if several fit."""
    readings = {order: [calendar_date(one, order, today) for one in dates] for order in get_args(DateOrder)}

    def faults(order: DateOrder) -> tuple[int, int]:
        valid = [*filter(None, readings[order])]
        return len(dates) - len(valid), sum(later < earlier - timedelta(1) for earlier, later in pairwise(valid))

    def span(order: DateOrder) -> timedelta:
        valid = [*filter(None, readings[order])] or [today]
        return max(valid) - min(valid)

    def age(order: DateOrder) -> timedelta:
        return today - max(filter(None, readings[order]), default=today)

    best = [order for order in readings if faults(order) == min(map(faults, readings))]
    # Nearly any short date can be read year first. That is rare, and it turns days into years.
    # Of one day's talk, it is taken for possible only if that reading is the more recent.
    if (
        best[-1] == "year-first"
        and best[1:]
        and (span("year-first"), age("year-first")) >= (span(best[0]), age(best[0]))
    ):
        best.pop()
    for other in best[1:]:
        for numbers, one, two in zip(dates, readings[best[0]], readings[other], strict=True):
            if one and two and one != two:
                raise AmbiguousDates(
                    f"Its dates can be read in two ways: {'/'.join(numbers)} is {one} or {two}.", best[0], other
                )
    return best[0]  # type: ignore[no-any-return]


def _bare(marker: str) -> str:
    return re.sub(r"[\s.,،]", "", unicodedata.normalize("NFKC", marker).casefold())


@cache
def _period_hours() -> dict[str, Counter[int]]:
    """Map every language's words for parts of the day to hours, each with the number of times that it is meant."""
    from babel import Locale
    from babel.localedata import locale_identifiers

    found: dict[str, Counter[int]] = {}
    for locale in [Locale.parse(code) for code in locale_identifiers() if "_" not in code or code == "zh_Hant"]:
        hours: dict[str, Iterable[int]] = dict(_PERIODS)
        for period, (rule, *_) in locale.day_period_rules.get(None, {}).items():
            start = rule.get("from", rule.get("at", 0)) // 3600
            end = rule["before"] // 3600 if "before" in rule else start + 1
            hours[period] = [hour % 24 for hour in range(start, end + 24 * (end <= start))]
        for names in locale.day_periods["format"].values():
            for period, name in names.items():
                found.setdefault(_bare(name), Counter()).update(hours.get(period, ()))
    return found


@lru_cache(1000)
def hour_of_day(hour: int, marker: str) -> int:
    """Return the hour on a 24-hour clock, given the words beside it, such as "PM", "오후" or "in the evening"."""
    if not (marker := _bare(marker)) or hour > 12:
        return hour
    meant = Counter(_PERIODS[marker]) if marker in _PERIODS else _period_hours().get(marker)
    if not meant:  # any other word, such as "Uhr", goes with a 24-hour clock
        return hour
    # Phones differ by an hour or two on when the evening ends.
    return max((hour % 12, hour % 12 + 12), key=lambda one: (meant[one], meant[(one - 2) % 24] + meant[(one + 2) % 24]))
