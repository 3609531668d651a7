"""Vector indexes. They are filled from the database, hold no text, and only propose candidates for ranking."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from engine.memory.scope import Scope
from engine.models.vectors import Vectors


class Entry(NamedTuple):
    """What an index stores about a memory besides its vector."""

    id: int
    layer: str
    partition: int
    position: float


class VectorIndex(Protocol):
    """A nearest-neighbour index of memories' vectors.

    Its methods raise `CoterieError` while it is unavailable. Call `open` first, and again after any failure.
    """

    name: str
    """Identifies the index. If the name changes, the index is treated as a new one and filled from the start."""

    async def open(self) -> int:
        """Prepare the index for use, and return the highest memory id that it holds, or 0."""

    async def clear(self) -> None:
        """Remove every vector."""

    async def add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        """Add vectors, which arrive in the order of their ids. After a crash, the last ones may be added again."""

    async def remove(self, ids: Sequence[int]) -> None:
        """Remove the vectors of these memories, ignoring any that the index does not hold."""

    async def search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        """Return the ids of up to `limit` memories in the scope's partitions, nearest to the query first."""

    async def aclose(self) -> None:
        """Release the index's files or connections."""
