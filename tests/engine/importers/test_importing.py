"""From a file to an agent's prompt: the right place, the right person, and the way back."""

import asyncio
import json

import pytest

from bot.cli.history_requests import Imports
from config.errors import CoterieError
from engine.chat.gateway import Incoming
from engine.chat.people import Author
from engine.chat.threads import Place
from tests.support import exports
from tests.support.exports import EXPORTS, REPLY, TOLD, WHATSAPP, ask, discord_message, imported
from tests.support.notes import fact
from tests.support.world import CONFIG, eventually

DISCORD = CONFIG + '[discord]\ntoken = "x"\nallowed_servers = [1]\n'
QUESTION = "Ada, who keeps bees?"


async def prompt_at(world, name="Sam", channel=None):
    """At the terminal, by default in a DM."""
    await world.type(QUESTION, name, channel)
    return world.model.prompts[-1]


async def on_discord(world, channel, id, text, user="104", name="Dana"):
    world.app.gateways["discord"] = world.platform
    place = Place("discord", "1", channel, f"#{channel}")
    await world.app.inbox.receive(Incoming(place, Author(user, name), id, text, world.clock()))
    await world.app.inbox.settled(await world.app.db.value("SELECT id FROM threads WHERE platform_id = ?", (channel,)))


@pytest.mark.parametrize("format", EXPORTS)
async def test_a_file_becomes_a_fact_in_the_right_place_and_in_no_other(world, taker, format):
    teller = "Sam" if format in ("ChatGPT", "Claude") else "Dana"
    taker.notes[TOLD] = {"facts": [fact(f"{teller} keeps bees in Ghent.", "hobby")]}
    said = await imported(world, *EXPORTS[format])
    is_open = format == "Slack"
    assert f"Imported 2 messages from {format} into {'#hall' if is_open else 'Sam' + chr(39) + 's DM'}" in said
    [kept] = await taker.kept()
    assert kept == teller + "'s character" * (format == "SillyTavern") + " keeps bees in Ghent."
    assert "bees" in (await prompt_at(world)).replace(QUESTION, "")
    sql = "SELECT 1 FROM sources JOIN memories ON id = source_id WHERE role = 'recalled' AND kind = 'fact'"
    assert await world.app.db.one(sql), "the fact itself was in that prompt"
    assert ["Ghent" in await prompt_at(world, *seat) for seat in (("Sam", "general"), ("Dana", None))] == [is_open] * 2
    await world.say(QUESTION)
    assert "Ghent" not in world.model.prompts[-1]
    assert "Imported 0 messages" in await imported(world, *EXPORTS[format])


async def test_platform_ids_join_the_people_and_messages_that_are_met_live(world):
    await world.start(DISCORD)
    await on_discord(world, "20", "31", TOLD, name="Dana now")
    await on_discord(world, "20", "33", "Regretted.")
    await on_discord(world, "20", "34", "/me optout", "103", "Lee")
    await world.app.revisions.delete("discord", "33")
    await on_discord(world, "20", "35", "hello", name="Dana now")
    lines = (31, "Dana", TOLD), (32, "Lee", REPLY), (33, "Dana", "Regretted."), (30, "Dana", "The hive is blue.")
    said = await imported(world, "hall.json", exports.discord([discord_message(*line) for line in lines]))
    assert "1 message from DiscordChatExporter into #20; 1 already stored; 2 left out as forgotten" in said
    assert await world.app.db.column("SELECT DISTINCT name FROM messages JOIN people ON people.id = person_id") == [
        "Dana now"
    ]
    for channel, knows in (("20", True), ("21", False)):
        await on_discord(world, channel, f"9{channel}", "Ada, what colour is the hive?")
        assert ("blue" in world.model.prompts[-1]) == knows
    assert "Imported 0 messages" in await imported(
        world, "hall.json", exports.discord([discord_message(*lines[2])]), into="@Sam"
    )


