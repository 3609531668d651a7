import asyncio
import time

import pytest

from engine.storage.database import open_database
from engine.work.jobs import Handler, Jobs, Postpone
from engine.work.tasks import running
from tests.support.world import eventually


@pytest.fixture
async def db(tmp_path):
    async with open_database(tmp_path / "db") as db:
        yield db


async def queue(db, run, *keys, **options):
    """A job's lane is the first letter of its key. It finishes when `run` returns."""
    jobs = Jobs(db, time.time, retry_seconds=0)

    async def handle(job):
        await run(job)
        async with db.transaction() as tx:
            await jobs.finish(tx, job)

    jobs.register("test", Handler(handle, **options))
    async with db.transaction() as tx:
        for key in keys:
            await jobs.add(tx, "test", key, lane=key[0])
    return jobs


async def test_a_lane_keeps_its_order_and_blocks_no_other(db):
    done, release = [], asyncio.Event()

    async def run(job):
        if job.key == "a1":
            await release.wait()
        done.append(job.key)

    async with running((await queue(db, run, "a1", "a2", "b1", "b1", "b2")).serve()):
        await eventually(lambda: done == ["b1", "b2"])
        release.set()
        await eventually(lambda: len(done) == 4)
    assert done == ["b1", "b2", "a1", "a2"]


async def test_three_counted_attempts_then_the_job_is_set_aside_and_the_rest_go_on(db):
    counted, aside, done = [], [], []

    async def run(job):
        if job.key == "a1":
            counted.append(await db.value("SELECT attempts FROM jobs WHERE id = ?", (job.id,)))
            raise ValueError
        done.append(job.key)

    async def on_set_aside(tx, job):
        aside.append(job.key)

    async with running((await queue(db, run, "a1", "a2", on_set_aside=on_set_aside)).serve()):
        await eventually(lambda: done)
    assert (counted, aside, done) == ([1, 2, 3], ["a1"], ["a2"])


async def test_postponing_and_stopping_cost_no_attempt(db):
    runs = []

    async def run(job):
        runs.append(job.attempts)
        if len(runs) < 6:
            raise Postpone(0)
        await asyncio.Future()

    async with running((await queue(db, run, "a")).serve()):
        await eventually(lambda: len(runs) == 6)
    assert runs == [0] * 6
    assert await db.value("SELECT attempts FROM jobs") == 0
