"""The llama.cpp runtime. It uses the C API, because the Python class supports only one LoRA and one cached prompt."""

import ctypes
import os
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from config.errors import CoterieError
from config.models import ModelSettings
from engine.models.llama.cache_transfer import transpose_values
from engine.models.llama.context import Context
from engine.models.llama.native import load_model, metadata, reason
from engine.models.llama.vocabulary import LlamaVocabulary
from engine.models.local.plan import Plan, default_threads
from engine.models.local.runtime import Adapter
from engine.models.local.speculation import MOST_BATCH_TOKENS

BATCH_TOKENS = 512
_REPACKED_K_QUANTS = (str(llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M), str(llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_S))
_TILE_TOKENS = 64
"""llama.cpp has a fast flash attention kernel for the CPU, which it uses only for batches of at least this size."""
_LEAST_PADDED_TOKENS = 48
_LEAST_PADDED_LENGTH = 512
_LOWEST_PRIORITY = 19
_COPY_SECONDS = 15
"""How long background work waits for the second copy, in all. On a machine with no idle core, it may never come."""
_POLL_SECONDS = 0.02
_ALL_CELLS = -1
"""The sequence id that saves every cell. Saving one sequence omits the tokens that have left its sliding window."""


def load(plan: Plan, settings: ModelSettings) -> "LlamaRuntime":
    """Load the model. Unless `gpu_layers` is set, try all its layers on the GPU, and then a quarter fewer each time."""
    path, threads = Path(plan.path), settings.threads or default_threads()
    if settings.gpu_layers is None and llama_cpp.llama_supports_gpu_offload():
        outline = load_model(path, outline=True)
        layers = llama_cpp.llama_model_n_layer(outline) + 1
        llama_cpp.llama_model_free(outline)
        for quarters in (4, 3, 2, 1):  # llama.cpp's C API cannot say beforehand what fits
            with suppress(CoterieError):
                return LlamaRuntime(path, plan.window, threads, layers * quarters // 4)
    return LlamaRuntime(path, plan.window, threads, settings.gpu_layers or 0, two_copies=bool(plan.copy_bytes))


def is_recurrent(model: Any) -> bool:
    """Return True if any of a model's layers are recurrent."""
    return bool(llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model))


def can_transfer_cache(model: Any) -> bool:
    """Return True if a model's cache has the one layout that can be handed to a second context."""
    return not is_recurrent(model) and not llama_cpp.llama_model_n_swa(model)


def reads_faster_unpacked(model: Any) -> bool:
    """Return True if this processor reads a prompt faster from the model's weights as stored than from repacked ones.

    llama.cpp has a fast kernel for large batches of K-quants on x86, but uses it only where it has not repacked them.
    """
    file_type = metadata(model, "general.file_type")
    return file_type in _REPACKED_K_QUANTS and b"AVX512_VNNI = 1" in llama_cpp.llama_print_system_info()


def _give_way() -> None:
    """Let this thread run only on a core that is idle. llama.cpp's threads all wait for one that has lost its core."""
    if sys.platform == "linux":  # elsewhere a priority belongs to the whole process
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _LOWEST_PRIORITY)


