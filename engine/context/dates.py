"""Formats dates and durations for prompts and notices."""

from datetime import datetime

_UNITS = (("year", 365 * 86400), ("month", 30 * 86400), ("week", 7 * 86400), ("day", 86400), ("hour", 3600))


def day(moment: datetime) -> str:
    """Return the date with its weekday, as in "Monday 3 March 2025"."""
    return f"{moment:%A} {moment.day} {moment:%B %Y}"


def short_day(moment: datetime) -> str:
    """Return the date without its weekday, as in "3 March 2025"."""
    return f"{moment.day} {moment:%B %Y}"


def duration(seconds: float) -> str:
    """Return a rounded duration in words, as in "3 days"."""
    for unit, length in _UNITS:
        if seconds >= 2 * length:
            return f"{round(seconds / length)} {unit}s"
    return f"{round(seconds / 60)} minutes" if seconds >= 120 else f"{max(round(seconds), 2)} seconds"
