"""Coterie's own share of a reply, and how fast it stores, each beside the bare thing."""

import asyncio
import sqlite3
import statistics
import tempfile
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from benchmarks.homes import scope_in
from benchmarks.recall_scale.corpus import Corpus, Substituting
from benchmarks.soak.faults import Figures
from bot.requests import thread_at
from bot.wiring import App, open_app
from config.loader import parse_settings
from config.models import EmbedderSettings
from engine.chat.gateway import Incoming
from engine.chat.people import identify
from engine.chat.terminal import TERMINAL, channel, person
from engine.models.counting import estimate
from engine.models.embedder import ConfiguredEmbedder
from engine.models.request import Model, Output, Request
from engine.retrieval.query import Query
from engine.services.maintenance import catch_up_index

_MEMORIES, _REPLIES, _WARM_UP = 100_000, 300, 20
_ROUNDS, _STORED = 5, 300
_CONFIG = """
memory = { rerank = false }
models.main = { backend = "openai", model = "scripted", base_url = "http://scripted.invalid/v1", paid = false }
agents.ada = { model = "main", persona = "You are Ada, a dry-witted engineer." }
"""


class _Instant:
    asked_at = 0.0

    async def prepare(self, *arguments: Any) -> None:
        pass

    aclose = forget = prepare

    @asynccontextmanager
    async def loaded(self, claim: Any = None) -> AsyncIterator[int]:
        yield 4096

    async def count(self, texts: Sequence[str]) -> list[int]:
        return [*map(estimate, texts)]

    async def count_request(self, request: Request) -> int:
        return sum(estimate(message.text) for message in request.messages)

    def reasoning_tokens(self, request: Request) -> int:
        return 0

    async def stream(self, request: Request, on_usage: Any = None) -> AsyncGenerator[Output]:
        self.asked_at = time.perf_counter()
        yield Output("I see.")


async def _free(tokens: int, share: float) -> None:
    pass


async def _replies(app: App, corpus: Corpus, embedder: Substituting, model: _Instant) -> Figures:
    thread = await thread_at(app, channel("channel-0"))
    queries = corpus.queries(range(1, _MEMORIES + 1), 2 * (_REPLIES + _WARM_UP))
    embedder.known, scope = {f"{text}?": vector for text, vector in queries.items()}, await scope_in(app, thread)
    texts, ours, bare = list(embedder.known), list[float](), list[float]()
    with app.terminal.watching(thread.place, lambda shown: None):
        for number, (one, other) in enumerate(zip(texts[::2], texts[1::2], strict=False)):
            began = time.perf_counter()
            await app.memory.recall.search(scope, Query(one, datetime.now(UTC)), 10)
            bare.append(time.perf_counter() - began)
            incoming = Incoming(
                thread.place, person("Sam"), f"q{number}", f"Ada, {other}", time.time(), expects_answer=True
            )
            began = time.perf_counter()
            await app.inbox.receive(incoming)
            await app.inbox.settled(thread.id)
            ours.append(model.asked_at - began)
            await catch_up_index(app, lambda event: None)
    recall, median = statistics.median(bare[_WARM_UP:]), statistics.median(ours[_WARM_UP:])
    worst = statistics.quantiles(ours[_WARM_UP:], n=100)[-1]
    return [
        (f"Own share of a reply, {name}: {own * 1000:.0f} ms against a recall's {recall * 1000:.0f} ms = "
         f"{own / recall:.1f} (at most {most})", 0 < own <= recall * most)
        for name, own, most in (("median", median, 2), ("99th percentile", worst, 5))
    ]  # fmt: skip


def _bare_commits(path: Path, texts: Sequence[str]) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE IF NOT EXISTS bare (text)")
        began = time.perf_counter()
        for text in texts:
            db.execute("INSERT INTO bare VALUES (?)", (text,))
        return len(texts) / (time.perf_counter() - began)


async def _storing(app: App, corpus: Corpus) -> Figures:
    """One at a time, as a gateway hands them in, each durable before the next."""
    ours, bare = [], []
    for round_ in range(_ROUNDS):
        texts = corpus.texts[round_ * _STORED :][:_STORED]
        bare.append(await asyncio.to_thread(_bare_commits, app.home / "bare.db", texts))
        began = time.perf_counter()
        for number, text in enumerate(texts):
            place = channel(f"channel-{1 + number % 9}")
            await app.inbox.receive(Incoming(place, person("Lee"), f"s{round_} {number}", text, time.time()))
        ours.append(len(texts) / (time.perf_counter() - began))
        await catch_up_index(app, lambda event: None)
    own, plain = statistics.median(ours), statistics.median(bare)
    return [
        (
            f"Stored: {own:,.0f} a second against {plain:,.0f} bare commits = {own / plain:.2f} (at least 0.2)",
            own >= plain * 0.2,
        )
    ]


async def speed() -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        home, corpus, model = Path(folder), Corpus(_MEMORIES), _Instant()
        embedder = Substituting(ConfiguredEmbedder(EmbedderSettings(), home, time.time, _free))
        settings = parse_settings(_CONFIG, home)
        async with open_app(home, settings, embedder=embedder, models=lambda *_: cast(Model, model)) as app:
            threads = [await thread_at(app, channel(f"channel-{number}")) for number in range(10)]
            async with app.db.transaction() as tx:
                people = [await identify(tx, TERMINAL, person(f"Member{number}")) for number in range(40)]
            await corpus.grow(app, threads, people, _MEMORIES)
            await catch_up_index(app, lambda event: None)
            return [*await _replies(app, corpus, embedder, model), *await _storing(app, corpus)]
