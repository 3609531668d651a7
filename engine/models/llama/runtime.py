"""The llama.cpp runtime. It uses the C API, because the Python class supports only one LoRA and one cached prompt."""

import ctypes
import os
import threading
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
from engine.models.llama.native import decode_batch, load_model, metadata, reason, sequence_length
from engine.models.llama.vocabulary import LlamaVocabulary
from engine.models.local.plan import Plan, default_threads
from engine.models.local.runtime import Adapter
from engine.models.local.speculation import MOST_BATCH_TOKENS

BATCH_TOKENS = 512
_REPACKED_K_QUANTS = (str(llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M), str(llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_S))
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


class LlamaRuntime:
    """A `Runtime` on llama.cpp.

    On a CPU, flash attention makes prefill faster and decoding slower. So where possible, a second context without it
    does the decoding. With `two_copies`, that has repacked weights of its own, and prefill uses the file as it is.
    """

    def __init__(self, path: Path, window: int, threads: int, gpu_layers: int = 0, *, two_copies: bool = False) -> None:
        self._path, self._threads, self._window = path, threads, window
        two_copies = two_copies and not gpu_layers
        self._model = load_model(path, gpu_layers=gpu_layers, repack=not two_copies)
        self.is_recurrent = is_recurrent(self._model)
        self._sliding_window = llama_cpp.llama_model_n_swa(self._model)
        self._context = self._new_context(self._model, for_decoding=False)
        if not self._context:
            llama_cpp.llama_model_free(self._model)
            raise CoterieError(f"{path.name} cannot start ({reason(path)}). Try a lower context_tokens.")
        self._lacks_copy = two_copies
        self._copy: Future[Any] | None = None
        has_decode_context = not gpu_layers and not two_copies and can_transfer_cache(self._model)
        self._decode_context = self._new_context(self._model, for_decoding=True) if has_decode_context else None
        self._is_decoding = False
        self._memory = llama_cpp.llama_get_memory(self._context)
        self._adapter: Adapter | None = None
        self._loaded_adapters: dict[tuple[Any, str], Any] = {}
        self.vocabulary = LlamaVocabulary(self._model)
        self.version = f"llama-cpp-python {llama_cpp.__version__}, {gpu_layers} layers on the GPU"

    def _new_context(self, model: Any, *, for_decoding: bool) -> Any:
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx = self._window
        parameters.swa_full = True  # keep what has left a sliding window, so that the sequence can be cut anywhere
        parameters.n_batch = parameters.n_ubatch = MOST_BATCH_TOKENS if for_decoding else BATCH_TOKENS
        parameters.n_threads = parameters.n_threads_batch = self._threads
        if for_decoding:
            parameters.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        return llama_cpp.llama_init_from_model(model, parameters)

    def finish_loading(self) -> None:
        if self._lacks_copy:
            self._lacks_copy = False
            self._copy = ThreadPoolExecutor(1).submit(load_model, self._path)  # it cannot be interrupted
        elif (copy := self._copy) and copy.done():
            self._copy = None
            if not copy.exception():  # or else the first copy goes on writing, only more slowly
                self._decode_context = self._new_context(copy.result(), for_decoding=True)
                self.set_adapter(self._adapter)

    def set_adapter(self, adapter: Adapter | None) -> None:
        for context in filter(None, (self._context, self._decode_context)):
            loaded = adapter and self._loaded_adapter(llama_cpp.llama_get_model(context), adapter.path)
            handles = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(loaded)
            scales = (ctypes.c_float * 1)(adapter.scale if adapter else 0)
            llama_cpp.llama_set_adapters_lora(context, handles, bool(adapter), scales)
        self._adapter = adapter

    def _loaded_adapter(self, model: Any, path: str) -> Any:
        if (model, path) not in self._loaded_adapters:
            if not (loaded := llama_cpp.llama_adapter_lora_init(model, os.fsencode(path))):
                raise CoterieError(f"The LoRA cannot be loaded ({reason(Path(path))}).")
            self._loaded_adapters[model, path] = loaded
        return self._loaded_adapters[model, path]

    def read(self, tokens: list[int], cancelled: threading.Event | None = None) -> bool:
        # It is called for every node of the graph, too often to leave on while decoding.
        abort = llama_cpp.ggml_abort_callback(lambda data: cancelled.is_set()) if cancelled else None
        llama_cpp.llama_set_abort_callback(self._context, abort or llama_cpp.ggml_abort_callback(), None)
        batches = (tokens[start : start + BATCH_TOKENS] for start in range(0, len(tokens), BATCH_TOKENS))
        return all(decode_batch(self._context, batch) for batch in batches)

    def write(self, *tokens: int, guesses: int = 0) -> None:
        if self._decode_context and not self._is_decoding:  # only now, when the first token is already out
            self._transfer_cache()
        llama_cpp.llama_set_abort_callback(self._context, llama_cpp.ggml_abort_callback(), None)
        for start in range(0, len(tokens), MOST_BATCH_TOKENS):
            decode_batch(self._writing_context, tokens[start : start + MOST_BATCH_TOKENS], 1 + guesses)

    def unwrite(self, count: int) -> None:
        context = self._writing_context
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, sequence_length(context) - count, -1)

    @property
    def _writing_context(self) -> Any:
        return self._decode_context if self._is_decoding else self._context

    def _transfer_cache(self) -> None:
        """Copy the KV cache to the decoding context. If that fails, free that context and stop using it."""
        state = self.save()
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._decode_context), False)
        self._is_decoding = transpose_values(state, self._length, llama_cpp.llama_model_n_layer(self._model)) and bool(
            llama_cpp.llama_state_seq_set_data(self._decode_context, state, len(state), 0)
        )
        if not self._is_decoding:
            llama_cpp.llama_free(self._decode_context)
            self._decode_context = None

    @property
    def _length(self) -> int:
        return sequence_length(self._context)

    def logits(self, back: int = 0) -> NDArray[np.float32]:
        pointer = llama_cpp.llama_get_logits_ith(self._writing_context, -1 - back)
        return np.ctypeslib.as_array(pointer, (self.vocabulary.size,))

    def keep(self, length: int) -> int:
        self._is_decoding = False
        if not llama_cpp.llama_memory_seq_rm(self._memory, 0, length, -1) or not self._has_whole_window():
            llama_cpp.llama_memory_clear(self._memory, True)
        return self._length

    def _has_whole_window(self) -> bool:
        """Return True if all that the next token attends to is cached. llama.cpp may reuse cells before a window."""
        if self.is_recurrent or not self._sliding_window or not self._length:
            return True
        first = llama_cpp.llama_memory_seq_pos_min(self._memory, 0)
        return bool(first <= max(self._length - self._sliding_window, 0))

    def checkpoint(self) -> Any:
        return self._state(0, llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY)

    def rewind(self, checkpoint: Any, length: int) -> int:
        partial = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY
        restored = llama_cpp.llama_state_seq_set_data_ext(self._context, checkpoint, len(checkpoint), 0, partial)
        return self.keep(length if restored else 0)

    def save(self) -> Any:
        return self._state(_ALL_CELLS if self._sliding_window and not self.is_recurrent else 0, 0)

    def _state(self, sequence: int, flags: int) -> Any:
        size = llama_cpp.llama_state_seq_get_size_ext(self._context, sequence, flags)
        state = (ctypes.c_uint8 * size).from_buffer(np.empty(size, np.uint8))  # not zeroed, and in huge pages
        llama_cpp.llama_state_seq_get_data_ext(self._context, state, size, sequence, flags)
        return state

    def restore(self, state: Any) -> bool:
        return bool(llama_cpp.llama_state_seq_set_data(self._context, state, len(state), 0))

    def to_bytes(self, state: Any) -> memoryview:
        return memoryview(state).cast("B")

    def from_bytes(self, data: bytes) -> Any:
        return (ctypes.c_uint8 * len(data)).from_buffer_copy(data)