async def test_an_element_export_joins_its_room_only_if_coterie_is_in_it(world):
    await world.start(
        CONFIG
        + '[matrix]\nhomeserver = "http://127.0.0.1:9"\nuser_id = "@c:x"\npassword = "x"\nallowed_users = ["@d:x"]\n'
    )
    world.app.gateways["matrix"] = world.platform
    assert "Destination: Sam's DM" in await imported(world, "room.json", exports.element(), dry_run=True)
    room = Place("matrix", "@c:x", "!hall:x", "The hall")
    await world.app.inbox.receive(Incoming(room, Author("@d:x", "Dana"), "$1", TOLD, world.clock()))
    assert "1 message from Element into The hall; 1 already stored" in await imported(
        world, "room.json", exports.element()
    )


async def test_private_chats_come_along_to_a_channel_only_when_named(world):
    await world.say("hello")
    said = await imported(world, "slack.zip", exports.slack(), into="platform/hall")
    assert "Private, and left out: Dana and Lee" in said
    assert TOLD in await world.found("bees")
    assert "4417" not in str(await world.stored())
    await imported(world, "slack.zip", exports.slack(), into="platform/hall", only=("dana and lee",))
    assert "The raise is 4417." in await world.found("raise")
    two = [*exports.chatgpt(), exports.chatgpt()[0] | {"id": "c2", "title": "Health"}]
    with pytest.raises(CoterieError, match="2 private chats"):
        await imported(world, "conversations.json", two, to="everywhere")


async def test_history_can_go_into_a_persons_dm_on_a_platform(world):
    await world.say("hello", "Lee", "dm-lee")
    await imported(world, "conversations.json", exports.chatgpt(), into="platform/@lee")
    assert (TOLD in await world.found("bees", "dm-lee"), await world.found("bees")) == (True, [])
    assert await world.app.db.value("SELECT speaker FROM messages WHERE text = ?", (TOLD,)) == "Lee"
    await world.say("/recall bees", "Lee", "dm-lee")
    assert "link:" not in world.platform.lines()[-1].partition(TOLD)[2].partition("\n")[0]


async def test_a_role_play_goes_on_with_the_character_remembering_its_own_lines(world):
    for line in ("/dismiss Basil", "/channel role-play on", "/new"):
        await world.type(line, channel="tale")
    await imported(world, "story.jsonl", exports.sillytavern(), into="#tale", names=("seraphina=Basil",))
    await world.type("Basil, did the bees sound lovely?", channel="tale")
    assert REPLY in world.model.prompts[-1]
    await imported(world, "story.jsonl", exports.sillytavern(), names=("Seraphina=Ada",))
    await world.type("Go on.", channel=None)
    assert [one.role for one in world.model.requests[-1].messages if REPLY in one.text] == ["assistant"]


async def test_a_name_alone_makes_nobody_a_known_person_or_an_agent(world):
    await world.type("hello", "Dana")
    said = await imported(world, "chat.txt", WHATSAPP.replace("Lee", "Ada"))
    assert ('--as "Ada=Ada"' in said, '--as "NAME=me"' in said) == (True, True)
    await world.type(f"/me export {world.home / 'dana.json'}", "Dana", None)
    assert [text in (world.home / "dana.json").read_text() for text in ("hello", TOLD)] == [True, False]
    assert await world.app.db.value("SELECT count(DISTINCT person_id) FROM messages WHERE speaker = 'Dana'") == 2
    await world.say("hello")
    for names, cause in (
        ("Dana=Lee", "Anyone can be called Lee"),
        ("Dan=me", "Did you mean Dana"),
        ("Dana", "OLD=NEW"),
    ):
        with pytest.raises(CoterieError, match=cause):
            await imported(world, "chat.txt", WHATSAPP, into="platform/hall", names=(names,))


