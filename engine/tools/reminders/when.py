"""Reading "Friday at 9" or "every other week". Code does it, since small models get dates wrong."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from dateutil.relativedelta import relativedelta

from config.errors import CoterieError
from engine.memory.times import day_phrases
from engine.tools.reminders.schedule import Schedule, wall

_SPELT = "one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: n for n, word in enumerate(_SPELT.split(), 1)} | {
    "a": 1, "an": 1, "other": 2, "second": 2, "a couple of": 2, "a few": 3, "fifteen": 15, "twenty": 20, "thirty": 30,
    "forty": 40, "forty-five": 45, "ninety": 90, "half a": 0.5, "half an": 0.5, "a quarter of an": 0.25,
}  # fmt: skip
_COUNT = rf"(?:\d{{1,5}}(?:\.\d+)?|(?:{'|'.join(sorted(_NUMBERS, key=len, reverse=True))})\b)"
_UNIT = r"(?:sec(?:ond)?s?|min(?:ute)?s?|h(?:ou)?rs?|days?|weeks?|fortnights?|months?|years?|[smhdw])(?![a-z])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "f": 14 * 86400}
_DAYS = "MO", "TU", "WE", "TH", "FR", "SA", "SU"
_DAY = r"(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
_DAY_LIST = rf"{_DAY}(?:(?:, and |, ?| and | to |[/&-]){_DAY})*"
_PARTS_OF_DAY = {"morning": 9, "noon": 12, "midday": 12, "afternoon": 15, "evening": 19, "night": 20, "midnight": 0}
_ORDER = {"first": 1, "second": 2, "third": 3, "fourth": 4, "last": -1}
_ADVERBS = {
    "hourly": "h",
    "daily": "d",
    "nightly": "d",
    "weekly": "w",
    "monthly": "month",
    "yearly": "y",
    "annually": "y",
}
_FREQUENCIES = {"m": "MINUTELY", "h": "HOURLY", "d": "DAILY", "w": "WEEKLY", "f": "WEEKLY", "y": "YEARLY"}
_LEAST_SECONDS = 300
_EXAMPLES = 'Say it as in "Friday at 9", "in 20 minutes", "3 May 18:30" or "every Monday at 8".'


def _number(text: str | None) -> float:
    return float(_NUMBERS.get(text or "a") or text or 1)


def _weekdays(text: str) -> str:
    days = [day[:2].upper() for day in re.findall(rf"(?i){_DAY}", text)]
    if len(days) == 2 and re.search(" to |-", text):
        first, last = map(_DAYS.index, days)
        days = [_DAYS[(first + n) % 7] for n in range((last - first) % 7 + 1)]
    return ",".join(dict.fromkeys(days))


class _Reading:
    """Takes the words of time out of a text, one kind after another."""

    def __init__(self, text: str, now: datetime) -> None:
        self.rest, self.now = text, now

    def take(self, pattern: str) -> re.Match[str] | None:
        if found := re.search(pattern, "".join(char.lower()[0] for char in self.rest)):
            self._drop(*found.span())
        return found

    def _drop(self, start: int, end: int) -> None:
        self.rest = re.sub(r"(?i)\b(?:on|at|by|for|starting|from) $", "", self.rest[:start]) + " " + self.rest[end:]

    def rule(self) -> str:
        every = r"\b(?:every|each) "
        if found := self.take(rf"\b(?:every |the )?({'|'.join(_ORDER)}) ({_DAY}|day) of (?:the|every|each) month\b"):
            place = _ORDER[found[1]]
            return "FREQ=MONTHLY;" + (
                f"BYMONTHDAY={place}" if found[2] == "day" else f"BYDAY={place}{_weekdays(found[2])}"
            )
        if found := self.take(rf"(?:{every}|\bon )(?:(week|work) ?days?|weekends?)\b|\b(week)days\b"):
            return f"FREQ=WEEKLY;BYDAY={','.join(_DAYS[:5] if found[1] or found[2] else _DAYS[5:])}"
        if found := self.take(rf"(?:{every}(other |second )?|\b(?=[a-z]+days\b))({_DAY_LIST})"):
            return f"FREQ=WEEKLY;{'INTERVAL=2;' * bool(found[1])}BYDAY={_weekdays(found[2])}"
        if self.take(rf"{every}(?=morning|afternoon|evening|night)"):
            return "FREQ=DAILY"
        found = self.take(rf"{every}(?:({_COUNT}) ?)??({_UNIT})") or self.take(
            rf"(?<!the )(?<!my )\b()({'|'.join(_ADVERBS)})\b"
        )
        if not found:
            return ""
        count, unit = _number(found[1]), _ADVERBS.get(found[2], found[2])
        if unit[0] == "h" and count % 1:
            count, unit = count * 60, "m"
        is_month = unit.startswith("month")
        if count < 1 or unit[0] == "s" or (unit[0] == "m" and not is_month and count * 60 < _LEAST_SECONDS):
            raise CoterieError(f"A reminder can repeat every {_LEAST_SECONDS // 60} minutes at most.")
        rule = f"FREQ={'MONTHLY' if is_month else _FREQUENCIES[unit[0]]};INTERVAL={int(count) * (1 + (unit[0] == 'f'))}"
        if unit[0] in "wf" and (days := self.take(rf"\bon ({_DAY_LIST})")):
            rule += f";BYDAY={_weekdays(days[1])}"
        if is_month and (day := self.take(r"\bthe ([12]?[1-9]|[123]0|31)(?:st|nd|rd|th)\b(?: of)?")):
            rule += f";BYMONTHDAY={day[1]}"
        return rule

    def until(self) -> str:
        if found := self.take(rf"\bfor (?:the next )?({_COUNT}) (days?|weeks?)\b"):
            return f";UNTIL={self.now + timedelta(seconds=_number(found[1]) * _SECONDS[found[2][0]]):%Y%m%dT%H%M%S}"
        for start, end, readings in day_phrases(self.rest, self.now.date()):
            if lead := re.search(r"(?i)\b(?:until|till|through) $", self.rest[:start]):
                self._drop(lead.start(), end)
                return f";UNTIL={self._coming([one.last for one in readings])[0]:%Y%m%d}T235959"
        return ""

    def delay(self) -> timedelta | relativedelta | None:
        """A timedelta is time that passes. Days and months go by the calendar."""
        one = rf"{_COUNT} ?{_UNIT}"
        span = rf"((?:{one}(?:,? and | ?)(?=\d|\w+ {_UNIT}))*{one}(?: and a half)?)"
        if not (
            found := self.take(rf"\b(?:in|after) {span}|\b{span} from now\b|^\s*(?:for )?(?=\d){span}|\bfor {span}$")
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
        """The likelier first: "at 9" is in the morning, unless that is over."""
        half = r"(?: ?(?P<half>[ap])\.?m\b\.?)"
        hour = rf"(?P<hour>[0-2]?\d|{_SPELT.replace(' ', '|')})"
        found = (
            self.take(rf"\b(?P<part>half|quarter) (?P<way>past|to) {hour}\b{half}?")
            or self.take(rf"\b(?:at|around|by) {hour}(?:[:.h](?P<minute>\d\d))?(?:{half}| o['’]?clock|\b(?![-/]\d))")
            or self.take(rf"(?<![\w.:]){hour}(?:[:.](?P<minute>\d\d))?(?:{half}| o['’]?clock)")
            or self.take(rf"(?<![\d:]){hour}:(?P<minute>\d\d)(?::\d\d)?\b")
        )
        is_tonight = bool(re.search(r"(?i)\btonight\b", self.rest))
        self.rest = re.sub(r"(?i)\bthis (?=morning|afternoon|evening)", "today ", self.rest)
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
            options = [hours % 12 + 12 * (is_late and not (usual == 20 and hours % 12 < 5))]
        else:
            is_exact = hours >= 12 or named["hour"].startswith("0")
            options = [hours] if is_exact else [hours + 12] if hours < 6 else [hours, hours + 12]
        minutes += {"half": 30, "quarter": 15}.get(named.get("part") or "", 0) * (-1 if named.get("way") == "to" else 1)
        return [time(*divmod((one * 60 + minutes) % 1440, 60)) for one in options]

    def _coming(self, days: list[date]) -> list[date]:
        return [day for day in days if day >= self.now.date()] or [days[-1] + relativedelta(years=1)]

    def days(self) -> list[date]:
        """The readings that are not over, the earlier first."""
        today = self.now.date()
        self.rest = re.sub(r"(?i)^\s*(mon|tues?|wed|thur?s?|fri|sat)\b", r"this \1", self.rest)
        if re.search(r"\b\d\d?/\d\d?\b", self.rest[:30]) and not day_phrases(self.rest, today):
            raise CoterieError("That date can be read in two ways. Write its month as a word.")
        for start, end, readings in day_phrases(self.rest, today)[:1]:
            words, days = self.rest[start:end].lower(), [one.first for one in readings]
            self._drop(start, end)
            if re.search(r"[a-z]day$", words) and words not in ("today", "yesterday"):
                return [days[-1], days[-1] + timedelta(7)]
            if re.search(r"\d{4}|^\D*$", words):  # no other year is meant
                return [max(days[-1], today)] if readings[-1].last >= today else days
            return [*self._coming(days), days[-1] + relativedelta(years=1)]
        if found := re.search(
            r"(?i)\b\d\d?(?:st|nd|rd|th)? (?:of )?(?:feb|apr|jun|sep|nov)[a-z]*|\bfeb\w* \d\d", self.rest
        ):
            raise CoterieError(f"There is no {found[0]} this year. Give its year, or another day.")
        return []


def read_when(text: str, now: datetime) -> tuple[Schedule, str]:
    """Also gives the text without its words of time. `now` is in the person's zone."""
    assert now.tzinfo
    with suppress(ValueError):
        exact = datetime.fromisoformat(text.strip())
        if ":" in text:
            return _checked(Schedule(wall(exact.astimezone(now.tzinfo) if exact.tzinfo else exact)), now), ""
    if zone := re.search(r"\b(?:UTC|GMT|[ECMP][SD]?T|CES?T|BST|IST|JST|AES?T)\b", text):
        raise CoterieError(f"Times are read in your own zone, which is {now.tzinfo}. Leave out {zone[0]}.")
    reading = _Reading(text, now)
    try:
        schedule = _schedule(reading, now)
    except (OverflowError, ValueError):
        raise CoterieError("That is too far ahead.") from None
    return _checked(schedule, now), " ".join(reading.rest.split())


