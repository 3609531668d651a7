"""Steering turns, casts and channels through a gateway."""

import asyncio

from engine.models.request import ModelError
from tests.support.world import eventually, hold_a_turn, speakers


async def test_invite_dismiss_mute_and_unmute_last_and_show_in_agents(world):
    await world.say("/dismiss @cleo", "Mo")
    await world.say("/mute Ada", "Mo")
    await world.start()
    [listing] = await world.say("/agents")
    assert "- Ada (muted): a calm engineer" in listing
    assert listing.endswith("Not here: Cleo.")
    assert speakers(await world.say("@all hi")) == ["Basil"]
    await world.say("/invite Cleo", "Mo")
    await world.say("/unmute Ada", "Mo")
    assert speakers(await world.say("@all hi")) == ["Ada", "Basil", "Cleo"]


async def test_speak_gives_a_turn_and_only_a_moderator_overrides_a_mute(world):
    assert await world.say("/speak Cleo") == ["Cleo: Reply 1."]
    await world.say("/mute Cleo", "Mo")
    assert "Only a moderator" in (await world.say("/speak Cleo"))[0]
    assert await world.say("/speak Cleo", "Mo") == ["Cleo: Reply 2."]


async def test_stop_cuts_in_mid_sentence_and_members_stop_only_their_own(world):
    await hold_a_turn(world)
    await world.send("/stop", "Lee")
    await eventually(lambda: world.platform.lines())
    assert "Only the person who asked, a moderator or the operator may stop" in world.platform.lines()[0]
    assert await world.say("/stop") == ["Coterie: Stopped."]
    assert await world.stored() == ["Ada, go"]
    assert await world.say("/stop") == ["Coterie: Nobody is speaking."]
    assert await world.say("Basil, hi") == ["Basil: Reply 2."]


async def test_undo_removes_a_line_from_the_platform_and_from_memory(world):
    world.model.replies = ["The vault opens with swordfish."]
    await world.say("Ada, how?")
    await world.indexed()
    assert "Only the person who asked" in (await world.say("/undo", "Lee"))[0]
    await world.say("/undo")
    assert "Ada" not in speakers(world.platform.lines())
    assert await world.say("/undo") == ["Coterie: There is no agent's line to undo."]
    await world.chatter()
    await world.say("Ada, what opens the vault?")
    assert "swordfish" not in world.model.prompts[-1]
    assert "swordfish" not in str(await world.stored())


async def test_undo_as_a_reply_takes_that_line(world):
    await world.say("@Ada @Basil hi")
    await world.say("/undo", reply_to=next(iter(world.platform.posts)))
    assert await world.stored() == ["@Ada @Basil hi", "Reply 2."]


async def test_retry_replaces_a_line_or_repeats_a_failed_request(world):
    world.model.replies = [ModelError("Down."), "First.", "Second."]
    await world.say("Basil, soup?")
    assert "Only the person who asked" in (await world.say("/retry", "Lee"))[0]
    assert await world.say("/retry") == ["Basil: First."]
    assert "Only the person who asked" in (await world.say("/retry", "Lee"))[0]
    assert await world.say("/retry") == ["Basil: Second."]
    assert "Basil: First." not in world.platform.lines()
    assert len(set(world.model.prompts)) == 1


async def test_say_and_edit_become_the_agents_own_words(world):
    assert await world.say("/say Ada I like\n  trains, @Basil", "Mo") == ["Ada: I like\n  trains, @Basil"]
    await world.say("/edit Ada I like boats", "Mo")
    assert world.platform.lines()[0] == "Ada: I like boats"
    await world.say("Ada, trains?")
    assert [m.text for m in world.model.requests[0].messages if m.role == "assistant"] == ["I like boats"]
    assert "like\n" not in world.model.prompts[0]
    assert await world.say("/edit Cleo x", "Mo") == ["Coterie: Cleo has said nothing here yet."]


async def test_discuss_goes_round_ends_with_a_summary_and_lets_people_cut_in(world):
    release = asyncio.Event()
    world.model.replies = [[release, "@Cleo what say you?"]]
    await world.send("/discuss Is soup a meal?", "Mo")
    await world.model.started.wait()
    await world.send("Cleo, a word")
    release.set()
    await world.settle()
    assert speakers(world.platform.lines()) == ["Ada", "Cleo", "Basil", "Cleo", "Ada", "Basil", "Cleo", "Ada"]
    assert "Is soup a meal?" in world.model.prompts[-1]
    assert "Sum it up" in world.model.prompts[-1]
    await world.say("/retry", "Mo")
    assert world.model.prompts[-1] == world.model.prompts[-2]
    assert set(speakers(await world.say("/discuss @Basil and @Cleo bread", "Mo"))) == {"Basil", "Cleo"}


async def test_new_clears_the_transcript_but_not_memory(world):
    await world.say("My locker is 4417.")
    await world.say("Drizzle again.")
    await world.say("/new", "Mo")
    await world.say("Ada, hello")
    await world.say("Ada, which locker?")
    assert ["4417" in prompt for prompt in world.model.prompts] == [False, True]
    assert "Drizzle" not in world.model.prompts[0]


async def test_a_scene_stands_in_its_thread_until_cleared(world):
    await world.say("/scene {{char}} is in a storm.", "Mo")
    assert await world.say("/scene", "Mo") == ["Coterie: The scene: {{char}} is in a storm."]
    await world.say("Ada, hi")
    await world.say("Ada, hi", channel="tavern")
    await world.say("/scene clear", "Mo")
    await world.say("Ada, hi")
    assert ["Ada is in a storm" in prompt for prompt in world.model.prompts] == [True, False, False]


