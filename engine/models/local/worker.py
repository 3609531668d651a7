"""A local model's child process: it tokenizes at any time, and reads or writes for one request at a time."""

import codecs
import importlib
import threading
from bisect import bisect_right
from datetime import datetime
from itertools import accumulate
from typing import Any

import numpy as np

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models.grammar import Grammar
from engine.models.local.plan import Plan, digest
from engine.models.local.prefixes import Prefixes, Slot
from engine.models.local.runtime import Adapter, Runtime
from engine.models.local.sampling import Sampler
from engine.models.local.template import ChatTemplate
from engine.models.local.vocabulary import Vocabulary
from engine.models.request import ChatMessage, Part
from engine.work.worker import Call

_STEP_TOKENS = 512
_INTERRUPTIBLE_STEP_TOKENS = 64
_UNFINISHED_KEPT = 16


class Worker:
    def __init__(self, package: str, plan: dict[str, Any], settings: dict[str, Any], cache_tokens: int) -> None:
        self._plan = Plan(**plan)
        self._settings = ModelSettings.model_validate(settings)
        self._runtime: Runtime = importlib.import_module(f"{package}.runtime").load(self._plan, self._settings)
        self._vocabulary: Vocabulary = self._runtime.vocabulary
        self._template = ChatTemplate(self._plan.template, self._vocabulary.bos_text, self._vocabulary.eos_text)
        self._prefixes = Prefixes(self._runtime, cache_tokens, self._plan.window)
        self._unfinished: dict[str, list[int]] = {}
        self._busy = threading.Lock()

    def ready(self, call: Call) -> None:
        pass

    def count(self, call: Call, texts: list[str]) -> list[int]:
        return [len(self._vocabulary.encode_text(text)) for text in texts]

    def tokenize(self, call: Call, prompt: dict[str, Any]) -> list[int]:
        return self._vocabulary.encode([*self._render(prompt), Part(prompt["opening"])])

    def _render(self, prompt: dict[str, Any], ending: tuple[Part, ...] = ()) -> list[Part]:
        *earlier, last = (ChatMessage(m["role"], tuple(Part(**p) for p in m["parts"])) for m in prompt["messages"])
        messages = [*earlier, ChatMessage(last.role, last.parts + ending)]
        return self._template.render(messages, datetime.fromisoformat(prompt["now"]), prompt["reasoning"])

    def read_ahead(self, call: Call, prompt: dict[str, Any], cache_key: str, adapter: list[Any] | None) -> float:
        end = Part("")
        parts = self._render(prompt, (end,))
        tokens = self._vocabulary.encode(parts[: next(n for n, part in enumerate(parts) if part is end)])
        slot = Slot(cache_key, Adapter(*adapter) if adapter else None, conversation=True)
        with self._busy:
            if not self._prefixes.holds(slot, tokens):
                known = self._prefixes.take_up(slot, tokens)
                call.emit({"prompt": len(tokens), "cached": known})
                if self._prefixes.read(tokens[known:], _INTERRUPTIBLE_STEP_TOKENS, call.cancelled):
                    self._prefixes.put_aside()  # now, rather than while someone waits for another agent
        return len(tokens) / max(self._prefixes.conversation_tokens, 1)

    def forget(self, call: Call, fragments: list[str] | None) -> None:
        """Cut each kept prompt where the first of these begins. With None, keep nothing."""

        def harmless(tokens: list[int]) -> int:
            pieces = [self._vocabulary.piece(token) for token in tokens]
            text = b"".join(pieces)
            starts = [start for fragment in fragments or () if (start := text.find(fragment.encode())) >= 0]
            return bisect_right(list(accumulate(map(len, pieces))), min(starts)) if starts else len(tokens)

        with self._busy:
            self._unfinished.clear()
            self._prefixes.cut((lambda tokens: 0) if fragments is None else harmless)

    def generate(
        self,
        call: Call,
        prompt: dict[str, Any],
        cache_key: str | None,
        adapter: list[Any] | None,
        sampling: dict[str, Any],
        grammar: dict[str, str] | None,
        max_tokens: int,
        background: bool,
    ) -> None:
        """Emits the prompt's usage once it is read, and then text."""
        tokens = self.tokenize(call, prompt)
        if (room := self._plan.window - len(tokens)) <= 0:
            raise CoterieError(f"The prompt has {len(tokens)} tokens, more than context_tokens allows.")
        identity = digest(tokens, adapter, sampling, grammar, max_tokens)
        slot = Slot(cache_key or identity, Adapter(*adapter) if adapter else None, conversation=bool(cache_key))
        with self._busy:
            matcher = Grammar(**grammar).matcher(self._vocabulary.for_grammars) if grammar else None
            # Interrupted work goes on where it was, or a busy channel could keep it from ever finishing.
            written = self._unfinished.pop(identity, []) if background else []
            known = self._prefixes.take_up(slot, tokens + written)
            step = _INTERRUPTIBLE_STEP_TOKENS if background else _STEP_TOKENS
            if self._prefixes.read((tokens + written)[known:], step, call.cancelled):
                call.emit({"prompt": len(tokens), "cached": min(known, len(tokens))})
                # Some templates open the thought themselves, and the outbox has to know that one is open.
                if not matcher and b"".join(map(self._vocabulary.piece, tokens[-4:])).rstrip().endswith(b"<think>"):
                    call.emit("<think>")
                try:
                    self._write(call, written, Sampler(**sampling), matcher, min(room, max_tokens))
                finally:
                    self._prefixes.end_writing()
            if background and call.cancelled.is_set():
                self._unfinished = dict([*self._unfinished.items(), (identity, written)][-_UNFINISHED_KEPT:])

    def _write(self, call: Call, written: list[int], sampler: Sampler, matcher: Any, limit: int) -> None:
        """Adds to `written`."""
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")  # a character may span tokens
        chance = np.random.default_rng()

        def accept(tokens: list[int]) -> None:
            if matcher and tokens and not matcher.consume_tokens(tokens):
                raise CoterieError("The model's output could not be held to its grammar.")
            if text := decoder.decode(b"".join(map(self._vocabulary.piece, tokens))):
                call.emit(text)

        accept(written)
        while len(written) < limit and not (matcher and matcher.is_stopped()):
            logits = self._runtime.logits()
            if matcher:
                allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)
                logits[allowed[: len(logits)] == 0] = -np.inf
            token = sampler.choose(logits, written, chance)
            if self._vocabulary.ends_turn(token):
                return
            written.append(token)
            accept([token])
            if call.cancelled.is_set() or len(written) == limit:
                return
            self._prefixes.write(token)
