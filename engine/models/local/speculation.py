"""Speculative decoding: choosing which guessed tokens the model should check along with those it has just written.

Every token is still sampled from the model's own logits. A right guess only means that the next logits are there
already, so the output has the same distribution as without guesses.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from statistics import median, median_low
from typing import NamedTuple

MOST_BATCH_TOKENS = 16
_LEAST_CHANCE = 0.1
_MEASUREMENTS = 5
_ASSUMED_EXTRA_COST = 0.2
_STEPS_BETWEEN_RETRIALS = 500
_REMEMBERED_GUESSES = 200
_FIRST_CREDIT, _MOST_CREDIT = 20, 100
_FIRST_REST, _LONGEST_REST = 250, 16_000


class Guess(NamedTuple):
    """A guess at the next token."""

    token: int
    kind: Hashable
    """What it rests on. Guesses of one kind are taken to be right equally often."""
    chance: float
    """How often to expect that, until it has been counted."""


Drafter = Callable[[Sequence[int]], Iterator[Guess]]
"""Yields guesses at how a sequence goes on, each on the assumption that those before it are right."""


class BatchCosts:
    """How long a batch of each size takes on this machine, as a multiple of a single token's time.

    It is measured, because it has steps: on some processors, four tokens take less time than three.
    """

    def __init__(self) -> None:
        self._single = deque[float](maxlen=_MEASUREMENTS)
        self._costs = {size: deque[float](maxlen=_MEASUREMENTS) for size in range(2, MOST_BATCH_TOKENS + 1)}
        self._steps = 0
        self._assume()

    def _assume(self) -> None:
        for size, costs in self._costs.items():
            costs.append(1 + _ASSUMED_EXTRA_COST * (size - 1))

    @property
    def token_seconds(self) -> float | None:
        """The time of a single token, once it is known. The first one of an output is often far slower."""
        return median(self._single) if len(self._single) == _MEASUREMENTS else None

    def of(self, size: int) -> float:
        """Return the cost of a batch of that many tokens."""
        return median_low(self._costs[size]) if size in self._costs else 1

    def measure(self, size: int, seconds: float) -> None:
        """Note how long a batch took."""
        single = self.token_seconds
        # No batch is quicker than one token. If it seems so, that was timed in a slow moment, and would never be again.
        if size == 1 or (single and seconds < single):
            self._single.append(seconds)
        elif size in self._costs and single:
            self._costs[size].append(seconds / single)
        self._steps += 1
        if not self._steps % _STEPS_BETWEEN_RETRIALS:  # or a size that was slow in a busy moment is never tried again
            self._assume()


@dataclass
class _Record:
    """How well one drafter has done at one kind of task. It rests when it has cost more time than it has saved."""

    counts: dict[Hashable, tuple[float, float]] = field(default_factory=dict)
    """For each kind of guess, how many were right and how many were made, the recent ones weighing most."""
    credit: float = _FIRST_CREDIT
    """The time that it has saved lately, in tokens."""
    rest: int = 0
    """How many more steps it sits out."""
    next_rest: int = _FIRST_REST
    open_guesses: deque[Guess] = field(default_factory=deque)

    def chance(self, guess: Guess) -> float:
        right, made = self.counts.get(guess.kind, (0, 0))
        return (right + 2 * guess.chance) / (made + 2)

    def check(self, token: int) -> None:
        """Count the oldest open guess as right or wrong. That needs no batch, so it also learns from unused guesses."""
        if self.open_guesses:
            guess, kept = self.open_guesses.popleft(), 1 - 1 / _REMEMBERED_GUESSES
            right, made = self.counts.get(guess.kind, (0, 0))
            self.counts[guess.kind] = right * kept + (guess.token == token), made * kept + 1
            if guess.token != token:
                self.open_guesses.clear()

    def sits_out(self) -> bool:
        """Return True if it is to rest for this step. Each rest is twice the last, until it has paid off again."""
        if self.credit >= _MOST_CREDIT:
            self.credit, self.next_rest = _MOST_CREDIT, _FIRST_REST
        elif self.credit < 0:
            self.credit, self.rest = _FIRST_CREDIT, self.next_rest
            self.next_rest = min(2 * self.next_rest, _LONGEST_REST)
        self.rest = max(self.rest - 1, 0)
        return self.rest > 0


class Speculator:
    """Decides at each step how many guesses are worth their time, from what batches cost and how guesses have fared."""

    def __init__(self, drafters: Sequence[Drafter], clock: Callable[[], float] = time.perf_counter) -> None:
        """`drafters` has the cheapest first. A later one is asked only if the earlier ones offer nothing good."""
        self._batches = BatchCosts()
        self._drafters = drafters
        self._clock = clock
        self._by_task: dict[Hashable, list[_Record]] = defaultdict(lambda: [_Record() for _ in drafters])
        self._records: list[_Record] = []
        self._used: _Record | None = None

    def begin(self, task: Hashable) -> None:
        """Start on a new output. Each `task` has its own record, since chat repeats its prompt less than a quote."""
        self._records = self._by_task[task]
        for record in self._records:
            record.open_guesses.clear()

    def observe(self, tokens: Sequence[int], guessed: int) -> None:
        """Note the tokens that were really written, of which the first `guessed` had been drafted."""
        if self._used:
            self._used.credit += guessed
        for record in self._records:
            for token in tokens:
                record.check(token)

    def draft(self, sequence: Sequence[int], pending: int, room: int, allowed: Callable[[list[int]], int]) -> list[int]:
        """Return up to `room` tokens to add to a batch that already has `pending`, or none if that would not pay.

        `allowed` tells how many tokens, from the start of a draft, could be written at all.
        """
        room, single = min(room, MOST_BATCH_TOKENS - pending), self._batches.token_seconds
        if room <= 0 or not single:
            return []
        for drafter, record in zip(self._drafters, self._records, strict=True):
            if record.sits_out():
                continue
            start = self._clock()
            guesses, chances = _likely(islice(drafter(sequence), room), record)
            record.open_guesses = deque(guesses)
            tokens = [guess.token for guess in guesses]
            length = self._best_length(pending, chances[: allowed(tokens)], room)
            record.credit -= (self._clock() - start) / single
            if length:
                self._used = record
                return (tokens + [sequence[-1]] * length)[:length]  # filled up, where a larger batch is the quicker
        return []

    def measure(self, pending: int, drafted: int, seconds: float) -> None:
        """Note how long a batch took, and charge what its draft added to the drafter."""
        if drafted and self._used and (single := self._batches.token_seconds):
            self._used.credit -= seconds / single - self._batches.of(pending)
        self._batches.measure(pending + drafted, seconds)

    def _best_length(self, pending: int, chances: list[float], room: int) -> int:
        """Return the length of draft that gives the most tokens for its time."""
        expected = [*accumulate(chances, initial=1.0)]

        def speed(length: int) -> float:
            cost = 1 + self._batches.of(pending + length) - self._batches.of(pending)
            return expected[min(length, len(chances))] / max(cost, 0.1)

        return max(range(min(len(chances) + 3, room) + 1), key=speed)


def _likely(guesses: Iterator[Guess], record: _Record) -> tuple[list[Guess], list[float]]:
    """Take guesses until they are unlikely. Return them, and for each the chance that all up to it are right."""
    taken, chances, chance = [], [], 1.0
    for guess in guesses:
        taken.append(guess)
        chances.append(chance := chance * record.chance(guess))
        if chance < _LEAST_CHANCE:
            break
    return taken, chances
