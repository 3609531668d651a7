"""What the subcommands ask of a home. A request is plain data and its answer is a stream of events,
so the command line does not depend on running in the process that holds the home.

The engine is imported only where a request runs, so that sending one to another process is quick.
"""

from __future__ import annotations

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from bot.terminal.gateway import Seat, Shown
from config.errors import CoterieError
from config.text import storable
from engine.chat.addressing import GROUPS
from engine.chat.gateway import Incoming
from engine.chat.people import Person
from engine.chat.rights import Rank, Rights
from engine.chat.terminal import channel, person
from engine.chat.threads import Place, Thread, open_thread
from engine.work.progress import Progress

if TYPE_CHECKING:
    from bot.wiring import App
    from engine.memory.visibility import Viewer

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_UNNAMED = Person(0, "", operator=True)
"""For a subcommand that is given no name, and so must add nobody to the record."""
NO_THREAD = Thread(0, channel("general"))
"""For a subcommand that is run in no channel, and so must add none to the record."""


@dataclass(frozen=True)
class Result:
    """A request's answer, as text for a person and as data for a script."""

    text: str
    data: dict[str, Any]


Event = Progress | Shown | Result
Emit = Callable[[Event], None]


class Request(Protocol):
    """Something that a subcommand asks of the process that holds the home."""

    async def run(self, app: App, emit: Emit) -> None:
        """Do the work, and pass each event to `emit`. Raises `CoterieError` if it fails."""


Ask = Callable[[Request], AsyncGenerator[Event]]


async def perform(app: App, request: Request) -> AsyncGenerator[Event]:
    """Run a request in this process, and yield its events."""
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    task = asyncio.create_task(request.run(app, events.put_nowait))
    task.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def thread_at(app: App, place: Place) -> Thread:
    """Return the place's thread, which is created if it is new."""
    async with app.db.transaction() as tx:
        return await open_thread(tx, place)


def named_channel(to: str | None) -> list[Place]:
    """Return the terminal channel that `--to` names, which may have no thread yet."""
    return [channel(to)] if to and to.startswith("#") else []


def operator(app: App, thread: Thread, who: Person = _UNNAMED, channels: Sequence[Place] = ()) -> Viewer:
    """Return the viewer for a subcommand. Whoever has the terminal is the operator, and is alone there."""
    from engine.memory.visibility import Viewer

    rights = Rights(who.id, Rank.OPERATOR, tuple(channels))
    return Viewer(person=who, rights=rights, is_private=True, thread=thread, gateway=app.terminal)


@dataclass(frozen=True)
class Prepare:
    """The request to download and convert the agents' models now, rather than during a first reply."""

    async def run(self, app: App, emit: Emit) -> None:
        """Get each model and the embedder ready, and emit the progress."""
        from engine.models.request import ModelError
        from engine.services.maintenance import embedder_advice

        written = {(agent.model, agent.lora) for agent in app.settings.agents.values()}
        own = [(agent.model, agent.lora) for agent in app.roster.everyone]
        fallbacks = [(agent.fallback, None) for agent in app.roster.everyone if agent.fallback]
        for key, lora in dict.fromkeys([*own, *fallbacks]):
            try:
                await app.pool.prepare(key, emit, lora)
            except ModelError as error:
                # A server may be up by the first turn, and what was set in chat has to be mended there.
                if (key, lora) in written and not error.outage:
                    raise
                log.warning("%s", error)
        if advice := await embedder_advice(app):
            log.warning("%s", advice)
        with suppress(CoterieError):  # logged, and recall works without it
            await app.memory.embedding.embedder.prepare(emit)
            await app.memory.embedding.check()


@dataclass(frozen=True)
class Health:
    """The request of `coterie health`."""

    async def run(self, app: App, emit: Emit) -> None:
        """Emit "ok", or raise `CoterieError` with what keeps people from being answered."""
        from bot.health import faults

        if found := await faults(app):
            raise CoterieError(f"Failing: {'; '.join(found)}.")
        emit(Result("ok", {}))


@dataclass(frozen=True)
class Sit:
    """The request to watch a terminal channel or DM."""

    seat: Seat

    async def run(self, app: App, emit: Emit) -> None:
        """Emit who is there, then everything that is shown there, until cancelled. Do background work meanwhile."""
        from commands.framework.registry import COMMANDS

        thread = await thread_at(app, self.seat.place)
        names = [agent.name for agent in app.roster.cast(thread)]
        words = [f"@{name}" for name in (*(agent.name for agent in app.roster.available(thread.place)), *GROUPS)]
        words += sorted({f"/{command.name.split()[0]}" for command in COMMANDS})
        app.prefiller.hint(thread.id)
        with app.terminal.watching(self.seat.place, emit):
            emit(Result(", ".join(names) or "nobody", {"cast": names, "words": words}))
            await app.work_in_background()


@dataclass(frozen=True)
class Typing:
    """The notice that someone at the terminal has begun to type."""

    seat: Seat

    async def run(self, app: App, emit: Emit) -> None:
        """Start prefilling the prompt for the reply that is likely to be asked for."""
        await app.prefiller.typing(self.seat.place)


@dataclass(frozen=True)
class Say:
    """The request to handle one typed line."""

    seat: Seat
    text: str
    wait: bool = True
    """Yield all that it sets off, and end after that. Off where a `Sit` is watching."""

    async def run(self, app: App, emit: Emit) -> None:
        """Pass the line to the inbox, and emit what is shown in answer."""
        place = self.seat.place
        thread = await thread_at(app, place)
        incoming = Incoming(
            place, person(self.seat.name), secrets.token_hex(8), storable(self.text), app.clock(),
            expects_answer=True, unseen=True, folder=self.seat.folder,
        )  # fmt: skip
        with app.terminal.watching(place, emit):
            await app.inbox.receive(incoming)
            if self.wait:
                await app.inbox.settled(thread.id)


@dataclass(frozen=True)
class Trained:
    """The request to follow the trainings that were asked for in a terminal channel."""

    seat: Seat

    async def run(self, app: App, emit: Emit) -> None:
        """Emit their progress until all are over, and then their states, newest first."""
        from engine.services.training import list_trainings

        thread, runner = await thread_at(app, self.seat.place), app.training.runner
        with app.terminal.watching(thread.place, emit):
            while True:
                own = await list_trainings(app, operator(app, thread), thread_id=thread.id)
                if not any(one.state == "queued" for one in own):
                    break
                runner.is_serving = True  # another's may be ahead in the queue
                app.jobs.wake()
                for progress in list(runner.progress.values()):
                    emit(progress)
                await asyncio.sleep(_LOOK_SECONDS)
            await app.inbox.settled(thread.id)
        emit(Result("", {"states": [one.state for one in own]}))
