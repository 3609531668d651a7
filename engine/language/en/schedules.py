"""Parse times such as "Friday at 9" or "every other week". Code does this, since small models get dates wrong."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from dateutil.relativedelta import relativedelta

from config.errors import CoterieError
from engine.language.en.times import day_phrases

_SPELT = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: n for n, word in enumerate(_SPELT.split(), 1)} | {
    "a": 1, "an": 1, "other": 2, "second": 2, "a couple of": 2, "a few": 3, "fifteen": 15,
    "ninety": 90, "half a": 0.5, "half an": 0.5, "a quarter of an": 0.25,
}  # fmt: skip
_COUNT = rf"(?:\d{{1,5}}(?:\.\d+)?|(?:{'|'.join(sorted(_NUMBERS, key=len, reverse=True))})\b)"
_UNIT = r"(?:sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|fortnights?|months?|years?|[smhdw])(?![a-z])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "f": 14 * 86400}
_DAYS = "MO", "TU", "WE", "TH", "FR", "SA", "SU"
_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
_DAY_LIST = rf"{_DAY}(?:(?:, and |, ?| and | to |[/& -]){_DAY})*"
_PARTS_OF_DAY = {"morning": 9, "noon": 12, "midday": 12, "afternoon": 15, "evening": 19, "night": 20, "midnight": 0}
_ORDER = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
_ONES = "|".join(_SPELT.split()[:9])
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NAMED_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_WEEKDAYS = dict(zip(_DAYS, _NAMED_DAYS.split(), strict=True))
_RESPELT = {
    r"\b(?:everyday|daily)\b": "every day",
    r"\bnightly\b": "every night",
    r"\b(?:biweekly|fortnightly)\b": "every 2 weeks",
    r"\b(hour|week|month|year)ly\b": r"every \1",
    r"\bannually\b": "every year",
    r"\b(?:tmrw?|tomorow|tommorr?ow)\b": "tomorrow",
    r"(?<=\d)t(?=\d\d:)": " ",
    r"\bat ([012]?\d)([0-5]\d)\b": r"at \1:\2",
    r"\b(in \d+h\d+)\b": r"\1m",
    r"\bat (\w+) (\d\d|fifteen)\b(?! ?[a-z]{3})": r"at \1:\2",
    ":fifteen": ":15",
    r"\bthis (?=morning|afternoon|evening)": "today ",
}
ZONES = "utc|gmt|[ecmp][sd]t|ces?t|bst|ist|jst|aes?t"
FILLERS = "on", "at", "the", "in", "of", "and", "for", "from", "starting", "by", "this", "please", "sharp"
_FREQUENCIES = {"m": "MINUTELY", "h": "HOURLY", "d": "DAILY", "w": "WEEKLY", "f": "WEEKLY", "y": "YEARLY"}
_LEAST_SECONDS = 300
EXAMPLES = 'Say it as in "Friday at 9", "in 20 minutes", "3 May 18:30" or "every Monday at 8".'


class Timing(NamedTuple):
    """When something first happens, and how it repeats."""

    start: datetime
    """The first time, on the wall clock of `zone`."""
    zone: str | None
    """The name of the time zone, or None for the person's own."""
    rule: str = ""
    """An RRULE, or an empty string."""


def _naive(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None, microsecond=0, fold=0)


def _number(text: str | None) -> float:
    return float(_NUMBERS.get(text or "a") or text or 1)


def _weekdays(text: str) -> str:
    days = [day[:2].upper() for day in re.findall(rf"(?i){_DAY}", text)]
    if len(days) == 2 and re.search(" to |-", text):
        first, last = map(_DAYS.index, days)
        days = [_DAYS[(first + n) % 7] for n in range((last - first) % 7 + 1)]
    return ",".join(dict.fromkeys(days))


