"""The cache of prompt prefixes, kept for each conversation and LoRA, so that no prefix is processed twice.

An attention cache can be cut at any token. A recurrent or hybrid model cannot go back, so its state is copied at a few
marked positions of each prompt, and the next prompt continues from the last such checkpoint that it shares.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from engine.models.local.footprint import MOST_CHECKPOINTS, STATE_TOKENS
from engine.models.local.runtime import Adapter, Runtime


class Slot(NamedTuple):
    """The key of one cached sequence."""

    key: str
    adapter: Adapter | None
    conversation: bool
    """False for a sub-context. Those have their own share of the cache, so that they evict no conversation."""


class _Saved(NamedTuple):
    tokens: list[int]
    state: Any
    checkpoints: dict[int, Any]


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Return the length of the common prefix of two sequences."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


class PrefixCache:
    """Manages the runtime's active sequence, and saved copies of others, of which the least recently used go first."""

    def __init__(self, runtime: Runtime, cache_tokens: int, window: int) -> None:
        self._runtime = runtime
        # A whole window if possible: an interrupted sub-context that cannot be kept has to start again.
        self.conversation_tokens = cache_tokens - min(window, cache_tokens * 2 // 5)
        self._limits = {True: self.conversation_tokens, False: cache_tokens - self.conversation_tokens}
        self._saved: dict[Slot, _Saved] = {}
        """The saved sequences, least recently used first."""
        self._slot = Slot("", None, conversation=False)
        self._tokens: list[int] = []
        self._checkpoints: dict[int, Any] = {}
        """The active sequence's checkpoints, by its length in tokens when each was taken."""
        self._marks: list[int] = []

    def holds(self, slot: Slot, prefix: list[int]) -> bool:
        """Return True if the slot has the whole prefix cached."""
        saved = self._touch(slot)
        held = self._current if slot == self._slot else saved
        return held is not None and self._reusable_length(held, shared_length(held.tokens, prefix)) == len(prefix)

    def activate(self, slot: Slot, prompt: list[int], marks: Sequence[int] = ()) -> int:
        """Make the slot active, starting from the prompt's longest cached prefix, and return that prefix's length.

        The prefix may come from any slot with the same adapter. `marks` are the lengths of the prefixes that later
        prompts are likely to share with this one.
        """

        def shared(held: _Saved) -> int:
            # The last token is always processed again, because it yields the logits.
            return self._reusable_length(held, min(shared_length(held.tokens, prompt), len(prompt) - 1))

        self._touch(slot)
        best = max(
            (one for other, one in self._saved.items() if other.adapter == slot.adapter), key=shared, default=None
        )
        if slot != self._slot:
            self.save_active()
        if slot.adapter != self._slot.adapter:
            self._runtime.set_adapter(slot.adapter)
            self._keep(0)
        self._slot = slot
        if best and shared(best) > shared(self._current):
            self._keep(0)
            if self._runtime.restore(best.state):
                self._tokens, self._checkpoints = list(best.tokens), dict(best.checkpoints)
        self._keep(shared(self._current))
        self._marks = sorted(marks or [len(prompt) - 1])[-MOST_CHECKPOINTS:] if self._runtime.is_recurrent else []
        return len(self._tokens)

    def read(self, tokens: list[int], step: int, cancelled: threading.Event) -> bool:
        """Prefill the tokens in batches. Return False if cancelled, which loses at most `step` tokens of work."""
        try:
            while tokens:
                length = len(self._tokens)
                batch = tokens[: min([step, *(mark - length for mark in self._marks if mark > length)])]
                if cancelled.is_set() or not self._prefill_batch(batch, cancelled):
                    return False
                tokens = tokens[len(batch) :]
        except Exception:
            self._keep(0)
            raise
        return True

    def _prefill_batch(self, batch: list[int], cancelled: threading.Event) -> bool:
        length = len(self._tokens)
        before = self._runtime.checkpoint() if self._runtime.is_recurrent and length else None
        if before is not None and length <= self._marks[-1]:
            # Of all checkpoints, the last at or before each mark is kept.
            known = self._checkpoints | {length: before}
            wanted = {max((at for at in known if at <= mark), default=0) for mark in self._marks}
            self._checkpoints = {at: known[at] for at in wanted if at}
        if self._runtime.read(batch, cancelled):
            self._tokens += batch
            return True
        self._shorten(self._runtime.keep(length) if before is None else self._runtime.rewind(before, length))
        return False

    def write(self, *tokens: int) -> None:
        """Append generated tokens to the active sequence."""
        self._runtime.write(*tokens)
        self._tokens += tokens

    def end_generation(self) -> None:
        """Finish generating, and keep as much of the active sequence as the runtime can."""
        self._keep(len(self._tokens))

    def share(self, length: int) -> float:
        """Return the part of the conversations' cache that a prompt of this length takes."""
        states = 1 + MOST_CHECKPOINTS if self._runtime.is_recurrent else 0
        return max(length, states * STATE_TOKENS) / max(self.conversation_tokens, 1)

    def save_active(self) -> None:
        """Save a copy of the active sequence if it fits, evicting the least recently used others as needed."""
        slot, limit = self._slot, self._limits[self._slot.conversation]
        if (saved := self._touch(slot)) and saved.tokens == self._tokens:
            return
        self._saved.pop(slot, None)
        if not self._tokens or (cost := self._cost(self._current)) > limit:
            return
        others = [other for other in self._saved if other.conversation == slot.conversation]
        while sum(self._cost(self._saved[other]) for other in others) + cost > limit:
            del self._saved[others.pop(0)]
        self._saved[slot] = _Saved(list(self._tokens), self._runtime.save(), dict(self._checkpoints))

    def cut(self, length_of: Callable[[list[int]], int]) -> None:
        """Truncate every sequence to the length that `length_of` gives for it. What comes before stays cached."""
        self._keep(length_of(self._tokens))
        self.save_active()
        for slot, saved in list(self._saved.items()):
            if (length := length_of(saved.tokens)) < len(saved.tokens):
                if length:
                    self.activate(slot, saved.tokens[: length + 1])
                self._saved.pop(slot, None)
                self.save_active()

    def _touch(self, slot: Slot) -> _Saved | None:
        if saved := self._saved.pop(slot, None):
            self._saved[slot] = saved
        return saved

    @property
    def _current(self) -> _Saved:
        return _Saved(self._tokens, None, self._checkpoints)

    def _cost(self, held: _Saved) -> int:
        states = 1 + len(held.checkpoints) if self._runtime.is_recurrent else 0
        return max(len(held.tokens), states * STATE_TOKENS)

    def _reusable_length(self, held: _Saved, length: int) -> int:
        """Return how many tokens are left when that sequence is cut to at most this length."""
        if not self._runtime.is_recurrent:
            return length
        return max((at for at in (*held.checkpoints, len(held.tokens)) if at <= length), default=0)

    def _keep(self, length: int) -> None:
        length = self._reusable_length(self._current, length)
        if not self._runtime.is_recurrent or not length:
            self._shorten(self._runtime.keep(length))
        elif length < len(self._tokens):
            self._shorten(self._runtime.rewind(self._checkpoints[length], length))

    def _shorten(self, length: int) -> None:
        del self._tokens[length:]
        self._checkpoints = {at: checkpoint for at, checkpoint in self._checkpoints.items() if at <= length}
