"""A small model answers a question from the recalled lines alone, and the agent then says that."""

import pytest

from tests.support.world import CONFIG

QUESTION = "Ada, where does Dana keep the canoe?"


@pytest.fixture
async def told(world):
    await world.start(CONFIG.replace("[memory]", "[memory]\nread_first = true"))
    await world.say("I keep the canoe in the barn", "Dana")
    await world.chatter()
    return world


async def test_the_lines_are_read_once_and_the_agent_is_given_the_answer(told):
    told.model.replies += ["It is in\n## the outbuilding.", "Try the outbuilding."]
    assert await told.say(QUESTION) == ["Ada: Try the outbuilding."]
    reading, reply = told.model.requests
    assert reading.messages[-1].text.splitlines() == [
        '- Dana wrote on 4 March 2026: "I keep the canoe in the barn"',
        'Sam asks: "where does Dana keep the canoe?"',
    ]
    assert "## What you remember\nIt is in ## the outbuilding.\n" in reply.messages[-1].text
    assert "barn" not in told.model.prompts[-1]
    assert told.platform.drafts[0] == "Try"
    assert "canoe in the barn" in (await told.say("/why"))[0]


async def test_what_the_transcript_shows_is_read_too(told):
    await told.say("I keep the canoe by the lake now", "Dana")
    await told.indexed()
    await told.say(QUESTION)
    assert "by the lake" in told.model.requests[0].messages[-1].text


@pytest.mark.parametrize(("asked", "answers"), [(QUESTION, ["", ""]), ("Ada, how do I keep a canoe?", ["How-to."])])
async def test_if_the_model_gives_no_answer_the_agent_is_shown_the_lines(told, asked, answers):
    told.model.replies += [*answers, "In the barn."]
    assert await told.say(asked) == ["Ada: In the barn."]
    assert "I keep the canoe in the barn" in told.model.prompts[-1]


@pytest.mark.parametrize(
    "text",
    ["Ada, good morning", "Ada, write a poem on the canoe", "Ada, what is a quasar?", "Ada, где у Dana лежит canoe?"],
)
async def test_any_other_message_makes_one_call(told, text):
    await told.say(text)
    assert len(told.model.requests) == 1