class LlamaRuntime:
    """A `Runtime` on llama.cpp.

    On a CPU, flash attention makes prefill faster and decoding slower. So where possible, a second context without it
    does the decoding. With `two_copies`, that has repacked weights of its own, and prefill uses the file as it is.
    """

    def __init__(self, path: Path, window: int, threads: int, gpu_layers: int = 0, *, two_copies: bool = False) -> None:
        self._path, self._threads, self._window = path, threads, window
        self._lacks_copy = two_copies and not gpu_layers
        self._copy: Future[Context] | None = None
        self._copy_deadline = 0.0
        model = load_model(path, gpu_layers=gpu_layers, repack=not self._lacks_copy)
        self.is_recurrent = is_recurrent(model)
        self._sliding_window = llama_cpp.llama_model_n_swa(model)
        # A GPU's cache is made whole at once, since that is what shows how many layers fit.
        self._is_plain_cpu = not gpu_layers and can_transfer_cache(model)
        try:
            self._reader = Context(model, window, threads, BATCH_TOKENS, flash=True, grows=self._is_plain_cpu)
        except MemoryError:
            llama_cpp.llama_model_free(model)
            raise CoterieError(f"{path.name} cannot start ({reason(path)}). Try a lower context_tokens.") from None
        self._writer: Context | None = None
        if self._is_plain_cpu and not self._lacks_copy:
            with suppress(MemoryError):
                self._writer = self._new_writer(model)
        self._active = self._reader
        self._transferred: Any = None
        self._adapter: Adapter | None = None
        self._loaded_adapters: dict[tuple[Any, str], Any] = {}
        self.vocabulary = LlamaVocabulary(model)
        self.version = f"llama-cpp-python {llama_cpp.__version__}, {gpu_layers} layers on the GPU"

    def _new_writer(self, model: Any) -> Context:
        return Context(model, self._window, self._threads, MOST_BATCH_TOKENS, flash=False, grows=True)

    def _load_copy(self) -> Context:
        model = load_model(self._path)
        try:
            return self._new_writer(model)
        except MemoryError:
            llama_cpp.llama_model_free(model)
            raise

    def finish_loading(self, cancelled: threading.Event | None = None) -> None:
        if self._lacks_copy:
            self._lacks_copy = False
            self._copy = ThreadPoolExecutor(1, initializer=_give_way).submit(self._load_copy)
            self._copy_deadline = time.monotonic() + _COPY_SECONDS
        if not (copy := self._copy):
            return
        while cancelled and not (cancelled.is_set() or copy.done()) and time.monotonic() < self._copy_deadline:
            cancelled.wait(_POLL_SECONDS)
        if copy.done():
            self._copy = None
            if not copy.exception():  # or else the first copy goes on writing, only more slowly
                self._writer = copy.result()
                self.set_adapter(self._adapter)

    def set_adapter(self, adapter: Adapter | None) -> None:
        for context in filter(None, (self._reader, self._writer)):
            lora = adapter and self._loaded_adapter(context.model, adapter.path)
            context.set_lora(lora, adapter.scale if adapter else 0)
        self._adapter = adapter

    def _loaded_adapter(self, model: Any, path: str) -> Any:
        if (model, path) not in self._loaded_adapters:
            if not (loaded := llama_cpp.llama_adapter_lora_init(model, os.fsencode(path))):
                raise CoterieError(f"The LoRA cannot be loaded ({reason(Path(path))}).")
            self._loaded_adapters[model, path] = loaded
        return self._loaded_adapters[model, path]

    def read(self, tokens: list[int], cancelled: threading.Event | None = None) -> bool:
        batches = (tokens[start : start + BATCH_TOKENS] for start in range(0, len(tokens), BATCH_TOKENS))
        return all(self._reader.decode(batch, 1, self._padding(len(batch)), cancelled) for batch in batches)

    def _padding(self, count: int) -> int:
        """Return how many tokens to add to a batch that is just too small for the CPU's fast flash attention."""
        pays = self._is_plain_cpu and count >= _LEAST_PADDED_TOKENS and self._reader.length >= _LEAST_PADDED_LENGTH
        return max(_TILE_TOKENS - count, 0) if pays else 0

    def write(self, *tokens: int, guesses: int = 0) -> None:
        if self._writer and self._active is self._reader:  # only now, when the first token is already out
            if self._transfer_cache(self._writer):
                self._active = self._writer
            else:
                self._writer.close()
                self._writer = self._transferred = None
        for start in range(0, len(tokens), MOST_BATCH_TOKENS):
            self._active.decode(tokens[start : start + MOST_BATCH_TOKENS], 1 + guesses)

    def unwrite(self, count: int) -> None:
        self._active.cut(self._active.length - count)

    def _transfer_cache(self, writer: Context) -> bool:
        """Copy the KV cache to the context that writes. Return False if that fails."""
        layers, length = llama_cpp.llama_model_n_layer(writer.model), self._reader.length
        llama_cpp.llama_memory_clear(writer.memory, False)
        with suppress(MemoryError):
            # The largest buffer is used again, since new memory can take far longer than the copying.
            state = self._reader.state(spare=self._transferred)
            self._transferred = max(self._transferred or (), state, key=len)
            return transpose_values(state, length, layers) and writer.restore(state, length)
        return False

    def logits(self, back: int = 0) -> NDArray[np.float32]:
        pointer = llama_cpp.llama_get_logits_ith(self._active.handle, -1 - back)
        return np.ctypeslib.as_array(pointer, (self.vocabulary.size,))

    def keep(self, length: int) -> int:
        self._active = self._reader
        if not self._reader.cut(length) or not self._has_whole_window():
            llama_cpp.llama_memory_clear(self._reader.memory, True)
        return self._reader.length

    def _has_whole_window(self) -> bool:
        """Return True if all that the next token attends to is cached. llama.cpp may reuse cells before a window."""
        if self.is_recurrent or not self._sliding_window or not (length := self._reader.length):
            return True
        return bool(llama_cpp.llama_memory_seq_pos_min(self._reader.memory, 0) <= max(length - self._sliding_window, 0))

    def checkpoint(self) -> Any:
        return self._reader.state(flags=llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)

    def rewind(self, checkpoint: Any, length: int) -> int:
        is_restored = self._reader.restore(checkpoint, length, llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)
        return self.keep(length if is_restored else 0)

    def save(self) -> Any:
        return self._reader.state(_ALL_CELLS if self._sliding_window and not self.is_recurrent else 0)

    def restore(self, state: Any, length: int) -> bool:
        return self._reader.restore(state, length)

    def to_bytes(self, state: Any) -> memoryview:
        return memoryview(state).cast("B")

    def from_bytes(self, data: bytes) -> Any:
        return (ctypes.c_uint8 * len(data)).from_buffer_copy(data)
