"""Sending a request to a running `coterie run`. `bot.cli.control` is the other side."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from bot.requests import Event, Request, Result
from bot.terminal.gateway import Shown
from config.errors import CoterieError
from engine.storage.home import CONTROL_NAME
from engine.work.progress import Progress

LINE_BYTES = 64 * 2**20
_EVENTS: dict[str, type] = {kind.__name__: kind for kind in (Progress, Result, Shown)}


@cache
def adapter(kind: type) -> TypeAdapter[Any]:
    """Return what turns a kind of request or event into JSON and back."""
    return TypeAdapter(kind)


def as_line(thing: object) -> bytes:
    """Return a request or an event as one line of JSON."""
    kind: type = type(thing)
    return json.dumps([kind.__name__, adapter(kind).dump_python(thing, mode="json")]).encode() + b"\n"


async def ask_running(home: Path, request: Request) -> AsyncGenerator[Event]:
    """Send a request to the `coterie run` that holds the home, and yield its events."""
    stopped = CoterieError("`coterie run` has stopped. Work that it had taken in goes on at its next start.")
    try:
        port, token = json.loads(await asyncio.to_thread((home / CONTROL_NAME).read_bytes))
        reader, writer = await asyncio.open_connection("127.0.0.1", port, limit=LINE_BYTES)
        with closing(writer):
            writer.write(token.encode() + as_line(request))
            while line := await reader.readline():
                name, fields = json.loads(line)
                if name == "end" and fields:
                    raise CoterieError(fields)
                if name == "end":
                    return
                yield adapter(_EVENTS[name]).validate_python(fields)
    except (OSError, ValueError):
        raise stopped from None
    raise stopped
