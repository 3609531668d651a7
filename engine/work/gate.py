"""A lock that serves the most urgent waiter first."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum


class Priority(IntEnum):
    REPLY = 0
    BACKGROUND = 10


class Gate:
    """Waiters of equal priority are served in the order they came, so none starves another."""

    def __init__(self, places: int = 1) -> None:
        self._free = places
        self._order = itertools.count()
        self._waiting: list[tuple[int, int, asyncio.Future[None]]] = []

    @property
    def ahead(self) -> int:
        """How many would have to leave before a newcomer gets in."""
        return 0 if self._free else 1 + sum(not place.cancelled() for *_, place in self._waiting)

    @asynccontextmanager
    async def enter(self, priority: int) -> AsyncIterator[None]:
        if self._free:
            self._free -= 1
        else:
            place = asyncio.get_running_loop().create_future()
            heapq.heappush(self._waiting, (priority, next(self._order), place))
            try:
                await place
            except asyncio.CancelledError:
                if not place.cancelled():  # it was handed the place in the same instant
                    self._leave()
                raise
        try:
            yield
        finally:
            self._leave()

    def _leave(self) -> None:
        while self._waiting:
            *_, place = heapq.heappop(self._waiting)
            if not place.cancelled():
                place.set_result(None)
                return
        self._free += 1
