"""A local model's child process. It tokenizes at any time, and prefills or generates for one request at a time."""

import importlib
import threading
import time
from bisect import bisect_right
from contextlib import closing
from dataclasses import asdict
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models.grammar import Grammar
from engine.models.local.decoding import decode
from engine.models.local.disk_cache import DiskCache, stamp
from engine.models.local.drafters import DraftModel, ngram_guesses
from engine.models.local.generation import Generation, Limits
from engine.models.local.plan import Plan, digest
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.prompt_tokens import PromptTokenizer
from engine.models.local.runtime import Adapter, Runtime
from engine.models.local.sampling import Sampler, with_fewer_objects
from engine.models.local.sequences import Slot
from engine.models.local.speculation import Speculator
from engine.work.worker import Call

_STEP_TOKENS = 512
_LEAST_STEP_TOKENS = 64
_STEP_SECONDS = 3
"""About how much work an interruption may waste. Larger batches are read faster, so they are not made smaller."""
_UNFINISHED_KEPT = 16


def _slot(prompt: dict[str, Any], cache_key: str | None, adapter: list[Any] | None) -> Slot:
    # Sub-contexts with one system prompt share a slot, or their copies of it would evict every other's.
    key = cache_key or digest(prompt["messages"][0])
    return Slot(key, Adapter(*adapter) if adapter else None, conversation=bool(cache_key))


