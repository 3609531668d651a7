"""/reflect, /graph, /questions and /answer."""

from io import BytesIO

import pytest
from PIL import Image

from engine.retrieval.needs_memory import Concern, concern
from tests.support.notes import fact

UNSURE = "I don't know."


async def answer(world, text, name="Sam", channel="hall", **details):
    return "\n".join(await world.say(text, name, channel, **details)).removeprefix("Coterie: ")


async def test_a_moderator_reflects_on_their_own_channel_and_anyone_sees_the_results(world, taker):
    await taker.tell("I keep hens.", "Sam keeps hens.", then=0)
    await taker.tell("I own a kiln.", "Sam owns a kiln.", channel="tavern", then=0)
    assert "Only a moderator" in await answer(world, "/reflect")
    assert "Still to be read here: 1 new message and 0 conversations." in await answer(world, "/reflect status")
    assert await answer(world, "/reflect", "Mo") == "New: 1 fact."
    assert await answer(world, "/reflect", "Mo") == "There was nothing new to keep."
    status = await answer(world, "/reflect status")
    assert ("hall, fact) Sam: Sam keeps hens. link:hall/" in status, "all threads" in status) == (True, False)
    assert "In all threads: 1 new message" in await answer(world, "/reflect status", "Op")
    assert "1 fact" in await answer(world, "/me", unseen=True)


async def test_the_graph_is_listed_with_its_history_and_drawn(world, taker, tmp_path, monkeypatch):
    taker.verdicts["Leeds", "York"] = "no longer"
    await world.say("hello", "Rob")
    told = "Dana works with Rob.", fact("Dana lives in Leeds.", "home"), fact("Dana is called Dee.", "nickname")
    await taker.tell("I work with Rob. I live in Leeds. Call me Dee.", *told, name="Dana")
    await taker.tell("I live in York now.", fact("Dana lives in York.", "home"), name="Dana")
    await taker.tell("I work at Acme.", "Rob works at Acme.", name="Rob")
    await taker.reflect()
    listing = await answer(world, "/graph dee")
    for line in ("Dana lives in Leeds (4 March 2026 to 5 March 2026, m", "Dana lives in York (5", "Rob works at Acme"):
        assert line in listing
    [picture] = [post for _, post in world.platform.posts.values() if post.file]
    assert (picture.text, Image.open(BytesIO(picture.file)).size) == ("graph-dana.png", (1200, 850))
    assert "No link with Zed" in await answer(world, "/graph Zed")

    monkeypatch.chdir(tmp_path)
    taker.notes["I work with Kim."] = {"facts": ["Sam works with Kim."]}
    await world.type("I work with Kim.")
    await world.type("/reflect")
    for name in ("graph-sam.png", "graph-sam-2.png"):
        assert f"Wrote {tmp_path / name}." in (await world.type("/graph me"))[0]


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("Ada, when is Dana's birthday?", Concern.SURELY),
        ("whats my locker number", Concern.SURELY),
        ("Ada, do you know where we keep the ladder?", Concern.SURELY),
        ("@Ada what's the wifi password?", Concern.PERHAPS),
        ("can you tell me when Dana's birthday is?", Concern.SURELY),
        ("who is my best friend?", Concern.SURELY),
        ("why did Dana leave the club?", Concern.SURELY),
        ("when is our next session? Anyone?", Concern.SURELY),
        ("我的生日是什么时候？", Concern.SURELY),
        ("Who was Napoleon?", Concern.FAINTLY),
        ("how do I get into our clubhouse?", Concern.FAINTLY),
        ("what causes my brakes to squeak?", Concern.FAINTLY),
        ("how long do I boil an egg?", Concern.NONE),
        ("What is the capital of Peru?", Concern.NONE),
        ("Which is the longest river?", Concern.NONE),
        ("What should I cook for my sister?", Concern.NONE),
        ("How do I mend my bicycle?", Concern.FAINTLY),
        ("What's your favourite soup?", Concern.NONE),
        ("how are we today?", Concern.NONE),
        ("Dana's birthday is soon.", Concern.NONE),
    ],
)
def test_what_only_memory_could_answer(text, level):
    assert concern(text, ["Ada"], ["Dana"]) == level


