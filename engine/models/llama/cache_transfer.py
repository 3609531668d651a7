"""Moving a KV cache from a context with flash attention to one without, which stores its values transposed.

This knows the layout of llama.cpp's saved state, which is not a promised format. So every header is checked, and a
state that looks different (a sliding window, a recurrent model, a later version) is left alone.
"""

import struct
from typing import Any

import numpy as np

_F16 = 1
_START = struct.Struct("<II8x")  # whether values are transposed, and the layers
_ROWS = struct.Struct("<iQ")  # the type, and the bytes of a token's row
_COLUMNS = struct.Struct("<iII")  # the type, the bytes of an element, and the width


def transpose_values(state: Any, tokens: int, layers: int) -> bool:
    """Transpose the values of a saved state in place. Return False, changing nothing, if its layout is unknown.

    A state holds the list of cells, then all layers' keys, then their values. Each block has a header.
    """
    view = memoryview(state).cast("B")
    # Search down from the largest possible width, which is too large because it ignores the list and the headers.
    for width in range(len(view) // (4 * layers * tokens), 0, -1):
        if blocks := _blocks(view, tokens, layers, width):
            break
    else:
        return False
    struct.pack_into("<I", view, blocks[0] - _START.size, 1)
    for start in blocks[layers:]:
        _COLUMNS.pack_into(view, start, _F16, 2, width)
        values = np.frombuffer(view, np.uint16, tokens * width, start + _ROWS.size)
        values[:] = values.reshape(tokens, width).T.ravel()
    return True


def _blocks(view: memoryview, tokens: int, layers: int, width: int) -> range | None:
    """Return the offset of each block if the state is laid out for this width, or else None."""
    size = _ROWS.size + 2 * tokens * width
    starts = range(len(view) - 2 * layers * size, len(view), size)
    fits = starts[0] >= _START.size and _START.unpack_from(view, starts[0] - _START.size) == (0, layers)
    return starts if fits and all(_ROWS.unpack_from(view, start) == (_F16, 2 * width) for start in starts) else None