def _schedule(reading: _Reading, now: datetime) -> Schedule:
    rule = reading.rule()
    rule += reading.until() if rule else ""
    if isinstance(delay := reading.delay(), timedelta) and not rule:
        return Schedule(wall(now.astimezone(UTC) + delay), "UTC")
    times, here = reading.clock(), wall(now)
    days = [(here + delay).date()] if delay else reading.days()
    if short := re.match(r"FREQ=(MINUTELY|HOURLY);INTERVAL=(\d+)", rule):
        if not (times or days):
            step = timedelta(minutes=int(short[2]) * (60 if short[1] == "HOURLY" else 1))
            return Schedule(here + (delay or step), None, rule)
    elif not (times or days or rule):
        raise CoterieError(f"There is no time in that. {_EXAMPLES}")
    if not times:
        times = [here.time().replace(second=0)] if delay else [time(9), *[time(15), time(20)] * (days == [here.date()])]
    if rule and not short:
        return Schedule(datetime.combine(next(iter(days), here.date()), times[0]), None, rule)
    # Only today is "at 9" the evening, once the morning is over.
    times = times[:1] if days[1:] else times
    moments = [datetime.combine(day, one) for day in days or [here.date(), here.date() + timedelta(1)] for one in times]
    return Schedule(next((one for one in moments if one > here), moments[0]), None, rule)


def _checked(schedule: Schedule, now: datetime) -> Schedule:
    assert now.tzinfo
    if schedule.start.year > now.year + 100:
        raise CoterieError("That is too far ahead.")
    if schedule.start.year < now.year or schedule.rings_after(now.tzinfo, now.timestamp() - 1) is None:
        raise CoterieError(f"That time is over. It is {now:%H:%M} now ({now.tzinfo}).")
    return schedule
