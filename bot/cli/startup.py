"""What every subcommand begins and ends with."""

import asyncio
import gc
import getpass
import logging
import os
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from bot.logs import LOG_NAME, redact_secrets, start_logging
from config.errors import CoterieError
from config.loader import load_settings
from config.paths import CONFIG_NAME
from config.schema import Settings
from config.secrets import load_secrets, secret_values
from engine.storage.home import make_private

log = logging.getLogger(__name__)

_STOP_SECONDS = 9


def login_name() -> str:
    """Return the user's login name with a capital, to stand as their name in the chat."""
    try:
        login = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "Friend"
    return login[:1].upper() + login[1:]


def open_home(home: Path, *, verbose: bool = False) -> None:
    """Make the home private, start logging to it, and load its secrets."""
    make_private(home)
    start_logging(home, verbose=verbose)
    load_secrets(home)


def start(home: Path, work: Callable[[Settings], Coroutine[Any, Any, None]], *, verbose: bool = False) -> None:
    """Run `work` with the home's settings until it ends or is terminated. A missing config is written first."""
    open_home(home, verbose=verbose)
    if not (home / CONFIG_NAME).exists():
        _first_config(home)

    async def with_settings() -> None:
        redact_secrets(secret_values(settings := load_settings(home)))
        await work(settings)

    _run(home, with_settings())


def _first_config(home: Path) -> None:
    from bot.cli.setup.first_config import write_first_config
    from bot.cli.setup.offer import offer_served_model

    context = click.get_current_context(silent=True)
    server = offer_served_model() if context and context.info_name == "chat" else None
    write_first_config(home, server, lambda text: print(text, file=sys.stderr))


def start_without_settings(home: Path, work: Coroutine[Any, Any, None]) -> None:
    """Run work that needs only the home, so that a fault in the config or in the secrets cannot stop it."""
    make_private(home)
    start_logging(home, verbose=False)
    _run(home, work)


def _run(home: Path, work: Coroutine[Any, Any, None]) -> None:
    gc.freeze()  # so that no collection walks through the loaded modules again
    try:
        asyncio.run(_until_terminated(work))
    except (CoterieError, OSError):
        raise
    except Exception as error:
        log.debug("Coterie stopped on an unexpected error.", exc_info=True)
        cause = error if isinstance(error, sqlite3.Error) else type(error).__name__
        raise CoterieError(f"Coterie stopped unexpectedly ({cause}). {home / LOG_NAME} has the details.") from None


async def _until_terminated(work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.ensure_future(work)
    terminated = asyncio.Event()

    def terminate() -> None:
        terminated.set()
        task.cancel()
        # A thread cannot be cancelled. Leaving without it is safe, since a kill is.
        last_resort = threading.Timer(_STOP_SECONDS, os._exit, [1])
        last_resort.daemon = True
        last_resort.start()

    with suppress(NotImplementedError):  # Windows
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, terminate)
    try:
        await task
    except asyncio.CancelledError:
        if terminated.is_set():
            raise CoterieError("Stopped before the work was done.") from None
        raise
