"""Forgetting reaches every layer, what repeats it, the caches, and at last the bytes."""

import asyncio
import json
import random

import pytest

from bot.cli.history_requests import Import
from bot.requests import Result, perform
from engine.chat.gateway import Incoming, Unreachable
from engine.chat.people import Author
from engine.chat.threads import Place
from engine.memory.index.embedded import FILE_NAME
from tests.support.world import eventually

SECRET = "My locker is 4417902658."


async def memories(world):
    return [row[0] for row in await world.app.db.all("SELECT text FROM memories ORDER BY id")]


async def scrubbed(world):
    world.pass_time(86400)

    async def done():
        return not await world.app.jobs.queued("scrub")

    await eventually(done)


async def test_a_deleted_message_leaves_facts_summaries_search_and_the_files(world):
    world.model.replies = ["Locker 4417902658, noted.", "Soup is good.", "It is 44179-02658."]
    await world.say(f"Ada, {SECRET}", id="told")
    await world.say("Basil, I like soup.")
    await world.say("Cleo, what was it again?")
    await world.derive("summary", "Sam, of locker 4417902658, likes soup.", f"Ada, {SECRET}", "Basil, I like soup.")
    await world.derive("theme", "Sam guards 4417902658.", "Sam, of locker 4417902658, likes soup.")
    await world.derive("fact", "Sam likes soup.", "Basil, I like soup.")
    await world.indexed()
    assert "4417902658" in (await world.say("/recall locker"))[0]
    await world.app.revisions.delete("platform", "told")

    left = ["Basil, I like soup.", "Soup is good.", "Cleo, what was it again?", "Sam likes soup."]
    assert (await memories(world), await world.found("locker 4417902658")) == (left, [])
    await world.settle()
    assert world.platform.lines()[0] == "Basil: Soup is good."
    assert f"Ada, {SECRET}" in world.model.forgotten
    owed = await world.app.db.all("SELECT to_remake.kind, text FROM to_remake JOIN memories ON id = source_id")
    assert sorted(map(tuple, owed)) == [("summary", "Basil, I like soup."), ("theme", "Basil, I like soup.")]
    await scrubbed(world)
    assert world.traces("4417902658", "44179-02658", "locker") == []
    await world.start()
    await world.say(f"Ada, {SECRET}", id="told")
    await world.say("Ada, which is mine?")
    assert "4417902658" not in world.model.prompts[-1]


@pytest.mark.parametrize(
    ("secret", "reply", "repeats"),
    [
        ("My birthday is in Smarch.", "Smarch it is.", True),
        ("Call 555 0199.", "I have 5550199.", True),
        ("I love you.", "How kind.", False),
        ("I feel really bad today.", "Sorry that you feel bad today.", True),
        ("Good idea about the boiler.", "Good, I like to help.", False),
        ("The weather is foul.", "The weather is drizzle.", False),  # Lee said that much too
        ("I have bicycles.", "I mend bicycles.", False),  # so says her character
        ("我的密码是蓝鲸", "好的，蓝鲸。", True),
    ],
)
async def test_only_replies_that_repeat_it_go(world, secret, reply, repeats):
    await world.chatter(1)
    await world.say(secret, id="told", context_only=True)
    world.model.replies = [reply]
    await world.say("Ada, well?")
    await world.app.revisions.delete("platform", "told")
    assert (reply not in await memories(world)) == repeats


async def test_a_reply_in_another_channel_and_a_repeat_of_that_reply_go_too(world):
    await world.say(SECRET, channel="tavern", id="told")
    world.platform.hears["hall"] = ["tavern"]
    world.model.replies = ["4417902658, by the stairs.", "She said 4417902658.", "Mind the stairs."]
    await world.say("Ada, which locker?")
    world.platform.hears["hall"] = []
    for _ in range(2):
        await world.say("Basil, pardon?")
    await world.app.revisions.delete("platform", "told")
    assert await memories(world) == ["Ada, which locker?", "Basil, pardon?", "Basil, pardon?", "Mind the stairs."]


async def test_an_edit_forgets_what_it_takes_out_and_a_later_deletion_the_rest(world):
    world.model.replies = ["Yes, 4417902658.", "The gym, I see."]
    await world.say("Ada, my gym locker is 4417902658.", id="told")
    await world.say("Basil, hear that?")
    await world.derive("fact", "Sam has 4417902658.", "Ada, my gym locker is 4417902658.")
    await world.app.revisions.edit("platform", "told", "sam", "Ada, my gym locker is secret.")
    assert await memories(world) == ["Basil, hear that?", "The gym, I see.", "Ada, my gym locker is secret."]
    await world.app.revisions.delete("platform", "told")
    assert await memories(world) == ["Basil, hear that?"]


