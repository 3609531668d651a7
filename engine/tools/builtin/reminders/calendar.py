"""Reading the events of an iCalendar file."""

import re
import time as timer
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

from config.errors import CoterieError
from config.text import decode_with_notice
from engine.tools.builtin.reminders.rules import check_rule, rule_parts, rule_text
from engine.tools.builtin.reminders.schedule import Schedule, wall
from engine.tools.builtin.reminders.store import TEXT_CHARACTERS
from engine.tools.builtin.reminders.zones import Zones

FILE_BYTES = 5 * 10**6
_SECONDS = 20
_ALL_DAY = time(9)


@dataclass(frozen=True)
class Event:
    """An upcoming calendar event, with the time at which its reminder is next due."""

    uid: str
    text: str
    schedule: Schedule
    due: float


@dataclass
class Calendar:
    """What a calendar file holds. An event's key is its UID, or its text if it has none."""

    name: str
    is_invitation: bool
    """True if the file describes only some events, such as a changed meeting, and is not a whole calendar."""
    notice: str
    events: list[Event] = field(default_factory=list)
    """The upcoming events, soonest first."""
    unread: list[str] = field(default_factory=list)
    """The events that cannot be read, each with the cause."""
    keys: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    """The keys of the events that can be read, past ones too."""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (value is not None)


def _on_clock(moment: date, zone: tzinfo, at: time) -> datetime:
    """Return a moment as a wall-clock time in `zone`. A date with no time gets the time `at`."""
    if not isinstance(moment, datetime):
        return datetime.combine(moment, at)
    return wall(moment.astimezone(zone) if moment.tzinfo else moment)


def _rule(rule: Any, first: datetime, zone: tzinfo, is_all_day: bool) -> str:
    import icalendar

    parts = rule_parts(rule if isinstance(rule, str) else rule.to_ical().decode())
    check_rule(parts, first)
    if "UNTIL" in parts:
        until = icalendar.vDDDTypes.from_ical(parts["UNTIL"])
        last = until.date() if isinstance(until, datetime) and is_all_day else until
        parts["UNTIL"] = f"{_on_clock(last, zone, time(23, 59, 59)):%Y%m%dT%H%M%S}"
    return rule_text(parts)


def _place_in_zones(component: Any, zones: Zones) -> None:
    """Give each of an event's times the zone that this file means, in place of the one that icalendar chose."""
    for key in ("DTSTART", "DUE", "RECURRENCE-ID", "EXDATE", "RDATE"):
        _place_property(component, key, zones)
    with suppress(CoterieError, ValueError):  # only an alarm that counts from the end needs it
        _place_property(component, "DTEND", zones)


def _place_property(component: Any, key: str, zones: Zones) -> None:
    for line in _listed(component.get(key)):
        for value in line.dts if key in ("EXDATE", "RDATE") else [line]:
            moment = value.dt[0] if isinstance(value.dt, tuple) else value.dt  # of a period, its start
            name = line.params.get("TZID") or zones.default
            if isinstance(moment, datetime) and line.params.get("VALUE") == "DATE":
                moment = moment.date()
            elif isinstance(moment, datetime) and name and str(moment.tzinfo) != "UTC":
                moment = moment.replace(tzinfo=zones.named(name))
            value.dt = moment


def _repeating_zone(component: Any, start: date, zones: Zones) -> tzinfo | None:
    """Return the zone on whose clock an event repeats, or None for that of whoever imports it."""
    zone, rules = getattr(start, "tzinfo", None), _listed(component.get("RRULE"))
    if not isinstance(start, datetime) or zone is None:
        return None
    # Google writes some times in UTC, and repeats them in the calendar's own zone.
    if str(zone) == "UTC" and rules and not component.get("DTSTART", component.get("DUE")).params.get("TZID"):
        with suppress(CoterieError):
            local = zones.named(zones.default)
            is_same_day = start.astimezone(local).date() == start.date()
            if isinstance(local, ZoneInfo) and is_same_day and not any("BYHOUR" in rule for rule in rules):
                return local
    if not isinstance(zone, ZoneInfo) and rules:
        raise CoterieError("it repeats in a time zone that is like no known one")
    return zone if isinstance(zone, ZoneInfo) else ZoneInfo("UTC")


def _lead(component: Any, start: date, first: datetime) -> float:
    """Return how many seconds before the event its last alarm rings. All-day alarms count from midnight."""
    begins, rings = first if isinstance(start, datetime) else datetime.combine(start, time(), first.tzinfo), []
    for trigger in (alarm["TRIGGER"] for alarm in component.walk("VALARM") if "TRIGGER" in alarm):
        if isinstance(trigger.dt, timedelta):
            rings.append(
                begins + trigger.dt + (component.duration if trigger.params.get("RELATED") == "END" else timedelta())
            )
        elif trigger.dt.year >= first.year - 1:  # Apple writes one in 1976 for none
            rings.append(trigger.dt.astimezone(first.tzinfo))
    return max((first - max(rings, default=first)).total_seconds(), 0)


