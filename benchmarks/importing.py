"""A long history through `coterie import`, beside a bare FTS5 table, and the speed of replies meanwhile."""

import asyncio
import itertools
import json
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import click

from benchmarks.homes import configure, run
from benchmarks.processes import timed_coterie
from benchmarks.slices import empty_home
from bot.cli.history_requests import Import
from bot.requests import Say
from bot.terminal.gateway import Seat
from bot.wiring import App
from config.shipped import word_lists
from engine.models.pool import make_model

_CHANNELS, _PEOPLE, _RARE_WORDS = 20, 200, 50_000
_YEARS = 3
_REPLIES = 12
_PAUSE_SECONDS = 1
_TARGETS = {"time, to the bare table's": 3, "time for ten times the file": 12, "memory for ten times the file": 1.5}
_TARGETS |= {"median reply meanwhile, to idle": 1.5}
_CONFIG = """
[models.main]
backend = "llama.cpp"
model = "HuggingFaceTB/SmolLM2-360M-Instruct"
reply_tokens = 24
[agents.ada]
model = "main"
persona = "You are Ada."
[memory]
rerank = false
[limits]
requests_per_minute = 0
requests_per_hour = 0
"""


def write_history(path: Path, count: int) -> None:
    """Write made-up talk: Zipf-distributed words, of which the commonest are English, in interleaved channels."""
    chance, syllables = random.Random(count), ["".join(pair) for pair in itertools.product("bdfgklmnprtvz", "aeiou")]
    rare = map("".join, itertools.islice(itertools.product(syllables, repeat=3), _RARE_WORDS))
    words = [*word_lists()["stop"].split(), *word_lists()["everyday"].split(), *rare]
    weights = list(itertools.accumulate(1 / rank for rank in range(10, len(words) + 10)))
    span = _YEARS * 365 * 86400
    start = time.time() - span
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            text = " ".join(chance.choices(words, cum_weights=weights, k=chance.randint(4, 24))).capitalize()
            line = {
                "id": str(10**17 + number * 4096),
                "channel": f"channel {chance.randrange(_CHANNELS)}",
                "author": f"Person {chance.randrange(_PEOPLE)}",
                "time": datetime.fromtimestamp(start + span * number / count, UTC).isoformat(timespec="milliseconds"),
                "text": text + chance.choice(".?!") if number < count - 1 else "The needle is in the haystack.",
            }
            print(json.dumps(line), file=file)


def bare(history: Path) -> float:
    """Return the seconds to parse the file and insert its messages into an FTS5 table, in one transaction."""
    start, target = time.perf_counter(), history.with_suffix(".db")
    with closing(sqlite3.connect(target)) as db, db, history.open(encoding="utf-8") as file:
        db.execute("CREATE VIRTUAL TABLE m USING fts5(id UNINDEXED, channel UNINDEXED, author, time UNINDEXED, text)")
        db.executemany("INSERT INTO m VALUES (:id, :channel, :author, :time, :text)", map(json.loads, file))
    seconds = time.perf_counter() - start
    target.unlink()
    return seconds


def ours(history: Path) -> tuple[float, int]:
    """Return the command's seconds and peak bytes, after checking that keywords find the last message."""
    with tempfile.TemporaryDirectory() as home:
        configure(Path(home), {})
        measured = timed_coterie(home, "import", "--no-wait", history)
        with closing(sqlite3.connect(Path(home, "coterie.db"))) as db:
            if not db.execute("SELECT 1 FROM keywords WHERE keywords MATCH 'haystack'").fetchone():
                raise click.ClickException("The last message was not found.")
    return measured


async def _reply_seconds(app: App, name: str) -> float:
    """Time a whole reply. It is in a DM whose agents know nothing of the history, so every prompt is alike."""
    await run(app, Say(Seat(name, None), "/channel isolation on"))
    await asyncio.sleep(_PAUSE_SECONDS)
    start = time.perf_counter()
    await run(app, Say(Seat(name, None), "Tell me at length how a bicycle works."))
    return time.perf_counter() - start


async def replies(history: Path) -> tuple[list[float], list[float]]:
    """Return the seconds of replies with nothing else to do, and of those from an import's start to its end."""
    async with empty_home(_CONFIG, make_model, time.time) as app:
        idle = [await _reply_seconds(app, f"Sam {number}") for number in range(_REPLIES + 1)][1:]
        importing, during = asyncio.create_task(run(app, Import(history, wait=False))), list[float]()
        while not importing.done():
            during.append(await _reply_seconds(app, f"Sam {_REPLIES + 1 + len(during)}"))
        await importing
    return idle, during


@click.command("import")
@click.option("--messages", default=1_000_000, type=click.IntRange(1000), show_default=True)
def importing(messages: int) -> None:
    """Import a long history, and a tenth of it."""
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.jsonl"), Path(folder, "large.jsonl")
        write_history(small, messages // 10)
        write_history(large, messages)
        baseline, (small_seconds, small_bytes), (seconds, peak) = bare(large), ours(small), ours(large)
        idle, during = asyncio.run(replies(large))
    print(f"bare FTS5, {messages:,} messages: {baseline:.1f} s")
    print(f"Coterie, {messages // 10:,} messages: {small_seconds:.1f} s, {small_bytes / 1e6:.0f} MB")
    print(f"Coterie, {messages:,} messages: {seconds:.1f} s, {peak / 1e6:.0f} MB")
    for name, own in (("idle", idle), ("meanwhile", during)):
        print(f"{len(own)} replies {name}: median {statistics.median(own):.2f} s, slowest {max(own):.2f} s")
    slowing = statistics.median(during) / statistics.median(idle)
    ratios = dict(
        zip(_TARGETS, (seconds / baseline, seconds / small_seconds, peak / small_bytes, slowing), strict=True)
    )
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.2f} (target at most {_TARGETS[name]})")
    sys.exit(any(ratio > _TARGETS[name] for name, ratio in ratios.items()))
