"""Reading and writing iCalendar."""

import re
import time as timer
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from config.errors import CoterieError
from engine.memory.documents.formats.decoding import decoded
from engine.tools.reminders.schedule import Schedule, wall
from engine.tools.reminders.store import TEXT_CHARACTERS, Reminder

FILE_BYTES = 5 * 10**6
_SECONDS = 20
_ALL_DAY = time(9)


@dataclass(frozen=True)
class Event:
    uid: str
    text: str
    schedule: Schedule
    due: float


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (value is not None)


def _on_clock(moment: date, zone: tzinfo, at: time) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, at)
    return wall(moment.astimezone(zone) if moment.tzinfo else moment)


def _rule(component: Any, zone: tzinfo, is_all_day: bool) -> str:
    if not (rule := component.get("RRULE")):
        return ""
    parts = dict(part.split("=") for part in rule.to_ical().decode().upper().split(";"))
    # Rules that would ring all day, or take minutes to show that they never ring.
    is_short = parts["FREQ"] not in ("MONTHLY", "YEARLY")
    has_odd_parts = {"BYHOUR", "BYMINUTE", "BYSECOND", *(("BYMONTHDAY", "BYSETPOS", "BYYEARDAY") * is_short)} & {*parts}
    is_too_often = parts["FREQ"] == "SECONDLY" or (parts["FREQ"] == "MINUTELY" and int(parts.get("INTERVAL", 1)) < 5)
    if has_odd_parts or is_too_often or int(parts.get("INTERVAL", 1)) < 1:
        raise ValueError
    if "UNTIL" in parts:
        last = until.date() if isinstance(until := rule["UNTIL"][0], datetime) and is_all_day else until
        parts["UNTIL"] = f"{_on_clock(last, zone, time(23, 59, 59)):%Y%m%dT%H%M%S}"
    return ";".join(f"{key}={value}" for key, value in parts.items())


def _zone_name(given: tzinfo | None, now: datetime, known: dict[str, str | None]) -> str | None:
    """Outlook defines zones in the file, under names of its own. One that keeps the same time stands in."""
    if given and str(given) not in known:
        weeks = [now + timedelta(weeks=number) for number in range(53)]
        offsets = [one.astimezone(given).utcoffset() for one in weeks]
        alike = (
            name
            for name in sorted(filter(None, known.values()))
            if all(one.astimezone(ZoneInfo(name)).utcoffset() == own for one, own in zip(weeks, offsets, strict=True))
        )
        known[str(given)] = next(alike, None)
    return known[str(given)] if given else None


def _lead(component: Any, start: date, first: datetime) -> float:
    """By its last alarm. A whole day's alarms count from its midnight."""
    begins, rings = first if isinstance(start, datetime) else datetime.combine(start, time(), first.tzinfo), []
    for trigger in (alarm["TRIGGER"] for alarm in component.walk("VALARM") if "TRIGGER" in alarm):
        if isinstance(trigger.dt, timedelta):
            rings.append(
                begins + trigger.dt + (component.duration if trigger.params.get("RELATED") == "END" else timedelta())
            )
        elif trigger.dt.year >= first.year - 1:  # Apple writes one in 1976 for none
            rings.append(trigger.dt.astimezone(first.tzinfo))
    return max((first - max(rings, default=first)).total_seconds(), 0)


def _schedules(component: Any, moved: Sequence[date], now: datetime, zones: dict[str, str | None]) -> list[Schedule]:
    start = (component.get("DUE") or component["DTSTART"]).dt
    name = _zone_name(getattr(start, "tzinfo", None), now, zones)
    zone, is_all_day = ZoneInfo(name) if name else now.tzinfo or UTC, not isinstance(start, datetime)
    first = _on_clock(start, zone, _ALL_DAY)
    lead = _lead(component, start, first.replace(tzinfo=zone))

    def on_clock(moment: date) -> datetime:
        return _on_clock(moment.date() if is_all_day and isinstance(moment, datetime) else moment, zone, first.time())

    def dates(key: str) -> list[date]:
        return [one.dt for line in _listed(component.get(key)) for one in line.dts]

    skipped = tuple(on_clock(one).isoformat() for one in (*dates("EXDATE"), *moved))
    others = [Schedule(on_clock(one), name, "", skipped, lead) for one in dates("RDATE")]
    return [Schedule(first, name, _rule(component, zone, is_all_day), skipped, lead), *others]


