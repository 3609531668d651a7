"""Per-person rate limits."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from engine.work.clock import Clock


@dataclass(frozen=True)
class RateLimited:
    """A refused request, with the number of seconds until the next is allowed."""

    seconds: int
    first: bool
    """True for the first refusal in a row. Only that one gets a notice, or a flood would be answered with a flood."""


class RateLimiter:
    """Limits how many requests each person may make in sliding windows of time."""

    def __init__(self, clock: Clock, limits: Callable[[], Mapping[int, int]]) -> None:
        """`limits` returns each window's length in seconds, with the most requests allowed in it. 0 means no limit."""
        self._clock = clock
        self._limits = limits
        self._times: dict[int, deque[float]] = {}
        self._warned: set[int] = set()

    def take(self, person_id: int) -> RateLimited | None:
        """Count a request and return None, or return a `RateLimited` if the person is over a limit."""
        limits, now = {span: most for span, most in self._limits().items() if most}, self._clock()
        times = self._times[person_id] = deque(self._times.get(person_id, ()), max(limits.values(), default=0))
        wait = max((times[-most] + span - now for span, most in limits.items() if len(times) >= most), default=0)
        if wait > 0:
            first = person_id not in self._warned
            self._warned.add(person_id)
            return RateLimited(math.ceil(wait), first)
        times.append(now)
        self._warned.discard(person_id)
        return None
