"""What each subcommand does, once its arguments and settings are known.

The engine is imported only by those that need it, and only if no `coterie run` will do the work for them.
"""

from __future__ import annotations

import asyncio
import gc
import json
import logging
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    aclosing,
    asynccontextmanager,
    closing,
    nullcontext,
    suppress,
)
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from bot.cli.asking import ask_running
from bot.requests import Ask, Event, Health, Prepare, Request, Result, Say, Trained, perform
from bot.terminal.gateway import Seat, Shown
from bot.terminal.piped import chat_piped, print_posts
from bot.terminal.streams import ProgressBars, input_lines, printable
from config.errors import CoterieError
from config.paths import CONFIG_NAME
from engine.storage.home import CONTROL_NAME, HomeLocked, hold
from engine.work.heap import keep_trimming
from engine.work.progress import Progress
from engine.work.tasks import running

if TYPE_CHECKING:
    from bot.wiring import App
    from config.schema import Settings
    from engine.models.embedder import Embedder

log = logging.getLogger(__name__)

_TRIES = 10
T = TypeVar("T")


async def _enter(home: Path, opening: Callable[[], Awaitable[T]]) -> T | None:
    """Return what `opening` gives once it holds the home, or None if a `coterie run` holds it and can be asked."""
    tries_left = _TRIES
    while True:
        try:
            return await opening()
        except HomeLocked:
            if (home / CONTROL_NAME).exists():
                return None
            if not (tries_left := tries_left - 1):
                raise
            await asyncio.sleep(0.2)  # it may be starting


def _is_served(home: Path) -> bool:
    """Return True if a `coterie run` holds the home. One that was killed leaves its control file behind."""
    if not (home / CONTROL_NAME).exists():
        return False
    with suppress(HomeLocked), hold(home):
        return False
    return True


def _app(home: Path, settings: Settings, embedder: Embedder | None = None) -> AbstractAsyncContextManager[App]:
    from bot.wiring import open_app

    gc.freeze()  # so that no collection walks through the loaded modules again
    return open_app(home, settings, embedder=embedder)


async def _open(stack: AsyncExitStack, home: Path, settings: Settings, embedder: Embedder | None = None) -> App | None:
    """Start Coterie in this process until the stack closes, or return None if a `coterie run` holds the home."""
    return (
        None
        if _is_served(home)
        else await _enter(home, lambda: stack.enter_async_context(_app(home, settings, embedder)))
    )


@asynccontextmanager
async def _asking(home: Path, settings: Settings, embedder: Embedder | None = None) -> AsyncIterator[Ask]:
    """In this process, or through the `coterie run` that holds the home."""
    async with AsyncExitStack() as stack:
        app = await _open(stack, home, settings, embedder)
        yield partial(perform, app) if app else partial(ask_running, home)


async def _print_answer(ask: Ask, request: Request, *, as_json: bool = False) -> None:
    with closing(ProgressBars()) as bars:
        async for event in ask(request):
            _print_event(bars, event, as_json=as_json)


def _print_event(bars: ProgressBars, event: Event, *, as_json: bool = False) -> None:
    if isinstance(event, Progress):
        bars.show(event)
    elif isinstance(event, Result):
        bars.close()
        print(json.dumps(event.data) if as_json else printable(event.text), flush=True)


async def chat(home: Path, settings: Settings, seat: Seat) -> None:
    """Talk with the agents, on the screen or through pipes."""
    async with _asking(home, settings) as ask:
        await _print_answer(ask, Prepare())
        if sys.stdin.isatty() and sys.stdout.isatty():
            from bot.terminal.screen import chat_on_screen

            await chat_on_screen(ask, seat)
        else:
            await chat_piped(ask, seat)


async def request(home: Path, settings: Settings, wanted: Request) -> None:
    """Run one request, and print its progress and results."""
    async with _asking(home, settings) as ask:
        await _print_answer(ask, wanted)


async def reflect(home: Path, settings: Settings, *, again: bool, yes: bool) -> None:
    """Do the pending background work. With `again`, first say what a new reading costs, and ask whether to go ahead."""
    from bot.cli.memory_requests import Reflect, RereadingCost

    async with _asking(home, settings) as ask:
        if again:
            await _print_answer(ask, RereadingCost())
            if not (yes or await _agrees()):
                raise CoterieError("Nothing was read. To go ahead without being asked, add --yes.")
        await _print_answer(ask, Reflect(again))


async def _agrees() -> bool:
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return (await anext(input_lines(), "")).strip().lower() in ("y", "yes")


