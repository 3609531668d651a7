"""How `coterie run` takes subcommands: one request as a line of JSON, and its events as lines back.

It listens on loopback, and takes only the token in control.json, which none but the home's owner can read.
"""

import asyncio
import hmac
import json
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from typing import Any

from bot.cli.asking import LINE_BYTES, adapter, as_line
from bot.cli.dashboard import OpenDashboard, RevokeLogins
from bot.cli.doctor import Doctor
from bot.cli.history_requests import Export, Import, Imports
from bot.cli.maintenance import Backup
from bot.cli.memory_requests import Read, Reflect, Reindex, RereadingCost, Search
from bot.requests import Health, Prepare, Say, Sit, Trained, Typing, perform
from bot.wiring import App
from config.errors import CoterieError
from config.secrets import write_privately
from engine.storage.home import CONTROL_NAME
from engine.work.tasks import running

log = logging.getLogger(__name__)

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
_KINDS: dict[str, type] = {kind.__name__: kind for kind in _REQUESTS}


async def _answer(app: App, line: bytes, writer: asyncio.StreamWriter) -> None:
    failure = ""
    try:
        name, fields = json.loads(line)
        async with aclosing(perform(app, adapter(_KINDS[name]).validate_python(fields))) as events:
            async for event in events:
                writer.write(as_line(event))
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

    server = await asyncio.start_server(talk, "127.0.0.1", 0, limit=LINE_BYTES)
    try:
        write_privately(app.home / CONTROL_NAME, json.dumps([server.sockets[0].getsockname()[1], token]))
        yield
    finally:
        (app.home / CONTROL_NAME).unlink(missing_ok=True)
        server.close()
        for task in open_ones:
            task.cancel()
        await asyncio.gather(*open_ones, return_exceptions=True)
