"""What a local back end has to provide: a network, with one sequence of tokens that it has read."""

import threading
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from engine.models.local.vocabulary import Vocabulary


class Adapter(NamedTuple):
    path: str
    scale: float


class Runtime(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def is_recurrent(self) -> bool:
        """Whether some layers sum up all that was read in one state, so that it goes back only to a checkpoint."""

    def set_adapter(self, adapter: Adapter | None) -> None: ...

    def read(self, tokens: list[int], cancelled: threading.Event | None = None) -> bool:
        """Append to the sequence. False if cancelled: `keep` or `rewind` must then undo what was half read."""

    def write(self, token: int) -> None:
        """Append a token that was just chosen. `keep` comes before any further `read` or `save`."""

    def logits(self) -> NDArray[np.float32]:
        """For the token after the last one read. The caller may change them."""

    def keep(self, length: int) -> int:
        """Cut the sequence, and return its length.

        That may be less: written tokens need not be kept, and a recurrent model cannot go back at all.
        """

    def checkpoint(self) -> Any:
        """Return a copy of the part of a recurrent model's state that cannot be cut."""

    def rewind(self, checkpoint: Any, length: int) -> int:
        """Go back to a checkpoint that was taken when this sequence had that length. Return the length, or else 0."""

    def save(self) -> Any: ...

    def restore(self, state: Any) -> bool: ...
