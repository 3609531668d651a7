"""Coterie, whole: timed from the moment that a message is handed in, so recall and the record count too."""

import asyncio
import itertools
import json
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import numpy as np

from benchmarks.first_token import script
from benchmarks.first_token.peers import Setup
from benchmarks.first_token.timing import Timing, writing_speed
from bot.cli.history_requests import Import
from bot.requests import Prepare, Say, perform
from bot.terminal.gateway import Seat
from bot.wiring import App, open_app
from config.loader import load_settings
from config.models import LoraSettings, ModelSettings, PoolSettings
from config.paths import CONFIG_NAME
from config.shipped import answering_prompt
from engine.chat.agents import ModelChoice
from engine.chat.threads import open_thread
from engine.context.subcontext import SubContext
from engine.models.budget import Budget
from engine.models.local.backend import LocalModel
from engine.models.request import ChatMessage, OnUsage, Output, Part, Request, Usage
from engine.models.usage import Meter
from engine.work.priority_lock import Priority
from engine.work.progress import ignore_progress
from engine.work.tasks import running

_SEAT = Seat("Sam", "general")
_RECALL_TOKENS = 172
_LORA_RANK = 16
_ROUNDS = 11


@dataclass
class Run:
    timings: list[Timing] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    read_first: list[str] = field(default_factory=list)
    """The recalled lines that were read in sub-contexts."""
    recalled: float = 0
    """The mean number of recalled tokens in a turn."""


async def _timed(outputs: AsyncGenerator[Output], timing: Timing) -> AsyncGenerator[Output]:
    text = ""
    async with aclosing(outputs):
        async for output in outputs:
            if output.text != text:  # the last one only says how it ended
                timing.tick()
            text = output.text
            yield output
    if not timing.tokens:  # its first token ended the turn
        timing.tick()


def _counting(timing: Timing) -> OnUsage:
    def note(usage: Usage) -> None:
        timing.read += usage.prompt - (usage.cached or 0)

    return note


class _Watched(LocalModel):
    run: Run

    def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        if request.messages[0].text == answering_prompt()["task"]:  # the person waits for this too
            self.run.read_first.append(request.messages[-1].text)
            return super().stream(request, _counting(self.run.timings[-1]))
        if not request.cache_key or len(self.run.requests) == len(self.run.timings):  # not a turn, or its second try
            return super().stream(request, on_usage)
        self.run.requests.append(request)
        return _timed(super().stream(request, _counting(self.run.timings[-1])), self.run.timings[-1])


def _settings(setup: Setup) -> dict[str, Any]:
    return {
        "backend": "llama.cpp", "model": str(setup.gguf), "threads": setup.threads, "temperature": 0,
        "context_tokens": setup.window, "reply_tokens": setup.reply_tokens,
    }  # fmt: skip


async def _reflect(app: App, turn: int) -> None:
    """Background sub-contexts without a break, as reflection issues them when it has a backlog."""
    async with app.db.transaction() as tx:
        thread = await open_thread(tx, _SEAT.place)
    meter = Meter(app.db, app.pool, app.outbox, app.settings.limits, app.clock, UTC, app.meter.daily_use)
    asking = SubContext(meter, ModelChoice("main"), thread, (Part("You retell notes."),), Priority.BACKGROUND)
    for number in itertools.count(turn * 1000):
        await asking.text((Part(script.unseen_text(number)),))


async def converse(setup: Setup, turns: int, pause: float, *, reflecting: bool) -> Run:
    """If `reflecting`, every other message comes while background work has the processor.

    That work yields to reading ahead too, so each pause then starts only when the reading is done.
    """
    home, run = setup.folder / f"home-{reflecting}", Run()
    home.mkdir()
    lines = ["[models.main]", *(f"{key} = {json.dumps(value)}" for key, value in _settings(setup).items())]
    for name, persona in script.cast().items():
        lines += [f"[agents.{name.lower()}]", 'model = "main"', f"persona = {json.dumps(persona)}"]
    lines += [
        "[memory]",
        f"recall_tokens = {_RECALL_TOKENS}",
        "recall_limit = 10",
        "rerank = false",
        "[forum]",
        "turn_budget = 1",
    ]
    (home / CONFIG_NAME).write_text("\n".join(lines), "utf-8")
    (home / "history.jsonl").write_text(script.history(), "utf-8")
    _Watched.run = run
    async with open_app(home, load_settings(home), models=_Watched) as app:
        for request in (Prepare(), Import(home / "history.jsonl")):
            [event async for event in perform(app, request)]
        await app.pool.preload(ModelChoice("main"))  # as the peers' models are
        for turn, message in enumerate(itertools.islice(script.messages(), turns)):
            if reflecting:
                await app.prefiller.typing(_SEAT.place)
                await app.prefiller.idle.wait()
            async with running(_reflect(app, turn) if reflecting and turn % 2 else asyncio.sleep(0)):
                await asyncio.sleep(pause)
                run.timings.append(Timing())
                [event async for event in perform(app, Say(_SEAT, message))]
        notes = [r.messages[-1].text.partition("## From your memory")[2].partition("## ")[0] for r in run.requests]
        run.recalled = sum(await app.pool.routes["main"][0].model.count(notes + run.read_first)) / turns
    return run


