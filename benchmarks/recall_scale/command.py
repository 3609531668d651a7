"""Growing one home, and measuring it at each size on each index."""

import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

import click
import numpy as np
import psutil

from benchmarks.homes import configure, scope_in, weaviate_options
from benchmarks.recall_scale.corpus import Corpus, Substituting
from bot.requests import thread_at
from bot.wiring import App, open_app
from config.models import EmbedderSettings
from engine.chat.people import identify
from engine.chat.terminal import TERMINAL, channel, person
from engine.chat.threads import set_channel
from engine.models.embedder import ConfiguredEmbedder
from engine.models.vectors import Vectors
from engine.retrieval.query import Query
from engine.services.maintenance import catch_up_index

_SMALL = 200
_SIZES = (10_000, 100_000, 1_000_000)
_MOST_ON_WEAVIATE = 100_000
_QUERIES = 100
_CHANNELS, _PEOPLE = 10, 40


@dataclass(frozen=True)
class Measured:
    recall_ms: float
    baseline_ms: float
    exact_share: float
    small_ms: float
    small_results: list[list[int]]


async def _unpaid(tokens: int, share: float) -> None:
    raise AssertionError("the default embedder is free")


async def _grow(app: App, corpus: Corpus, size: int) -> None:
    """The first few memories are in an isolated channel, and all the rest in open ones."""
    small = await thread_at(app, channel("small"))
    channels = [await thread_at(app, channel(f"channel-{number}")) for number in range(_CHANNELS)]
    async with app.db.transaction() as tx:
        people = [await identify(tx, TERMINAL, person(f"Member{number}")) for number in range(_PEOPLE)]
        await set_channel(tx, small, isolated=True)
    await corpus.grow(app, [small] if size == _SMALL else channels, people, size)
    await catch_up_index(app, lambda event: None)


async def _measure(app: App, corpus: Corpus, embedder: Substituting, small: dict[str, Vectors]) -> Measured:
    here, aside = [await scope_in(app, await thread_at(app, channel(name))) for name in ("channel-0", "small")]
    bulk, now = corpus.vectors[_SMALL:], datetime.now(UTC)
    queries = corpus.queries(range(_SMALL + 1, len(corpus.texts) + 1), _QUERIES) if len(bulk) else {}
    embedder.known = small | queries
    ours, plain, shares, small_times, small_results = [], [], [], [], []
    for text in queries:
        start = time.perf_counter()
        await app.memory.recall.search(here, Query(text, now), 10)
        ours.append(time.perf_counter() - start)
    # Not by turns with the above: NumPy's threads spin for a while after a product, on the cores that recall needs.
    for text in queries:
        start = time.perf_counter()
        await embedder.real.embed([text], query=True)
        plain.append(time.perf_counter() - start)
    for number, vector in enumerate(queries.values()):
        start = time.perf_counter()
        exact = np.argpartition(bulk @ vector, -10)[-10:] + _SMALL + 1
        plain[number] += time.perf_counter() - start
        shares.append(exact.tolist())
    found = [
        len(set(exact) & set(await app.memory.indexing.search(here, vector, 10))) / 10
        for exact, vector in zip(shares, queries.values(), strict=True)
    ]
    for text in small:
        start = time.perf_counter()
        small_results.append([one.memory.id for one in await app.memory.recall.search(aside, Query(text, now), 10)])
        small_times.append(time.perf_counter() - start)
    if app.memory.indexing.failure:
        raise click.ClickException(str(app.memory.indexing.failure))
    return Measured(
        median(ours or [0]) * 1000,
        median(plain or [0]) * 1000,
        fmean(found or [1]),
        median(small_times) * 1000,
        small_results,
    )


