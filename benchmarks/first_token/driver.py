"""One life of a Coterie process: it is given messages or reflects, and each model call is timed.

This runs as a script, in this checkout or in the release's, so it imports nothing from `benchmarks`. It reads one
order from each line of standard input, and prints its timings, both as JSON.
"""

import asyncio
import json
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from bot import requests, wiring
from bot.terminal.gateway import Seat
from config.loader import load_settings
from engine.models.local.backend import LocalModel
from engine.models.request import OnUsage, Request, Usage

_calls: list[dict[str, Any]] = []


class _Timed(LocalModel):
    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Any]:
        call: dict[str, Any] = {
            "messages": [(message.role, message.text) for message in request.messages], "opening": request.opening,
            "key": request.cache_key, "schema": request.grammar.schema if request.grammar else "",
            "max_tokens": request.max_tokens, "sampling": request.sampling.chosen(),
            "start": time.perf_counter(), "first": 0, "last": 0, "text": "", "read": 0,
        }  # fmt: skip
        _calls.append(call)

        def note(usage: Usage) -> None:
            call["read"] = usage.prompt - (usage.cached or 0)
            if on_usage:
                on_usage(usage)

        async with aclosing(super().stream(request, note)) as outputs:
            async for output in outputs:
                text = call["text"] + output if isinstance(output, str) else output.text  # the release yields pieces
                if text != call["text"] or not call["first"]:
                    call["text"], call["last"] = text, time.perf_counter()
                    call["first"] = call["first"] or call["last"]
                yield output


async def _timed(app: Any, request: Any) -> dict[str, Any]:
    _calls.clear()
    start = time.perf_counter()
    [event async for event in requests.perform(app, request)]
    return {"start": start, "end": time.perf_counter(), "calls": list(_calls)}


async def _live(home: Path) -> None:
    """Follow each order: a message and the pause after it, or a reflection. Each says what time it is."""
    order = json.loads(sys.stdin.readline())
    offset = order["now"] - time.monotonic()
    open_app = getattr(wiring, "open_app", None) or vars(wiring)["open_services"]
    async with open_app(home, load_settings(home), models=_Timed, clock=lambda: time.monotonic() + offset) as app:
        await _timed(app, requests.Prepare())  # as every subcommand that talks does before it takes a message
        prefiller = getattr(app, "prefiller", None) or app.read_ahead
        while order:
            offset = order["now"] - time.monotonic()
            if said := order.get("said"):
                timing = await _timed(app, requests.Say(Seat(*said[:2]), said[2]))
                with suppress(TimeoutError):  # once it has nothing left to do, the rest of the pause is skipped
                    await asyncio.wait_for(prefiller.idle.wait(), order["pause"])
            else:
                timing = await _timed(app, import_module("bot.cli.memory_requests").Reflect())
            print(json.dumps(timing), flush=True)
            order = json.loads(await asyncio.to_thread(sys.stdin.readline) or "{}")


if __name__ == "__main__":
    asyncio.run(_live(Path(sys.argv[1])))
