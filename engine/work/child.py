"""Running a worker class in a child process, so that a native crash or a long computation spares the bot.

The two sides exchange lines of JSON rather than pickles, which would let a child run code in its parent.
`engine.work.worker` is the child's side.
"""

import asyncio
import itertools
import json
import logging
import sys
from asyncio.subprocess import PIPE, Process
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass
from typing import Any

from config.errors import CoterieError
from engine.work.progress import Progress, Report

log = logging.getLogger(__name__)

_MAX_LINE_BYTES = 64 * 2**20


class ChildError(CoterieError):
    """A call to a child process failed. `crashed` is True if the process exited."""

    def __init__(self, message: str, *, crashed: bool = False) -> None:
        super().__init__(message)
        self.crashed = crashed


@dataclass(frozen=True)
class Caps:
    """The time, memory and CPU priority limits of a child process."""

    call_seconds: float | None = None
    """The child is killed when one call takes longer."""
    cancel_seconds: float = 10
    """The child is killed when it ignores a cancel for longer."""
    memory_bytes: int | None = None
    """The most address space that it may use, on systems that can limit it."""
    nice: int = 0


class _Connection:
    """One process, from start to exit, and the calls that are waiting on it."""

    def __init__(self, process: Process) -> None:
        self.process = process
        self.calls: dict[int, asyncio.Queue[dict[str, Any]]] = {}
        self.killed = False
        self.stderr_tail: deque[bytes] = deque(maxlen=4)
        self.listener = asyncio.create_task(self._listen())

    @property
    def is_closed(self) -> bool:
        return self.killed or self.listener.done()

    def send(self, message: Mapping[str, Any]) -> None:
        assert self.process.stdin
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def kill(self) -> None:
        self.killed = True
        with suppress(ProcessLookupError):
            self.process.kill()

    async def _listen(self) -> None:
        assert self.process.stdout
        errors = asyncio.create_task(self._read_stderr())
        try:
            while line := await self.process.stdout.readline():
                message = json.loads(line)
                if queue := self.calls.get(message["id"]):
                    queue.put_nowait(message)
        except (ValueError, KeyError, TypeError):  # an oversized or malformed line
            self.kill()
            await self.process.stdout.read()
        await errors
        code = await self.process.wait()
        for queue in self.calls.values():
            queue.put_nowait({"exit": code})

    async def _read_stderr(self) -> None:
        assert self.process.stderr
        while chunk := await self.process.stderr.read(2048):
            self.stderr_tail.append(chunk)


class Child:
    """A worker in a child process. It starts on the first call and restarts after a crash. Calls may overlap."""

    def __init__(
        self, name: str, worker: str, arguments: Mapping[str, Any] | None = None, caps: Caps | None = None
    ) -> None:
        """`worker` is "module:Class", which the child builds from `arguments`. `name` is used in error messages."""
        self._name = name
        self._caps = caps or Caps()
        self._setup = {"worker": worker, "arguments": dict(arguments or {}), "caps": asdict(self._caps)}
        self._ids = itertools.count()
        self._starting = asyncio.Lock()
        self._connection: _Connection | None = None

    @property
    def pid(self) -> int | None:
        """The process id, or None if the child is not running."""
        return self._connection.process.pid if self._connection and not self._connection.is_closed else None

    async def stream(self, method: str, **arguments: Any) -> AsyncGenerator[Any]:
        """Yield what the method emits, and last what it returns. Closing this early cancels the call."""
        connection = await self._connect()
        call = next(self._ids)
        queue = connection.calls[call] = asyncio.Queue()
        connection.send({"id": call, "method": method, "arguments": arguments})
        seconds = self._caps.call_seconds
        deadline = asyncio.get_running_loop().time() + seconds if seconds else None
        message: dict[str, Any] = {"item": None}
        try:
            while "item" in message:
                async with asyncio.timeout_at(deadline):
                    message = await queue.get()
                if "item" in message:
                    yield message["item"]
        except TimeoutError:
            connection.kill()
            raise ChildError(f"{self._name} took more than {seconds:g} seconds and was stopped.") from None
        finally:
            if "item" in message and not connection.is_closed:
                await self._cancel(connection, call)
            del connection.calls[call]
        if "result" not in message:
            raise self._failure(connection, message)
        if message["result"] is not None:
            yield message["result"]

    async def call(self, method: str, **arguments: Any) -> Any:
        """Call a method of the worker. Return its result, or if that is None, the last item that it emitted."""
        async with aclosing(self.stream(method, **arguments)) as items:
            results = [item async for item in items]
        return results[-1] if results else None

    async def work(self, method: str, report: Report, **arguments: Any) -> Any:
        """Call a method, pass the progress that it emits to `report`, and return its result, which must be no dict."""
        result = None
        async with aclosing(self.stream(method, **arguments)) as items:
            async for item in items:
                if isinstance(item, dict):
                    report(Progress(**item))
                else:
                    result = item
        return result

    async def aclose(self) -> None:
        """Kill the process, if there is one, and wait for it to exit."""
        if connection := self._connection:
            connection.kill()
            await asyncio.shield(connection.listener)

    async def _connect(self) -> _Connection:
        async with self._starting:
            if self._connection is None or self._connection.is_closed:
                await self.aclose()
                # -P: a folder called "config" in the working directory must not shadow ours.
                # A session of its own: Ctrl-C is for the parent, which stops its children in order.
                process = await asyncio.create_subprocess_exec(
                    sys.executable, "-P", "-m", "engine.work.worker",
                    stdin=PIPE, stdout=PIPE, stderr=PIPE, limit=_MAX_LINE_BYTES, start_new_session=True,
                )  # fmt: skip
                self._connection = _Connection(process)
                self._connection.send(self._setup)
            return self._connection

    async def _cancel(self, connection: _Connection, call: int) -> None:
        connection.send({"cancel": call})
        try:
            async with asyncio.timeout(self._caps.cancel_seconds):
                while "item" in await connection.calls[call].get():
                    pass
        except TimeoutError:
            connection.kill()

    def _failure(self, connection: _Connection, message: Mapping[str, Any]) -> ChildError:
        if "refusal" in message:
            return ChildError(message["refusal"])
        detail = message.get("bug") or b"".join(connection.stderr_tail).decode(errors="replace")
        log.debug("%s failed:\n%s", self._name, detail)
        if "bug" in message:
            return ChildError(f"{self._name} failed unexpectedly. The log has the details.")
        hint = " The machine may be out of memory." if message["exit"] == -9 else ""
        return ChildError(f"{self._name} stopped unexpectedly (exit code {message['exit']}).{hint}", crashed=True)
