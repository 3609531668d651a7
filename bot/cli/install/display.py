"""One progress display, on standard error, for steps that run side by side."""

import os
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from engine.work.progress import Progress, size

_LEAST_SECONDS = 3
_LEAST_SHARE = 0.05
"""A speed that was measured over less of a step says little, unless that took long."""
_RECENT_SECONDS = 60
_LOG_SECONDS = 15
_BAR_WIDTH = 16


def say(text: str) -> None:
    """Print a line of progress to standard error."""
    print(f"[setup] {text}", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """Format a time such as "40 s" or "2 min 10 s"."""
    minutes, rest = divmod(max(round(seconds), 1), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


@dataclass
class _Step:
    progress: Progress
    began: float
    samples: deque[tuple[float, int]] = field(default_factory=deque)

    def note(self, progress: Progress, now: float) -> None:
        self.progress = progress
        if progress.total:
            self.samples.append((now, progress.done))
        while len(self.samples) > 2 and self.samples[1][0] < now - _RECENT_SECONDS:
            self.samples.popleft()

    def seconds_left(self, now: float) -> float | None:
        """Return the time left at the recent speed, in which nothing counts that an earlier run did."""
        since, start = self.samples[0] if self.samples else (now, 0)
        done, total, seconds = self.progress.done, self.progress.total, now - since
        is_telling = seconds >= (_LEAST_SECONDS if done - start >= total * _LEAST_SHARE else _RECENT_SECONDS / 2)
        return (total - done) * seconds / (done - start) if is_telling and start < done < total else None

    def describe(self, now: float, *, with_bar: bool) -> str:
        task, done, total = self.progress.task, self.progress.done, self.progress.total
        if not total:
            return f"{task}: {duration(now - self.began)} so far"
        bar = f"[{'#' * (_BAR_WIDTH * done // total):{_BAR_WIDTH}}] " if with_bar else ""
        amount = f", {size(done)}" if self.progress.unit == "B" and not with_bar else ""
        left = f", {duration(seconds)} left" if (seconds := self.seconds_left(now)) else ""
        return f"{bar}{task}: {100 * done // total}%{amount}{left}"


class Display:
    """Shows the step that each lane of work is at. A terminal is redrawn, and a log gets a line now and then."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.later = ""
        """Work that is known to follow, but has not begun and so cannot be timed."""
        self._clock = clock
        self._steps: dict[str, _Step] = {}
        self._lock = threading.RLock()
        self._is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn = 0

    def report(self, lane: str, progress: Progress) -> None:
        """Note how far a lane has got. A new task ends the one before it."""
        with self._lock:
            if lane in self._steps and self._steps[lane].progress.task != progress.task:
                self.finish(lane)
            self._steps.setdefault(lane, _Step(progress, self._clock())).note(progress, self._clock())

    def finish(self, lane: str, *, succeeded: bool = True) -> None:
        """End the lane's step, and say how long it took if it succeeded."""
        with self._lock:
            if (step := self._steps.pop(lane, None)) and succeeded:
                self.say(f"{step.progress.task}: done in {duration(self._clock() - step.began)}.")

    def say(self, text: str) -> None:
        """Print a line that stays."""
        with self._lock:
            self._draw([])
            say(text)

    def lines(self) -> list[str]:
        """Return a line for each running step, and last the estimate for them all if there is one."""
        with self._lock:
            now = self._clock()
            lines = [step.describe(now, with_bar=self._is_terminal) for step in self._steps.values()]
            left = [step.seconds_left(now) for step in self._steps.values()]
        if known := [seconds for seconds in left if seconds]:
            then = f", and then {self.later}" if self.later else ""
            lines.append(f"{'About' if all(left) else 'At least'} {duration(max(known))} left{then}")
        return lines

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Keep the display up to date during the block."""
        if self._is_terminal and os.name == "nt":
            os.system("")  # makes the console obey escape codes
        ended = threading.Event()
        thread = threading.Thread(target=self._refresh, args=(ended,), daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._draw([])

    def _refresh(self, ended: threading.Event) -> None:
        while not ended.wait(0.25 if self._is_terminal else _LOG_SECONDS):
            if self._is_terminal:
                self._draw(self.lines())
            elif lines := self.lines():
                self.say(" | ".join(lines))

    def _draw(self, lines: list[str]) -> None:
        with self._lock:
            erase = f"\r\x1b[{self._drawn}A\x1b[J" if self._drawn else ""
            width = _columns() - 1  # a wrapped line would not be erased
            print(erase, *(f"{line[:width]}\n" for line in lines), sep="", end="", file=sys.stderr, flush=True)
            self._drawn = len(lines)


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    except (OSError, ValueError):
        return shutil.get_terminal_size().columns
