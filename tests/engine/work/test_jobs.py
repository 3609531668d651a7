import asyncio
import sqlite3
import time
from contextlib import closing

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


async def test_a_job_of_an_unknown_kind_is_set_aside_and_its_lane_goes_on(db, caplog):
    done = []

    async def run(job):
        done.append(job.key)

    jobs = await queue(db, run)
    async with db.transaction() as tx:
        await jobs.add(tx, "renamed", "a1", lane="a", due=time.time() + 3600)
        await jobs.add(tx, "test", "a2", lane="a")
    async with running(jobs.serve()):
        await eventually(lambda: done, seconds=5)
    failure = "This version of Coterie has no job of the kind renamed."
    assert (await db.value("SELECT failure FROM jobs WHERE set_aside"), failure in caplog.text) == (failure, True)


async def test_only_the_job_that_keeps_killing_the_process_is_set_aside(tmp_path):
    """A kill is a copy of the record from the instant at which the deadly job has run for a while."""
    done, aside, kills = [], [], 0
    while not aside:
        async with open_database(tmp_path / f"db{kills}") as db:
            killed = asyncio.Event()

            async def run(job, killed=killed):
                await asyncio.sleep(0.05 if job.key == "deadly" else 0.2)
                if job.key == "deadly":
                    killed.set()
                    await asyncio.Future()
                done.append(job.key)

            async def on_set_aside(tx, job):
                aside.append(job.key)

            jobs = await queue(db, run, *["before", "deadly", "later"] * (not kills), on_set_aside=on_set_aside)
            async with running(jobs.serve()):
                await eventually(lambda killed=killed: killed.is_set() or (aside and len(done) == 2), seconds=10)
                kills += killed.is_set()
                with closing(sqlite3.connect(db.path)) as record, closing(sqlite3.connect(tmp_path / "copy")) as copy:
                    record.backup(copy)
        (tmp_path / "copy").replace(tmp_path / f"db{kills}")
    assert (aside, sorted(set(done)), kills) == (["deadly"], ["before", "later"], 5)
