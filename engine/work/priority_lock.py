"""A lock that serves the most urgent waiter first, and interrupts less urgent work for it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntEnum


class Priority(IntEnum):
    REPLY = 0
    READ_AHEAD = 5
    BACKGROUND = 10


class Interrupted(Exception):
    """Something more urgent needed the place."""


@dataclass(eq=False)
class _Ticket:
    priority: Priority
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    stop: asyncio.Timeout | None = None


class PriorityLock:
    """Waiters of equal priority are served in the order they came, so none starves another."""

    def __init__(self, places: int = 1, *, one_machine: bool = True) -> None:
        """On `one_machine` all places share a processor, so nothing runs beside work that is more urgent."""
        self._places = places
        self._one_machine = one_machine
        self._inside: list[_Ticket] = []
        self._waiting: list[_Ticket] = []

    def count(self, priority: Priority) -> int:
        """Those of that priority, inside or waiting."""
        return sum(ticket.priority == priority for ticket in (*self._inside, *self._waiting))

    @property
    def ahead(self) -> int:
        """How many replies would have to end before a new one gets in."""
        return max(self.count(Priority.REPLY) - self._places + 1, 0)

    @asynccontextmanager
    async def enter(self, priority: Priority) -> AsyncIterator[None]:
        """Below `REPLY`, the block may be cancelled at any await, and then raises `Interrupted`."""
        ticket = _Ticket(priority)
        self._waiting.append(ticket)
        try:
            self._reshuffle()
            await ticket.admitted.wait()
            # A timeout that is moved to "now" cancels just this block, and tells that from an outside cancel.
            async with asyncio.timeout(None) as ticket.stop:
                self._reshuffle()
                yield
        except TimeoutError:
            if ticket.stop and ticket.stop.expired():
                raise Interrupted from None
            raise
        finally:
            (self._inside if ticket.admitted.is_set() else self._waiting).remove(ticket)
            self._reshuffle()

    def _reshuffle(self) -> None:
        self._waiting.sort(key=lambda ticket: ticket.priority)
        while self._waiting and len(self._inside) < self._places and not self._outranked(self._waiting[0]):
            self._inside.append(self._waiting.pop(0))
            self._inside[-1].admitted.set()
        if not (rivals := [*self._waiting, *self._inside] if self._one_machine else self._waiting):
            return
        urgent = min(ticket.priority for ticket in rivals)
        in_the_way = [ticket for ticket in self._inside if ticket.priority > urgent]
        for ticket in in_the_way if self._one_machine else in_the_way[-1:]:
            if ticket.stop and ticket.stop.when() is None:
                ticket.stop.reschedule(0)

    def _outranked(self, ticket: _Ticket) -> bool:
        return self._one_machine and any(other.priority < ticket.priority for other in self._inside)
