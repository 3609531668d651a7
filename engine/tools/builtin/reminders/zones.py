"""Finding the time zone that a calendar file means by each of its zone names."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from config.errors import CoterieError
from config.fields import zone_names

_ABBREVIATIONS = {
    "America/Los_Angeles": "PST PDT PT Pacific Pacific_Time",
    "America/Denver": "MDT MT Mountain_Time",
    "America/Chicago": "CDT CT Central_Time",
    "America/New_York": "EST EDT ET Eastern Eastern_Time",
    "Europe/Paris": "CEST",
    "Asia/Tokyo": "JST",
    "UTC": "Z",
}
"""People write these for a region's clock all year. CST, IST and BST are left out: each names several regions."""
_OFFSET = re.compile(r"(?i)\(?(?:UTC|GMT)? ?([+-])(\d\d?)(?::?(\d\d))?\)?")


@cache
def _known_names() -> dict[str, str]:
    """Return the IANA zone for each name that needs no definition, by the name as `_folded` writes it."""
    from icalendar.timezone.windows_to_olson import WINDOWS_TO_OLSON

    names = {name: name for name in zone_names() - {"MST", "localtime"}}  # MST is Arizona, or Denver in winter
    names |= {short: name for name, shorts in _ABBREVIATIONS.items() for short in shorts.split()}
    return {_folded(written): name for written, name in (WINDOWS_TO_OLSON | names).items()}


def _folded(name: str) -> str:
    return name.strip(' "/').casefold().replace(" ", "_")


class Zones:
    """The zones of one calendar. icalendar's own lookup is not used, as it shares definitions between all files."""

    def __init__(self, calendar: Any, now: datetime) -> None:
        self._defined: Mapping[str, Any] = {str(one.get("TZID")): one for one in calendar.walk("VTIMEZONE")}
        self._now = now
        self._found: dict[str, tzinfo] = {}
        self.default = str(calendar.get("X-WR-TIMEZONE", "")).strip()
        """The name of the zone of times that state none. Google and Apple write it."""

    def named(self, name: str) -> tzinfo:
        """Return a `ZoneInfo` wherever one keeps the same time. Raise `CoterieError` if the name tells no zone."""
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def _find(self, name: str) -> tzinfo:
        # Some programs put a prefix before the IANA name, as in /mozilla.org/20050126_1/Europe/Berlin.
        parts = _folded(name).split("/")
        known = next(filter(None, (_known_names().get("/".join(parts[n:])) for n in range(len(parts)))), None)
        # An IANA name outranks a definition, which may be years old. Any other name means what the file says.
        if name in self._defined and not (known and "/" in name):
            return self._alike(self._defined[name].to_tz(lookup_tzid=False))
        if offset := _OFFSET.fullmatch(name.strip()):  # before the IANA names, where GMT+0 and the like are inverted
            hours, minutes = (int(f"{offset[1]}{number or 0}") for number in offset.group(2, 3))
            return self._alike(timezone(timedelta(hours=hours, minutes=minutes)))
        if not known:
            raise CoterieError(f'its time zone "{name[:40]}" is unknown or ambiguous')
        return ZoneInfo(known)

    def _alike(self, given: tzinfo) -> tzinfo:
        """Return an IANA zone that has the same offsets for the coming year, as a reminder stores only a name."""
        days = [self._now + timedelta(days=number) for number in range(366)]
        offsets = [day.astimezone(given).utcoffset() for day in days]
        # A fixed offset comes first, since no government changes it.
        for name in sorted({*_known_names().values()}, key=lambda name: (not name.startswith("Etc/"), name)):
            zone = ZoneInfo(name)
            if all(day.astimezone(zone).utcoffset() == own for day, own in zip(days, offsets, strict=True)):
                return zone
        return given
