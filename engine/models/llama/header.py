"""Telling from a GGUF file's header whether it is a model or only accompanies one.

This uses ggml's own reader. The `gguf` package takes many seconds to go through a large vocabulary.
"""

import ctypes
import os
from pathlib import Path
from typing import Any

from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp.llama_cpp import _base_path

from engine.models.llama import native

_STRING = 8
_TYPES = {"adapter": "a LoRA", "mmproj": "a projector for pictures or sound", "imatrix": "an importance matrix"}
_DRAFT = "a draft model for speculative decoding"
_ARCHITECTURES = {"clip": _TYPES["mmproj"], "eagle3": _DRAFT, "dflash": _DRAFT, "controlvector": "a control vector"}


class _Options(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


_ggml = load_shared_library("ggml-base", _base_path)


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((f"gguf_{name}", _ggml))


_open = _function("init_from_file", ctypes.c_void_p, ctypes.c_char_p, _Options)
_free = _function("free", None, ctypes.c_void_p)
_find_key = _function("find_key", ctypes.c_int64, ctypes.c_void_p, ctypes.c_char_p)
_type_of = _function("get_kv_type", ctypes.c_int, ctypes.c_void_p, ctypes.c_int64)
_string = _function("get_val_str", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)
_tensor_count = _function("get_n_tensors", ctypes.c_int64, ctypes.c_void_p)
_tensor_name = _function("get_tensor_name", ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64)


def companion_kind(path: Path) -> str | None:
    """Return what a companion file is, such as "a LoRA".

    Return None for a model, and also for a damaged file, since loading reports that.
    """
    if not (header := _open(os.fsencode(path), _Options(no_alloc=True))):
        native.forget_errors()
        return None
    try:
        return _kind(header)
    finally:
        _free(header)


def _text(header: int, key: str) -> str:
    found = _find_key(header, key.encode())
    return _string(header, found).decode(errors="replace") if found >= 0 and _type_of(header, found) == _STRING else ""


def _kind(header: int) -> str | None:
    architecture = _text(header, "general.architecture")
    if kind := _TYPES.get(_text(header, "general.type")) or _ARCHITECTURES.get(architecture):
        return kind
    if architecture.endswith(("-assistant", "_assistant")):
        return _DRAFT
    if _find_key(header, b"split.count") >= 0:  # its tensors may all be in the other shards
        return None
    tensors = [_tensor_name(header, number) for number in range(_tensor_count(header))]
    if not tensors:
        return "a vocabulary without weights"
    if any(b".nextn." in name for name in tensors) and not any(name.startswith(b"blk.0.") for name in tensors):
        return "an MTP head for speculative decoding"
    return None
