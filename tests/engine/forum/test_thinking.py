"""Thinking before speaking."""

import pytest

from tests.support.world import CONFIG

DILEMMA = "Ada, should I take the Oslo job?"


def thinking(mode):
    return CONFIG.replace("[agents.ada]", f'[agents.ada]\nthink = "{mode}"')


async def thoughts(world, name="Mo", channel="hall"):
    return "\n".join(await world.say("/thoughts Ada", name, channel, unseen=True))


@pytest.mark.parametrize(
    ("mode", "text", "generations"),
    [("auto", "Ada, hello", 1), ("auto", DILEMMA, 2), ("always", "Ada, hello", 2), ("off", DILEMMA, 1)],
)
async def test_a_reply_waits_for_at_most_one_thought(world, mode, text, generations):
    await world.start(thinking(mode))
    assert await world.say(text) == [f"Ada: Reply {generations}."]


async def test_a_thought_shapes_the_reply_is_never_posted_and_is_its_owners_to_recall(world):
    world.model.replies = ["Sam dreads the fjord winters.", "What worries you?"]
    assert await world.say(DILEMMA, id="asked") == ["Ada: What worries you?"]
    first, second = world.model.prompts
    assert "## Your private thought\nSam dreads the fjord winters." in second
    assert second.startswith(first.partition("## Think first")[0])  # so only the thought has to be read
    assert not any("fjord" in draft for draft in world.platform.drafts)

    await world.say("/new", "Mo")
    await world.start()
    await world.indexed()
    for agent, recalls in (("Ada", True), ("Basil", False)):
        await world.say(f"{agent}, are fjord winters dreadful?")
        assert ("(private thought, 4 March 2026) Sam dreads" in world.model.prompts[-1]) == recalls
    assert "Sam dreads the fjord winters." in await thoughts(world)
    world.platform.hears["dm-sam"] = ["hall"]
    for answer in (
        await thoughts(world, "Sam"),
        await thoughts(world, "Sam", "dm-sam"),
        await world.say("/thoughts Ada", "Mo"),
        await world.say("/recall fjord winters", "Mo"),
        await world.say("/recall fjord winters", unseen=True),
    ):
        assert "dreads" not in str(answer)
    await world.app.revisions.delete("platform", "asked")
    assert "dreads" not in await thoughts(world)


async def test_a_models_own_reasoning_is_its_thought(world):
    await world.start(thinking("always") + "reasoning = true\n")
    world.model.replies = ["<think>Oslo pays better.</think>Take it."]
    assert (await world.say(DILEMMA), len(world.model.requests)) == (["Ada: Take it."], 1)
    assert "Oslo pays better." in await thoughts(world)


async def test_a_thought_that_drew_on_a_briefing_stays_in_its_channel(world):
    await world.say("/whisper Ada The butler did it.", "Mo", unseen=True)
    world.model.replies = ["I must hide the butler's guilt.", "Perhaps."]
    await world.say(DILEMMA)
    world.platform.hears["tavern"] = ["hall"]
    await world.indexed()
    assert await world.found("butler guilt", "tavern") == []
    assert "butler" not in await thoughts(world, "Mo", "tavern")


@pytest.mark.parametrize(
    ("text", "generations"),
    [
        ("me han ofrecido un trabajo en Oslo, pero mi madre está enferma y no sé qué hacer", 2),
        ("мне предложили работу в Осло, но мама болеет, и я не знаю, что делать", 2),
        ("有人给了我一份奥斯陆的工作，可是我妈妈病了，我不知道该怎么办", 2),
        ("привет, как дела?", 1),
    ],
)
async def test_outside_english_length_decides_whether_to_think(world, text, generations):
    assert await world.say(f"Ada, {text}") == [f"Ada: Reply {generations}."]
