"""What the subcommands ask of a home. A request is plain data and its answer is a stream of events,
so the command line does not depend on running in the process that holds the home."""

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from bot.terminal.gateway import Seat, Shown, channel, person
from bot.wiring import Services
from commands.registry import COMMANDS
from config.errors import CoterieError
from config.text import storable
from engine.chat.gateway import Incoming
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.threads import Place, Thread, open_thread
from engine.forum.addressing import GROUPS
from engine.memory.history import read_history, store_history
from engine.memory.indexing import INDEXING
from engine.memory.scope import make_scope
from engine.models.request import ModelError
from engine.work.progress import Progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    text: str
    data: dict[str, Any]


Event = Progress | Shown | Result
Emit = Callable[[Event], None]


class Request(Protocol):
    async def run(self, services: Services, emit: Emit) -> None: ...


Ask = Callable[[Request], AsyncGenerator[Event]]


async def perform(services: Services, request: Request) -> AsyncGenerator[Event]:
    """Run a request in this process."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    task = asyncio.create_task(request.run(services, events.put_nowait))
    task.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _thread(services: Services, place: Place) -> Thread:
    async with services.db.transaction() as tx:
        return await open_thread(tx, place)


async def _catch_up_index(services: Services, emit: Emit) -> None:
    try:
        await services.embedder.prepare(emit)
    except CoterieError:  # it has logged why; keywords work without it, and its job stays queued
        return
    reported = False
    while True:
        changed = services.jobs.next_change()
        if not (queued := await services.jobs.queued(INDEXING)):
            break
        if queued[0].due > services.clock():  # postponed while the embedder was missing
            if reported:
                return
            await services.jobs.hurry(INDEXING)
        emit(Progress("Indexing", int(queued[0].progress * 100), 100, "%"))
        reported = True
        await changed.wait()
    if reported:
        emit(Progress("Indexing", 100, 100, "%"))


@dataclass(frozen=True)
class Prepare:
    """Download and convert the agents' models now, with progress, rather than during a first reply."""

    async def run(self, services: Services, emit: Emit) -> None:
        written = {(agent.model, agent.lora) for agent in services.settings.agents.values()}
        own = [(agent.model, agent.lora) for agent in services.roster.everyone]
        fallbacks = [(agent.fallback, None) for agent in services.roster.everyone if agent.fallback]
        for key, lora in dict.fromkeys([*own, *fallbacks]):
            try:
                await services.pool.prepare(key, emit, lora)
            except ModelError as error:
                # A server may be up by the first turn, and what was set in chat has to be mended there.
                if (key, lora) in written and not error.outage:
                    raise
                log.warning("%s", error)
        with suppress(CoterieError):  # logged, and recall works without it
            await services.embedder.prepare(emit)


@dataclass(frozen=True)
class Sit:
    """Yields who is there, then everything that is shown in that place, until it is closed."""

    seat: Seat

    async def run(self, services: Services, emit: Emit) -> None:
        thread = await _thread(services, self.seat.place)
        names = [agent.name for agent in services.roster.cast(thread)]
        words = [f"@{name}" for name in (*(agent.name for agent in services.roster.available(thread.place)), *GROUPS)]
        words += sorted({f"/{command.name.split()[0]}" for command in COMMANDS})
        services.read_ahead.hint(thread.id)
        with services.terminal.watching(self.seat.place, emit):
            emit(Result(", ".join(names) or "nobody", {"cast": names, "words": words}))
            await asyncio.Future()


@dataclass(frozen=True)
class Typing:
    seat: Seat

    async def run(self, services: Services, emit: Emit) -> None:
        await services.read_ahead.typing(self.seat.place)


@dataclass(frozen=True)
class Say:
    """One typed line."""

    seat: Seat
    text: str
    wait: bool = True
    """Yield all that it sets off, and end after that. Off where a `Sit` is watching."""

    async def run(self, services: Services, emit: Emit) -> None:
        place = self.seat.place
        thread = await _thread(services, place)
        incoming = Incoming(
            place, person(self.seat.name), secrets.token_hex(8), storable(self.text), services.clock(),
            expects_answer=True, unseen=True,
        )  # fmt: skip
        with services.terminal.watching(place, emit):
            await services.inbox.receive(incoming)
            if self.wait:
                await services.inbox.settled(thread.id)


@dataclass(frozen=True)
class Import:
    path: Path

    async def run(self, services: Services, emit: Emit) -> None:
        zone, now = services.settings.zone, services.clock()
        lines = await asyncio.to_thread(read_history, self.path, zone, now, channel, person)
        outcome = await store_history(services.db, services.jobs, lines, emit)
        await _catch_up_index(services, emit)
        if outcome.changed:
            log.warning(
                "%d of the ids were already stored with another text, which was kept. "
                "If these are new messages, give them ids of their own.",
                outcome.changed,
            )
        text = f"Imported {outcome.added} message{'' if outcome.added == 1 else 's'}"
        text += f"; {outcome.known} already stored" if outcome.known else ""
        text += f"; {outcome.empty} without text skipped" if outcome.empty else ""
        emit(Result(text + ".", vars(outcome)))


@dataclass(frozen=True)
class Search:
    """What the first agent of a terminal channel would recall there."""

    channel: str
    query: str
    limit: int

    async def run(self, services: Services, emit: Emit) -> None:
        await _catch_up_index(services, emit)
        thread = await _thread(services, channel(self.channel))
        if not (agent := next(iter(services.roster.cast(thread)), None)):
            raise CoterieError(f"No agent is in {thread.place.name}, so nothing is recalled there.")
        scope = await make_scope(services.db, services.roster, services.terminal, thread, agent)
        query = storable(self.query[:MAX_MESSAGE_CHARACTERS])
        memories = [found.memory for found in await services.recall.search(scope, query, self.limit)]
        results = [
            {
                "text": memory.text,
                "layer": memory.layer,
                "sources": [memory.platform_id or f"memory-{memory.id}"],
                "speaker": memory.speaker,
                "time": datetime.fromtimestamp(memory.time, services.settings.zone).isoformat(timespec="seconds"),
            }
            for memory in memories
        ]
        lines = [f"{r['time'][:10]}  {r['speaker']}: {r['text']}" for r in results]
        emit(Result("\n".join(lines or ["Nothing found."]) + "\n", {"results": results}))