def read_calendar(data: bytes, now: datetime) -> tuple[list[Event], list[str], set[str]]:
    """The coming events, soonest first; the names of those that cannot be read; and the ids of all that can."""
    import icalendar

    assert now.tzinfo
    if len(data) > FILE_BYTES:
        raise CoterieError(f"A calendar can have {FILE_BYTES // 10**6} MB.")
    try:
        text = re.sub(r"(?m)[ \t]+$(?!\n[ \t])", "", decoded(data))
        # As bytes: given text, the library would take one line for the path of a file.
        calendars = icalendar.Calendar.from_ical(text.encode(), multiple=True)
        components = [one for calendar in calendars for one in calendar.walk() if one.name in ("VEVENT", "VTODO")]
    except Exception:  # a broken file brings out any
        calendars = []
    if not calendars:
        raise CoterieError("That is no iCalendar (.ics) file, or it is cut off.")
    events, unread, uids, moved = [], [], set(), dict[str, list[date]]()
    zones: dict[str, str | None] = {name: name for name in available_timezones()}
    deadline = timer.monotonic() + _SECONDS
    for one in sorted(components, key=lambda one: "RECURRENCE-ID" not in one):
        uid, place = str(one.get("UID", "")), f" ({one['LOCATION']})" if one.get("LOCATION") else ""
        text = " ".join(f"{one.get('SUMMARY') or 'An event'}{place}".split())[:TEXT_CHARACTERS]
        if timer.monotonic() > deadline:
            raise CoterieError("That calendar takes too long to work out. Export fewer events.")
        try:
            if is_exception := "RECURRENCE-ID" in one:
                if one["RECURRENCE-ID"].params.get("RANGE"):
                    unread.append(f"the later times of {text}")
                moved.setdefault(uid, []).append(one["RECURRENCE-ID"].dt)
            is_off = str(one.get("STATUS")).upper() in ("CANCELLED", "COMPLETED")
            is_undated = one.name == "VTODO" and not {"DTSTART", "DUE"} & {*one}
            others = () if is_exception else moved.get(uid, ())
            for schedule in [] if is_off or is_undated else _schedules(one, others, now, zones):
                if coming := next(schedule.times(now.tzinfo, now.timestamp()), None):
                    events.append(Event(uid, text, schedule, max(coming.timestamp() - schedule.lead, now.timestamp())))
            uids.add(uid)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            unread.append(text)
    return sorted(events, key=lambda event: event.due), unread, uids - {""}


def write_calendar(reminders: Sequence[Reminder], now: datetime) -> bytes:
    import icalendar

    calendar = icalendar.Calendar({"VERSION": "2.0", "PRODID": "-//Coterie//Reminders//EN"})
    for one in reminders:
        schedule, event, alarm = one.schedule, icalendar.Event(), icalendar.Alarm({"ACTION": "DISPLAY"})
        zone = ZoneInfo(schedule.zone) if schedule.zone else now.tzinfo
        event.add("uid", own_uid(one))
        event.add("dtstamp", now.astimezone(UTC))
        event.add("summary", one.text)
        # Other programs count the start as a first time, whether or not the rule gives it.
        first = next(Schedule(schedule.start, None, schedule.rule).times(zone or UTC, -1e12))
        event.add("dtstart", first)
        if schedule.rule:
            rule = icalendar.vRecur.from_ical(schedule.rule)
            if "UNTIL" in rule:
                rule["UNTIL"] = [rule["UNTIL"][0].replace(tzinfo=zone).astimezone(UTC)]
            event.add("rrule", rule)
        for skipped in schedule.skipped:
            event.add("exdate", datetime.fromisoformat(skipped).replace(tzinfo=zone))
        alarm.add("description", one.text)
        alarm.add("trigger", timedelta(seconds=-schedule.lead))
        event.add_component(alarm)
        calendar.add_component(event)
    calendar.add_missing_timezones()
    return bytes(calendar.to_ical())


def own_uid(reminder: Reminder) -> str:
    return f"m{reminder.id}-{reminder.person_id}@coterie"
