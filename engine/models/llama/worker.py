"""The llama.cpp child process: tokenizes at any time, and generates one reply at a time."""

import codecs
import secrets
import threading
from datetime import datetime
from pathlib import Path
from typing import Any

import llama_cpp

from config.errors import CoterieError
from config.schema import ModelSettings
from engine.models.llama.context import Context, default_threads
from engine.models.llama.native import load_model
from engine.models.llama.template import CHATML, ChatTemplate
from engine.models.llama.vocabulary import Vocabulary
from engine.models.request import ChatMessage, Part
from engine.work.worker import Call


class Worker:
    def __init__(self, path: str, settings: dict[str, Any]) -> None:
        self._path = Path(path)
        self._settings = ModelSettings.model_validate(settings)
        outline = load_model(self._path, vocabulary_only=True)
        self._vocabulary = Vocabulary(outline)
        source = llama_cpp.llama_model_chat_template(outline, None)
        self._template = ChatTemplate(
            source.decode() if source else CHATML, self._vocabulary.bos_text, self._vocabulary.eos_text
        )
        self._context: Context | None = None
        self._generating = threading.Lock()

    def count(self, call: Call, texts: list[str]) -> list[int]:
        return [len(self._vocabulary.encode_text(text)) for text in texts]

    def tokenize(self, call: Call, messages: list[dict[str, Any]], now: str, opening: str) -> list[int]:
        typed = [ChatMessage(m["role"], tuple(Part(**part) for part in m["parts"])) for m in messages]
        parts = self._template.render(typed, datetime.fromisoformat(now), self._settings.reasoning)
        return self._vocabulary.encode([*parts, Part(opening)])

    def generate(self, call: Call, prompt: list[int], cache_key: str | None) -> None:
        settings = self._settings
        room = settings.context_tokens - len(prompt)
        if room <= 0:
            raise CoterieError(f"The prompt has {len(prompt)} tokens, more than context_tokens allows.")
        with self._generating:
            if self._context is None:
                self._context = Context(self._path, settings.context_tokens, settings.threads or default_threads())
            if not self._context.read_prompt(prompt, cache_key, call.cancelled):
                return
            # Some templates open the thought themselves, and the outbox has to know that one is open.
            if b"".join(map(self._vocabulary.piece, prompt[-4:])).rstrip().endswith(b"<think>"):
                call.emit("<think>")
            sampler = self._sampler()
            try:
                self._write(call, self._context, sampler, min(room, settings.reply_tokens))
            finally:
                llama_cpp.llama_sampler_free(sampler)

    def _write(self, call: Call, context: Context, sampler: Any, limit: int) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("ignore")  # a character may span tokens
        for _ in range(limit):
            token = llama_cpp.llama_sampler_sample(sampler, context.handle, -1)
            if call.cancelled.is_set() or self._vocabulary.ends_turn(token):
                return
            if text := decoder.decode(self._vocabulary.piece(token)):
                call.emit(text)
            context.read([token])

    def _sampler(self) -> Any:
        temperature = 0.6 if self._settings.temperature is None else self._settings.temperature
        chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for stage in (
            llama_cpp.llama_sampler_init_top_k(40),
            llama_cpp.llama_sampler_init_penalties(self._vocabulary.size, 64, 1.05, 0, 0),
            llama_cpp.llama_sampler_init_top_p(self._settings.top_p or 0.95, 1),
            llama_cpp.llama_sampler_init_temp(temperature),  # 0 keeps only the likeliest token
            llama_cpp.llama_sampler_init_dist(secrets.randbits(31)),
        ):
            llama_cpp.llama_sampler_chain_add(chain, stage)
        return chain
