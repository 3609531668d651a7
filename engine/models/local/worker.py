"""A local model's child process. It tokenizes at any time, and prefills or generates for one request at a time."""

import importlib
import threading
from bisect import bisect_right
from dataclasses import asdict
from datetime import datetime
from itertools import accumulate, takewhile
from typing import Any

import numpy as np

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models.grammar import Grammar
from engine.models.local.generation import Generation, Layout, Limits, Start
from engine.models.local.plan import Plan, digest
from engine.models.local.prefix_cache import PrefixCache, Slot, shared_length
from engine.models.local.runtime import Adapter, Runtime
from engine.models.local.sampling import Sampler, with_fewer_objects
from engine.models.local.template import ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.request import ChatMessage, Part
from engine.work.worker import Call

_STEP_TOKENS = 512
_INTERRUPTIBLE_STEP_TOKENS = 64
_UNFINISHED_KEPT = 16
_JOINING_TOKENS = 2
"""The last tokens of a text may come out otherwise once more text follows, so a checkpoint goes before them."""
_END = Part("")


def _slot(prompt: dict[str, Any], cache_key: str | None, adapter: list[Any] | None) -> Slot:
    # Sub-contexts with one system prompt share a slot, or their copies of it would evict every other's.
    key = cache_key or digest(prompt["messages"][0])
    return Slot(key, Adapter(*adapter) if adapter else None, conversation=bool(cache_key))


