"""Loading llama.cpp, and keeping its chatter for error messages rather than printing it."""

import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llama_cpp

from config.errors import CoterieError

listeners: list[Callable[[str], None]] = []
_errors: deque[str] = deque(maxlen=8)


def _log(level: int, text: bytes, user_data: Any) -> None:
    line = text.decode(errors="replace")
    if "error" in line or "failed" in line:
        _errors.append(line.strip())
    for listener in listeners:
        listener(line)


_callback = llama_cpp.llama_log_callback(_log)  # referenced here for as long as C may call it
llama_cpp.llama_log_set(_callback, None)
llama_cpp.llama_backend_init()


def reason(path: Path) -> str:
    """The first complaint since the last call, without the host's folders: it may be shown in a chat."""
    first = _errors[0].partition(": ")[2] if _errors else "llama.cpp gave no reason"
    _errors.clear()
    return first.replace(f"{path.parent}{os.sep}", "")


def load_model(path: Path, *, vocabulary_only: bool = False) -> Any:
    parameters = llama_cpp.llama_model_default_params()
    parameters.vocab_only = vocabulary_only
    model = llama_cpp.llama_model_load_from_file(os.fsencode(path), parameters)
    if not model:
        raise CoterieError(f"{path.name} cannot be loaded ({reason(path)}). Get the file again, or use another.")
    return model
