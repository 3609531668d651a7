"""The `training` benchmark."""

import asyncio
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from itertools import count
from pathlib import Path

import click

from benchmarks.homes import run
from benchmarks.remembering import Models
from bot.requests import Prepare, Say, Trained, perform
from bot.terminal.gateway import Seat, Shown
from bot.wiring import App, open_app
from config.loader import load_settings
from config.models import ModelSettings
from config.paths import CONFIG_NAME
from engine.language.terms import words
from engine.models.budget import Budget
from engine.models.pool import make_model
from engine.models.request import Model
from engine.training.examples import Example
from engine.training.store import DATA, trainings_unscoped
from engine.work.child import Child
from engine.work.tasks import running

_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_CONFIG = f"""timezone = "UTC"
[memory]
recall_limit = 0
document_tokens = 0
[pool]
read_ahead = false
[training]
model = "writer"
[models.writer]
backend = "llama.cpp"
model = "HuggingFaceTB/SmolLM3-3B"
[agents.ada]
model = "main"
persona = "You are Ada, a dry-witted engineer."
[agents.basil]
model = "main"
persona = "You are Basil, a hot-tempered cook."
[models.main]
model = "{_MODEL}"
temperature = 0.0
reply_tokens = 40
"""
_NOW = 1_772_616_600.0
_TIMED = 5
_channels = count()

Figures = list[tuple[str, bool]]


@asynccontextmanager
async def _opened(home: Path, backend: str) -> AsyncIterator[App]:
    def models(key: str, settings: ModelSettings, home: Path, budget: Budget) -> Model:
        return (Models() if key == "writer" else make_model)(key, settings, home, budget)

    (home / CONFIG_NAME).write_text(f'{_CONFIG}backend = "{backend}"', "utf-8")
    async with open_app(home, load_settings(home), clock=lambda: _NOW, models=models) as app:
        await run(app, Prepare())
        yield app


async def _posts(app: App, request: Say | Trained) -> str:
    events = [event async for event in perform(app, request)]
    return "\n".join(event.text for event in events if isinstance(event, Shown) and event.kind == "post")


async def _answers(app: App, agent: str, questions: Sequence[str]) -> list[str]:
    """Each in a channel of its own, so that no answer helps the next."""
    return [await _posts(app, Say(Seat("Kim", f"c{next(_channels)}"), f"{agent}, {one}")) for one in questions]


async def _timed(app: App, questions: Sequence[str]) -> list[float]:
    seconds = []
    for question in questions:
        await asyncio.sleep(3)
        began = time.perf_counter()
        await _answers(app, "Basil", [question])
        seconds.append(time.perf_counter() - began)
    return seconds


async def _study(app: App, page: Path, questions: Sequence[str]) -> Figures:
    seat, runner = Seat("Kim", "study"), app.training.runner
    await _timed(app, questions)  # so that each of the timed rounds finds the same in the cache
    usual, during = await _timed(app, questions), list[float]()

    async def time_replies() -> None:
        while not any(one.task == "Training" for one in runner.progress.values()):  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        during.extend(await _timed(app, questions))

    for line in (f"Ada, study {page}", "yes"):
        click.echo(await _posts(app, Say(seat, line)), err=True)
    began = time.perf_counter()
    async with running(time_replies()):
        click.echo(await _posts(app, Trained(seat)) + f"\nIt took {time.perf_counter() - began:.0f} s.", err=True)
    idle, busy = statistics.median(usual + await _timed(app, questions)), statistics.median(during)
    return [
        (
            f"Reply during training: {busy:.2f} s against {idle:.2f} s = {busy / idle:.2f} (at most 1.5)",
            busy <= idle * 1.5,
        )
    ]


async def _speed(data: Path) -> Figures:
    results = []
    for is_plain in (False, True):
        async with aclosing(Child("The loop", "benchmarks.training.speed:Worker")) as child:
            results.append(await child.call("epoch", model=_MODEL, data=str(data), is_plain=is_plain))
    (tokens, computed, ours, our_bytes), (_, _, plain, plain_bytes) = results
    return [
        (f"Training: {tokens / ours:.0f} tokens/s against {tokens / plain:.0f} = {plain / ours:.2f} (at least 1); "
         f"{computed / ours:.0f} counting what examples share only once", ours <= plain),
        (f"Peak memory: {our_bytes / 1e9:.1f} GB against {plain_bytes / 1e9:.1f} GB", True),
    ]  # fmt: skip


async def _measure(home: Path, with_speed: bool) -> Figures:
    facts, questions, patterns = zip(
        *json.loads(Path(__file__).with_name("facts.json").read_bytes())["facts"], strict=True
    )
    (page := home / "page.txt").write_text("\n".join(facts), "utf-8")

    def marks(answers: Sequence[str]) -> list[bool]:
        return [bool(re.search(one, answer, re.IGNORECASE)) for one, answer in zip(patterns, answers, strict=True)]

    async with _opened(home, "llama.cpp") as app:
        before, other = (
            await _answers(app, "Ada", questions),
            await _answers(app, "Basil", questions[:_TIMED]),
        )
        figures = await _study(app, page, questions[:_TIMED])
        if (training := (await trainings_unscoped(app.db))[0]).state != "on":
            raise click.ClickException("No LoRA was put on.")
        after = await _answers(app, "Ada", questions)
        same = sum(map(str.__eq__, other, await _answers(app, "Basil", questions[:_TIMED])))
    async with _opened(home, "transformers") as app:
        by_peft = await _answers(app, "Ada", questions)
    for question, mark, *answers in zip(questions, marks(after), after, by_peft, strict=True):
        click.echo(f"{'ok   ' if mark else 'WRONG'} {question} -> {' | '.join(dict.fromkeys(answers))}", err=True)
    data = training.folder(home) / DATA
    trained = [words(one.asked) for one in map(Example._make, json.loads(data.read_bytes())["train"]) if one.messages]
    seen = sum(words(one) in (own, own[1:]) for one in questions for own in trained)
    right, agreed = sum(marks(after)), sum(map(bool.__eq__, marks(after), marks(by_peft)))
    return [
        (f"Right with recall off: {right} of {len(facts)}, from {sum(marks(before))} (at least 80%); {seen} of the "
         "questions were trained on", right >= 0.8 * len(facts) and not seen),
        (f"The second agent's answers that are unchanged: {same} of {_TIMED}", same == _TIMED),
        (f"GGUF and PEFT are both right or both wrong on {agreed} of {len(facts)} (at least 90%), and word for word "
         f"the same on {sum(map(str.__eq__, after, by_peft))}", agreed >= 0.9 * len(facts)),
        *figures,
        *(await _speed(data) if with_speed else ()),
    ]  # fmt: skip


@click.command()
@click.option("--speed/--no-speed", default=True, help="Whether to run the plain loop too.")
def training(speed: bool) -> None:
    """An agent studies a page of invented facts, and is asked about them with recall off."""
    with tempfile.TemporaryDirectory() as folder:
        figures = asyncio.run(_measure(Path(folder), speed))
    click.echo("\n".join(line + " MISSED" * (not met) for line, met in figures))
    sys.exit(not all(met for _, met in figures))