class _TimeParser:
    """Parses a time in stages. Each method removes the words that it understands from `rest`."""

    def __init__(self, text: str, now: datetime) -> None:
        self.rest, self.now = text, now

    def take(self, pattern: str) -> re.Match[str] | None:
        """Search the remaining text for a pattern, remove the match, and return it."""
        if found := re.search(pattern, self.rest):
            self._drop(*found.span())
        return found

    def _drop(self, start: int, end: int) -> None:
        self.rest = f"{self.rest[:start]} {self.rest[end:]}"

    def rule(self) -> str:
        """Parse how the time repeats, and return an RRULE or an empty string."""
        every, place = r"\b(?:every|each) ", "|".join(_ORDER)
        if found := self.take(rf"\b(?:every |the )?({place}) ({_DAY}|day) of (?:the|every|each) month\b") or self.take(
            rf"{every}(?!second)({place}) ({_DAY})"
        ):
            by = "MONTHDAY" if found[2] == "day" else "DAY"
            return f"FREQ=MONTHLY;BY{by}={_ORDER[found[1]]}{_weekdays(found[2])}"
        if found := self.take(rf"(?:{every}|\bon )(?:(week|work) ?days?|weekends?)\b|\b(week)days\b"):
            return self._weekly(_DAYS[:5] if found[1] or found[2] else _DAYS[5:])
        if found := self.take(rf"(?:{every}(other |second )?|\b(?=[a-z]+days\b)(?!holi))({_DAY_LIST})"):
            return f"FREQ=WEEKLY;{'INTERVAL=2;' * bool(found[1])}BYDAY={_weekdays(found[2])}"
        if self.take(rf"{every}(?:(?=morning|afternoon|evening|night)|day\b)"):
            return self._weekly(_DAYS) if "except" in self.rest else "FREQ=DAILY"
        if self.take(rf"{every}(?=\d+\w* (?:of )?{_MONTH}|{_MONTH} \d)"):
            return "FREQ=YEARLY"
        if not (found := self.take(rf"{every}(?:({_COUNT}) ?)??({_UNIT})")):
            return ""
        count, unit = _number(found[1]), found[2]
        if unit[0] == "h" and count % 1:
            count, unit = count * 60, "m"
        is_month = unit.startswith("month")
        if count < 1 or unit[0] == "s" or (unit[0] == "m" and not is_month and count * 60 < _LEAST_SECONDS):
            raise CoterieError(f"A reminder can repeat every {_LEAST_SECONDS // 60} minutes at most.")
        rule = f"FREQ={'MONTHLY' if is_month else _FREQUENCIES[unit[0]]};INTERVAL={int(count) * (1 + (unit[0] == 'f'))}"
        if unit[0] in "wf" and (days := self.take(rf"\bon ({_DAY_LIST})")):
            rule += f";BYDAY={_weekdays(days[1])}"
        if is_month:
            found = self.take(r"\bthe ([12]?[1-9]|[123]0|31)(?:st|nd|rd|th)\b")
            if (day := int(found[1]) if found else self.now.day) > 28:  # or the last that a shorter month has
                return f"{rule};BYMONTHDAY={','.join(map(str, range(28, day + 1)))};BYSETPOS=-1"
            rule += f";BYMONTHDAY={day}" * bool(found)
        return rule

    def _weekly(self, days: Sequence[str]) -> str:
        but = self.take(rf"\bexcept (?:on |for )?(?:({_DAY_LIST})|weekends?)")
        left_out = "" if not but else _weekdays(but[1]) if but[1] else "SA,SU"
        return f"FREQ=WEEKLY;BYDAY={','.join(day for day in days if day not in left_out.split(','))}"

    def until(self) -> str:
        """Parse when the repeats end, and return the RRULE's UNTIL part or an empty string."""
        if found := self.take(rf"\bfor (?:the next )?({_COUNT}) (day|week|month|year)s?\b"):
            span: Any = {f"{found[2]}s": int(_number(found[1]))}
            return f";UNTIL={self.now + relativedelta(**span):%Y%m%dT%H%M%S}"
        self.rest = re.sub(rf"\b(until|till) ({_MONTH})(?! \d)", r"\1 1 \2", self.rest)
        for start, end, meanings in day_phrases(self.rest, self.now.date()):
            if lead := re.search(r"(?i)\b(?:until|till|through) $", self.rest[:start]):
                self._drop(lead.start(), end)
                return f";UNTIL={self._coming([one.last for one in meanings])[0]:%Y%m%d}T235959"
        return ""

    def delay(self) -> timedelta | relativedelta | None:
        """Parse a delay such as "in 20 minutes".

        A timedelta is elapsed time, and a relativedelta follows the calendar.
        """
        one = rf"{_COUNT} ?{_UNIT}"
        span = rf"((?:{one}(?:,? and | ?)(?=\d|\w+ {_UNIT}))*{one}(?: and a half)?)"
        if not (
            found := self.take(rf"\b(?:in|after) {span}|\b{span} from now\b|^\s*(?:for )?(?=\d){span}$|\bfor {span}$")
        ):
            return None
        text, months, seconds = found[found.lastindex or 1], 0, 0.0
        for count, unit in (parts := re.findall(rf"({_COUNT}) ?({_UNIT})", text)):
            share = _number(count) + 0.5 * (text.endswith("and a half") and unit == parts[-1][1])
            months += round(share * (12 if unit[0] == "y" else unit.startswith("month")))
            seconds += 0 if unit.startswith(("y", "month")) else share * _SECONDS[unit[0]]
        is_days = parts[-1][1][0] in "dwfy" or bool(months)
        return relativedelta(months=months, seconds=round(seconds)) if is_days else timedelta(seconds=seconds)

    def clock(self) -> list[time]:
        """Parse the time of day, and return its possible meanings with the likelier first: "at 9" is 9:00 or 21:00."""
        half = r"(?: ?(?P<half>[ap])\.?m\b\.?)"
        hour = rf"(?P<hour>[0-2]?\d|{_SPELT.replace(' ', '|')})"
        found = (
            self.take(rf"\b(?P<part>half|quarter|ten|five|\d\d?) (?P<way>past|to) {hour}\b{half}?")
            or self.take(rf"\b(?:at|around|by) {hour}(?:[:.h](?P<minute>\d\d))?(?:{half}| o['’]?clock|\b(?![-/]\d))")
            or self.take(rf"(?<![\w.:]){hour}(?:[:.](?P<minute>\d\d))?(?:{half}| o['’]?clock)")
            or self.take(rf"(?<![\d:]){hour}:(?P<minute>\d\d)(?::\d\d)?\b")
        )
        is_tonight = bool(re.search(r"(?i)\btonight\b", self.rest))
        part = self.take(rf"(?:\bin the )?\b({'|'.join(_PARTS_OF_DAY)})\b")
        usual = _PARTS_OF_DAY[part[1]] if part else 20 if is_tonight else None
        if not found:
            return [] if usual is None else [time(23, 59, 59) if usual == 0 else time(usual)]
        named = found.groupdict()
        hours, minutes = int(_number(named["hour"])), int(named.get("minute") or 0)
        if hours > 23 or minutes > 59 or (named.get("half") and hours > 12):
            raise CoterieError(f"No clock shows {found[0].removeprefix('at ')}.")
        if named.get("half") or (usual is not None and hours <= 12):
            is_late = named["half"] == "p" if named.get("half") else (usual or 0) >= 12
            options = [hours % 12 + 12 * (is_late and not (usual == 20 and hours % 12 < 5 and not named.get("half")))]
        else:
            is_exact = hours >= 12 or named["hour"].startswith("0")
            options = [hours] if is_exact else [hours + 12] if hours < 6 else [hours, hours + 12]
        share = named.get("part") or "0"
        minutes += ({"half": 30, "quarter": 15}.get(share) or int(_number(share))) * (
            -1 if named.get("way") == "to" else 1
        )
        return [time(*divmod((one * 60 + minutes) % 1440, 60)) for one in options]

    def _coming(self, days: list[date]) -> list[date]:
        return [day for day in days if day >= self.now.date()] or [days[-1] + relativedelta(years=1)]

    def days(self) -> list[date]:
        """Parse the date, and return the days that it may mean, the earlier first."""
        today, later = self.now.date(), timedelta()
        if found := self.take(rf"\bnext week,? (?:on )?({_DAY})|\b({_DAY}),? next week\b"):
            return [today + timedelta(7 - today.weekday() + _DAYS.index(_weekdays(found[1] or found[2])))]
        if found := self.take(rf"\b({_COUNT}) (day|week)s? (from|after|before)\b"):
            later = timedelta(seconds=_number(found[1]) * _SECONDS[found[2][0]] * (-1 if found[3] == "before" else 1))
        self.rest = re.sub(r"(?:\bon )?\bthe (\d\d?(?:st|nd|rd|th))\b(?! of| [a-z]{3})", r"on the \1.", self.rest)
        for start, end, meanings in day_phrases(self.rest, today)[:1]:
            words, days = self.rest[start:end], [one.first for one in meanings]
            self._drop(start, end)
            if re.search(r"[a-z]day$", words) and words not in ("today", "yesterday"):
                days = [days[-1], days[-1] + timedelta(7)]
            elif re.search(r"\d{4}|^\D*$", words):  # no other year is meant
                days = [max(days[-1], today)] if meanings[-1].last >= today else days
            else:
                days = [*self._coming(days), days[-1] + relativedelta(years=1)]
            return [day + later for day in days]
        if found := re.search(rf"\b\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}|\b{_MONTH} \d\d", self.rest):
            raise CoterieError(f"There is no {found[0].title()} this year. Give its year, or another day.")
        self.rest += " days" * bool(later)  # an offset from no readable date is left over, and so is refused
        return []