async def _at(home: Path, memory: dict[str, object], corpus: Corpus, size: int, small: dict[str, Vectors]) -> Measured:
    embedder = Substituting(ConfiguredEmbedder(EmbedderSettings(), home, time.time, _unpaid))
    async with open_app(home, configure(home, memory), embedder=embedder) as app:
        await _grow(app, corpus, size)
        if not small:
            small |= corpus.queries(range(1, _SMALL + 1), _QUERIES // 2)
        return await _measure(app, corpus, embedder, small)


def _start_up(home: Path, queries: Iterable[str]) -> tuple[float, int]:
    """Seconds until `coterie recall` has given its first answer, and its processes' bytes after its last."""
    command = [sys.executable, "-m", "bot", "--home", str(home), "recall", "--channel", "channel-0", "--json"]
    start, waits = time.perf_counter(), []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        assert process.stdin
        assert process.stdout
        for query in queries:
            print(query, file=process.stdin, flush=True)
            process.stdout.readline()
            waits.append(time.perf_counter() - start)
        parent = psutil.Process(process.pid)
        return waits[0], sum(one.memory_info().rss for one in (parent, *parent.children()))


@click.command("recall-scale")
@click.option("--up-to", type=click.Choice(_SIZES[1:]), default=_SIZES[-1], help="A million takes 4 GB of disk.")
@weaviate_options
def recall_scale(up_to: int, weaviate: dict[str, object]) -> None:
    """Time recall at 10,000 and 100,000 memories on both indexes, and at 1,000,000 on the embedded one."""
    corpus, small = Corpus(up_to), dict[str, Vectors]()
    results: dict[str, dict[int, Measured]] = {"embedded": {}, "Weaviate": {}}
    key = {name: value for name, value in weaviate.items() if "key" in name}  # with which to remove the collection
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as empty:
        home = Path(folder)
        alone = asyncio.run(_at(home, {}, corpus, _SMALL, small))
        for size in (size for size in _SIZES if size <= up_to):
            for index, memory in (("Weaviate", weaviate), ("embedded", key)):
                if index == "embedded" or (weaviate and size <= _MOST_ON_WEAVIATE):
                    print(f"{size:,} memories, {index}", file=sys.stderr, flush=True)
                    results[index][size] = asyncio.run(_at(home, memory, corpus, size, small))
        configure(Path(empty), {})
        starts = [(_start_up(Path(empty), ["hello"])[0], *_start_up(home, corpus.texts[-_QUERIES:])) for _ in range(3)]
    bare, full, used = (median(column) for column in zip(*starts, strict=True))

    checks = [
        (f"start-up at {up_to:,} / empty ({full:.2f} s, {bare:.2f} s)", full / bare, "<=", 3.0),
        (f"GB of RAM at {up_to:,}", used / 1e9, "<=", 1.5),
    ]
    print(f"{'':20}{'recall':>10}{'embed + exact':>15}{'small thread':>14}   (alone: {alone.small_ms:.1f} ms)")
    for index, sizes in results.items():
        for size, one in sizes.items():
            print(f"{index:9}{size:>11,}{one.recall_ms:>7.1f} ms{one.baseline_ms:>12.1f} ms{one.small_ms:>11.1f} ms")
            kept = fmean(
                len(set(now) & set(before)) / 10
                for now, before in zip(one.small_results, alone.small_results, strict=True)
            )
            checks += [(f"{index} {size:,}: share of the exact top ten", one.exact_share, ">=", 0.95)]
            checks += [(f"{index} {size:,}: small thread's results kept", kept, ">=", 0.99)]
            if size == _MOST_ON_WEAVIATE:
                checks += [(f"{index} {size:,}: recall / (embed + exact)", one.recall_ms / one.baseline_ms, "<=", 3)]
        checks += [
            (f"{index} {large:,} / {less:,}: time", sizes[large].recall_ms / sizes[less].recall_ms, "<=", 3)
            for less, large in pairwise(sizes)
        ]
    met = [value <= target if side == "<=" else value >= target for _, value, side, target in checks]
    for (measure, value, side, target), good in zip(checks, met, strict=True):
        print(f"{measure:56}{value:6.3f}  (target {side} {target}){'' if good else '  MISSED'}")
    sys.exit(not all(met))
