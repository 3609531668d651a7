"""How long work reports on itself."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    task: str
    done: int = 0
    total: int = 0
    """0: there is nothing to count, and `task` is only a remark."""
    unit: str = ""


Report = Callable[[Progress], None]


def unheard(progress: Progress) -> None:
    """The `Report` for work that nobody is watching."""


def size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 999e6 else f"{max(count / 1e6, 0.1) if count else 0:.3g} MB"
