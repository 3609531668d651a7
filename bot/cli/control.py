"""Subcommands through a running `coterie run`: one request as a line of JSON, and its events as lines back.

It listens on loopback, and takes only the token in control.json, which none but the home's owner can read.
"""

import asyncio
import hmac
import json
import logging
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bot.cli.dashboard import OpenDashboard, RevokeLogins
from bot.cli.doctor import Doctor
from bot.cli.history_requests import Export, Import, Imports
from bot.cli.maintenance import Backup, Health
from bot.cli.memory_requests import Read, Reflect, Reindex, RereadingCost, Search
from bot.requests import Event, Prepare, Request, Result, Say, Sit, Trained, Typing, perform
from bot.terminal.gateway import Shown
from bot.wiring import App
from config.errors import CoterieError
from config.secrets import write_privately
from engine.storage.home import CONTROL_NAME
from engine.work.progress import Progress
from engine.work.tasks import running

log = logging.getLogger(__name__)

_LINE_BYTES = 64 * 2**20
_REQUESTS = (
    Backup,
    Doctor,
    Export,
    Health,
    Import,
    Imports,
    OpenDashboard,
    Prepare,
    Read,
    Reflect,
    Reindex,
    RereadingCost,
    RevokeLogins,
    Say,
    Search,
    Sit,
    Trained,
    Typing,
)
_KINDS = {kind.__name__: kind for kind in (*_REQUESTS, Progress, Result, Shown)}


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_KINDS[name])


def _line(thing: object) -> bytes:
    name = type(thing).__name__
    return json.dumps([name, _adapter(name).dump_python(thing, mode="json")]).encode() + b"\n"


async def _answer(app: App, line: bytes, writer: asyncio.StreamWriter) -> None:
    failure = ""
    try:
        name, fields = json.loads(line)
        async with aclosing(perform(app, _adapter(name).validate_python(fields))) as events:
            async for event in events:
                writer.write(_line(event))
                await writer.drain()
    except CoterieError as error:
        failure = str(error)
    except OSError as error:
        failure = f"{f'{error.filename}: ' * bool(error.filename)}{error.strerror}."
    except Exception:
        log.exception("A subcommand failed.")
        failure = "That failed unexpectedly. The home's coterie.log has the details."
    writer.write(json.dumps(["end", failure]).encode() + b"\n")


@asynccontextmanager
async def serving_subcommands(app: App) -> AsyncIterator[None]:
    """Take requests from other `coterie` processes for as long as the context is open."""
    token, open_ones = secrets.token_hex(32), set[asyncio.Task[Any]]()

    async def talk(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        own = asyncio.current_task()
        assert own
        open_ones.add(own)
        own.add_done_callback(open_ones.discard)
        with closing(writer), suppress(OSError, EOFError, ValueError, asyncio.CancelledError):
            async with asyncio.timeout(10):
                if not hmac.compare_digest(await reader.readexactly(len(token)), token.encode()):
                    return
                line = await reader.readline()
            async with running(_answer(app, line, writer)):
                await reader.read(1)  # until they hang up, as after Ctrl-C

    server = await asyncio.start_server(talk, "127.0.0.1", 0, limit=_LINE_BYTES)
    try:
        write_privately(app.home / CONTROL_NAME, json.dumps([server.sockets[0].getsockname()[1], token]))
        yield
    finally:
        (app.home / CONTROL_NAME).unlink(missing_ok=True)
        server.close()
        for task in open_ones:
            task.cancel()
        await asyncio.gather(*open_ones, return_exceptions=True)


async def ask_running(home: Path, request: Request) -> AsyncGenerator[Event]:
    """Send a request to the `coterie run` that holds the home, and yield its events."""
    stopped = CoterieError("`coterie run` has stopped. Work that it had taken in goes on at its next start.")
    try:
        port, token = json.loads(await asyncio.to_thread((home / CONTROL_NAME).read_bytes))
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=_LINE_BYTES)
        with closing(writer):
            writer.write(token.encode() + _line(request))
            while line := await reader.readline():
                name, fields = json.loads(line)
                if name == "end" and fields:
                    raise CoterieError(fields)
                if name == "end":
                    return
                yield _adapter(name).validate_python(fields)
    except (OSError, ValueError):
        raise stopped from None
    raise stopped
