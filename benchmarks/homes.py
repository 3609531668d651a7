"""Homes and data for the memory benchmarks."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from bot.requests import Request, perform
from bot.wiring import App
from config.loader import load_settings
from config.paths import CONFIG_NAME
from config.schema import Settings
from config.shipped import starter_config
from engine.chat.messages import add_message
from engine.chat.people import Author, identify
from engine.chat.terminal import TERMINAL, channel
from engine.chat.threads import Thread, open_thread, threads_of
from engine.documents.messages import remember_message
from engine.memory.scope import Scope, make_scope

Lines = list[dict[str, Any]]


def read_lines(path: Path) -> Lines:
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def weaviate_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command `weaviate`: settings for the [memory] table, or none."""

    @click.option("--weaviate", metavar="URL", help="Also on this server, in a collection that is removed afterwards.")
    @click.option("--weaviate-key-env", metavar="NAME", help="An environment variable that holds its API key.")
    @wraps(command)
    def with_settings(weaviate: str | None, weaviate_key_env: str | None, **others: Any) -> None:
        settings = {"weaviate": weaviate, "weaviate_api_key_env": weaviate_key_env} if weaviate else {}
        command(weaviate={name: value for name, value in settings.items() if value}, **others)

    return with_settings


def configure(home: Path, memory: Mapping[str, object]) -> Settings:
    lines = [f"{name} = {json.dumps(value)}" for name, value in {"rerank": False, **memory}.items()]
    (home / CONFIG_NAME).write_text("\n".join([starter_config(), "[memory]", *lines]), "utf-8")
    return load_settings(home)


async def run(app: App, request: Request) -> None:
    async for _ in perform(app, request):
        pass
    if app.memory.indexing.failure:
        raise click.ClickException(str(app.memory.indexing.failure))


async def store_lines(app: App, messages: Sequence[tuple[str, str, Author, float, str]]) -> None:
    """Store messages (id, channel, author, time, text) as if said at the terminal, for reflection to read in order."""
    async with app.db.transaction() as tx:
        for id, name, author, time, text in messages:
            thread, person = await open_thread(tx, channel(name)), await identify(tx, TERMINAL, author)
            await remember_message(tx, app.jobs, await add_message(tx, thread.id, person, text, time, platform_id=id))


async def scope_in(app: App, thread: Thread) -> Scope:
    return await make_scope(app.db, app.roster, app.terminal, thread, app.roster.cast(thread)[0])


async def first_scope(app: App) -> Scope:
    return await scope_in(app, (await threads_of(app.db, TERMINAL, TERMINAL))[0])
