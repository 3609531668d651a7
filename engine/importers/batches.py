"""Reads a staging file's messages in batches that are ready to be stored."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any, NamedTuple

from engine.importers.planning import Plan
from engine.importers.staging import CAPS, Worker
from engine.importers.store import Line, LineMaker
from engine.work.child import Child

SIZE = 10_000
"""This keeps a transaction to under half a second, which is the longest that a new message has to wait."""


class Batch(NamedTuple):
    """Some of a staged export's messages."""

    lines: list[Line]
    cursor: int
    """The last row that was read."""


async def batches(path: Path, plan: Plan, cursor: int = 0) -> AsyncGenerator[Batch]:
    """Yield the messages that the plan takes, oldest first. Close this if you stop early.

    After the first, a child process prepares each batch while the one before is being stored.
    """
    maker, routes, senders = LineMaker(), plan.routes, plan.senders
    arguments: dict[str, Any] = {
        "path": str(path),
        "chats": list(routes),
        "roleplay": [number for number, route in routes.items() if route.is_roleplay],
        "size": SIZE,
    }
    async with aclosing(Child("Importing", "engine.importers.staging:Worker", caps=CAPS)) as child:
        reading = asyncio.create_task(asyncio.to_thread(Worker().batch, None, cursor=cursor, **arguments))
        try:
            is_last = False
            while not is_last:
                rows, cursor, is_last = await reading
                if not is_last:
                    reading = asyncio.create_task(child.call("batch", cursor=cursor, **arguments))
                    await asyncio.sleep(0)  # so that it is sent off before this batch is stored
                yield Batch([maker.line(routes[chat], senders[speaker], *row) for chat, speaker, *row in rows], cursor)
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
