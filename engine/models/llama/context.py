"""A llama.cpp context: the KV cache of one sequence, and the working space for a batch."""

import ctypes
import threading
from collections.abc import Sequence
from typing import Any

import llama_cpp

from config.errors import CoterieError
from engine.models.llama.native import decode_batch, sequence_length

FIRST_TOKENS = 2048
_NO_CALLBACK = llama_cpp.ggml_abort_callback()


class Context:
    """Processes tokens with one model and at most one LoRA.

    llama.cpp zeroes a whole cache as it makes it, which can take seconds. So one that `grows` begins with room for
    `FIRST_TOKENS`, and doubles whenever that runs out, up to the window.
    """

    def __init__(self, model: Any, window: int, threads: int, batch_tokens: int, *, flash: bool, grows: bool) -> None:
        """Raises `MemoryError` if llama.cpp cannot make it."""
        self.model = model
        self._window = window
        self._lora: tuple[Any, float] = None, 0
        parameters = self._parameters = llama_cpp.llama_context_default_params()
        parameters.swa_full = True  # keep what has left a sliding window, so that the sequence can be cut anywhere
        parameters.n_batch = parameters.n_ubatch = batch_tokens
        parameters.n_threads = parameters.n_threads_batch = threads
        if not flash:
            parameters.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self.handle = self._new_handle(min(window, FIRST_TOKENS) if grows else window)

    def _new_handle(self, tokens: int) -> Any:
        self._parameters.n_ctx = tokens
        if not (handle := llama_cpp.llama_init_from_model(self.model, self._parameters)):
            raise MemoryError
        return handle

    @property
    def memory(self) -> Any:
        """The handle of the cache."""
        return llama_cpp.llama_get_memory(self.handle)

    @property
    def length(self) -> int:
        """How many tokens are cached."""
        return sequence_length(self.handle)

    def make_room(self, tokens: int) -> None:
        """Grow the cache, if a sequence of that length would not fit in it. What it holds is kept."""
        room = size = llama_cpp.llama_n_ctx(self.handle)
        while room < min(tokens, self._window):
            room = min(2 * room, self._window)
        if room > size:
            length, state, smaller = self.length, self.state(), self.handle
            self.handle = self._new_handle(room)
            llama_cpp.llama_free(smaller)
            self.set_lora(*self._lora)
            if length and not self.restore(state, length):
                raise CoterieError("llama.cpp could not enlarge its cache.")

    def set_lora(self, lora: Any, scale: float) -> None:
        """Apply a LoRA that was loaded for this model, or with None, no LoRA."""
        self._lora = lora, scale
        loras, scales = (llama_cpp.llama_adapter_lora_p_ctypes * 1)(lora), (ctypes.c_float * 1)(scale)
        llama_cpp.llama_set_adapters_lora(self.handle, loras, bool(lora), scales)

    def decode(
        self, tokens: Sequence[int], outputs: int = 1, padding: int = 0, cancelled: threading.Event | None = None
    ) -> bool:
        """Process a batch, with logits for its last `outputs` tokens. Return False if that was cancelled.

        `padding` more tokens are processed after it and removed again, which changes nothing but the batch's size.
        """
        length = self.length + len(tokens)
        padding = padding if length + padding <= self._window else 0
        self.make_room(length + padding)
        # It is called for every node of the graph, so it is set only where it is needed.
        abort = llama_cpp.ggml_abort_callback(lambda data: cancelled.is_set()) if cancelled else _NO_CALLBACK
        llama_cpp.llama_set_abort_callback(self.handle, abort, None)
        is_done = decode_batch(self.handle, tokens, outputs, padding)
        if padding:
            self.cut(length)
        return is_done

    def cut(self, length: int) -> bool:
        """Remove the tokens after the first `length`. Return False if the model cannot go back."""
        return bool(llama_cpp.llama_memory_seq_rm(self.memory, 0, length, -1))

    def state(self, sequence: int = 0, flags: int = 0, spare: Any = None) -> Any:
        """Return a copy of the cache. It is written over `spare` if that is large enough."""
        size = llama_cpp.llama_state_seq_get_size_ext(self.handle, sequence, flags)
        kind = ctypes.c_uint8 * size
        state = kind.from_buffer(spare) if spare and len(spare) >= size else kind()
        llama_cpp.llama_state_seq_get_data_ext(self.handle, state, size, sequence, flags)
        return state

    def restore(self, state: Any, tokens: int, flags: int = 0) -> bool:
        """Load a copy of a cache that holds that many tokens. Return False if llama.cpp refuses it."""
        self.make_room(tokens)
        return bool(llama_cpp.llama_state_seq_set_data_ext(self.handle, state, len(state), 0, flags))

    def close(self) -> None:
        """Free the context."""
        llama_cpp.llama_free(self.handle)
