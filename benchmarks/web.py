"""Whether the dashboard's pages take longer with a million memories than with a thousand."""

import asyncio
import statistics
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
import click

from benchmarks.recall_scale.corpus import Corpus
from benchmarks.slices import empty_home
from bot.requests import thread_at
from bot.web.service import dashboard
from bot.wiring import App
from engine.chat import terminal
from engine.chat.people import identify
from engine.models.pool import make_model
from engine.services.logins import new_link
from engine.services.maintenance import catch_up_index
from engine.work.progress import ignore_progress

_CONFIG = """
[memory]
rerank = false
[agents.ada]
model = "main"
persona = "You are Ada."
[models.main]
backend = "openai"
model = "unused"
base_url = "http://127.0.0.1:9/v1"
"""
_SMALL, _PEOPLE, _CHANNELS, _RUNS, _TARGET = 1000, 20, 10, 15, 3
_PAGES = (
    "/", "/chat/1", "/memory", "/memory?q=baba", "/memory?q=baba+babi&person=2", "/memory?person=2",
    "/memory?agent=1",
    "/memory?thread=2&layer=fact", "/memory?person=2&thread=2&layer=episodic", "/memory?to=2020-09-14", "/memory/500",
    "/memory/501", "/memory/502", "/memory/501/forget", "/memory/recall?q=baba+bebo+kiko&agent=1&thread=1",
    "/people",
    "/people?q=baba", "/people/2", "/agents", "/agents/1", "/agents/1/self", "/library", "/library/imports",
    "/library/questions", "/settings", "/settings/training", "/settings/upkeep",
)  # fmt: skip
# A fifth of the memories become facts about their authors, and a tenth an agent's replies, each from the one before.
_VARY = (
    "INSERT INTO entities (id, person_id) SELECT id, id FROM people",
    "UPDATE messages SET person_id = NULL, agent_id = 1 WHERE id % 10 = 2",
    "UPDATE memories SET author_id = NULL WHERE id % 10 = 2",
    "UPDATE memories SET layer = 'fact', kind = 'fact', message_id = NULL WHERE id % 5 = 0",
    """INSERT INTO sources SELECT id, id - 1, iif(kind IS NULL, 'recalled', 'origin') FROM memories
       WHERE id % 10 IN (0, 2, 5)""",
    """INSERT INTO claims (memory_id, voice, since, subject, subject_key, subject_id, said_id)
       SELECT id, author_id, time, speaker, speaker, author_id, id - 1 FROM memories WHERE kind = 'fact'""",
)


async def _fill(app: App, size: int) -> None:
    threads = [await thread_at(app, terminal.channel(f"channel-{number}")) for number in range(_CHANNELS)]
    async with app.db.transaction() as tx:
        people = [await identify(tx, terminal.TERMINAL, terminal.person(f"P{number}")) for number in range(_PEOPLE)]
    await Corpus(size).grow(app, threads, people, size)
    async with app.db.transaction() as tx:
        for statement in _VARY:
            await tx.run(statement)
    await catch_up_index(app, ignore_progress)


@asynccontextmanager
async def _logged_in(size: int) -> AsyncIterator[aiohttp.ClientSession]:
    async with empty_home(_CONFIG, make_model, time.time) as app, dashboard(app, 0):
        await _fill(app, size)
        token = (await new_link(app, terminal.person("P0"), terminal.dm("P0"))).partition("=")[2]
        jar = aiohttp.CookieJar(unsafe=True)
        async with aiohttp.ClientSession(app.logins.address, cookie_jar=jar, raise_for_status=True) as session:
            await session.post("/login", data={"token": token})
            yield session


async def _seconds(session: aiohttp.ClientSession, page: str) -> float:
    start = time.perf_counter()
    await (await session.get(page)).read()
    return time.perf_counter() - start


async def _measure(size: int) -> dict[str, list[float]]:
    """Return each page's median seconds in the small home and in the large one, which take turns."""
    async with AsyncExitStack() as stack:
        sessions = [await stack.enter_async_context(_logged_in(count)) for count in (_SMALL, size)]
        runs = {page: [[await _seconds(one, page) for one in sessions] for _ in range(_RUNS)] for page in _PAGES}
    return {page: [*map(statistics.median, zip(*pairs, strict=True))] for page, pairs in runs.items()}


@click.command()
@click.option("--memories", default=1_000_000, type=click.IntRange(_SMALL), show_default=True)
def web(memories: int) -> None:
    """Time each page of the dashboard in a small home and in a large one."""
    medians = asyncio.run(_measure(memories))
    for page, (small, large) in medians.items():
        print(f"{page:48} {small * 1000:6.1f} ms {large * 1000:7.1f} ms {large / small:5.1f}")
    worst = max(large / small for small, large in medians.values())
    print(f"the worst ratio: {worst:.1f} (target at most {_TARGET})")
    sys.exit(worst > _TARGET)
