"""A loaded model's working state: what it has read, and reading more."""

import ctypes
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import llama_cpp

from config.errors import CoterieError
from engine.models.llama.native import load_model, reason

_BATCH_TOKENS = 512
_SAVED_BYTES = 512 * 2**20


def default_threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return usable // 2 if usable > 4 else usable  # above that, half are usually hyperthreads, which slow it


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


class Context:
    def __init__(self, path: Path, size: int, threads: int) -> None:
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx = size
        parameters.n_batch = parameters.n_ubatch = _BATCH_TOKENS
        parameters.n_threads = parameters.n_threads_batch = threads
        self.handle = llama_cpp.llama_init_from_model(load_model(path), parameters)
        if not self.handle:
            raise CoterieError(f"{path.name} cannot start ({reason(path)}). Try a lower context_tokens.")
        self._memory = llama_cpp.llama_get_memory(self.handle)
        self._tokens: list[int] = []
        self._key: str | None = None
        self._saved: dict[str, tuple[list[int], Any]] = {}

    def read_prompt(self, prompt: list[int], key: str | None, cancelled: threading.Event) -> bool:
        """Read what is not cached yet. False if cancelled meanwhile."""
        if key != self._key:
            self._switch(key, prompt)
        # The last token is always read again: it is what yields the logits.
        self._keep(min(shared_length(self._tokens, prompt), len(prompt) - 1))
        abort = llama_cpp.ggml_abort_callback(lambda data: cancelled.is_set())
        llama_cpp.llama_set_abort_callback(self.handle, abort, None)
        try:
            while len(self._tokens) < len(prompt):
                start = len(self._tokens)
                if cancelled.is_set() or not self.read(prompt[start : start + _BATCH_TOKENS]):
                    return False
        finally:  # it is called for every graph node, too often to leave on while writing
            llama_cpp.llama_set_abort_callback(self.handle, llama_cpp.ggml_abort_callback(), None)
        return True

    def read(self, tokens: list[int]) -> bool:
        batch = (llama_cpp.llama_token * len(tokens))(*tokens)
        status = llama_cpp.llama_decode(self.handle, llama_cpp.llama_batch_get_one(batch, len(tokens)))
        if status == 0:
            self._tokens += tokens
            return True
        self._keep(len(self._tokens))
        if status != 2:  # 2: aborted
            raise CoterieError(f"llama.cpp could not read the prompt (status {status}).")
        return False

    def _keep(self, length: int) -> None:
        if not llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1):  # recurrent models cannot trim
            llama_cpp.llama_memory_clear(self._memory, True)
            length = 0
        del self._tokens[length:]

    def _switch(self, key: str | None, prompt: list[int]) -> None:
        """Put the current state aside and take up the one for `key`, so that agents do not evict each other."""
        wanted = self._saved.pop(key, None) if key else None
        if self._key and self._tokens:
            size = llama_cpp.llama_state_seq_get_size(self.handle, 0)
            state = (ctypes.c_uint8 * size)()
            llama_cpp.llama_state_seq_get_data(self.handle, state, size, 0)
            self._saved[self._key] = list(self._tokens), state
            while sum(len(saved) for _, saved in self._saved.values()) > _SAVED_BYTES:
                del self._saved[next(iter(self._saved))]
        self._key = key
        if wanted and shared_length(wanted[0], prompt) > shared_length(self._tokens, prompt):
            self._keep(0)
            if llama_cpp.llama_state_seq_set_data(self.handle, wanted[1], len(wanted[1]), 0):
                self._tokens = wanted[0]
