"""Which tools a model is offered, by its strength and by the language of the message."""

import pytest

from engine.tools.shortlist import Shortlist
from engine.tools.tool import Tool
from tests.support.scripted import WordEmbedder

GRANTS = "weather", "memory", "dice"
ALL = {"get_weather", "search_memory", "open_sources", "remember", "roll_dice"}


@pytest.fixture
async def english(world, caller):
    """A small model, and an embedder that knows only English, as the default one does."""
    world.embedder.english_only = True
    await caller.start(*GRANTS)


async def test_a_capable_model_sees_every_tool_with_the_cued_one_first(caller):
    await caller.start(*GRANTS, more='strength = "capable"')
    assert "rolled" in (await caller.ask("let fate settle this", "roll_dice", dice="1d2"))[0]
    assert set(caller.offered) == ALL
    await caller.ask("2d6 please", "roll_dice", dice="2d6")
    assert (caller.offered[0], set(caller.offered)) == ("roll_dice", ALL)


async def test_a_paid_model_that_is_small_gets_a_shortlist(caller):
    await caller.start(*GRANTS, more='paid = true\nstrength = "small"')
    await caller.ask("roll 2d6", "roll_dice", dice="2d6")
    assert caller.offered == ["roll_dice"]


async def test_one_tools_cue_does_not_push_out_another_that_fits():
    cued = Tool("roll", "", {}, None, cue=r"\dd\d", likes=("throw dice",))
    alike = Tool("forecast", "", {}, None, cue="umbrella", likes=("coat tomorrow",))
    ranking = await Shortlist(WordEmbedder()).rank("2d6, coat tomorrow", [cued, alike])
    assert {tool.name for tool in ranking.fitting} == {"roll", "forecast"}


@pytest.mark.parametrize("text", ["tira dos dados", "брось кубик", "掷两个骰子"])
async def test_a_small_model_chooses_for_itself_in_a_language_that_cannot_be_scored(caller, english, text):
    assert "rolled" in (await caller.ask(text, "roll_dice", dice="2d6"))[0]
    assert set(caller.offered) == ALL


async def test_one_word_or_english_that_fits_no_tool_costs_no_call(world, caller, english):
    for text in ("gracias", "спасибо!", "谢谢", "thanks, that was kind of you"):
        assert await world.say(f"Ada, {text}") == ["Ada: Done."]
    assert not caller.picks


async def test_a_request_in_another_language_may_take_two_calls_and_be_followed_up(world, caller, english):
    caller.calls = [("roll_dice", {"dice": "3d1"})]
    assert len(await caller.ask("брось два кубика, а потом ещё три", "roll_dice", dice="2d1")) == 3
    await caller.ask("ещё раз", "roll_dice", dice="3d1")
    assert 'Earlier call: roll_dice(dice="3d1")' in world.model.prompts[-2]
