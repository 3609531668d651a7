"""Giving freed memory back to the system."""

import asyncio
import ctypes
import sys

_SECONDS = 30


async def keep_trimming(seconds: float = _SECONDS) -> None:
    """Return free heap memory to the system at intervals, until cancelled. This does nothing without glibc.

    glibc keeps the most that each thread has ever needed, so without this a long-running process only grows.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        while True:
            await asyncio.sleep(seconds)
            await asyncio.to_thread(trim, ctypes.c_size_t(0))
