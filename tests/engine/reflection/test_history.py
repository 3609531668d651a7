"""How reflection gets through imported history."""

import json

from engine.reflection import backlog, history
from tests.support.exports import imported
from tests.support.notes import DAY, fact
from tests.support.world import CONFIG


async def import_days(world, *days):
    """Each is its age in days, and its texts."""
    lines = [
        {"id": f"{age} {n}", "channel": "general", "author": "Sam", "time": world.clock() - age * DAY + n, "text": text}
        for age, texts in days
        for n, text in enumerate(texts)
    ]
    await imported(world, "history.jsonl", "\n".join(map(json.dumps, lines)))


async def one_portion(world):
    with world.app.reflection.watched():
        await world.app.reflection.wake()
        await world.app.reflection.finished(None)


async def test_the_newest_and_richest_talk_is_read_first_and_a_portion_at_a_time(world, taker, monkeypatch):
    monkeypatch.setattr("engine.reflection.scheduler._HISTORY_FOR_SMALL", 1)
    rich = "I have taken up {} at the club by the river, and I go there twice a week with my sister."
    await import_days(world, (700, [rich.format("judo")]), (9, [rich.format("rowing")]), (2, ["my cat, lol"]))
    for word in ("rowing", "my cat", "judo"):
        await world.app.reflection.wake()
        await world.app.reflection.wake()  # the lane is busy, so nothing more is released
        await one_portion(world)
        assert word in taker.readings[-1]
    assert len(taker.readings) == 3


async def test_history_leaves_half_of_the_days_budget_to_new_talk(world, taker):
    await world.start(CONFIG.replace("[reflection]", "[reflection]\ndaily_tokens = 3000"))
    await import_days(world, (3, [f"I own the boat number {n}." for n in range(130)]))
    async with world.app.db.transaction() as tx:
        await tx.run("UPDATE reflection SET day = ?, tokens = 1500", (world.app.meter.today,))
    await world.say("I own a yak.")
    world.pass_time(3600)
    await one_portion(world)
    assert ["yak" in reading for reading in taker.readings] == [True]
    assert "130 messages will follow" in (await world.type("/reflect status"))[0]
    world.pass_time(DAY)
    await world.app.reflection.wake()
    assert [
        sum((await history.unread(world.app.db)).values()),
        sum(n for n, _ in (await backlog.unread(world.app.db)).values()),
    ] == [30, 100]


async def test_an_old_statement_never_replaces_a_newer_one_nor_opens_a_goal(world, taker, monkeypatch):
    monkeypatch.setattr("engine.reflection.scheduler._HISTORY_FOR_SMALL", 1)
    towns = "Porto", "Ghent", "Oslo"
    for town in towns:
        taker.notes[f"I live in {town}."] = {"facts": [fact(f"Sam lives in {town}.", "home")]}
        taker.verdicts |= {(town, other): "no longer" for other in towns}
    taker.notes["I want to run a marathon."] = {"facts": [fact("Sam wants to run a marathon.", "goal")]}
    await world.type("I live in Oslo.")
    await taker.reflect()
    await import_days(world, (900, ["I live in Porto.", "I want to run a marathon."]), (300, ["I live in Ghent."]))
    assert len(await taker.kept()) == 4
    sql = "SELECT text FROM memories WHERE kind = 'fact' AND id NOT IN (SELECT old_id FROM replacements)"
    assert [text for text in await world.app.db.column(sql) if "lives" in text] == ["Sam lives in Oslo."]
    assert await taker.stored("goal") == []
