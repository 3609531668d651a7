"""Hints that a message tells what became of a planned event."""

import re

_CALLED_OFF = re.compile(r"(?i)\b(?:cancell?ed|postponed|rescheduled|moved to|called off|pushed back)\b")
_REPORTS = re.compile(
    r"(?i)\b(?:(?:it|that) went|just got back|nailed it|i (?:passed|failed)|(?:got|offered me) the job)\b"
)


def calls_off(text: str) -> bool:
    """Return True if the text says that something was cancelled or moved."""
    return bool(_CALLED_OFF.search(text))


def reports_outcome(text: str) -> bool:
    """Return True if the text tells how something went."""
    return bool(_REPORTS.search(text))
