"""Real models within a memory budget."""

import asyncio
import time
from contextlib import AsyncExitStack, aclosing

import psutil
import pytest

from config.models import PoolSettings
from engine.models.budget import Budget
from engine.models.request import LoadPolicy, ModelError
from engine.models.submodels import Entity, SubModels
from engine.work.priority_lock import Priority, PriorityLock
from engine.work.progress import ignore_progress
from engine.work.tasks import running
from tests.support.local import answer, local, request


async def test_three_models_rotate_through_a_budget_for_two(tmp_path):
    now, peaks, others = [0], [0], set(psutil.Process().children())
    budget = Budget(PoolSettings(memory_gb=1.2, idle_minutes=5), lambda: now[0])

    def processes():
        return set(psutil.Process().children()) - others

    async def watch():
        while True:
            peaks.append(sum(resident.process_bytes for resident in seen))
            seen.update(budget.residents)
            await asyncio.sleep(0.01)

    seen = set()
    async with AsyncExitStack() as stack:
        models = [await stack.enter_async_context(local(budget=budget, key=key)) for key in "abc"]
        for model in models:
            await model.prepare(ignore_progress)
        a, b, c = models
        async with running(watch()):
            for model in (a, b, c, a):
                now[0] += 1
                assert "Paris" in await answer(model, request("Hello. " * 20 + "What is the capital of France?", "k"))
                assert len(processes()) == min(now[0], 2)
        assert budget.limit / 2 < max(peaks) < budget.limit

        with pytest.raises(ModelError, match="does not fit"):
            await stack.enter_async_context(b.loaded(LoadPolicy.SPARE))
        async with a.loaded():
            async with c.loaded():
                held = processes()
                waiting = asyncio.create_task(b.count(["waits for room"]))
                now[0] += 301
                await budget.sweep()
                await asyncio.sleep(0.2)
                assert (waiting.done(), processes()) == (False, held), "never while leased"
            assert await waiting == [4]
        now[0] += 301
        await budget.sweep()
        assert (processes(), budget.residents) == (set(), [])


async def test_sub_models_judge_and_share_the_budget(tmp_path):
    budget = Budget(PoolSettings(memory_gb=2.0), time.time)
    async with (
        aclosing(SubModels(PoolSettings(), tmp_path, budget, PriorityLock())) as judge,
        local(budget=budget) as model,
    ):
        background = Priority.BACKGROUND
        texts = ["Nothing here. " * 200 + "Grace Hopper moved to Lisbon.", " "]
        assert await judge.entities(texts, background) == [[Entity("Grace Hopper", "PER"), Entity("Lisbon", "LOC")], []]
        good, bad = await judge.sentiment(["I love it!", "That was useless. " * 500], background)
        assert bad < -0.5 < 0.5 < good
        pairs = [("Sam has two cats.", "Sam has a pet."), ("Sam has two cats.", "Sam has no pets.")]
        follows, contradicted = await judge.entailment(pairs, background)
        assert contradicted < -0.5 < 0.5 < follows
        assert [resident.name for resident in budget.residents] == ["pool.entailment"]
        near, far = await judge.rerank("Where is the key?", ["The key is under the pot.", "It rains."], Priority.REPLY)
        assert near > far
        assert all(resident.process_bytes < resident.planned_bytes for resident in budget.residents)

        budget.limit = 1_300_000_000
        async with model.loaded():
            with pytest.raises(ModelError, match="does not fit beside the models in use"):
                await judge.sentiment(["A turn must not wait for its own model's memory."], Priority.REPLY)
