"""Running the set-up's programs side by side, and stopping them all at once."""

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

_KEPT_LINES = 40


class Failed(Exception):
    """A step of the set-up failed. The message has the end of the program's output, and says what to do."""


class Stopped(Exception):
    """The set-up is ending, so this step was cut short."""


class Programs:
    """The programs that are running. None gets standard input or output, which belong to the command that follows."""

    def __init__(self) -> None:
        self._running: set[subprocess.Popen[str]] = set()
        self._lock = threading.Lock()
        self._is_stopped = False

    def run(
        self,
        command: Sequence[str],
        failure: str,
        *,
        variables: Mapping[str, str] | None = None,
        folder: Path | None = None,
        follow: Callable[[str], object] | None = None,
        deadline: tuple[float, str] | None = None,
    ) -> str:
        """Run a program, give `follow` each line that it prints, and return the last of them or raise `Failed`.

        `deadline` is a number of seconds, and a word that the program must have printed by then.
        """
        with self._lock:
            if self._is_stopped:
                raise Stopped
            try:
                process = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, cwd=folder,
                    env={**os.environ, "PYTHONUNBUFFERED": "1", **(variables or {})}, encoding="utf-8",
                    errors="replace", process_group=0,
                )  # fmt: skip
            except OSError as error:
                raise Failed(f"{error}\n{failure}") from None
            self._running.add(process)
        lines = deque[str](maxlen=_KEPT_LINES)
        timer = threading.Timer(deadline[0] if deadline else 0, _end, [process])
        if deadline:
            timer.start()
        with process:
            for line in process.stdout or ():
                lines.append(line)
                if deadline and deadline[1] in line:
                    timer.cancel()
                if follow:
                    follow(line.strip())
        timer.cancel()
        with self._lock:
            self._running.remove(process)
        if process.returncode:
            raise Stopped if self._is_stopped else Failed("".join([*lines, failure]))
        return "".join(lines)

    def stop(self) -> None:
        """End every program with its children, and refuse new ones."""
        with self._lock:
            self._is_stopped = True
            for process in self._running:
                _end(process)


def _end(process: "subprocess.Popen[str]") -> None:
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.call(["taskkill", "/F", "/T", "/PID", str(process.pid)], stdout=subprocess.DEVNULL)
        else:
            os.killpg(process.pid, signal.SIGTERM)
