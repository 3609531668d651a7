"""Checking a calendar's repeat rule (RRULE), and putting it in the form that a schedule stores."""

from datetime import MAXYEAR, datetime, timedelta
from itertools import islice, pairwise

from dateutil.rrule import rrulestr

from config.errors import CoterieError

_LEAST_GAP = timedelta(minutes=5)
_SAMPLED_TIMES = 30
_CYCLE_YEARS = 400
"""After this many years, the Gregorian calendar repeats exactly."""


def rule_parts(rule: str) -> dict[str, str]:
    """Return the parts of a rule by name, without those that change nothing. Exchange writes spaces in its lists."""
    parts = dict(part.split("=") for part in "".join(rule.upper().split()).split(";") if part)
    if parts.pop("RSCALE", "GREGORIAN") != "GREGORIAN" or parts.pop("SKIP", "OMIT") != "OMIT":
        raise CoterieError("it repeats by another calendar, or moves days that a month lacks")
    return {name: value for name, value in parts.items() if value and not name.startswith("X-")}


def rule_text(parts: dict[str, str]) -> str:
    """Join a rule's parts into the text of an RRULE."""
    return ";".join(f"{name}={value}" for name, value in parts.items())


def check_rule(parts: dict[str, str], start: datetime) -> None:
    """Raise `CoterieError` for a rule that would ring all day, or take minutes to show that it never does."""
    too_often = CoterieError("it repeats more often than every 5 minutes")
    if parts["FREQ"] == "SECONDLY":
        raise too_often
    if int(parts.get("INTERVAL", 1)) < 1 or ("BYSETPOS" in parts and parts["FREQ"] in ("HOURLY", "MINUTELY")):
        raise CoterieError("its repeat rule is not valid")
    # dateutil seeks the next time until the year 9999, so the rule is tried in the last cycle before that.
    late = start.replace(year=start.year + (MAXYEAR - 30 - start.year) // _CYCLE_YEARS * _CYCLE_YEARS)
    endless = {name: value for name, value in parts.items() if name not in ("COUNT", "UNTIL")}
    times = list(islice(rrulestr(rule_text(endless), dtstart=late), _SAMPLED_TIMES))
    if not times:
        raise CoterieError("its repeat rule fits no day")
    if any(later - earlier < _LEAST_GAP for earlier, later in pairwise(times)):
        raise too_often