@asynccontextmanager
async def _model(setup: Setup) -> AsyncIterator[LocalModel]:
    settings = ModelSettings.model_validate(_settings(setup))
    async with aclosing(LocalModel("main", settings, setup.folder, Budget(PoolSettings(), time.time))) as model:
        await model.prepare(ignore_progress)
        yield model


def _plain_request(text: str) -> Request:
    return Request((ChatMessage("user", (Part(text),)),), datetime.now(UTC))


async def _ask(model: LocalModel, request: Request) -> Timing:
    timing = Timing()
    [output async for output in _timed(model.stream(request, _counting(timing)), timing)]
    return timing


async def raw(setup: Setup, request: Request) -> Timing:
    async with _model(setup) as model, model.loaded():
        return await _ask(model, request)


async def writing_by_turns(setup: Setup, request: Request, peer: Callable[[], Timing]) -> tuple[float, float]:
    """Median tokens a second, ours and the peer's. A machine's speed drifts from minute to minute."""
    async with _model(setup) as model, model.loaded():
        pairs = [(await _ask(model, request), await asyncio.to_thread(peer)) for _ in range(_ROUNDS)]
    own, theirs = (median(writing_speed([timing]) for timing in side) for side in zip(*pairs, strict=True))
    return own, theirs


def _write_lora(base: Any, path: Path, seed: int) -> LoraSettings:
    """Random weights, on every attention and feed-forward matrix."""
    writer, chance = (
        gguf.GGUFWriter(path, base.get_field("general.architecture").contents()),
        np.random.default_rng(seed),
    )
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    for tensor in base.tensors:
        if tensor.name.startswith("blk.") and len(tensor.shape) == 2:
            inputs, outputs = map(int, tensor.shape)
            for factor, shape in (("a", (_LORA_RANK, inputs)), ("b", (outputs, _LORA_RANK))):
                writer.add_tensor(f"{tensor.name}.lora_{factor}", chance.normal(0, 0.005, shape).astype("<f4"))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return LoraSettings(model="main", source=str(path))


async def swap_and_load_seconds(setup: Setup) -> tuple[float, float, float]:
    """A swap is what a cached turn waits longer after another LoRA's turn than after its own LoRA's.

    A LoRA's first use also reads its file. A load is from nothing until the model can answer, with its process.
    """
    base = gguf.GGUFReader(setup.gguf)
    one, two = (_write_lora(base, setup.folder / f"lora-{seed}.gguf", seed) for seed in (1, 2))
    loads = []
    for _ in range(3):
        async with _model(setup) as model:
            start = time.perf_counter()
            async with model.loaded():
                loads.append(time.perf_counter() - start)
    async with _model(setup) as model:
        stronger = one.model_copy(update={"scale": 2})
        for lora in (one, two, stronger):
            await model.prepare(ignore_progress, lora)
        hello, turn = (replace(_plain_request(text), max_tokens=1) for text in ("Hi", script.unseen_text(0)))
        await _ask(model, hello)
        # Each reads all of a tiny prompt; only the first also has to read the adapter's file.
        first, again = [(await _ask(model, replace(hello, lora=lora))).wait for lora in (one, stronger)]

        async def wait(*loras: LoraSettings) -> float:
            pairs = itertools.islice(itertools.cycle(zip("ab", loras, strict=True)), 32)
            return median(
                [(await _ask(model, replace(turn, cache_key=key, lora=lora))).wait for key, lora in pairs][2:]
            )

        return await wait(one, two) - await wait(one, one), first - again, median(loads)
