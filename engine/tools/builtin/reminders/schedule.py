"""When a reminder is due. Schedules follow the wall clock, so "at 9" stays at 9 when the clocks change."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from dateutil.rrule import rrulestr

_UNITS = {
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}


@dataclass(frozen=True)
class Schedule:
    """The time of an event, how it repeats, and how many seconds early (`lead`) its reminder rings."""

    start: datetime
    """The first time, on the wall clock and with no zone."""
    zone: str | None = None
    """The name of the time zone, or None for the person's own."""
    rule: str = ""
    """An RRULE, whose UNTIL is on the same clock."""
    skipped: tuple[str, ...] = ()
    lead: float = 0

    def times(self, own: tzinfo, after: float) -> Iterator[datetime]:
        """Yield the event's times after `after`, in the person's zone `own`, without subtracting `lead`.

        A time that the clocks skip comes an hour later, and one that they repeat comes once.
        """
        zone = ZoneInfo(self.zone) if self.zone else own
        for time in rrulestr(self.rule, dtstart=self.start) if self.rule else [self.start]:
            if (moment := time.replace(tzinfo=zone).timestamp()) > after and time.isoformat() not in self.skipped:
                yield datetime.fromtimestamp(moment, own)

    def rings_after(self, own: tzinfo, after: float) -> float | None:
        """Return the timestamp at which the reminder next rings after `after`, or None if it never does."""
        return next((time.timestamp() - self.lead for time in self.times(own, after + self.lead)), None)

    @property
    def repeats(self) -> str:
        """A phrase such as ", every 2 weeks (MO, TH)", or an empty string if there is no repeat."""
        if not self.rule:
            return ""
        parts = dict(part.split("=") for part in self.rule.split(";"))
        count, unit = parts.get("INTERVAL", "1"), _UNITS[parts["FREQ"]]
        days = f" ({parts['BYDAY'].replace(',', ', ')})" if "BYDAY" in parts else ""
        until = "".join(f" until {parts[key][:4]}-{parts[key][4:6]}-{parts[key][6:8]}" for key in {"UNTIL"} & {*parts})
        a_day = (parts.get("BYHOUR", "").count(",") + 1) * (parts.get("BYMINUTE", "").count(",") + 1)
        often = f", {a_day} times a day" * (a_day > 1 and unit not in ("minute", "hour"))
        return f", every {unit if count == '1' else f'{count} {unit}s'}{days}{often}{until}"


def wall(moment: datetime) -> datetime:
    """Return the wall-clock time of a moment, with no zone and no microseconds."""
    return moment.replace(tzinfo=None, microsecond=0, fold=0)


def spoken(moment: datetime, now: datetime) -> str:
    """Format a moment for people, as in "Friday 3 May at 18:30 CEST", with the year if it is not this one."""
    year = f" {moment.year}" * (moment.year != now.year)
    return f"{moment:%A} {moment.day} {moment:%B}{year} at {moment:%H:%M %Z}"
