"""A capable model searches its memory by writing a request in place of its reply."""

import pytest

from tests.support.notes import DAY
from tests.support.world import CAPABLE, CONFIG


@pytest.fixture
async def told(world):
    await world.start(CAPABLE)
    await world.say("I have bought a clarinet", "Dana")
    await world.say("oh nice, which make?", "Eli")
    await world.say("a Selmer, from a flea market", "Dana")
    world.pass_time(40 * DAY)
    await world.say("my clarinet has a crack", "Eli")
    await world.say("my secret clarinet is stolen", "Dana", "dm-dana")
    await world.chatter()
    world.model.requests.clear()
    return world


async def found_by(world, request):
    world.model.replies += [request, "Here it is."]
    assert await world.say("Ada, any news?") == ["Ada: Here it is."]
    assert not any("LOOK" in draft for draft in world.platform.drafts)
    return world.model.prompts[-1].partition("## Your search found")[2]


@pytest.mark.parametrize(
    ("asked", "present", "absent"),
    [
        ("LOOK_UP words=clarinet", ["bought", "crack"], []),
        ("Let me check. LOOK_UP words=clarinet", ["bought", "crack"], []),
        ("`LOOK_UP: clarinet`", ["bought", "crack"], []),
        ("LOOK_UP words=clarinet; person=Eli", ["crack"], ["bought"]),
        ("LOOK_UP since=2026-03-01; until=2026-03-10", ["bought", "Selmer"], ["crack"]),
        ("LOOK_UP words=clarinet; since=soon", ["bought", "crack"], []),
        ("LOOK_AROUND words=bought clarinet", ["which make", "Selmer"], []),
        ("LOOK_UP words=clarinet; person=Nobody", ["nothing more"], ["crack"]),
    ],
)
async def test_a_search_finds_what_it_asks_for_within_the_scope(told, asked, present, absent):
    found = await found_by(told, asked)
    assert [word for word in [*present, *absent, "stolen"] if word in found] == present


async def test_a_turn_that_needs_no_search_makes_one_call(told):
    await told.say("Ada, hello")
    assert len(told.model.requests) == 1


@pytest.mark.parametrize(
    "reply", ["LOOK at that!", "```\nLOOK_UP = 1\n```", "An enum:\n```\nLOOK_UP,\nLOOK_AROUND\n```"]
)
async def test_a_reply_that_only_resembles_a_request_is_posted(told, reply):
    told.model.replies.append(reply)
    assert await told.say("Ada, hello") == [f"Ada: {reply}"]


async def test_a_model_that_never_stops_searching_fails_visibly(told):
    told.model.fallback = lambda request: "LOOK_UP words=clarinet"
    [notice] = await told.say("Ada, any news?")
    assert "kept searching its memory" in notice
    assert "You cannot search again" in told.model.prompts[-1]
    assert len(told.model.requests) == 3


@pytest.mark.parametrize("config", [CONFIG, CAPABLE.replace("[memory]", "[memory]\nlook_again = false")])
async def test_a_small_model_or_one_that_may_not_search_is_not_told_how(world, config):
    await world.start(config)
    await world.say("Ada, hello")
    assert "LOOK_UP" not in world.model.prompts[-1]
