"""Timing a `coterie` command, and measuring its memory."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil


def timed_coterie(home: str, *arguments: str | Path) -> tuple[float, int]:
    """Return the seconds from the command's start to its end, and the peak bytes of all its processes together."""
    start, peaks = time.perf_counter(), dict[int, int]()
    with subprocess.Popen([sys.executable, "-m", "bot", "--home", home, *arguments]) as process:
        top = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error):
                for one in (top, *top.children()):
                    peaks[one.pid] = max(peaks.get(one.pid, 0), one.memory_info().rss)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"`coterie {arguments[0]}` failed.")
    return time.perf_counter() - start, sum(peaks.values())
