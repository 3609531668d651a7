"""A lock that serves the most urgent waiter first, and interrupts less urgent work for it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import IntEnum


class Priority(IntEnum):
    """How urgent a piece of work is. A lower value is more urgent."""

    REPLY = 0
    PREFILL = 5
    BACKGROUND = 10


class Interrupted(Exception):
    """The work was cancelled to make way for something more urgent."""


@dataclass(eq=False)
class _Ticket:
    priority: Priority
    admitted: asyncio.Event = field(default_factory=asyncio.Event)
    stop: asyncio.Timeout | None = None


class PriorityLock:
    """A lock with a number of slots, given out by priority. Equal priorities are served in order of arrival."""

    def __init__(self, places: int = 1, *, one_machine: bool = True) -> None:
        """With `one_machine`, all slots share a processor, so nothing runs beside work that is more urgent."""
        self._slots = places
        self._one_machine = one_machine
        self._holders: list[_Ticket] = []
        self._waiting: list[_Ticket] = []

    def count(self, priority: Priority) -> int:
        """Return how many tasks of that priority hold the lock or are waiting for it."""
        return sum(ticket.priority == priority for ticket in (*self._holders, *self._waiting))

    @property
    def ahead(self) -> int:
        """How many replies would have to end before a new one gets in."""
        return max(self.count(Priority.REPLY) - self._slots + 1, 0)

    @asynccontextmanager
    async def enter(self, priority: Priority) -> AsyncIterator[None]:
        """Hold a slot for the block. Below `REPLY`, it may be cancelled at any await, and raises `Interrupted`."""
        ticket = _Ticket(priority)
        self._waiting.append(ticket)
        try:
            self._schedule()
            await ticket.admitted.wait()
            # A timeout that is moved to "now" cancels just this block, and tells that from an outside cancel.
            async with asyncio.timeout(None) as ticket.stop:
                self._schedule()
                yield
        except TimeoutError:
            if ticket.stop and ticket.stop.expired():
                raise Interrupted from None
            raise
        finally:
            (self._holders if ticket.admitted.is_set() else self._waiting).remove(ticket)
            self._schedule()

    def _schedule(self) -> None:
        """Admit the waiters that can run, and interrupt the holders that are in the way of more urgent work."""
        self._waiting.sort(key=lambda ticket: ticket.priority)
        while self._waiting and len(self._holders) < self._slots and not self._outranked(self._waiting[0]):
            self._holders.append(self._waiting.pop(0))
            self._holders[-1].admitted.set()
        if not (contenders := [*self._waiting, *self._holders] if self._one_machine else self._waiting):
            return
        urgent = min(ticket.priority for ticket in contenders)
        in_the_way = [ticket for ticket in self._holders if ticket.priority > urgent]
        for ticket in in_the_way if self._one_machine else in_the_way[-1:]:
            if ticket.stop and ticket.stop.when() is None:
                ticket.stop.reschedule(0)

    def _outranked(self, ticket: _Ticket) -> bool:
        return self._one_machine and any(other.priority < ticket.priority for other in self._holders)