async def test_a_dry_run_shows_the_plan_and_changes_nothing(world):
    await imported(world, "chat.txt", WHATSAPP.splitlines()[0])
    tables = "people", "threads", "messages", "imports"
    before = [await world.app.db.value(f"SELECT count(*) FROM {table}") for table in tables]
    later = WHATSAPP + "27/02/2026, 08:00 - Lee: hive.pdf (file attached)\n"
    lines = (await imported(world, "chat (1).txt", later, names=("Lee=me",), dry_run=True)).splitlines()
    assert lines[:6] == [
        "Format: WhatsApp.", "Chats: chat (1).", "People: Lee as Sam (2), Dana (1).",
        "Dates: 26 February 2026 to 27 February 2026.", "Messages: 2 new, 1 already stored.",
        "Destination: Sam's DM, which is private.",
    ]  # fmt: skip
    assert lines[6].startswith("Reflection: models.main would read 2 messages")
    assert lines[7:] == ["Attachments, which are not read: 1 (hive.pdf).", "Nothing was imported."]
    await imported(world, "chat.txt", WHATSAPP, into="#new", dry_run=True)
    assert [await world.app.db.value(f"SELECT count(*) FROM {table}") for table in tables] == before
    assert not [*(world.home / "imports").iterdir()]


async def test_undoing_leaves_no_trace_and_the_file_can_be_imported_again(world, taker):
    taker.notes[TOLD] = {"facts": ["Dana keeps bees in Ghent."]}
    await world.type("The gate is green.", channel=None)
    await imported(world, "chat.txt", WHATSAPP)
    assert await taker.kept()
    world.model.replies.append("Dana has a roof in Ghent.")
    await prompt_at(world)
    assert await ask(world, Imports()) == "1: 4 March 2026, 2 messages from chat.txt (WhatsApp)"
    assert "Import 1 is undone: 2 memories, and" in await ask(world, Imports("1"))
    assert "The gate is green." in await world.stored()
    await world.stop()
    assert world.traces("ghent", "dana") == []
    await world.start()
    assert "Imported 2 messages" in await imported(world, "chat.txt", WHATSAPP)


async def test_a_person_uploads_their_own_export_in_a_dm_and_speaks_for_nobody_else(world):
    await world.start(DISCORD)
    await on_discord(world, "20", "1", "hello")
    await on_discord(world, "20", "2", "/me optout", "103", "Lee")
    data = json.dumps(exports.discord())
    assert "send it in a DM" in (await world.upload("hall.json", data, "/import"))[-1]
    assert "no agent here" in (await world.upload("hall.json", data, "/import Dana=discord:104", channel="dm-sam"))[-1]
    question = (await world.upload("hall.json", data, "/import", channel="dm-sam"))[-1]
    assert ("1 new, 1 forgotten, expired or opted out" in question, TOLD in await world.stored()) == (True, False)
    await world.say("yes", channel="dm-sam")
    await eventually(lambda: "Imported 1 message" in str(world.platform.lines("dm-sam")))
    assert (TOLD in await world.found("bees", "dm-sam"), await world.found("bees")) == (True, [])
    assert await world.app.db.value("SELECT count(DISTINCT person_id) FROM messages WHERE speaker = 'Dana'") == 2
    assert await ask(world, Imports()) == "Nothing has been imported."
    assert "1 message from hall.json" in (await world.say("/imports", channel="dm-sam"))[0]
    for line in ("/me erase", "yes"):
        await world.say(line, channel="dm-sam")
    await world.stop()
    assert world.traces("ghent", "hall.json") == []


async def test_an_upload_that_is_declined_is_deleted(world):
    said = await world.upload("chat.txt", WHATSAPP.replace("26/02", "01/02"), "/import", channel="dm-sam")
    assert "Add dates:day-first or dates:month-first" in said[-1]
    said = await world.upload("chat.txt", WHATSAPP, '/import dates:day-first "Lee=me"', channel="dm-sam")
    assert "Lee as Sam" in said[-1]
    await world.say("no", channel="dm-sam")
    assert world.traces("ghent") == []