def _schedules(component: Any, moved: Sequence[date], now: datetime, zones: Zones) -> list[Schedule]:
    """Return a schedule for each of an event's repeat rules and extra dates, skipping the `moved` times."""
    if "EXRULE" in component:
        raise CoterieError("it has an EXRULE, which iCalendar has dropped")
    start = (component.get("DUE") or component["DTSTART"]).dt
    own = _repeating_zone(component, start, zones)
    name, zone, is_all_day = str(own) if own else None, own or now.tzinfo or UTC, not isinstance(start, datetime)
    first = _on_clock(start, zone, _ALL_DAY)
    lead = _lead(component, start, first.replace(tzinfo=zone))
    rules = [_rule(rule, first, zone, is_all_day) for rule in _listed(component.get("RRULE")) if rule]

    def on_clock(moment: date) -> datetime:
        return _on_clock(moment.date() if is_all_day and isinstance(moment, datetime) else moment, zone, first.time())

    def dates(key: str) -> list[date]:
        return [one.dt for line in _listed(component.get(key)) for one in line.dts]

    def times_of(moment: date) -> Iterator[datetime]:
        """Yield the times that an exception stands for. A whole day stands for all that the rules give on it."""
        yield (exact := on_clock(moment))
        midnight = datetime.combine(exact, time())
        for rule in rules if is_all_day or not isinstance(moment, datetime) else ():
            if re.search("HOUR|MINUTE|SECOND", rule):
                yield from rrulestr(rule, dtstart=first).between(midnight, datetime.combine(exact, time.max), inc=True)

    skipped = tuple(one.isoformat() for moment in (*dates("EXDATE"), *moved) for one in times_of(moment))
    others = [Schedule(on_clock(one), name, "", skipped, lead) for one in dates("RDATE")]
    return [*(Schedule(first, name, rule, skipped, lead) for rule in rules or [""]), *others]


def _parse(data: bytes) -> tuple[list[Any], str]:
    """Return the calendars in a file, and the notice if its encoding is a guess."""
    import icalendar

    if len(data) > FILE_BYTES:
        raise CoterieError(f"A calendar can have {FILE_BYTES // 10**6} MB.")
    # A long line may be folded inside a character, and icalendar would decode it before it unfolds it. Each line end
    # that is taken out is put back after its line, so that a bad byte is still named by the right line.
    unfolded = re.sub(
        rb"(?m)^.*(?:\n[ \t].*)+",
        lambda line: re.sub(rb"\r?\n[ \t]", b"", line[0]) + b"\n" * line[0].count(b"\n"),
        data,
    )
    text, notice = decode_with_notice(data if b"\0" in data else unfolded)
    text = re.sub(r"(?m)[ \t]+$(?!\n[ \t])", "", text)
    # A zone's name needs quotes if it has a colon, as in GMT+01:00, and some programs leave them out.
    text = re.sub(r'(?im)^([\w-]+;TZID=)([^";\n]*:[^";\n]*)(:\d{8}T[\dT,]+)$', r'\1"\2"\3', text)
    try:
        # As bytes: given text, the library would take one line for the path of a file.
        calendars = icalendar.Calendar.from_ical(text.encode(), multiple=True)
    except Exception:  # a broken file can raise anything
        calendars = []
    if not calendars:
        raise CoterieError("That is no iCalendar (.ics) file, or it is cut off.")
    return calendars, notice


def read_calendar(data: bytes, now: datetime) -> Calendar:
    """Read an iCalendar file. `now` is in the zone of whoever imports it."""
    parts, notice = _parse(data)
    names = (parts[0].get(key) for key in ("X-WR-RELCALID", "X-WR-CALNAME", "NAME"))
    is_invitation = str(parts[0].get("METHOD", "PUBLISH")).upper() != "PUBLISH" or parts[0].name != "VCALENDAR"
    calendar = Calendar(str(next(filter(None, names), "")), is_invitation, notice)
    components = [
        (one, zones)
        for part in parts
        for zones in [Zones(part, now)]
        for one in part.walk()
        if one.name in ("VEVENT", "VTODO")
    ]
    moved, deadline = dict[str, list[date]](), timer.monotonic() + _SECONDS
    for one, zones in sorted(components, key=lambda entry: "RECURRENCE-ID" not in entry[0]):
        uid, place = str(one.get("UID", "")), f" ({one['LOCATION']})" if one.get("LOCATION") else ""
        text = " ".join(f"{one.get('SUMMARY') or 'An event'}{place}".split())[:TEXT_CHARACTERS]
        if timer.monotonic() > deadline:
            raise CoterieError("That calendar takes too long to work out. Export fewer events.")
        calendar.keys.add(uid or text)
        try:
            _place_in_zones(one, zones)
            if is_exception := "RECURRENCE-ID" in one:
                if one["RECURRENCE-ID"].params.get("RANGE"):
                    calendar.unread.append(f"the later times of {text}")
                moved.setdefault(uid, []).append(one["RECURRENCE-ID"].dt)
            calendar.events += _coming(one, uid, text, () if is_exception else moved.get(uid, ()), now, zones)
            calendar.read.add(uid or text)
        except CoterieError as error:
            calendar.unread.append(f"{text} ({error})")
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            calendar.unread.append(f"{text} (its time or repeat rule is missing or not valid)")
    calendar.events.sort(key=lambda event: event.due)
    return calendar


def _coming(component: Any, uid: str, text: str, moved: Sequence[date], now: datetime, zones: Zones) -> list[Event]:
    """Return an event for each of a component's schedules that has a time still to come."""
    assert now.tzinfo
    is_off = str(component.get("STATUS")).upper() in ("CANCELLED", "COMPLETED")
    is_undated = component.name == "VTODO" and not {"DTSTART", "DUE"} & {*component}
    return [
        Event(uid, text, schedule, max(coming.timestamp() - schedule.lead, now.timestamp()))
        for schedule in ([] if is_off or is_undated else _schedules(component, moved, now, zones))
        if (coming := next(schedule.times(now.tzinfo, now.timestamp()), None))
    ]
