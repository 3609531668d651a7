"""The interface that a local back end implements."""

import threading
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from engine.models.local.vocabulary import Vocabulary


class Adapter(NamedTuple):
    """A LoRA's path, and the strength with which it is applied."""

    path: str
    scale: float


class Runtime(Protocol):
    """A loaded model, with the cache of one sequence of tokens."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def is_recurrent(self) -> bool:
        """True if some layers sum up the sequence in one state, so that it can go back only to a checkpoint."""

    @property
    def version(self) -> str:
        """The library and the settings that its saved caches depend on."""

    def finish_loading(self, cancelled: threading.Event | None = None) -> None:
        """Begin to load what only makes it faster, or use that once it is there. The first reply does without it.

        Given `cancelled`, wait a little for it, unless that is set.
        """

    def set_adapter(self, adapter: Adapter | None) -> None:
        """Make this LoRA the active one, or with None, use the base model."""

    def read(self, tokens: list[int], cancelled: threading.Event | None = None) -> bool:
        """Prefill tokens. Return False if cancelled, and then `keep` or `rewind` must undo the partial work."""

    def write(self, *tokens: int, guesses: int = 0) -> None:
        """Append tokens that were just generated, of which the last `guesses` are only guessed.

        `keep` must be called before any further `read` or `save`.
        """

    def unwrite(self, count: int) -> None:
        """Remove the last tokens, which were guessed wrongly. A recurrent model cannot."""

    def logits(self, back: int = 0) -> NDArray[np.float32]:
        """Return the logits for the token after the last, or `back` guesses earlier. The caller may change them."""

    def keep(self, length: int) -> int:
        """Truncate the sequence to `length` tokens, and return its new length.

        That may be less: generated tokens need not be kept, and a recurrent model cannot go back at all.
        """

    def checkpoint(self) -> Any:
        """Return a copy of the part of a recurrent model's state that cannot be cut."""

    def rewind(self, checkpoint: Any, length: int) -> int:
        """Go back to a checkpoint that was taken when this sequence had that length. Return the length, or else 0."""

    def save(self) -> Any:
        """Return a copy of the sequence's whole cache."""

    def restore(self, state: Any, length: int) -> bool:
        """Load a cache that `save` returned for a sequence of that length. Return False if that failed."""

    def to_bytes(self, state: Any) -> bytes | memoryview | None:
        """Return a saved cache or a checkpoint as bytes, or None if this model's cannot be put on disk."""

    def from_bytes(self, data: bytes) -> Any:
        """Return the saved cache or the checkpoint that `to_bytes` made these bytes of."""
