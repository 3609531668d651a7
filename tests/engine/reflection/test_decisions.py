"""Reflection never undoes a correction, a pin or a forgetting, however often it reads the same words."""

import pytest

from bot.cli.memory_requests import Reflect
from bot.requests import perform
from tests.support.notes import fact

OBOE = fact("Sam plays the oboe.", "hobby")
LEEDS = "I live in rainy Leeds.", fact("Sam lives in Leeds.", "home")
BRISTOL = "I just moved to Bristol.", fact("Sam moved to Bristol.", "home")


async def standing(world):
    return "\n".join(await world.say("/memories")).partition("No longer so:")[0]


async def read_again(world):
    async for _ in perform(world.app, Reflect(again=True)):
        pass


async def take_back(world, command, memory_id):
    await world.say(f"{command} {memory_id}")
    if command == "/forget":
        await world.say("yes")


@pytest.fixture
async def oboe(taker):
    await taker.tell("the oboe is my thing", OBOE, id="oboe")
    await taker.reflect()
    return await taker.id_of(OBOE["text"])


async def test_a_correction_survives_a_small_edit(world, taker, oboe):
    await world.say(f"/correct {oboe} Sam plays the bassoon.")
    await world.app.revisions.edit("platform", "oboe", "sam", "the oboe is my thing!")
    assert await taker.kept() == ["Sam plays the bassoon."]


async def test_a_pin_survives_a_small_edit(world, taker, oboe):
    await world.say(f"/pin {oboe}")
    await world.app.revisions.edit("platform", "oboe", "sam", "the oboe is my thing!")
    await taker.reflect()
    assert "Pinned" in await standing(world)


async def test_an_edit_that_removes_a_facts_words_removes_the_decision(world, taker, oboe):
    await world.say(f"/pin {oboe}")
    taker.notes["the harp is my thing"] = {"facts": ["Sam plays the harp."]}
    await world.app.revisions.edit("platform", "oboe", "sam", "the harp is my thing")
    assert await taker.kept() == ["Sam plays the harp."]
    assert ("Pinned" in await standing(world), world.traces("oboe is")) == (False, [])
    assert await world.app.db.all("SELECT * FROM decisions") == []


async def test_a_pin_survives_someone_else_deleting_their_question(world, taker):
    await world.say("which nuts are you allergic to?", "Dana", id="asked")
    await taker.tell("walnuts, very badly", fact("Sam is allergic to walnuts.", "health"))
    await taker.reflect()
    await world.say(f"/pin {await taker.id_of('Sam is allergic to walnuts.')}")
    await world.app.revisions.delete("platform", "asked")
    await taker.reflect()
    assert "Pinned" in await standing(world)


async def test_a_correction_reaches_the_same_fact_in_another_channel(world, taker, oboe):
    world.platform.hears |= {"hall": ["tavern"], "tavern": ["hall"]}
    await taker.tell("oboe practice again", OBOE, channel="tavern")
    await taker.reflect()
    assert (await standing(world)).count("- m") == 1
    await world.say(f"/correct {await taker.id_of(OBOE['text'])}")
    assert OBOE["text"] not in await standing(world)


async def test_a_correction_holds_against_an_earlier_repeat_that_is_read_later(world, taker, oboe):
    await taker.tell("oboe practice again", OBOE, then=60)
    await world.say(f"/correct {oboe}")
    await taker.reflect()
    assert OBOE["text"] not in await standing(world)


@pytest.mark.parametrize("command", ["/correct", "/forget"])
async def test_reading_again_keeps_a_decision_on_a_fact_that_was_said_often(world, taker, command):
    for word in ("one", "two", "three", "four", "five"):
        await taker.tell(f"oboe practice {word}", OBOE)
    assert await taker.kept() == [OBOE["text"]]
    await take_back(world, command, await taker.id_of(OBOE["text"]))
    await read_again(world)
    assert OBOE["text"] not in await standing(world)


async def test_forgetting_one_fact_does_not_stop_another_from_its_message_being_made_again(world, taker):
    await taker.tell("oboe and gout for me", OBOE, fact("Sam has gout.", "health"))
    await taker.tell("oboe practice again", OBOE, id="repeat")
    await taker.reflect()
    await take_back(world, "/forget", await taker.id_of("Sam has gout."))
    await world.app.revisions.delete("platform", "repeat")
    assert await taker.kept() == [OBOE["text"]]


async def test_correcting_a_mistaken_change_with_text_brings_the_earlier_fact_back(world, taker):
    taker.verdicts["Leeds", "Bristol"] = "no longer"
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL)
    await taker.reflect()
    await world.say(f"/correct {await taker.id_of('Sam moved to Bristol.')} Sam only visited Bristol.")
    assert "Sam lives in Leeds." in await standing(world)


async def test_correcting_an_ended_fact_does_not_retire_the_current_one(world, taker):
    taker.verdicts["Leeds", "Bristol"] = taker.verdicts["Bristol", "Leek"] = "no longer"
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL)
    await taker.reflect()
    await world.say(f"/correct {await taker.id_of('Sam lives in Leeds.')} Sam lives in Leek.")
    assert "Leek" not in await standing(world)
    await read_again(world)
    assert "Bristol" in await standing(world)


async def test_a_pinned_fact_is_not_retired_by_a_change_to_its_successor(world, taker):
    world.platform.hears["dm-sam"] = ["hall"]
    taker.verdicts["Leeds", "Bristol"] = taker.verdicts["Bristol", "York"] = "no longer"
    await taker.tell(*LEEDS)
    await taker.tell(*BRISTOL, channel="dm-sam")
    await taker.reflect()
    await world.say(f"/pin {await taker.id_of('Sam lives in Leeds.')}")
    await taker.tell("now I live in York", fact("Sam lives in York.", "home"))
    await taker.reflect()
    assert "Pinned" in await standing(world)


@pytest.mark.parametrize("harp", ["the oboe is my thing", "the harp is my other thing"])
async def test_reading_again_does_not_apply_a_dispute_to_a_second_fact(world, taker, harp):
    said = f"{harp}, and the harp"
    await taker.tell(said, *[OBOE] * ("oboe" in said), fact("Sam plays the harp.", "hobby"))
    if "oboe" not in said:
        await taker.tell("the oboe is my thing", OBOE)
    await taker.reflect()
    await world.say("/new", "Mo")
    taker.reply = "Sam plays the oboe and the harp."
    await taker.prompt_for("does Sam play the oboe or the harp?")
    taker.notes["1. Sam plays"], taker.reply = {"number": 1}, "Sorry."
    await taker.tell("nein, das stimmt nicht", kind="correction")
    await taker.reflect()
    await read_again(world)
    assert "\n".join(await world.say("/memories")).count("marked as wrong") == 1


@pytest.mark.parametrize("command", ["/correct", "/forget"])
async def test_a_wrong_goal_is_not_followed_up(world, taker, command):
    await taker.tell("sure, I want to run a marathon", fact("Sam wants to run a marathon.", "goal"))
    assert await taker.kept("goal")
    await take_back(world, command, await taker.id_of("Sam wants to run a marathon."))
    assert (await taker.kept("goal"), await taker.stored("action")) == ([], [])