async def test_an_import_resumes_after_a_restart_and_keeps_replies_and_code(world, monkeypatch):
    monkeypatch.setattr("engine.importers.batches.SIZE", 5)
    messages = [discord_message(number, "Dana", f"line {number}") for number in range(1, 300)]
    code = "```python\ndef count_bees(hive):\n    return len(hive)\n```"
    messages.append(discord_message(300, "Lee", code, type="Reply", reference={"messageId": "1"}))
    importing = asyncio.create_task(imported(world, "hall.json", exports.discord(messages)))
    await eventually(world.stored)
    importing.cancel()
    await world.app.jobs.stop()
    assert len(await world.stored()) < 300
    await world.start()
    await eventually(lambda: not [*(world.home / "imports").iterdir()])
    assert await world.stored() == [one["content"] for one in messages]
    assert await world.app.db.column("SELECT reply_to FROM messages WHERE reply_to") == [1]
    assert await world.app.db.column("SELECT symbol FROM passages") == ["count_bees"]


async def test_imported_messages_get_the_same_terms_as_live_ones(world):
    texts = [
        "I didn't go—the children's bikes, 4417!",
        "Велосипед стоит в гараже",
        "東京に住んでいます ＡＢＣ",
        "a\xa0b\nÉté",
    ]
    lines = [
        {"id": n, "channel": "general", "author": "Sam", "time": exports.WHEN, "text": text}
        for n, text in enumerate(texts)
    ]
    await imported(world, "a.jsonl", "\n".join(map(json.dumps, lines)))
    for text in texts:
        await world.type(text)
    sql = "SELECT terms FROM memories WHERE author_id AND (import_id IS NULL) = ? ORDER BY id"
    assert await world.app.db.column(sql, (False,)) == await world.app.db.column(sql, (True,))


async def test_an_import_gives_no_agent_the_scenes_that_it_missed_and_undoing_restores_the_cast(world):
    for line in ("/channel role-play on", "/dismiss Ada"):
        await world.say(line, "Mo")
    story, options = exports.sillytavern(), {"into": "platform/hall", "names": ("Seraphina=Ada",)}
    await imported(world, "story.jsonl", story, **options)
    assert 1 in (await world.thread()).channel.cast
    await ask(world, Imports("1"))
    assert 1 not in (await world.thread()).channel.cast
    await world.say("The treasure is under the statue.")
    with pytest.raises(CoterieError, match="Ada would also learn what was played"):
        await imported(world, "story.jsonl", story, **options)


async def test_private_threads_and_chats_of_one_name_are_not_shared_unasked(world):
    thread = exports.discord(
        [discord_message(40, "Mod", "Bob is banned")], id="21", type="GuildPrivateThread", name="mods"
    )
    said = await imported(world, "all.zip", {"a.json": exports.discord(), "b.json": thread}, into="#general")
    assert "Private, and left out: mods." in said
    account = {"chats": {"list": [exports.telegram(name="Alex", type="personal_chat", id=id) for id in (7, 8)]}}
    for only in ((), ("Alex",)):
        with pytest.raises(CoterieError, match=r"2 private chats\. They have one name"):
            await imported(world, "result.json", account, into="#general", only=only)


async def test_erasing_a_person_erases_the_name_of_what_was_imported_for_them(world):
    await world.say("hello", channel="dm-sam")
    await imported(world, "Therapist.txt", WHATSAPP, into="platform/@sam")
    assert "Therapist" in str(await world.say("/imports", channel="dm-sam"))
    for line in ("/me erase", "yes"):
        await world.say(line, channel="dm-sam")
    assert "Therapist" not in await ask(world, Imports())


async def test_a_mistyped_agent_is_no_new_person(world):
    with pytest.raises(CoterieError, match="Did you mean the agent Ada"):
        await imported(world, "chat.txt", WHATSAPP, into="#new", names=("Lee=Adaa",))
    assert "Lee as Adam" in await imported(world, "chat.txt", WHATSAPP, names=("Lee=terminal:Adam",), dry_run=True)


async def test_dates_that_read_two_ways_name_the_flag_that_settles_them(world):
    with pytest.raises(CoterieError, match=r"chat.txt: Its dates .* Add --dates day-first or --dates month-first\.$"):
        await imported(world, "chat.txt", WHATSAPP.replace("26/02", "01/02"))
