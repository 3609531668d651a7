"""Turn the words for a time into a schedule that can still ring."""

from contextlib import suppress
from datetime import datetime
from functools import partial

from config.errors import CoterieError
from engine.language.en.reminder_requests import split_request
from engine.language.en.schedules import parse_timing
from engine.tools.builtin.reminders.schedule import Schedule, wall


def read_when(text: str, now: datetime) -> Schedule:
    """Parse a time in ISO 8601 or in English, or raise `CoterieError`. `now` is in the person's zone."""
    with suppress(ValueError):
        exact = datetime.fromisoformat(text.strip())
        if ":" in text:
            return _checked(Schedule(wall(exact.astimezone(now.tzinfo) if exact.tzinfo else exact)), now)
    return _checked(Schedule(*parse_timing(text, now)), now)


def find_when(text: str, now: datetime, hint: str = "") -> tuple[Schedule, str]:
    """Return the schedule in a request, and the rest of the request. The phrase that contains `hint` is preferred."""
    return split_request(text, partial(read_when, now=now), hint)


def _checked(schedule: Schedule, now: datetime) -> Schedule:
    assert now.tzinfo
    if schedule.start.year > now.year + 100:
        raise CoterieError("That is too far ahead.")
    if schedule.start.year < now.year or schedule.rings_after(now.tzinfo, now.timestamp() - 1) is None:
        raise CoterieError(f"That time is over. It is {now:%H:%M} now ({now.tzinfo}).")
    return schedule