async def train(home: Path, settings: Settings, seat: Seat, command: str | None, *, yes: bool) -> None:
    """Send /train and confirm it, then wait for the outcome. With no command, resume what was interrupted."""
    from commands.models.training import START

    async with _asking(home, settings) as ask:
        if command:
            await _print_answer(ask, Prepare())
            posts = [
                event async for event in ask(Say(seat, command)) if isinstance(event, Shown) and event.kind == "post"
            ]
            plan, is_plan, _ = posts[-1].text.rpartition(f"\n{START}")
            if not is_plan:
                raise CoterieError(posts[-1].text)
            print(printable(plan), flush=True)
            if not yes:
                print(f"{START} [y/N] ", end="", file=sys.stderr, flush=True)
                if (await anext(input_lines(), "")).strip().lower() not in ("y", "yes"):
                    await _print_answer(ask, Say(seat, "no"))
                    raise CoterieError("Nothing was started.")
            await print_posts(ask, Say(seat, "yes"))
        if (await print_posts(ask, Trained(seat)))["states"][:1] != ["on"]:
            raise CoterieError("No LoRA was put on.")


@asynccontextmanager
async def _early_embedder(home: Path, settings: Settings) -> AsyncIterator[Embedder | None]:
    """Yield the default embedder, whose process loads while this one imports the engine, or None if it is not used."""
    from config.models import EmbedderSettings
    from engine.models.embedder import ConfiguredEmbedder

    if settings.embedder != EmbedderSettings() or _is_served(home):
        yield None
        return

    async def free(*_: object) -> None:
        """The default embedder costs nothing."""

    async def load() -> None:
        with suppress(CoterieError), closing(ProgressBars()) as bars:  # logged, and keywords work without it
            await embedder.prepare(bars.show)

    async with aclosing(ConfiguredEmbedder(settings.embedder, home, time.time, free)) as embedder:
        await asyncio.gather(load(), asyncio.to_thread(import_module, "bot.wiring"))
        yield embedder


async def recall(home: Path, settings: Settings, channel: str, limit: int, as_json: bool) -> None:
    """Print the results for each query on standard input."""
    async with _early_embedder(home, settings) as embedder, _asking(home, settings, embedder) as ask:
        from bot.cli.memory_requests import Search

        async for query in input_lines():
            await _print_answer(ask, Search(channel, query, limit), as_json=as_json)


async def backup(home: Path, target: Path) -> None:
    """Write a backup without starting the app, or have the `coterie run` that holds the home write it."""
    from bot.cli.maintenance import Backup

    async def write_here() -> bool:
        with hold(home), closing(ProgressBars()) as bars:
            await Backup(target).write(home, nullcontext(), partial(_print_event, bars))
        return True

    if not await _enter(home, write_here):
        await _print_answer(partial(ask_running, home), Backup(target))


async def health(home: Path) -> None:
    """Ask the running Coterie how it is. Raises `CoterieError` if it is failing or not running."""
    if not (home / CONTROL_NAME).exists():
        raise CoterieError("`coterie run` is not running on this home.")
    await _print_answer(partial(ask_running, home), Health())


async def run(home: Path, settings: Settings) -> None:
    """Serve the configured gateways and do the background work, until stopped."""
    if not (settings.discord or settings.matrix or settings.api or settings.dashboard.always):
        raise CoterieError(
            f"{home / CONFIG_NAME} has no gateway, so there is nothing to serve. Add Discord, Matrix or the API with "
            "`coterie init`, or talk here with `coterie chat`."
        )
    with suppress(asyncio.CancelledError):  # being stopped is how a server ends
        async with _app(home, settings) as app:
            await _serve(app)
    log.info("Stopped.")


async def _invite(ask: Ask, name: str, browser: bool) -> None:
    from bot.cli.dashboard import OpenDashboard

    async for event in ask(OpenDashboard(name)):
        assert isinstance(event, Result)
        print(event.text, flush=True)
        if browser:
            await asyncio.to_thread(click.launch, event.data["link"])


async def link_from_running(home: Path, name: str, *, browser: bool) -> bool:
    """Print a link and return True if Coterie is running. That needs no settings, so a broken file can be mended."""
    if not _is_served(home):
        return False
    await _invite(partial(ask_running, home), name, browser)
    return True


async def web(home: Path, settings: Settings, name: str, *, browser: bool) -> None:
    """Print a link to the dashboard. Unless a `coterie run` holds the home, serve as that does until stopped."""
    with suppress(asyncio.CancelledError):
        async with AsyncExitStack() as stack:
            if not (app := await _open(stack, home, settings)):
                await _invite(partial(ask_running, home), name, browser)
                return
            app.services.is_dashboard_wanted = True
            async with running(_invite(partial(perform, app), name, browser)):
                await _serve(app)
    log.info("Stopped.")


async def _serve(app: App) -> None:
    from bot.cli.control import serving_subcommands
    from bot.serving import serve

    preparing = asyncio.Lock()

    async def prepare() -> None:
        async with preparing:
            await _print_answer(partial(perform, app), Prepare())
        app.prefiller.hint_start()

    async with serving_subcommands(app), running(app.work_in_background()), running(keep_trimming()):
        await serve(app, prepare)