async def test_questions_are_merged_answered_remembered_and_their_askers_told(world, taker):
    taker.reply, world.platform.hears = UNSURE, {"hall": ["tavern"], "tavern": ["hall"]}
    await world.say("Ada, what's the wifi password?", id="first")
    assert "## Your memory has nothing on this" in world.model.prompts[-1]
    await world.say("Basil, do you know what the wifi password is?", "Lee", "tavern")
    await world.say("Ada, what is the capital of Peru?")
    await world.say("Ada, where is the ladder?", "Lee", "cellar")
    await world.say("Ada, what's the admin wifi password?")
    assert await answer(world, "/questions") == (
        "- 1: what's the wifi password? (asked 2 times, in hall and tavern)\n"
        "- 4: what's the admin wifi password? (asked 1 time, in hall)\n"
        "A moderator answers with /answer NUMBER TEXT."
    )
    assert "Only a moderator" in await answer(world, "/answer 1 hunter2")
    assert "no open question 3 here" in await answer(world, "/answer 3 in the shed", "Mo")
    await world.say("/questions drop 4", "Mo")
    assert "Post that answer in hall and tavern" in await answer(world, "/answer 1 It is zebra-9921, @everyone", "Mo")
    assert "passed on to 2 askers" in await answer(world, "yes", "Mo")
    await world.settle("tavern")
    told = world.platform.lines("tavern")[-1]
    assert ("Lee, you asked" in told, "Mo answers: It is zebra-9921" in told, "@everyone" in told) == (
        True,
        True,
        False,
    )
    assert await answer(world, "/questions") == "No question is open here."

    await world.start()
    taker.reply = "Noted."
    assert "The answer: It is zebra-9921" in await taker.prompt_for("which wifi password do we have?", "Kim")
    await world.app.revisions.delete("platform", "first")
    assert "It is zebra-9921, @everyone" in await world.found("zebra")


async def test_an_invented_answer_does_not_close_a_question_but_a_known_one_is_never_filed(world, taker):
    await world.say("My locker is 4417.")
    await world.say("Ada, what is my locker?")
    assert "nothing on this" not in world.model.prompts[-1]
    await world.say("Ada, when is my birthday?")
    await world.say("Ada, when is my birthday?", "Lee", id="lees")
    assert (await answer(world, "/questions")).count("when is my birthday? (asked 1 time") == 2
    await world.app.revisions.delete("platform", "lees")
    assert "Only a moderator" in await answer(world, "/questions drop 1")
    assert await answer(world, "/questions drop 1", "Mo") == "That question is dropped."
    assert await answer(world, "/questions") == "No question is open here."


async def test_a_question_from_a_dm_is_filed_only_if_its_asker_agrees_and_shown_only_to_moderators(world, taker):
    taker.reply, world.platform.hears = UNSURE, {"dm-sam": ["hall"]}
    await world.say("hello")
    offer = "Coterie: To pass that question to the moderators, send /questions share."
    assert await world.say("When is our rent due?", channel="dm-sam") == [f"Ada: {UNSURE}", offer]
    assert await answer(world, "/questions", "Mo", unseen=True) == "No question is open here."
    assert '"When is our rent due?", without your name' in await answer(world, "/questions share", channel="dm-sam")
    await world.say("yes", channel="dm-sam")
    for name, server, unseen in (("Mo", "one", False), ("Lee", "one", True), ("Mo", "two", True)):
        assert await answer(world, "/questions", name, server=server, unseen=unseen) == "No question is open here."
    assert "rent due? (asked 1 time, in a DM)" in await answer(world, "/questions", "Mo", unseen=True)
    await world.say("/answer 1 On the ninth.", "Mo", unseen=True)
    await world.settle("dm-sam")
    assert "Mo answers: On the ninth." in world.platform.lines("dm-sam")[-1]
    assert (await world.found("rent due"), len(await world.found("ninth", "dm-sam")) > 0) == ([], True)
    assert "- a DM (platform): 1 note" in await answer(world, "/me", "Mo", unseen=True)
    await world.say("/me export", "Mo", unseen=True)
    [export] = [post.file.decode() for _, post in world.platform.posts.values() if post.file]
    assert ("On the ninth." in export, "sam" in export.lower(), "rent" in export) == (True, False, False)


@pytest.mark.parametrize(
    ("question", "reply"),
    [("¿cuál es mi taquilla?", "No lo sé."), ("где мой шкафчик?", "Не знаю."), ("我住在哪个房间？", "我不知道。")],
)
async def test_a_question_in_another_language_is_filed_for_each_person_that_it_is_about(world, taker, question, reply):
    taker.reply = reply
    for name in ("Sam", "Lee"):
        await world.say(f"Ada, {question}", name)
    assert (await answer(world, "/questions")).count(f"{question} (asked 1 time") == 2
