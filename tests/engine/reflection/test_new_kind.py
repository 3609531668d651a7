"""A new kind of memory is one declaration and one job file."""

import sys

import pytest

from engine.memory.kinds import KINDS, KindSpec
from engine.reflection import jobs
from engine.reflection.job_spec import declared_jobs, kinds_in

GARDEN = "The allotment needs compost, netting, canes, seedlings, mulch, twine, a hose, slug traps, manure and a shed."
KITCHEN = "The kitchen needs tiles, grout, plaster, sockets, shelves, a sink, taps, hinges, varnish and a fridge."
HEADLINE = KindSpec("headline", "theme", "front page", rebuild_job="headlines", origin_kind="conversation")
JOB_FILE = """
from engine.memory.layers.derived import derive
from engine.reflection.store import mark_done
from engine.reflection.job_spec import JobSpec
from engine.reflection.transcript import pending_unscoped


async def headlines(context, job):
    async with context.db.transaction() as tx:
        if notes := await pending_unscoped(tx, job.kind, job.ids["thread"], -1):
            await derive(tx, context.jobs, "headline", "Gazette: " + " ".join(note.text for note in notes), notes)
            await mark_done(tx, job.kind, [note.id for note in notes])
        await context.jobs.finish(tx, job)


JOB = JobSpec("headlines", headlines, "nightly", "writing headlines")
"""


@pytest.fixture
def headlines(monkeypatch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "headlines.py").write_text(JOB_FILE)
    monkeypatch.setattr(jobs, "__path__", [*jobs.__path__, str(folder)])
    monkeypatch.setitem(KINDS, HEADLINE.name, HEADLINE)
    declared_jobs.cache_clear()
    yield
    declared_jobs.cache_clear()
    sys.modules.pop(f"{jobs.__name__}.headlines", None)


async def test_a_new_kind_is_made_reported_recalled_and_made_again_after_forgetting(headlines, world, taker):
    for text, summary in ((KITCHEN, "The kitchen needs tiles and grout."), (GARDEN, "The allotment needs compost.")):
        await taker.tell(text)
        taker.notes[text]["summary"] = summary
    assert "1 headline" in " ".join(await world.say("/reflect", "Mo"))
    assert await taker.stored("headline") == [
        "Gazette: The kitchen needs tiles and grout. The allotment needs compost."
    ]
    await world.chatter()
    assert "(front page, " in await taker.prompt_for("what was in the Gazette?")

    garden = await world.app.db.value("SELECT id FROM memories WHERE text = ?", (GARDEN,))
    async with world.app.db.transaction() as tx:
        await world.app.memory.forgetting.forget(tx, [garden])
    assert await taker.stored("headline") == []
    assert await taker.kept("headline") == ["Gazette: The kitchen needs tiles and grout."]


def test_the_jobs_keep_their_stored_names_and_their_order():
    assert kinds_in("preparation") == ["segment", "remake", "digest"]
    assert kinds_in("conversation") == ["enrich", "summary", "lesson", "intentions", "dispute"]
    assert kinds_in("afterwards", "nightly") == ["compare", "running", "views", "week", "theme", "growth"]
    assert kinds_in("document") == ["outline"]


def test_every_kind_that_is_rebuilt_names_a_job_that_exists():
    assert {spec.rebuild_job for spec in KINDS.values()} - {""} <= declared_jobs().keys()