class Worker:
    """Loads a local model, and serves the calls of `LocalModel`."""

    def __init__(
        self, package: str, plan: dict[str, Any], settings: dict[str, Any], cache_tokens: int,
        disk: tuple[str, int] | None = None, draft_plan: dict[str, Any] | None = None,
    ) -> None:  # fmt: skip
        """`disk` is the folder and the size in bytes of the cache on disk."""
        self._plan = Plan(**plan)
        own, window = ModelSettings.model_validate(settings), self._plan.window
        load = importlib.import_module(f"{package}.runtime").load
        runtime: Runtime = load(self._plan, own)
        self._vocabulary = runtime.vocabulary
        self._runtime = runtime
        self._prompts = PromptTokenizer(self._vocabulary, self._plan.template)
        self._disk = disk and DiskCache(Path(disk[0]), disk[1], runtime, [stamp(self._plan.path), runtime.version])
        self._prefix_cache = PrefixCache(runtime, cache_tokens, window, self._disk)
        self._draft_model = None
        if draft_plan and not runtime.is_recurrent:
            self._draft_model = DraftModel(load(Plan(**draft_plan), own), self._vocabulary, cache_tokens, window)
        drafters = [ngram_guesses, self._draft_model.guesses] if self._draft_model else [ngram_guesses]
        self._speculator = Speculator([] if runtime.is_recurrent else drafters) if own.speculate else None
        self._unfinished: dict[str, list[int]] = {}
        self._background_step = _LEAST_STEP_TOKENS
        self._has_replied = False
        self._busy = threading.Lock()

    def ready(self, call: Call) -> None:
        """Do nothing. The first call constructs the worker, so this returns once the model is loaded."""

    def count(self, call: Call, texts: list[str]) -> list[int]:
        """Return the number of tokens in each text."""
        return [len(self._vocabulary.encode_text(text)) for text in texts]

    def tokenize(self, call: Call, prompt: dict[str, Any]) -> list[int]:
        """Return the tokens of a prompt, with the chat template applied."""
        return self._prompts.whole(prompt)[0]

    def prefill(
        self, call: Call, prompt: dict[str, Any], cache_key: str | None, adapter: list[Any] | None, is_awaited: bool
    ) -> float:
        """Prefill and cache a prompt up to the end of its last message. Return the share of the cache that it takes."""
        tokens, slot = self._prompts.messages(prompt), _slot(prompt, cache_key, adapter)
        with self._busy:
            if not self._prefix_cache.holds(slot, tokens):
                known = self._activate(slot, prompt, tokens)
                call.emit({"prompt": len(tokens), "cached": known})
                if self._read(call, slot, prompt, tokens, background=True):
                    self._prefix_cache.save_active()  # now, rather than while someone waits for another agent
                    if not is_awaited:
                        self._prefix_cache.store_active()
            if not (is_awaited or call.cancelled.is_set()):
                self._runtime.finish_loading(call.cancelled)
        return self._prefix_cache.share(len(tokens))

    def _activate(self, slot: Slot, prompt: dict[str, Any], tokens: list[int]) -> int:
        marks = self._prompts.marks(prompt, tokens) if self._runtime.is_recurrent else []
        return self._prefix_cache.activate(slot, tokens, marks, frozenset(prompt.get("sources", ())))

    def _read(self, call: Call, slot: Slot, prompt: dict[str, Any], tokens: list[int], *, background: bool) -> bool:
        """Read what the active sequence lacks of the tokens. A sub-context's instructions go to disk on the way."""
        if self._disk and not slot.conversation:
            own = self._prompts.trusted_length(prompt, tokens)
            if len(self._prefix_cache.tokens) < own and self._read_in_steps(call, tokens[:own], background):
                self._prefix_cache.store_instructions()
        return self._read_in_steps(call, tokens, background)

    def _read_in_steps(self, call: Call, tokens: list[int], background: bool) -> bool:
        while unread := tokens[len(self._prefix_cache.tokens) :]:
            step, start = unread[: self._background_step if background else _STEP_TOKENS], time.perf_counter()
            if not self._prefix_cache.read(step, len(step), call.cancelled):
                return False
            if len(step) >= _LEAST_STEP_TOKENS:
                in_time = int(len(step) * _STEP_SECONDS / (time.perf_counter() - start))
                self._background_step = min(max(in_time, _LEAST_STEP_TOKENS), _STEP_TOKENS)
        return True

    def unload(self, call: Call) -> None:
        """Write the cached conversations to disk, since this process is about to end."""
        with self._busy:
            self._prefix_cache.store_all()

    def forget(self, call: Call, fragments: list[str] | None, memory_ids: list[int]) -> None:
        """Truncate each cached prompt where the first of these fragments begins. With None, drop them all.

        No prompt that shows one of the memories is written to disk afterwards.
        """

        def length_to_keep(tokens: list[int]) -> int:
            pieces = [self._vocabulary.piece(token) for token in tokens]
            text = b"".join(pieces)
            starts = [start for fragment in fragments or () if (start := text.find(fragment.encode())) >= 0]
            return bisect_right(list(accumulate(map(len, pieces))), min(starts)) if starts else len(tokens)

        if self._disk:
            self._disk.forget(memory_ids)
        with self._busy:
            self._unfinished.clear()
            for cache in [self._prefix_cache, *([self._draft_model.cache] if self._draft_model else [])]:
                cache.cut((lambda tokens: 0) if fragments is None else length_to_keep)

    def generate(
        self,
        call: Call,
        prompt: dict[str, Any],
        cache_key: str | None,
        adapter: list[Any] | None,
        sampling: dict[str, Any],
        grammar: dict[str, Any] | None,
        max_tokens: int,
        reasoning_tokens: int,
        background: bool,
    ) -> None:
        """Generate an answer. Emit the prompt's usage after prefill, and then the output so far as it grows."""
        tokens, start = self._prompts.whole(prompt)
        if (room := self._plan.window - len(tokens)) <= 0:
            raise CoterieError(f"The prompt has {len(tokens)} tokens, more than context_tokens allows.")
        identity = digest(tokens, adapter, sampling, grammar, max_tokens)
        slot = _slot(prompt, cache_key, adapter)
        with self._busy:
            if background or self._has_replied:
                self._runtime.finish_loading(call.cancelled if background else None)
            self._has_replied |= slot.conversation
            matcher = Grammar(**grammar).matcher(self._vocabulary.for_grammars) if grammar else None
            # Interrupted work goes on where it was, or a busy channel could keep it from ever finishing.
            written = self._unfinished.pop(identity, []) if background else []
            known = self._activate(slot, prompt, tokens + written)
            if self._read(call, slot, prompt, tokens + written, background=background):
                call.emit({"usage": {"prompt": len(tokens), "cached": min(known, len(tokens))}})
                limits = Limits(room, max_tokens, min(reasoning_tokens, max(room - max_tokens, 0)))
                generation = Generation(self._prompts.layout, start, limits, matcher)
                if self._speculator:
                    self._speculator.begin("conversation" if slot.conversation else slot.key)
                if self._draft_model:
                    self._draft_model.begin(slot, call.cancelled)
                try:
                    self._write(call, written, Sampler(**sampling), generation, Grammar(**grammar or {}))
                finally:
                    self._prefix_cache.end_generation(len(tokens))
            if background and call.cancelled.is_set():
                self._unfinished = dict([*self._unfinished.items(), (identity, written)][-_UNFINISHED_KEPT:])

    def _write(
        self, call: Call, written: list[int], sampler: Sampler, generation: Generation, grammar: Grammar
    ) -> None:
        """Sample tokens until the output is over or the call is cancelled, appending them to `written`."""
        rng, shown = np.random.default_rng(), ""

        def choose(logits: NDArray[np.float32]) -> int:
            logits = with_fewer_objects(logits, self._vocabulary.piece, grammar.least_certainty)
            return sampler.choose(logits, written, rng)

        for earlier in written:
            generation.add(earlier)
        with closing(decode(self._prefix_cache, generation, choose, self._speculator, self._plan.window)) as steps:
            for new in steps:
                written.extend(new)
                if generation.output.text != shown:
                    call.emit({"output": {"text": (shown := generation.output.text)}})
                if call.cancelled.is_set():
                    return
        call.emit({"output": asdict(generation.result()) | {"prompt_opened": None}})
