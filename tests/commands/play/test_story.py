"""Personas, direction, continuing, other versions of a reply, and recaps."""

import asyncio
import json

import pytest

from engine.forum.endings import new_part
from tests.support.notes import fact


@pytest.fixture
async def story(world):
    await world.say("/channel role-play on", "Mo")
    return world


async def test_a_persona_stands_for_its_player_in_one_channel_only(story, taker):
    await story.say("/persona Thorn: a scarred ranger")
    await story.say("/scene {{user}} is hunted.", "Mo")
    await taker.tell("I fear wolves.", fact("Thorn fears wolves.", "health"))
    assert await taker.kept() == ["Thorn fears wolves."]
    await story.start()
    await story.say("Ada, hello")
    assert [text in story.model.prompts[-1] for text in ("Thorn: a scarred ranger", "Thorn is hunted", "Sam")] == [
        True,
        True,
        False,
    ]
    assert "wolves" not in str(await story.say("/memories"))
    await story.say("Ada, hello", channel="tavern")
    assert "scarred" not in story.model.prompts[-1]
    for line in ("/me erase", "yes"):
        await story.say(line, channel="dm-sam")
    assert await story.app.db.all("SELECT * FROM personas") == []


@pytest.mark.parametrize(
    ("line", "channel", "answer"),
    [
        ("/persona Ada", "hall", "called Ada already"),
        ("/persona lee: an impostor", "hall", "called lee already"),
        ("/persona " + "x" * 50, "hall", "NAME of up to 40"),
        ("/persona Thorn", "tavern", "channel role-play on"),
        ("/style length:huge grim", "hall", "LENGTH must be short, medium, long or any"),
        ("/style lenght:long", "hall", "Did you mean length"),
        ("/lore add " + "ab/" * 5000 + ":", "hall", "Write the ENTRY as"),
        ("/quiz nosuch.pdf", "hall", "nosuch.pdf"),
        ("/swipe sideways", "hall", "VERSION must be"),
        ("/lore add no colon", "hall", "Write the ENTRY as"),
    ],
)
async def test_a_wrong_option_is_named_and_changes_nothing(story, line, channel, answer):
    await story.say("hello", "Lee")
    before = await story.thread(channel)
    assert answer in (await story.say(line, "Mo", channel))[0]
    assert (await story.thread(channel), await story.app.db.all("SELECT * FROM personas")) == (before, [])


async def test_a_short_reply_ends_after_three_sentences_and_closes_its_quote(story):
    await story.say("/style short", "Mo")
    story.model.replies.append('I nod. I wait. I say "Go. Be quick." Then I leave. And more.')
    assert await story.say("Ada, well?") == ['Ada: I nod. I wait. I say "Go."']


async def test_the_note_and_the_style_come_after_the_transcript(story):
    for line in ("/narrate Snow falls.", "/note Keep it eerie.", "/style length:long past tense"):
        await story.say(line, "Mo")
    await story.say("Ada, go on")
    places = [
        story.model.prompts[-1].index(text)
        for text in ("Narrator: Snow", "eerie", "past tense", "three para", "Ada, go")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("line", "written", "added"),
    [
        ("She left. The door", "The door slammed.", " slammed."),
        ("She was whisper", "She was whispering.", "ing."),
        ("She left.", "She left. It rained.", " It rained."),
        ("She left.", "She left.", ""),
        ("He knocked. The", "room was dark. Then he left.", " room was dark. Then he left."),
        ('{"name": "', '{"name": "Bob"}', 'Bob"}'),
        ("她走了，门", "她走了，门关上了。", "关上了。"),
    ],
)
def test_a_continuation_repeats_nothing(line, written, added):
    assert new_part(line, written, final=True) == added


async def test_only_the_chosen_version_is_remembered_also_after_a_restart(world):
    world.model.replies += ["A walrus.", "A badger.", "A heron.", "It swam."]
    for line in ("Ada, name a beast", "/retry", "/swipe next"):
        await world.say(line)
    await world.start()
    assert await world.say("/swipe") == ["Coterie: - 1: A walrus.\n- 2: A badger.\n- 3 (chosen): A heron."]
    assert "Only the person who asked" in (await world.say("/swipe 1", "Lee"))[0]
    for line in ("/swipe back", "/swipe back", "/continue"):
        await world.say(line)
    assert [line for line in world.platform.lines() if line.startswith("Ada")] == ["Ada: A walrus.", "Ada:  It swam."]
    assert ["walrus" in world.model.prompts[-1], await world.found("badger"), await world.found("heron")] == [
        True,
        [],
        [],
    ]


async def test_a_stopped_retry_can_be_taken_back(world):
    await world.say("Ada, hello")
    world.model.replies.append([asyncio.Event()])
    await world.send("/retry")
    await world.say("/stop")
    await world.say("/swipe 1")
    assert "Ada: Reply 1." in world.platform.lines()


@pytest.mark.parametrize("forgetting", [["/forget Smarch", "yes"], ["/undo"]])
async def test_an_alternative_goes_with_what_it_drew_on_and_with_its_reply(world, forgetting):
    await world.say("The word is Smarch.")
    world.model.replies += ["It is Smarch.", "No idea."]
    for line in ("Ada, say it", "/retry", *forgetting):
        await world.say(line)
    assert await world.app.db.all("SELECT * FROM alternatives") == []


async def test_a_recap_tells_what_was_missed_with_links_and_an_agent_only_what_it_saw(story):
    await story.say("Off to bed.")
    story.pass_time(86400)
    await story.say("/dismiss Cleo", "Mo")
    for number in range(6):
        await story.say(f"The gold is in chest {number}.", "Lee")
    await story.say("/invite Cleo", "Mo")
    await story.say("We ride at dawn.", "Lee")
    points = [{"line": 7, "text": "They ride at dawn."}, {"line": 99, "text": "Invented."}]
    story.model.replies.append(json.dumps({"points": points}))
    [answer] = await story.say("/recap")
    assert answer.startswith("Coterie: 7 messages since you last wrote here:\n- They ride at dawn. (link:")
    assert ["Invented" in answer, "Off to bed" in story.model.prompts[-1]] == [False, False]
    [answer] = await story.say("/recap @Cleo")
    assert ["dawn" in answer, "gold" in answer] == [True, False]
