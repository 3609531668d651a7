"""Writing reminders as an iCalendar file."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from engine.tools.builtin.reminders.schedule import Schedule
from engine.tools.builtin.reminders.store import Reminder


def write_calendar(reminders: Sequence[Reminder], now: datetime) -> bytes:
    """Return an iCalendar file with an event and an alarm for each reminder."""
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
    """Return the UID under which a reminder is exported."""
    return f"m{reminder.id}-{reminder.person_id}@coterie"