def _slashed(found: re.Match[str]) -> str:
    one, other = int(found[1]), int(found[2])
    if one != other and max(one, other) <= 12:
        raise CoterieError("That date can be read in two ways. Write its month as a word.")
    year = f" 20{found[3][-2:]}" if found[3] else ""
    return f"{max(one, other)} {date(2000, min(one, other), 1):%B}{year}".lower()


def _respelt(text: str) -> str:
    """Return the text in lower case, with numbers, days and abbreviations in the forms that the parser expects."""
    text = re.sub(r"\b(\d\d?)/(\d\d?)(?:/(\d{2,4}))?\b", _slashed, " ".join(text.lower().split()))
    text = re.sub(
        rf"\b(twenty|thirty|forty|fifty)(?:[ -]({_ONES}))?\b",
        lambda found: str(_TENS[found[1]] + int(_NUMBERS.get(found[2], 0))),
        text,
    )
    text = re.sub(rf"\b({_COUNT}) and a half ", lambda found: f"{_number(found[1]) + 0.5} ", text)
    text = re.sub(rf"\b({_DAY})", lambda found: _WEEKDAYS[_weekdays(found[1])] + "s" * found[1].endswith("days"), text)
    for pattern, meant in _RESPELT.items():
        text = re.sub(pattern, meant, text)
    return text


