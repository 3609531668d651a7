"""Timed model calls and turns, and the figures of many."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from engine.models.request import Role

Count = Callable[[str], int]


@dataclass
class Call:
    """One request to a model, and when its text came."""

    messages: list[tuple[Role, str]]
    opening: str
    key: str | None
    """The conversation that it continues, or None for a sub-context."""
    schema: str
    max_tokens: int | None
    sampling: dict[str, float]
    start: float
    first: float
    last: float
    text: str
    read: int
    """The prompt tokens that were not cached."""


@dataclass(frozen=True)
class Turn:
    """All the calls that one message, or one reflection, led to."""

    start: float
    end: float
    calls: list[Call]

    @property
    def awaited(self) -> list[Call]:
        """The calls up to the reply's own. A sub-context or a thought may come before it."""
        return self.calls[: 1 + max(number for number, call in enumerate(self.calls) if call.key)]

    @property
    def wait(self) -> float:
        return self.awaited[-1].first - self.start

    @property
    def read(self) -> int:
        return sum(call.read for call in self.awaited)


def replayed(ask: Callable[[Call], Call], turn: Turn) -> Turn:
    """Give a peer the calls that a person waited for in one of Coterie's turns."""
    start, calls = time.perf_counter(), [ask(call) for call in turn.awaited]
    return Turn(start, time.perf_counter(), calls)


def ninetieth(values: Sequence[float]) -> float:
    return float(np.percentile(values, 90))


def writing_speed(calls: Sequence[Call], count: Count) -> float:
    """Return the tokens written in a second, from each call's first text to its last."""
    timed = [call for call in calls if call.last > call.first]
    return sum(count(call.text) - 1 for call in timed) / sum(call.last - call.first for call in timed)
