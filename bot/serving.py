"""Keeps the gateways and the dashboard running as the settings say, for `coterie run` and `coterie web`."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from bot.reloading import LOOK_SECONDS
from bot.wiring import App
from config.errors import CoterieError
from config.secrets import secret_values

log = logging.getLogger(__name__)

GATEWAYS = "discord", "matrix", "api"
DASHBOARD = "dashboard"
Wanted = dict[str, tuple[object, Callable[[], Coroutine[Any, Any, None]]]]
"""By name, what each service's settings are now, and the function that serves it."""


def _wanted(app: App, prepare: Callable[[], Awaitable[None]]) -> Wanted:
    async def serve(name: str, *arguments: object) -> None:
        # Imported only if wanted, since each platform's library takes a second to load.
        package = "web" if name == DASHBOARD else name
        await getattr(import_module(f"bot.{package}.service"), f"serve_{name}")(app, *arguments)

    wanted: Wanted = {
        name: ((table, secret_values(table)), partial(serve, name, table, prepare))
        for name in GATEWAYS
        if (table := getattr(app.settings, name))
    }
    if app.settings.dashboard.always or app.services.is_dashboard_wanted:
        wanted[DASHBOARD] = app.services.dashboard_attempts, partial(serve, DASHBOARD)
    return wanted


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def serve(app: App, prepare: Callable[[], Awaitable[None]]) -> None:
    """Serve until the last service has failed. One whose settings change is started again.

    After such a change no failure ends it, since the next edit may mend that.
    """
    tasks: dict[str, asyncio.Task[None]] = {}
    started: dict[str, object] = {}
    is_edited = False
    try:
        while True:
            wanted = _wanted(app, prepare)
            for name in [name for name in started if name not in wanted or wanted[name][0] != started[name]]:
                del started[name]
                is_edited = True
                app.services.failures.pop(name, None)
                if task := tasks.pop(name, None):
                    await _stop(task)
                app.gateways.pop(name, None)
            for name in wanted.keys() - started.keys():
                started[name], tasks[name] = wanted[name][0], asyncio.create_task(wanted[name][1]())
                tasks[name].add_done_callback(lambda _: app.services.changed.set())
            with suppress(TimeoutError):
                await asyncio.wait_for(app.services.changed.wait(), LOOK_SECONDS)
            app.services.changed.clear()
            for name in [name for name, task in tasks.items() if task.done()]:
                error = tasks.pop(name).exception() or CoterieError("A gateway has closed.")
                is_plain = isinstance(error, CoterieError)
                app.services.failures[name] = str(error) if is_plain else "It failed. The log has the details."
                if not (tasks or is_edited):
                    raise error
                log.error("%s", error if is_plain else "A gateway has failed.", exc_info=None if is_plain else error)
    finally:
        await app.jobs.stop()  # while the clients that jobs send through are still open
        await asyncio.gather(*map(_stop, tasks.values()))