async def test_a_reply_in_the_writing_and_an_answer_in_the_outbox_do_not_carry_it_out(world, monkeypatch):
    await world.say(SECRET, id="told")
    send, release = world.platform.send, asyncio.Event()

    async def down(*arguments):
        raise Unreachable("down", retry_seconds=5)

    monkeypatch.setattr(world.platform, "send", down)
    await world.send("/recall locker")
    world.model.replies = [[release, "It is 4417902658."], "No idea."]
    await world.send("Ada, which locker?")
    await world.model.started.wait()
    await world.app.revisions.delete("platform", "told")
    release.set()
    monkeypatch.setattr(world.platform, "send", send)
    await eventually(lambda: world.pass_time(5) or len(world.platform.posts) == 2)
    assert world.platform.lines() == [
        "Coterie: Something in this answer has been forgotten since. Ask again.",
        "Ada: No idea.",
    ]


async def in_a_thread(world, text, id, **details):
    place = Place("platform", "one", "side", "side", parent="hall")
    await world.app.inbox.receive(Incoming(place, Author("sam", "Sam"), id, text, world.clock(), **details))


async def test_a_thread_opened_on_a_forgotten_message_does_not_bring_it_back(world):
    await world.say(SECRET, id="told")
    await world.say("/forget", reply_to="told")
    await in_a_thread(world, SECRET, "told", context_only=True)
    assert await world.stored() == []


async def test_a_threads_copy_goes_with_its_starter_and_not_the_other_way_round(world):
    world.model.replies = ["Locker 4417902658, noted."]
    await world.say(f"Ada, {SECRET}", id="told")
    await in_a_thread(world, "hm", "one", starter=next(iter(world.platform.posts)), context_only=True)
    assert (await memories(world)).count("Locker 4417902658, noted.") == 2
    await world.app.revisions.delete("platform", "told")
    assert await memories(world) == ["hm"]
    await world.say("Tea at five.", id="tea")
    await in_a_thread(world, "hm", "two", starter="tea", context_only=True)
    await world.app.revisions.purge("platform", "one", "side")
    assert await memories(world) == ["Tea at five."]


async def test_a_secret_is_traced_past_a_line_that_was_undone_and_one_word_takes_back_no_post(world):
    await world.say("I hail from Smarch.", channel="tavern", id="told")
    world.platform.hears["hall"] = ["tavern"]
    world.model.replies = ["Smarch.", "Smarch, she says."]
    await world.say("Ada, where do I hail from?")
    world.platform.hears["hall"] = []
    await world.say("Basil, pardon?")
    await world.say("/undo", reply_to=next(iter(world.platform.posts)))
    await world.app.revisions.delete("platform", "told")
    await world.settle()
    assert ("Smarch, she says." in await memories(world), "Basil: Smarch, she says." in world.platform.lines()) == (
        False,
        True,
    )


async def imported(world, lines, to=None):
    path = world.home.with_suffix(".jsonl")
    common = {"channel": "general", "author": "Dana", "time": "2026-01-01T10:00:00Z"}
    path.write_text("\n".join(json.dumps(common | line) for line in lines))
    return [event.text async for event in perform(world.app, Import(path, to)) if isinstance(event, Result)]


async def test_no_byte_is_left_of_many_scattered_memories_and_importing_again_brings_none_back(world):
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfghjklmnpqrtvwxz", k=12)) for _ in range(1200)]
    lines = [{"id": n, "text": f"{word} " + "pad " * chance.randrange(60)} for n, word in enumerate(words)]
    for start in range(0, len(lines), 300):
        await imported(world, lines[start : start + 300])
    gone = chance.sample(range(len(words)), 150)
    vector = await world.app.db.value("SELECT vector FROM vectors WHERE memory_id = ?", (gone[0] + 1,))
    index = (world.home / FILE_NAME).read_bytes()
    await world.type("/forget " + " ".join(f"m{number + 1}" for number in gone))
    await world.type("yes")
    await world.stop()
    assert world.traces(*(words[number][2:] for number in gone)) == []
    assert vector not in (world.home / "coterie.db").read_bytes()
    assert (world.home / FILE_NAME).read_bytes().count(0) > index.count(0)
    await world.start()
    assert await imported(world, lines) == [
        "Imported 0 messages; 1050 already stored; 150 left out as forgotten, expired or opted out."
    ]
    assert "Imported 0 messages, known everywhere" in (await imported(world, [lines[gone[0]]], "everywhere"))[0]


async def test_a_deleted_channel_takes_along_what_was_made_from_it_and_placed_in_it(world):
    await world.say(SECRET, channel="tavern")
    await world.say("/remember to:#tavern The tap is hot.", "Op")
    await world.derive("theme", "Sam has 4417902658.", SECRET)
    await world.app.revisions.purge("platform", "one", "tavern")
    assert await memories(world) == []


@pytest.mark.parametrize(
    ("to", "knows"),
    [("everywhere", "hall cellar far dm-sam"), ("platform:one", "hall cellar"), ("platform:one/#cellar", "cellar")],
)
async def test_an_import_can_be_aimed(world, to, knows):
    places = {"hall": "one", "cellar": "one", "far": "two", "dm-sam": "dms"}
    for channel, server in places.items():
        await world.say("hello", channel=channel, server=server, context_only=True)
    assert "Imported 1 message, known " in (await imported(world, [{"id": 1, "text": SECRET}], to))[0]
    for channel, server in places.items():
        await world.say("Ada, which locker?", channel=channel, server=server)
        assert ("4417902658" in world.model.prompts[-1]) == (channel in knows.split()), channel
