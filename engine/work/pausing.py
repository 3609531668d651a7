"""Pausing a child process's work while something more urgent needs the processor."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from engine.work.child import Child, ChildError

_LOOK_SECONDS = 0.02
_TURN_SECONDS = 5


async def pause_when_busy(child: Child, is_busy: Callable[[], bool], most_seconds: float | None = None) -> None:
    """Call the worker's `hold` whenever `is_busy` changes, until cancelled. After `most_seconds`, it gets a turn.

    A low priority is not enough: a model's threads wait for each other, so slowing one slows them all.
    """

    async def hold(held: bool) -> None:
        if child.pid:
            with suppress(ChildError):
                await child.call("hold", held=held)

    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if child.pid and is_busy():
            await hold(True)
            with suppress(TimeoutError):
                async with asyncio.timeout(most_seconds) as patience:
                    while is_busy():  # noqa: ASYNC110
                        await asyncio.sleep(_LOOK_SECONDS)
            await hold(False)
            if patience.expired():
                await asyncio.sleep(_TURN_SECONDS)
