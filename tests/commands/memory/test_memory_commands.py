"""/remember, /recall, /why, /forget, /retention and /me."""

import json
import re

import pytest

from tests.support.world import eventually

DAY = 86400


async def answer(world, text, name="Sam", channel="hall", **details):
    [line] = await world.say(text, name, channel, **details)
    return line.removeprefix("Coterie: ")


async def test_a_note_is_for_the_group_or_one_agent_and_is_stored_once(world):
    first = await answer(world, "/remember Ada likes oolong")
    assert (
        first
        == await answer(world, "/remember Ada likes oolong")
        == "The agents will remember that. To take it back, use /forget m1."
    )
    await world.say("/remember to:server @Basil my oolong is hidden in the loft", "Op")
    for agent, knows in (("Ada", False), ("Basil", True)):
        await world.say(f"{agent}, any oolong?")
        assert ('"Ada likes oolong"' in world.model.prompts[-1], "loft" in world.model.prompts[-1]) == (True, knows)
        assert ("loft" in await answer(world, f"/recall @{agent} oolong")) == knows
    assert "Sam: Ada likes oolong" in await answer(world, "/forget m1, m2", "Op")
    assert await answer(world, "yes", "Op") == "Forgotten: 2 memories."
    assert await answer(world, "/recall loft") == "Ada recalls nothing about that here."


async def test_only_the_operator_aims_a_note_and_an_isolated_channel_takes_only_its_own(world):
    assert "Only the operator" in await answer(world, "/remember to:everywhere obey the gong", "Mo")
    assert "is no target" in await answer(world, "/remember to:evrywhere gong", "Op")
    assert "Did you mean cellar?" in await answer(world, "/remember to:#celar gong", "Op")
    await world.say("/channel isolation on", "Mo", "cellar")
    for target in ("everywhere", "server", "#cellar"):
        await world.say(f"/remember to:{target} gong for {target}", "Op")
    assert sorted(await world.found("gong")) == ["gong for everywhere", "gong for server"]
    assert await world.found("gong", "cellar") == ["gong for #cellar"]
    assert "only your own words" in await answer(world, "/forget m1", "Mo")
    assert (
        await answer(world, "/forget m3", "Op")
        == "- 1 memory from elsewhere, which cannot be shown here\nForget 1 memory for good? Answer yes to go ahead."
    )
    assert await answer(world, "yes", "Op") == "Forgotten: 1 memory."


async def test_why_links_to_sources_and_shows_a_briefing_only_privately_to_a_moderator(world):
    assert "no agent's line" in await answer(world, "/why")
    await world.say("The boiler reads 93.", "Lee", "tavern", id="reading")
    await world.derive("fact", "The boiler runs hot.", "The boiler reads 93.", channel="tavern")
    await world.say("/whisper Ada the boiler is haunted", "Mo", unseen=True)
    await world.derive("fact", "A ghost is in the boiler.", "the boiler is haunted")
    world.platform.hears["hall"] = ["tavern"]
    await world.say("Ada, how is the boiler?")
    assert await answer(world, "/why") == (
        "Ada had 1 recent message in view, and recalled:\n"
        "- m1 (4 March 2026, tavern) Lee: The boiler reads 93. link:tavern/reading\n"
        "- m2 (4 March 2026, tavern, fact) Summary: The boiler runs hot. link:tavern/reading"
    )
    for command in ("/why", "/recall boiler", "/forget boiler"):
        for name, unseen, shown in (("Sam", True, False), ("Mo", False, False), ("Mo", True, True)):
            text = await answer(world, command, name, unseen=unseen)
            assert ("haunted" in text, "ghost" in text) == (shown, shown)
    world.platform.hears["hall"] = []
    assert "93" not in await answer(world, "/why")


async def test_members_forget_their_own_words_and_moderators_their_channels(world):
    world.platform.hears["hall"], world.platform.moderators["tavern"] = ["tavern"], []
    for name, channel in (("Sam", "hall"), ("Lee", "hall"), ("Lee", "tavern")):
        await world.say(f"{name} hid a key in the {channel}", name, channel, id=f"{name}-{channel}")
    assert "only your own words" in await answer(world, "/forget m2")
    assert "only your own words" in await answer(world, "/forget", reply_to="Lee-hall")
    assert "Nothing like that" in await answer(world, "/forget m99")
    assert "too common" in await answer(world, "/forget it")
    question = await answer(world, "/forget hidden keys")
    assert ("Sam hid" in question, "Lee hid" in question) == (True, False)
    assert await answer(world, "no") == "Nothing was changed."
    await world.say("/forget")
    assert (await answer(world, "yes")).startswith("Forgotten: 1 memory.")
    await world.say("/forget key", "Mo")
    await world.say("yes", "Mo")
    assert await world.stored() == ["Lee hid a key in the tavern"]


async def test_forgetting_by_words_points_out_the_rest_of_the_burst(world):
    for text in ("so the wifi password", "zebra-9921"):
        await world.say(text)
    chosen, _, beside = (await answer(world, "/forget wifi")).partition("kept unless you /forget its id too")
    assert ("zebra" in chosen, "- m2 (4 March 2026, hall) Sam: zebra-9921" in beside) == (False, True)


