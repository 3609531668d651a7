"""Progress reports from long-running work."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One report of how far a task has got."""

    task: str
    done: int = 0
    total: int = 0
    """The amount to be done. If it is 0, there is nothing to count, and `task` is only a status message."""
    unit: str = ""


Report = Callable[[Progress], None]


def ignore_progress(progress: Progress) -> None:
    """Ignore a progress report. This is the `Report` for work that nobody is watching."""


def size(count: int) -> str:
    """Format a number of bytes as MB or GB."""
    return f"{count / 1e9:.1f} GB" if count >= 999e6 else f"{max(count / 1e6, 0.1) if count else 0:.3g} MB"
