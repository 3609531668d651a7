"""Vector indexes. They are fed from the record, hold no text, propose candidates and rank nothing."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from engine.memory.scope import Scope
from engine.models.vectors import Vectors


class Entry(NamedTuple):
    id: int
    layer: str
    partition: int
    position: float


class VectorIndex(Protocol):
    """Its methods raise `CoterieError` while it cannot be used. `open` comes first, and again after a failure."""

    name: str
    """Another name means another index, which has to be filled."""

    async def open(self) -> int:
        """The highest id that it holds, or 0."""

    async def clear(self) -> None: ...

    async def add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        """In the order of their ids. After a kill, the last ones may come again."""

    async def remove(self, ids: Sequence[int]) -> None: ...

    async def search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        """Nearest first."""

    async def aclose(self) -> None: ...
