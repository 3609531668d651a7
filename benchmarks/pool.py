"""What sharing one model costs a reply: background work that it interrupts, and another agent's LoRA before it."""

import asyncio
import itertools
import tempfile
import time
from collections.abc import Iterator
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np

from benchmarks.ratios import Ratio, judge
from benchmarks.understanding.cases import chats
from config.models import LoraSettings, ModelSettings
from config.schema import AgentSettings, Settings
from engine.chat.agents import ModelChoice
from engine.models.pool import Lease, Pool
from engine.models.request import ChatMessage, Part, Request
from engine.work.priority_lock import Priority
from engine.work.progress import ignore_progress
from engine.work.tasks import running

_LORA_RANK = 16
_ROUNDS = 12
_PAUSE_SECONDS = 2
_LINES = 12


def _write_lora(base: Any, path: Path, seed: int) -> LoraSettings:
    """Random weights, on every attention and feed-forward matrix."""
    import gguf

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


def _unseen_requests() -> Iterator[Request]:
    """Yield requests of about 200 tokens that no cache holds."""
    lines = next(case.lines for case in chats("tuning") if case.language == "en")[:_LINES]
    for number in itertools.count():
        text = f"Text {number}. {' '.join(line.text for line in lines)} Retell all of this at length."
        yield Request((ChatMessage("user", (Part(text),)),), datetime.now(UTC))


async def _answer(request: Request, lease: Lease) -> None:
    [output async for output in lease.stream(request, lambda usage: None)]


async def _wait(pool: Pool, request: Request, key: str, lora: str | None = None) -> float:
    """Return the seconds that a reply of one token takes."""
    start, reply = time.perf_counter(), replace(request, cache_key=key, max_tokens=1)
    await pool.use(ModelChoice("main", lora=lora), Priority.REPLY, partial(_answer, reply))
    return time.perf_counter() - start


async def _measure(settings: Settings, home: Path) -> list[Ratio]:
    unseen = _unseen_requests()

    async def work_in_background() -> None:
        while True:
            await pool.use(ModelChoice("main"), Priority.BACKGROUND, partial(_answer, next(unseen)))

    async with aclosing(Pool(settings, home, time.time)) as pool:
        await pool.prepare("main", ignore_progress)
        start = time.perf_counter()
        await pool.preload(ModelChoice("main"))
        load, waits = time.perf_counter() - start, []
        for turn in range(2 * _ROUNDS):
            async with running(work_in_background() if turn % 2 else asyncio.sleep(0)):
                await asyncio.sleep(_PAUSE_SECONDS)
                waits.append(await _wait(pool, next(unseen), "chat"))
        cached = next(unseen)

        async def alternating(*loras: str) -> float:
            turns = [*zip("ab", loras, strict=True)] * _ROUNDS
            return median([await _wait(pool, cached, key, lora) for key, lora in turns])

        swap = abs(await alternating("one", "two") - await alternating("one", "one"))
    idle, busy = median(waits[::2]), median(waits[1::2])
    print(f"First token: {idle:.2f} s idle, {busy:.2f} s during background work")
    print(f"LoRA swap {swap * 1000:.0f} ms, model load {load * 1000:.0f} ms")
    return [
        Ratio("first token with background work / idle", busy, idle, most=1.3),
        Ratio("LoRA swap / model load", swap, load, most=0.05),
    ]


@click.command("pool")
@click.option("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="A hub model or a GGUF file.")
def pool_sharing(model: str) -> None:
    """Time replies that interrupt background work, and replies that swap LoRAs. Needs the llama extra."""
    import gguf

    from engine.models.llama.files import find_gguf

    main = ModelSettings(backend="llama.cpp", model=model)
    base = gguf.GGUFReader(find_gguf(main, Path(), ignore_progress))
    with tempfile.TemporaryDirectory() as folder:
        loras = {name: _write_lora(base, Path(folder, f"{name}.gguf"), n) for n, name in enumerate(("one", "two"))}
        settings = Settings(
            models={"main": main}, loras=loras, agents={"ada": AgentSettings(model="main", persona=".")}
        )
        judge(*asyncio.run(_measure(settings, Path(folder))))
