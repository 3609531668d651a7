"""Whole answers, by token F1: with no memory, with the messages, and with all layers."""

import asyncio
import re
import sys
import time
from collections import Counter
from datetime import datetime
from statistics import fmean

import click

from benchmarks.homes import Lines, run
from benchmarks.remembering import Models
from benchmarks.slices import Slice, slice_options
from bot.cli.memory_requests import Reflect
from bot.requests import Say, perform, thread_at
from bot.terminal.gateway import Seat, Shown
from bot.wiring import App
from engine.work.clock import DAY_SECONDS


def _tokens(text: str) -> Counter[str]:
    return Counter(word for word in re.findall(r"\w+", text.lower()) if word not in ("a", "an", "the"))


def token_f1(answer: str, expected: str) -> float:
    given, wanted = _tokens(answer), _tokens(expected)
    return 2 * (given & wanted).total() / max(given.total() + wanted.total(), 1)


class _SameMinute:
    """The time is in every prompt, and a kept answer is found only for the same prompt."""

    def __init__(self, start: float) -> None:
        self._start = start
        self.rewind()

    def rewind(self) -> None:
        self._offset = self._start - time.monotonic()

    def __call__(self) -> float:
        return time.monotonic() + self._offset


async def _ask(app: App, clock: _SameMinute, questions: Lines, show: bool) -> list[float]:
    scores = []
    for question in questions:
        clock.rewind()
        # In a DM, which hears the channel. It is emptied afterwards, so that no answer helps another.
        seat = Seat("Sam", None)
        events = [event async for event in perform(app, Say(seat, question["question"]))]
        lines = [event.text for event in events if isinstance(event, Shown) and event.kind == "post" and event.speaker]
        scores.append(token_f1(" ".join(lines), str(question["answer"])))
        if show:
            print(f"{scores[-1]:.2f} {question['question']} [{question['answer']}] {' '.join(lines)}", flush=True)
        dm = await thread_at(app, seat.place)
        async with app.db.transaction() as tx:
            await app.memory.forgetting.forget_threads(tx, [dm])
    return scores


async def _measure(part: Slice, questions: Lines, show: bool) -> dict[str, list[float]]:
    last = datetime.fromisoformat(part.history[-1]["time"]).timestamp()
    clock = _SameMinute((last // DAY_SECONDS + 1.5) * DAY_SECONDS)
    async with part.home(Models(), clock) as app:
        scores = {"no memory": await _ask(app, clock, questions, show)}
        await part.store(app)
        scores["episodic"] = await _ask(app, clock, questions, show)
        await run(app, Reflect())
        return scores | {"all layers": await _ask(app, clock, questions, show)}


@click.command()
@slice_options
@click.option("--questions", "most", type=click.IntRange(1), help="Only this many, evenly spaced.")
@click.option("--show", is_flag=True, help="Print each answer.")
def answers(part: Slice, most: int | None, show: bool) -> None:
    """Ask an agent the questions about the start of HISTORY, a NAME.history.jsonl."""
    count = min(most or len(part.questions), len(part.questions))
    questions = [part.questions[number * len(part.questions) // count] for number in range(count)]
    scores = {name: fmean(values) for name, values in asyncio.run(_measure(part, questions, show)).items()}
    print(f"{part.name}: {len(part.history)} messages, {count} questions, token F1")
    for name, score in scores.items():
        print(f"{name:12}{score:6.3f}")
    sys.exit(min(scores["episodic"], scores["all layers"]) <= scores["no memory"])
