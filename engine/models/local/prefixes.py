"""What a model has read, kept for each conversation and LoRA, so that it reads nothing twice."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from engine.models.local.runtime import Adapter, Runtime


class Slot(NamedTuple):
    key: str
    adapter: Adapter | None
    conversation: bool
    """Sub-contexts have a share of the cache to themselves, so that they evict no conversation."""


class _Saved(NamedTuple):
    tokens: list[int]
    state: Any


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


class Prefixes:
    def __init__(self, runtime: Runtime, cache_tokens: int, window: int) -> None:
        self._runtime = runtime
        # A whole window if possible: an interrupted sub-context that cannot be kept has to start again.
        self.conversation_tokens = cache_tokens - min(window, cache_tokens * 2 // 5)
        self._limits = {True: self.conversation_tokens, False: cache_tokens - self.conversation_tokens}
        self._saved: dict[Slot, _Saved] = {}
        """The least recently used first."""
        self._slot = Slot("", None, conversation=False)
        self._tokens: list[int] = []

    def holds(self, slot: Slot, prefix: list[int]) -> bool:
        saved = self._touch(slot)
        tokens = self._tokens if slot == self._slot else saved.tokens if saved else []
        return tokens[: len(prefix)] == prefix

    def take_up(self, slot: Slot, prompt: list[int]) -> int:
        """Start from the longest known beginning of the prompt, whoever's it is. Returns its length."""
        self._touch(slot)
        usable = [saved for other, saved in self._saved.items() if other.adapter == slot.adapter]
        best = max(usable, key=lambda saved: shared_length(saved.tokens, prompt), default=None)
        if slot != self._slot:
            self.put_aside()
        if slot.adapter != self._slot.adapter:
            self._runtime.wear(slot.adapter)
            self._keep(0)
        self._slot = slot
        if best and shared_length(best.tokens, prompt) > shared_length(self._tokens, prompt):
            self._keep(0)
            if self._runtime.restore(best.state):
                self._tokens = list(best.tokens)
        # The last token is always read again: it is what yields the logits.
        self._keep(min(shared_length(self._tokens, prompt), len(prompt) - 1))
        return len(self._tokens)

    def read(self, tokens: list[int], step: int, cancelled: threading.Event) -> bool:
        """False if cancelled, which loses at most `step` tokens of work."""
        try:
            for start in range(0, len(tokens), step):
                batch = tokens[start : start + step]
                if cancelled.is_set() or not self._runtime.read(batch, cancelled):
                    self._keep(len(self._tokens))
                    return False
                self._tokens += batch
        except Exception:
            self._keep(0)
            raise
        return True

    def write(self, token: int) -> None:
        self._runtime.write(token)
        self._tokens.append(token)

    def end_writing(self) -> None:
        self._keep(len(self._tokens))

    def put_aside(self) -> None:
        slot, limit = self._slot, self._limits[self._slot.conversation]
        if (saved := self._touch(slot)) and saved.tokens == self._tokens:
            return
        self._saved.pop(slot, None)
        if not 0 < len(self._tokens) <= limit:
            return
        shelf = [other for other in self._saved if other.conversation == slot.conversation]
        while sum(len(self._saved[other].tokens) for other in shelf) + len(self._tokens) > limit:
            del self._saved[shelf.pop(0)]
        self._saved[slot] = _Saved(list(self._tokens), self._runtime.save())

    def cut(self, length_of: Callable[[list[int]], int]) -> None:
        """Shorten everything that is kept. What comes before the cut stays cached."""
        self._keep(length_of(self._tokens))
        self.put_aside()
        for slot, saved in list(self._saved.items()):
            if (length := length_of(saved.tokens)) < len(saved.tokens):
                if length:
                    self.take_up(slot, saved.tokens[: length + 1])
                self._saved.pop(slot, None)
                self.put_aside()

    def _touch(self, slot: Slot) -> _Saved | None:
        if saved := self._saved.pop(slot, None):
            self._saved[slot] = saved
        return saved

    def _keep(self, length: int) -> None:
        del self._tokens[self._runtime.keep(length) :]
