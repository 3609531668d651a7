"""Puts a chat into a home, and asks Coterie's agent about it as a person would."""

import time
from collections.abc import Sequence

from benchmarks.homes import store_lines
from benchmarks.understanding.cases import ASSISTANT, Line
from bot.requests import Say, perform, thread_at
from bot.terminal.gateway import Seat, Shown
from bot.wiring import App
from engine.chat.people import Author
from engine.chat.terminal import person
from engine.services.maintenance import catch_up_index
from engine.work.progress import ignore_progress

PERSONA = "You are Ada, a friendly and practical assistant."


class SameMinute:
    """A clock that can be set back. The time is in every prompt, and an answer is kept only for the same prompt."""

    def __init__(self, start: float) -> None:
        self._start = start
        self.rewind()

    def rewind(self) -> None:
        self._offset = self._start - time.monotonic()

    def __call__(self) -> float:
        return time.monotonic() + self._offset


def _author(name: str) -> Author:
    return Author(name, name, bot=True) if name == ASSISTANT else person(name)


async def store(app: App, lines: Sequence[Line]) -> None:
    """Store the messages as said at the terminal, and return once they are searchable."""
    await store_lines(app, [(line.id, line.channel, _author(line.author), line.time, line.text) for line in lines])
    await catch_up_index(app, ignore_progress)


async def ask(app: App, asker: str, text: str) -> str:
    """Return the reply in a DM, which hears the channels. It is emptied afterwards, so that no answer helps another."""
    seat = Seat(asker, None)
    events = [event async for event in perform(app, Say(seat, text))]
    dm = await thread_at(app, seat.place)
    async with app.db.transaction() as tx:
        await app.memory.forgetting.forget_threads(tx, [dm])
    return " ".join(
        event.text for event in events if isinstance(event, Shown) and event.kind == "post" and event.speaker
    )
