"""When something comes round. It goes by the wall clock, so "at 9" stays at 9 when the clocks change."""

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
    start: datetime
    """With no zone."""
    zone: str | None = None
    """None: the person's own."""
    rule: str = ""
    """An RRULE, whose UNTIL is on the same clock."""
    skipped: tuple[str, ...] = ()
    lead: float = 0

    def times(self, own: tzinfo, after: float) -> Iterator[datetime]:
        """Of the thing itself. A time that the clocks jump over comes an hour later, and a doubled one comes once."""
        zone = ZoneInfo(self.zone) if self.zone else own
        for time in rrulestr(self.rule, dtstart=self.start) if self.rule else [self.start]:
            if (moment := time.replace(tzinfo=zone).timestamp()) > after and time.isoformat() not in self.skipped:
                yield datetime.fromtimestamp(moment, own)

    def rings_after(self, own: tzinfo, after: float) -> float | None:
        return next((time.timestamp() - self.lead for time in self.times(own, after + self.lead)), None)

    @property
    def repeats(self) -> str:
        """As in ", every 2 weeks (MO, TH)"."""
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
    return moment.replace(tzinfo=None, microsecond=0, fold=0)


def spoken(moment: datetime, now: datetime) -> str:
    year = f" {moment.year}" * (moment.year != now.year)
    return f"{moment:%A} {moment.day} {moment:%B}{year} at {moment:%H:%M %Z}"
