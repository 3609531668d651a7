"""Loading and calling llama.cpp, and capturing its log for error messages rather than printing it."""

import ctypes
import math
import os
import re
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import llama_cpp

from config.errors import CoterieError

_ABORTED = 2
_MEASURED_TOKENS = 2048
_CACHE_SIZE = re.compile(r"llama_(kv_cache|memory_recurrent): size = *([\d.]+) MiB \( *(\d+) cells")

listeners: list[Callable[[str], None]] = []
_errors: deque[str] = deque(maxlen=8)


def _log(level: int, text: bytes, user_data: Any) -> None:
    line = text.decode(errors="replace")
    if "error" in line or "failed" in line:
        _errors.append(line.strip())
    for listener in listeners:
        listener(line)


os.environ.setdefault("GGML_NO_BACKTRACE", "1")  # or a crash attaches a debugger before the next turn can start
_callback = llama_cpp.llama_log_callback(_log)  # referenced here for as long as C may call it
llama_cpp.llama_log_set(_callback, None)
llama_cpp.llama_backend_init()


def reason(path: Path) -> str:
    """Return the first logged error and clear the rest. The file's folder is removed, as this may appear in chat."""
    first = _errors[0].partition(": ")[2] if _errors else "llama.cpp gave no reason"
    _errors.clear()
    return first.replace(f"{path.parent}{os.sep}", "")


def forget_errors() -> None:
    """Clear the errors logged so far, so that none is given as the reason for a later failure."""
    _errors.clear()


def sequence_length(context: Any) -> int:
    """Return how many tokens a context has processed."""
    return int(llama_cpp.llama_memory_seq_pos_max(llama_cpp.llama_get_memory(context), 0) + 1)


def decode_batch(context: Any, tokens: Sequence[int], outputs: int = 1, padding: int = 0) -> bool:
    """Process tokens, with logits for the last `outputs`, and then `padding` zeros. Return False if cancelled."""
    count = len(tokens)
    batch = llama_cpp.llama_batch_get_one(own := (llama_cpp.llama_token * (count + padding))(*tokens), len(own))
    batch.logits = (ctypes.c_int8 * len(own))(*(index >= count - outputs for index in range(count)))
    status = llama_cpp.llama_decode(context, batch)
    if status not in (0, _ABORTED):
        raise CoterieError(f"llama.cpp could not read the prompt (status {status}).")
    if status == _ABORTED:  # llama.cpp logs a cancelled prefill as an error
        forget_errors()
    llama_cpp.llama_synchronize(context)  # a GPU returns early, and callers time this
    return bool(status == 0)


def load_model(path: Path, *, gpu_layers: int = 0, outline: bool = False, repack: bool = True) -> Any:
    """Load a GGUF model, or raise `CoterieError`. With `outline`, it is checked as usual but no weights are loaded."""
    parameters = llama_cpp.llama_model_default_params()
    parameters.no_alloc = outline
    parameters.n_gpu_layers = gpu_layers
    parameters.use_extra_bufts = repack
    if repack:  # not mapped, or the weights that llama.cpp repacks would be in memory twice
        parameters.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
    if model := llama_cpp.llama_model_load_from_file(os.fsencode(path), parameters):
        return model
    why = reason(path)
    if unknown := re.search(r"unknown model architecture: '(.*?)'", why):
        raise CoterieError(
            f'{path.name} has the architecture "{unknown[1]}", which this llama.cpp does not know. Use another '
            "model, or run this one on Ollama or llama-server."
        )
    if re.search(r"file bounds|failed to read|failed to load model from", why):
        raise CoterieError(f"{path.name} is cut off or damaged. Get the file again.")
    raise CoterieError(f"{path.name} cannot be loaded ({why}). Get the file again, or use another.")


def metadata(model: Any, key: str) -> str:
    """Return the model's metadata value for a key, or an empty string if it has none."""
    buffer = ctypes.create_string_buffer(1024)
    llama_cpp.llama_model_meta_val_str(model, key.encode(), buffer, len(buffer))
    return buffer.value.decode(errors="replace")


def cache_sizes(outline: Any, path: Path) -> tuple[int, int]:
    """Return the bytes that a model's cache takes for each token, and those of its recurrent state.

    Each hybrid architecture has a formula of its own, and llama.cpp gives the result only in its log.
    """
    parameters, lines = llama_cpp.llama_context_default_params(), list[str]()
    parameters.n_ctx = _MEASURED_TOKENS
    listeners.append(lines.append)
    try:
        context = llama_cpp.llama_init_from_model(outline, parameters)
    finally:
        listeners.remove(lines.append)
    if not context:
        raise CoterieError(f"{path.name} cannot start ({reason(path)}).")
    llama_cpp.llama_free(context)
    sizes = _CACHE_SIZE.findall("".join(lines))
    token = sum(float(mebibytes) / int(cells) for kind, mebibytes, cells in sizes if kind == "kv_cache")
    state = sum(float(mebibytes) for kind, mebibytes, _ in sizes if kind == "memory_recurrent")
    return math.ceil(token * 2**20), math.ceil((state + 0.005) * 2**20)  # the log rounds to hundredths
