"""Helpers for the standard streams. Results go to standard output, and progress to standard error."""

import asyncio
import codecs
import io
import os
import re
import sys
import threading
import time
from collections.abc import AsyncIterator
from typing import Any

from engine.work.progress import Progress

_LOG_SECONDS = 15
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Return the text without the control characters with which a message could take over the terminal."""
    return _CONTROLS.sub("", text)


def use_utf8() -> None:
    """Make piped output UTF-8. On Windows, or with no locale, it would otherwise fail on the first emoji."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="replace")


async def input_lines() -> AsyncIterator[str]:
    """Yield each line of standard input as soon as it is complete."""
    loop = asyncio.get_running_loop()
    chunks: asyncio.Queue[bytes] = asyncio.Queue()
    wanted = threading.Semaphore()

    def read() -> None:
        # A daemon thread on the bare descriptor: it holds no lock, so it cannot block the exit.
        chunk = b"."
        while chunk and wanted.acquire():
            try:
                chunk = os.read(0, 65536)
            except OSError:
                chunk = b""
            if not loop.is_closed():
                loop.call_soon_threadsafe(chunks.put_nowait, chunk)

    threading.Thread(target=read, daemon=True).start()
    chunk = await chunks.get()
    encoding = "utf-16" if chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    pending = ""
    while chunk:
        *lines, pending = (pending + decoder.decode(chunk)).split("\n")
        for line in lines:
            yield line.removesuffix("\r")
        wanted.release()
        chunk = await chunks.get()
    if pending:
        yield pending


class ProgressBars:
    """Shows a bar for each task on a terminal. In a log, it prints a line at the start and then every 15 seconds."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._task = ""
        self._printed = 0.0

    def show(self, progress: Progress) -> None:
        """Display a task's progress, closing the previous task's bar if this is a new task."""
        new = progress.task != self._task
        if new:
            self.close()
            self._task = progress.task
        if not (progress.total and sys.stderr.isatty()):
            if new or time.monotonic() - self._printed > _LOG_SECONDS:
                share = f": {progress.done / progress.total:.0%}" if progress.total else ""
                print(progress.task + share, file=sys.stderr, flush=True)
                self._printed = time.monotonic()
            return
        if self._bar is None:
            from tqdm import tqdm

            shape = "{desc}: {percentage:3.0f}% {bar} {remaining} left"
            self._bar = tqdm(desc=progress.task, total=progress.total, initial=progress.done, bar_format=shape)
        self._bar.update(progress.done - self._bar.n)

    def close(self) -> None:
        """Close the current bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
        self._bar, self._task = None, ""
