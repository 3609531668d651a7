"""Work that takes longer than a request should, such as reading an upload. A page shows how far it has got."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError
from engine.work.progress import Progress, Report

log = logging.getLogger(__name__)

_KEPT_SECONDS = 900


@dataclass
class Task:
    """One piece of such work."""

    id: str
    title: str
    back: str
    """The address to go on to."""
    shows_result: bool
    """Whether that page takes the result. Otherwise the result is a text for the task's own page."""
    progress: Progress | None = None
    is_running: bool = True
    result: Any = None
    error: str = ""


class Tasks:
    """Runs the owner's tasks, and keeps each outcome for a while."""

    def __init__(self) -> None:
        self.known: dict[str, Task] = {}
        self._running: set[asyncio.Task[None]] = set()

    @property
    def running(self) -> list[Task]:
        return [task for task in self.known.values() if task.is_running]

    def start(
        self, title: str, back: str, work: Callable[[Report], Awaitable[Any]], *, shows_result: bool = False
    ) -> str:
        """Begin a task, and return the address of its page."""
        task = Task(secrets.token_hex(8), title, back, shows_result)
        self.known[task.id] = task
        self._running.add(running := asyncio.create_task(self._run(task, work)))
        running.add_done_callback(self._running.discard)
        return f"/tasks/{task.id}"

    async def _run(self, task: Task, work: Callable[[Report], Awaitable[Any]]) -> None:
        try:
            task.result = await work(lambda progress: setattr(task, "progress", progress))
        except CoterieError as error:
            task.error = str(error)
        except Exception:
            log.exception("A task of the dashboard failed.")
            task.error = "That failed unexpectedly. The home's coterie.log has the details."
        task.is_running = False
        asyncio.get_running_loop().call_later(_KEPT_SECONDS, self.known.pop, task.id, None)

    def result(self, id: str, kind: type[Any]) -> Any:
        """Return what a finished task has given, which must be of that kind."""
        if not ((task := self.known.get(id)) and isinstance(task.result, kind)):
            raise CoterieError("That is done already, or was too long ago. Begin again.")
        return task.result

    async def aclose(self) -> None:
        """Cancel what is still running."""
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