class Worker:
    """Loads a local model, and serves the calls of `LocalModel`."""

    def __init__(self, package: str, plan: dict[str, Any], settings: dict[str, Any], cache_tokens: int) -> None:
        self._plan = Plan(**plan)
        self._settings = ModelSettings.model_validate(settings)
        self._runtime: Runtime = importlib.import_module(f"{package}.runtime").load(self._plan, self._settings)
        self._vocabulary: Vocabulary = self._runtime.vocabulary
        self._template = ChatTemplate(self._plan.template, self._vocabulary.bos_text, self._vocabulary.eos_text)
        self._layout = Layout(self._vocabulary, self._template)
        self._prefix_cache = PrefixCache(self._runtime, cache_tokens, self._plan.window)
        self._unfinished: dict[str, list[int]] = {}
        self._busy = threading.Lock()

    def ready(self, call: Call) -> None:
        """Do nothing. The first call constructs the worker, so this returns once the model is loaded."""

    def count(self, call: Call, texts: list[str]) -> list[int]:
        """Return the number of tokens in each text."""
        return [len(self._vocabulary.encode_text(text)) for text in texts]

    def tokenize(self, call: Call, prompt: dict[str, Any]) -> list[int]:
        """Return the tokens of a prompt, with the chat template applied."""
        return self._prepare(prompt)[0]

    def _prepare(self, prompt: dict[str, Any]) -> tuple[list[int], Start]:
        parts = self._render(prompt)
        start = self._layout.start(parts[-1].text, prompt["opening"], may_reason=prompt["reasoning"])
        return self._vocabulary.encode([*parts, Part(start.markup, trusted=True), Part(start.opening)]), start

    def _render(self, prompt: dict[str, Any], end_after: int = 0) -> list[Part]:
        """Render the messages. With `end_after`, `_END` follows that many of their parts."""
        messages = []
        for message in prompt["messages"]:
            parts = [Part(**part) for part in message["parts"]]
            if 0 < end_after <= len(parts):
                parts.insert(end_after, _END)
            end_after -= len(message["parts"])
            messages.append(ChatMessage(message["role"], tuple(parts)))
        return self._template.render(messages, datetime.fromisoformat(prompt["now"]), prompt["reasoning"])

    def _prefix(self, prompt: dict[str, Any], parts: int) -> list[int]:
        """Return the prompt's tokens up to the end of that many of its messages' parts."""
        rendered = self._render(prompt, parts)
        return self._vocabulary.encode(list(takewhile(lambda part: part is not _END, rendered)))

    def _marks(self, prompt: dict[str, Any], tokens: list[int]) -> list[int]:
        """Return where a recurrent model takes checkpoints: after the first message, the stable part and the last."""
        if not self._runtime.is_recurrent:
            return []
        counts = [len(message["parts"]) for message in prompt["messages"]]
        ends = {counts[0], prompt.get("stable_parts") or sum(counts[:-1]), sum(counts)} - {0}
        return [shared_length(self._prefix(prompt, end)[:-_JOINING_TOKENS], tokens) for end in ends]

    def prefill(self, call: Call, prompt: dict[str, Any], cache_key: str | None, adapter: list[Any] | None) -> float:
        """Prefill and cache a prompt up to the end of its last message. Return the share of the cache that it takes."""
        tokens = self._prefix(prompt, sum(len(message["parts"]) for message in prompt["messages"]))
        slot = _slot(prompt, cache_key, adapter)
        with self._busy:
            if not self._prefix_cache.holds(slot, tokens):
                known = self._prefix_cache.activate(slot, tokens, self._marks(prompt, tokens))
                call.emit({"prompt": len(tokens), "cached": known})
                if self._prefix_cache.read(tokens[known:], _INTERRUPTIBLE_STEP_TOKENS, call.cancelled):
                    self._prefix_cache.save_active()  # now, rather than while someone waits for another agent
        return self._prefix_cache.share(len(tokens))

    def forget(self, call: Call, fragments: list[str] | None) -> None:
        """Truncate each cached prompt where the first of these fragments begins. With None, drop them all."""

        def length_to_keep(tokens: list[int]) -> int:
            pieces = [self._vocabulary.piece(token) for token in tokens]
            text = b"".join(pieces)
            starts = [start for fragment in fragments or () if (start := text.find(fragment.encode())) >= 0]
            return bisect_right(list(accumulate(map(len, pieces))), min(starts)) if starts else len(tokens)

        with self._busy:
            self._unfinished.clear()
            self._prefix_cache.cut((lambda tokens: 0) if fragments is None else length_to_keep)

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
        tokens, start = self._prepare(prompt)
        if (room := self._plan.window - len(tokens)) <= 0:
            raise CoterieError(f"The prompt has {len(tokens)} tokens, more than context_tokens allows.")
        identity = digest(tokens, adapter, sampling, grammar, max_tokens)
        slot = _slot(prompt, cache_key, adapter)
        with self._busy:
            matcher = Grammar(**grammar).matcher(self._vocabulary.for_grammars) if grammar else None
            # Interrupted work goes on where it was, or a busy channel could keep it from ever finishing.
            written = self._unfinished.pop(identity, []) if background else []
            known = self._prefix_cache.activate(slot, tokens + written, self._marks(prompt, tokens))
            step = _INTERRUPTIBLE_STEP_TOKENS if background else _STEP_TOKENS
            if self._prefix_cache.read((tokens + written)[known:], step, call.cancelled):
                call.emit({"usage": {"prompt": len(tokens), "cached": min(known, len(tokens))}})
                limits = Limits(room, max_tokens, min(reasoning_tokens, max(room - max_tokens, 0)))
                generation = Generation(self._layout, start, limits, matcher)
                try:
                    self._write(call, written, Sampler(**sampling), generation, Grammar(**grammar or {}))
                finally:
                    self._prefix_cache.end_generation()
            if background and call.cancelled.is_set():
                self._unfinished = dict([*self._unfinished.items(), (identity, written)][-_UNFINISHED_KEPT:])

    def _write(
        self, call: Call, written: list[int], sampler: Sampler, generation: Generation, grammar: Grammar
    ) -> None:
        """Sample tokens until the output is over or the call is cancelled, appending them to `written`."""
        rng, shown = np.random.default_rng(), ""

        def choose() -> int:
            logits = generation.mask(self._runtime.logits())
            return sampler.choose(
                with_fewer_objects(logits, self._vocabulary.piece, grammar.least_certainty), written, rng
            )

        for earlier in written:
            generation.add(earlier)
        while not generation.is_over:
            token = generation.next_token(choose)
            if token is None:
                break
            generation.add(token)
            new = [token, *generation.add_forced()]
            written.extend(new)
            if generation.output.text != shown:
                call.emit({"output": {"text": (shown := generation.output.text)}})
            if call.cancelled.is_set():
                return
            if not generation.is_over:
                self._prefix_cache.write(*new)
        call.emit({"output": asdict(generation.result()) | {"prompt_opened": None}})
