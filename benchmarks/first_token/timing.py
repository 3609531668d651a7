"""One timed reply, and the figures of many."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median


@dataclass
class Timing:
    start: float = field(default_factory=time.perf_counter)
    tokens: list[float] = field(default_factory=list)
    """When each arrived."""
    read: int = 0
    """Prompt tokens that were not cached."""

    def tick(self) -> None:
        self.tokens.append(time.perf_counter())

    @property
    def wait(self) -> float:
        return self.tokens[0] - self.start


def median_wait(timings: Sequence[Timing]) -> float:
    return median(timing.wait for timing in timings)


def mean_read(timings: Sequence[Timing]) -> float:
    return fmean(timing.read for timing in timings)


def writing_speed(timings: Sequence[Timing]) -> float:
    return sum(len(t.tokens) - 1 for t in timings) / sum(t.tokens[-1] - t.tokens[0] for t in timings)


def raw_speeds(timing: Timing) -> str:
    return f"{timing.read / timing.wait:.0f} read, {writing_speed([timing]):.1f} written"
