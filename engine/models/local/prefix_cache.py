"""The cache of prompt prefixes, kept for each conversation and LoRA, so that no prefix is processed twice.

An attention cache can be cut at any token. A recurrent or hybrid model cannot go back, so its state is copied at a few
marked positions of each prompt, and the next prompt continues from the last such checkpoint that it shares.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.models.local.disk_cache import DiskCache
from engine.models.local.footprint import MOST_CHECKPOINTS, STATE_TOKENS
from engine.models.local.runtime import Runtime
from engine.models.local.sequences import Saved, Slot, last_stop, reusable_length, shared_length


class PrefixCache:
    """Manages the runtime's active sequence, and saved copies of others, of which the least recently used go first.

    With a `disk`, a conversation is written there before it leaves memory, and a prompt may continue from a file.
    """

    def __init__(self, runtime: Runtime, cache_tokens: int, window: int, disk: DiskCache | None = None) -> None:
        self._runtime = runtime
        self._disk = disk
        # A whole window if possible: an interrupted sub-context that cannot be kept has to start again.
        self.conversation_tokens = cache_tokens - min(window, cache_tokens * 2 // 5)
        self._limits = {True: self.conversation_tokens, False: cache_tokens - self.conversation_tokens}
        self._saved: dict[Slot, Saved] = {}
        """The saved sequences, least recently used first."""
        self._slot = Slot("", None, conversation=False)
        self._tokens: list[int] = []
        self._checkpoints: dict[int, Any] = {}
        """The active sequence's checkpoints, by its length in tokens when each was taken."""
        self._marks: list[int] = []
        self._sources = frozenset[int]()

    @property
    def tokens(self) -> list[int]:
        """The active sequence."""
        return list(self._tokens)

    def holds(self, slot: Slot, prefix: list[int]) -> bool:
        """Return True if the slot has the whole prefix in memory."""
        saved = self._touch(slot)
        held = self._current if slot == self._slot else saved
        return held is not None and self._reusable_length(held, shared_length(held.tokens, prefix)) == len(prefix)

    def activate(
        self, slot: Slot, prompt: list[int], marks: Sequence[int] = (), sources: frozenset[int] = frozenset()
    ) -> int:
        """Make the slot active, starting from the prompt's longest cached prefix, and return that prefix's length.

        The prefix may come from any slot with the same adapter. `marks` are the lengths of the prefixes that later
        prompts are likely to share with this one. `sources` are the memories that the prompt shows.
        """

        def shared(held: Saved) -> int:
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
        self._slot, self._sources = slot, sources
        if self._disk:
            known = max(shared(self._current), shared(best) if best else 0)
            best = self._disk.load(slot.adapter, prompt[:-1], known) or best
        if best and shared(best) > shared(self._current):
            self._keep(0)
            if self._runtime.restore(best.state, len(best.tokens)):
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
            wanted = {last_stop(known, mark) for mark in self._marks}
            self._checkpoints = {at: known[at] for at in wanted if at}
        if self._runtime.read(batch, cancelled):
            self._tokens += batch
            return True
        self._shorten(self._runtime.keep(length) if before is None else self._runtime.rewind(before, length))
        return False

    def write(self, *tokens: int, guesses: int = 0) -> None:
        """Append generated tokens to the active sequence. The last `guesses` of them may be taken back."""
        self._runtime.write(*tokens, guesses=guesses)
        self._tokens += tokens

    def unwrite(self, count: int) -> None:
        """Take back that many guessed tokens."""
        if count:
            self._runtime.unwrite(count)
            del self._tokens[-count:]

    def logits(self, back: int = 0) -> NDArray[np.float32]:
        """Return the logits for the token after the active sequence, or `back` guesses before its end."""
        return self._runtime.logits(back)

    def end_generation(self, prompt_length: int) -> None:
        """Finish generating. A conversation keeps only its prompt, since no source would name the reply on disk."""
        self._keep(prompt_length if self._slot.conversation else len(self._tokens))

    def share(self, length: int) -> float:
        """Return the part of the conversations' cache that a prompt of this length takes."""
        states = 1 + MOST_CHECKPOINTS if self._runtime.is_recurrent else 0
        return max(length, states * STATE_TOKENS) / max(self.conversation_tokens, 1)

    def save_active(self) -> None:
        """Save a copy of the active sequence if it fits, evicting the least recently used others as needed."""
        slot, limit = self._slot, self._limits[self._slot.conversation]
        if (saved := self._touch(slot)) and (saved.tokens, saved.sources) == (self._tokens, self._sources):
            return
        self._saved.pop(slot, None)
        if not self._tokens:
            return
        if (cost := self._cost(self._current)) > limit:
            self._store(slot, self._current, at_once=True)
            return
        others = [other for other in self._saved if other.conversation == slot.conversation]
        while sum(self._cost(self._saved[other]) for other in others) + cost > limit:
            self._store(others[0], self._saved.pop(others.pop(0)), at_once=True)
        self._saved[slot] = self._with_state(self._current)

    def store_active(self) -> None:
        """Write the active conversation to disk, if its file is due for that."""
        self._store(self._slot, self._current, at_once=False)

    def store_all(self) -> None:
        """Write to disk what it lacks of each conversation, the most recently used first, in case time runs out."""
        others = [(slot, saved) for slot, saved in reversed(self._saved.items()) if slot != self._slot]
        for slot, saved in [(self._slot, self._current), *others]:
            self._store(slot, saved, at_once=True)

    def store_instructions(self) -> None:
        """Write the active sub-context to disk. Call this only while it holds nothing but Coterie's own words."""
        if self._disk and not self._slot.adapter and self._disk.is_due(self._slot, self._tokens, at_once=True):
            self._disk.store(self._slot, self._with_state(self._current))

    def _store(self, slot: Slot, held: Saved, *, at_once: bool) -> None:
        if self._disk and slot.conversation and held.sources and self._disk.is_due(slot, held.tokens, at_once=at_once):
            self._disk.store(slot, self._with_state(held))

    def _with_state(self, held: Saved) -> Saved:
        """Return a saved sequence as it is, or the active one as a copy."""
        if held.state is not None:
            return held
        return Saved(list(held.tokens), self._runtime.save(), dict(held.checkpoints), held.sources)

    def cut(self, length_of: Callable[[list[int]], int]) -> None:
        """Truncate every sequence to the length that `length_of` gives for it. What comes before stays cached.

        None of them goes to disk until its next prompt, since it may show a summary of what was cut.
        """
        self._sources = frozenset()
        self._saved = {slot: saved._replace(sources=frozenset()) for slot, saved in self._saved.items()}
        self._keep(length_of(self._tokens))
        self.save_active()
        for slot, saved in list(self._saved.items()):
            if (length := length_of(saved.tokens)) < len(saved.tokens):
                if length:
                    self.activate(slot, saved.tokens[: length + 1])
                self._saved.pop(slot, None)
                self.save_active()

    def _touch(self, slot: Slot) -> Saved | None:
        if saved := self._saved.pop(slot, None):
            self._saved[slot] = saved
        return saved

    @property
    def _current(self) -> Saved:
        return Saved(self._tokens, None, self._checkpoints, self._sources)

    def _cost(self, held: Saved) -> int:
        states = 1 + len(held.checkpoints) if self._runtime.is_recurrent else 0
        return max(len(held.tokens), states * STATE_TOKENS)

    def _reusable_length(self, held: Saved, length: int) -> int:
        """Return how many tokens are left when that sequence is cut to at most this length."""
        return reusable_length(held, length, self._runtime.is_recurrent)

    def _keep(self, length: int) -> None:
        length = self._reusable_length(self._current, length)
        if not self._runtime.is_recurrent or not length:
            self._shorten(self._runtime.keep(length))
        elif length < len(self._tokens):
            self._shorten(self._runtime.rewind(self._checkpoints[length], length))

    def _shorten(self, length: int) -> None:
        del self._tokens[length:]
        self._checkpoints = {at: checkpoint for at, checkpoint in self._checkpoints.items() if at <= length}