async def test_a_channel_that_is_off_stores_and_answers_nothing(world):
    await world.say("/channel off", "Mo")
    assert await world.say("Ada, hi") == []
    assert "off in this channel" in (await world.say("/speak Ada"))[0]
    assert await world.stored() == []
    await world.say("/channel on", "Mo")
    await world.say("/channel mode round-robin", "Mo")
    assert [speakers(await world.say("next")) for _ in range(4)] == [["Ada"], ["Basil"], ["Cleo"], ["Ada"]]


async def test_an_isolated_channel_neither_gives_nor_takes(world):
    await world.type("The outer password is apple.")
    await world.type("/channel isolation on", channel="vault")
    await world.type("The inner password is pear.", channel="vault")
    assert "apple" not in world.model.prompts[-1]
    await world.type("What is the inner password?")
    assert "pear" not in world.model.prompts[-1]


async def test_in_role_play_asides_are_dropped_and_a_newcomer_knows_only_what_followed(world):
    await world.say("/dismiss Cleo", "Mo")
    await world.say("/channel roleplay on", "Mo")
    for aside in ("((Ada, brb))", "// Ada, brb", "(( @Ada two\nlines ))"):
        assert await world.say(aside) == []
    await world.say("The gold is under the oak. ((dinner soon))")
    assert await world.stored() == ["The gold is under the oak."]
    await world.indexed()
    await world.say("@Cleo @Ada where is the gold?")
    assert ["oak" in prompt for prompt in world.model.prompts] == [False, True]
    await world.say("/channel role-play off", "Mo")
    await world.say("Cleo, where is the gold?")
    assert "oak" in world.model.prompts[-1]


async def test_a_whisper_reaches_one_agent_in_the_named_channels_only(world):
    world.platform.hears = dict.fromkeys(("hall", "tavern", "cellar", "dm-mo"), world.platform.shared)
    await world.say("/whisper Basil #tavern #Cellar You poisoned the duke.", "Mo", "dm-mo")
    await world.indexed()
    for channel in ("tavern", "cellar", "hall", "dm-mo"):
        await world.say("@Basil @Ada who poisoned the duke?", "Mo", channel)
    assert ["You poisoned" in prompt for prompt in world.model.prompts] == [True, False, True, False] + [False] * 4
    assert "tavern: You poisoned" in (await world.say("/whisper Basil #tavern", "Mo", "dm-mo"))[0]
    assert "You poisoned" not in str([await world.say("/agent show Basil"), await world.stored()])
    assert (
        "Erase all of Basil's briefings for tavern?" in (await world.say("/unwhisper Basil #tavern", "Mo", "dm-mo"))[0]
    )
    await world.say("yes", "Mo", "dm-mo")
    await world.say("Basil, who poisoned the duke?", channel="tavern")
    assert "You poisoned" not in world.model.prompts[-1]


async def test_a_whisper_is_refused_in_public_and_for_channels_that_one_does_not_moderate(world):
    assert "as a slash command" in (await world.say("/whisper Basil secret", "Mo"))[0]
    for line in ("/whisper Basil #tavern secret", "/whisper Basil #tavern"):
        [refusal] = await world.say(line, channel="dm-sam")
        assert refusal == "Coterie: You moderate no channel called #tavern. There are none yet."
    assert await world.app.db.value("SELECT count(*) FROM memories") == 0
    await world.type("/whisper Ada You are a spy.")
    await world.type("hello")
    assert "You are a spy." in world.model.prompts[0]


async def test_retry_takes_the_turn_that_failed_and_gets_past_no_mute(world):
    world.model.replies = ["Fine.", ModelError("Down."), "Me too."]
    await world.say("@Ada @Basil hi")
    assert await world.say("/retry") == ["Basil: Me too."]
    assert "Ada: Fine." in world.platform.lines()
    await world.say("/speak Cleo")
    await world.say("/mute Cleo", "Mo")
    await world.say("/undo")
    assert "Cleo" not in speakers(await world.say("/retry"))


async def test_undo_waits_for_a_turn_that_is_running(world):
    await world.say("Basil, hi")
    release = await hold_a_turn(world)
    await world.send("/undo")
    release.set()
    await world.settle()
    assert speakers(world.platform.lines()) == ["Basil", "Coterie", "Ada"]


async def test_discuss_refuses_a_bad_name_and_invites_no_strangers_follow_up(world):
    await world.say("/mute Cleo", "Mo")
    assert "Cleo cannot speak" in (await world.say("/discuss @Ada @Cleo tea", "Mo"))[0]
    assert "Did you mean @Ada" in (await world.say("/discuss @Adaa tea", "Mo"))[0]
    await world.say("/discuss tea", "Mo")
    assert await world.say("anyone for lunch?", "Lee") == []
    await world.say("/speak Basil")
    assert speakers(await world.say("why?")) == ["Basil"]


async def test_a_slip_in_a_whisper_tells_nobody_else(world):
    for line in ("/whisper: Ada one", "/whisper@Ada two", "@Ada /whisper three"):
        assert "Only Ada knows" in (await world.type(line))[0]
    assert await world.stored() == []
    for channels in ("#hall and #tavern", "#hall,#tavern", "#hall, #tavern"):
        assert "in hall and tavern" in (await world.say(f"/whisper Ada {channels} x", "Mo", "dm-mo"))[0]
