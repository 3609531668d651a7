"""The child's side of `engine.work.child`: each call runs a method of the worker in a thread of its own."""

import gc
import importlib
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TextIO

from config.errors import CoterieError, trace
from engine.work.progress import Progress


@dataclass(frozen=True)
class Call:
    """The first argument of every worker method, through which it emits items and learns of a cancellation."""

    emit: Callable[[Any], None]
    cancelled: threading.Event = field(default_factory=threading.Event)

    def report(self, progress: Progress) -> None:
        """Send a progress report to the parent process."""
        self.emit(asdict(progress))


def _make_worker(path: str, arguments: dict[str, Any]) -> object:
    """Import and construct the worker class that "module:Class" names."""
    module, name = path.split(":")
    usual = gc.get_threshold()
    gc.set_threshold(50_000)  # or a quarter of torch's import goes on collecting nothing
    try:
        return getattr(importlib.import_module(module), name)(**arguments)
    finally:
        gc.set_threshold(*usual)  # later garbage may hold large arrays, and some children have a memory limit


class _Server:
    def __init__(self, setup: dict[str, Any]) -> None:
        # Native libraries print to standard output, so messages to the parent use a private copy of it.
        self._out = os.fdopen(os.dup(1), "w", encoding="ascii")
        os.dup2(2, 1)
        self._setup = setup
        self._sending = threading.Lock()
        self._making = threading.Lock()
        self._worker: object = None
        self._calls: dict[int, Call] = {}

    def receive(self, message: dict[str, Any]) -> None:
        if "cancel" in message:
            if call := self._calls.get(message["cancel"]):
                call.cancelled.set()
            return
        self._calls[message["id"]] = Call(lambda item: self._send(id=message["id"], item=item))
        threading.Thread(target=self._answer, kwargs=message, daemon=True).start()

    def _answer(self, id: int, method: str, arguments: dict[str, Any]) -> None:
        try:
            with self._making:
                if self._worker is None:
                    self._worker = _make_worker(self._setup["worker"], self._setup["arguments"])
            self._send(id=id, result=getattr(self._worker, method)(self._calls[id], **arguments))
        except CoterieError as error:
            self._send(id=id, refusal=str(error))
        except OSError as error:
            self._send(id=id, refusal=f"{error.strerror or error}: {Path(error.filename or '?').name}")
        except MemoryError:
            self._send(id=id, refusal="There was not enough memory.")
        except Exception as error:
            self._send(id=id, bug=trace(error))
        finally:
            del self._calls[id]

    def _send(self, **message: Any) -> None:
        line = json.dumps(message)
        with self._sending:
            print(line, file=self._out, flush=True)


def _apply(caps: dict[str, Any]) -> None:
    if sys.platform == "win32":
        return
    import resource

    os.nice(caps["nice"])
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold prompts
    if caps["memory_bytes"]:
        with suppress(ValueError):  # macOS refuses this limit
            resource.setrlimit(resource.RLIMIT_AS, (caps["memory_bytes"], caps["memory_bytes"]))


def _take_input() -> TextIO:
    """Return a private copy of standard input, and leave an empty input in its place.

    A library or a program that reads descriptor 0 would take the parent's messages. On Windows even loading NumPy
    looks at that descriptor, and waits for as long as another thread is blocked in reading it.
    """
    private = os.fdopen(os.dup(0), encoding="ascii")
    with open(os.devnull, "rb") as empty:
        os.dup2(empty.fileno(), 0)
    return private


def main() -> None:
    """Serve the parent's calls until it closes standard input."""
    messages = _take_input()
    setup = json.loads(messages.readline())
    _apply(setup["caps"])
    server = _Server(setup)
    for line in messages:
        server.receive(json.loads(line))
    os._exit(0)  # the parent is gone, perhaps killed: leave at once, whatever native code is doing


if __name__ == "__main__":
    main()
