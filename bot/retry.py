"""Trying again, with back-off, while a platform cannot be reached or the disk is full."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from engine.chat.gateway import Refused, Unreachable
from engine.storage.database import DiskFull

log = logging.getLogger(__name__)

T = TypeVar("T")
_LONGEST_PAUSE_SECONDS = 30


async def retry_until_done(platform: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Return the result of `attempt`, trying again with growing pauses for as long as it takes."""
    pause = 1.0
    while True:
        try:
            return await attempt()
        except (Unreachable, Refused, DiskFull) as error:
            wait = max(pause, error.retry_seconds if isinstance(error, Unreachable) else 0)
            log.warning("%s: %s. Trying again in %.0f s.", platform, error, wait)
            await asyncio.sleep(wait)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
