"""Reading safetensors for a conversion. It needs no compiled llama.cpp."""

from pathlib import Path
from typing import Any

import numpy as np
from gguf.utility import SafetensorsLocal

from config.errors import CoterieError

STORED = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}


def as_stored(tensor: Any) -> Any:
    """Return a tensor as a memory-mapped array of its stored type. bfloat16 is given as raw 16-bit integers."""
    return tensor.mmap_bytes().view(STORED[tensor.dtype]).reshape(tensor.shape)


def read_tensors(files: list[Path]) -> dict[str, Any]:
    """Return the tensors in these files by name, or raise `CoterieError` if they are damaged or quantised."""
    tensors: dict[str, Any] = {}
    for path in files:
        try:
            found = SafetensorsLocal(path).tensors
            if any(t.data_range.offset + t.data_range.size > path.stat().st_size for t in found.values()):
                raise ValueError
        except (ValueError, KeyError):
            raise CoterieError(f"{path.name} is cut off or damaged. Get the file again.") from None
        tensors |= {name: tensor for name, tensor in found.items() if not name.endswith("inv_freq")}
    if odd := {tensor.dtype for tensor in tensors.values()} - STORED.keys():
        raise CoterieError(f"The weights are already quantised ({odd.pop()}). Use the original model or a GGUF.")
    return tensors


def as_float32(tensor: Any) -> Any:
    """Return a tensor's values as a float32 array."""
    values = as_stored(tensor)
    # bfloat16 is the upper half of a float32.
    return (values.astype("<u4") << 16).view("<f4") if tensor.dtype == "BF16" else values.astype("<f4")


def pair_rotary(values: Any, heads: int | None) -> Any:
    """Reorder a projection's rows for llama.cpp's RoPE. Without `heads`, the order is unchanged.

    transformers rotates the two halves of a head against each other, and llama.cpp rotates neighbouring pairs.
    """
    if heads:
        values = values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
    return np.ascontiguousarray(values)