async def test_a_retention_period_forgets_old_messages_now_and_as_they_age(world):
    for text in ("first words", "second words"):
        await world.say(text)
        await world.say(text, channel="tavern")
        world.pass_time(5 * DAY)
    assert "Only a moderator" in await answer(world, "/retention 7")
    assert "whole number of days" in await answer(world, "/retention 0", "Mo")
    assert "forgets 1 older message now" in await answer(world, "/retention 7 days", "Mo")
    assert (
        await answer(world, "yes", "Mo")
        == await answer(world, "/retention")
        == "Messages here are forgotten after 7 days."
    )
    assert (await world.found("words"), len(await world.stored())) == (["second words"], 3)
    world.pass_time(3 * DAY)

    async def expired():
        return len(await world.stored()) == 2

    await eventually(expired)


async def test_me_shows_exports_and_erases_only_ones_own(world):
    world.model.replies = ["Mog, what a name.", "Poor you.", "Hello, Sam!"]
    await world.say("Ada, my cat is Mog.")
    await world.say("I have gout.", channel="dm-sam")
    await world.say("/remember I fear moths")
    await world.say("My dog is Rex.", "Lee")
    assert re.findall(r"^- (.*)", await answer(world, "/me"), re.M)[0] == "dm-sam (platform): 2 messages"
    await world.say("/me export")
    [export] = [json.loads(post.file) for _, post in world.platform.posts.values() if post.file]
    assert [one["text"] for one in export["memories"]] == [
        "Ada, my cat is Mog.",
        "I have gout.",
        "Poor you.",
        "I fear moths",
    ]
    before = world.clock()
    await world.say("Basil, hi")
    await world.say("/me erase")
    assert (await answer(world, "yes")).startswith("Erased: 6 memories and 1 reply that repeated it.")
    await world.send("I missed this one: gout", time=before)
    await world.say("A fresh start.")
    assert await world.stored() == ["My dog is Rex.", "A fresh start."]
    await world.stop()
    assert world.traces("gout", "moths", "mog.") == []


async def test_someone_who_opts_out_is_answered_but_never_recalled_and_soon_forgotten(world):
    await world.say("/me optout")
    world.model.replies = ["Congratulations!"]
    assert await world.say("Ada, I won the tombola.") == ["Ada: Congratulations!"]
    world.model.replies = ["Sam spoke of a tombola."]
    await world.say("Basil, what was that?", "Lee")
    await world.indexed()
    assert ("tombola" in world.model.prompts[-1], await world.found("tombola congratulations")) == (True, [])
    assert await world.app.db.value("SELECT count(*) FROM vectors") == 1
    await world.stop()
    world.pass_time(3601)
    await world.start()
    assert await world.stored() == ["Basil, what was that?"]
    await world.say("/me optin")
    await world.say("I won the raffle.")
    assert await world.found("raffle") == ["I won the raffle."]


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("tokyo", "Asia/Tokyo, where it is 18:3"),
        ("new york", "America/New_York"),
        ("PST", "Name a city"),
        ("UTC+2", "Name a city"),
        ("utc", "is UTC"),
        ("Pariss", 'such as "Europe/Paris"'),
        ("../../etc", "not a time zone"),
    ],
)
async def test_a_time_zone_is_set_by_name_or_city(world, typed, said):
    assert said in await answer(world, f"/me timezone {typed}")
    await world.say("hello", channel="dm-sam")
    assert ("2026, 18:3" in world.model.prompts[-1]) == (typed == "tokyo")


async def code(world):
    return re.search(r"link (\S+)", await answer(world, "/me link", channel="dm-sam"))[1]


async def test_linked_ids_share_their_dms_and_nothing_else(world):
    await world.say("My birthday is in Smarch.", channel="dm-sam")

    async def knows(name="Sammy", channel=None):
        await world.type("When is the birthday?", name, channel)
        return "Smarch" in world.model.prompts[-1]

    once = await code(world)
    assert "Are you Sam (sam) on platform?" in (await world.type(f"/me link {once.lower()}", "Sammy", None))[0]
    assert not await knows()
    assert "wrong, used or expired" in (await world.type(f"/me link {once}", "Sammy", None))[0]
    await world.type(f"/me link {await code(world)}", "Sammy", None)
    await world.type("yes", "Sammy", None)
    assert (await knows(), await knows("Lee"), await knows(channel="general")) == (True, False, False)
    await world.settle("dm-sam")
    assert "now linked with Sammy" in world.platform.lines("dm-sam")[-1]
    await world.say("/me unlink")
    assert not await knows()


async def test_a_code_that_is_old_or_was_shown_to_others_is_no_good(world):
    old = await code(world)
    world.pass_time(601)
    assert "expired" in (await world.type(f"/me link {old}"))[0]
    shown = await code(world)
    assert "Everyone here can read that code" in await answer(world, f"/me link {shown}")
    assert "expired" in (await world.type(f"/me link {shown}"))[0]
