"""The beginning of one conversation with the questions about it, for benchmarks that need a language model."""

import asyncio
import json
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import click

from benchmarks.homes import Lines, read_lines, run
from benchmarks.remembering import Models
from bot.cli.history_requests import Import
from bot.requests import Prepare
from bot.wiring import App, open_app
from config.loader import load_settings
from config.paths import CONFIG_NAME
from config.schema import AgentSettings
from config.shipped import starter_config
from engine.models.pool import MakeModel
from engine.work.clock import Clock

_PERSONA = "You are Ada. You answer questions about the people here in as few words as possible."


@asynccontextmanager
async def empty_home(config: str, models: MakeModel, clock: Clock, persona: str = _PERSONA) -> AsyncIterator[App]:
    """Open a new home, with one agent on the first agent's model."""
    with tempfile.TemporaryDirectory() as folder:
        await asyncio.to_thread(Path(folder, CONFIG_NAME).write_text, config, "utf-8")
        settings = load_settings(Path(folder))
        model = next(iter(settings.agents.values())).model
        changes = {
            "timezone": "UTC",
            "agents": {"ada": AgentSettings(model=model, persona=persona, temperature=0)},
            "pool": settings.pool.model_copy(update={"read_ahead": False}),
        }
        async with open_app(Path(folder), settings.model_copy(update=changes), clock=clock, models=models) as app:
            await run(app, Prepare())
            yield app


def _config_text(context: click.Context, parameter: click.Parameter, path: Path | None) -> str:
    without_tools = re.sub(r"(?m)^tools = .*", "", starter_config())  # it is memory that is measured
    base = f"{without_tools}\n[memory]\nrerank = false\n[reflection]\nsub_models = false\n"
    return path.read_text("utf-8") if path else base


config_option = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_config_text,
    help="A coterie.toml with the model. By default, the starter's, without the torch extra's sub-models.",
)


@dataclass(frozen=True)
class Slice:
    name: str
    history: Lines
    questions: Lines
    """Those whose evidence is all in it."""
    config: str

    def home(self, models: Models, clock: Clock) -> AbstractAsyncContextManager[App]:
        return empty_home(self.config, models, clock)

    async def store(self, app: App) -> None:
        path = app.home / "history.jsonl"
        path.write_text("\n".join(map(json.dumps, self.history)), "utf-8")
        await run(app, Import(path))


def slice_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `part`, a `Slice`."""

    @click.argument("history", type=click.Path(exists=True, dir_okay=False, path_type=Path))
    @click.option(
        "--messages", default=135, type=click.IntRange(1), show_default=True, help="How many, from its start."
    )
    @config_option
    @wraps(command)
    def with_slice(history: Path, messages: int, config: str, **others: Any) -> None:
        asked = history.with_name(history.name.replace(".history.", ".questions."))
        if asked == history or not asked.exists():
            raise click.UsageError("Name a NAME.history.jsonl that has a NAME.questions.jsonl beside it.")
        lines = read_lines(history)[:messages]
        ids = {line["id"] for line in lines}
        if not (questions := [question for question in read_lines(asked) if ids.issuperset(question["evidence"])]):
            raise click.UsageError("No question is about those messages. Take more.")
        command(part=Slice(history.name.partition(".")[0], lines, questions, config), **others)

    return with_slice