def parse_timing(text: str, now: datetime) -> Timing:
    """Parse a time, which may repeat.

    `now` is in the person's zone. Any word that is not understood raises `CoterieError`, since a guess could ring at
    the wrong time.
    """
    if zone := re.search(rf"(?i)\b(?:{ZONES}|\w+ time)\b", text):
        raise CoterieError(f"Times are read in your own zone, which is {now.tzinfo}. Leave out {zone[0]}.")
    try:
        timing = _timing(parser := _TimeParser(_respelt(text), now), now)
    except (OverflowError, ValueError):
        raise CoterieError(f"That is too far ahead, or no date. {EXAMPLES}") from None
    if left := [word for word in re.findall(r"\w+", parser.rest) if word not in FILLERS]:
        raise CoterieError(f'"{" ".join(left)[:40]}" does not fit in that time. {EXAMPLES} Set each time by itself.')
    return timing


def _timing(parser: _TimeParser, now: datetime) -> Timing:
    rule, here = parser.rule(), _naive(now)
    rule += parser.until() if rule else ""
    if isinstance(delay := parser.delay(), timedelta) and not rule:
        return Timing(_naive(now.astimezone(UTC) + delay), "UTC")
    is_tonight = "tonight" in parser.rest
    times, short = parser.clock(), re.match(r"FREQ=(MINUTELY|HOURLY);INTERVAL=(\d+)", rule)
    days = [(here + delay).date()] if delay else parser.days()
    days = [day + timedelta(is_tonight and times[0].hour < 5) for day in days]
    if not (times or days or rule):
        raise CoterieError(f"There is no time in that. {EXAMPLES}")
    if short and not (times or days):
        first = here + timedelta(minutes=int(short[2]) * (60 if short[1] == "HOURLY" else 1))
    else:
        usual = [here.time()] if delay else [time(9), *[time(15), time(20)] * (days == [here.date()])]
        times = (times or usual)[: 1 if days[1:] or rule else None]  # only today is "at 9" the evening
        days = days or [here.date(), here.date() + timedelta(1)]
        moments = [datetime.combine(day, one) for day in days for one in times]
        first = moments[0] if rule and not short else next((one for one in moments if one > here), moments[0])
    if not short:
        return Timing(first, None, rule)

    def in_utc(moment: datetime) -> datetime:
        return _naive(moment.replace(tzinfo=now.tzinfo).astimezone(UTC))

    # Minutes and hours are time that passes, whatever the clocks do.
    rule = re.sub(r"(?<=UNTIL=)\w+", lambda found: f"{in_utc(datetime.fromisoformat(found[0])):%Y%m%dT%H%M%S}", rule)
    return Timing(in_utc(first), "UTC", rule)
