"""What a Discord message holds besides its text, and what an edit sets off."""

from tests.support.discord.connected import Connected

SNAPSHOT = {"type": 0, "content": "", "embeds": [], "attachments": [], "edited_timestamp": None}
SNAPSHOT["timestamp"] = "2026-01-01T00:00:00+00:00"
WAVE = [{"id": "1", "name": "Wumpus waves", "format_type": 1}]
BUTTON = {"type": 2, "style": 5, "label": "Runbook", "url": "https://ops.example/run"}
SECTION = {"type": 9, "components": [{"type": 10, "content": "@Basil the disk is full"}], "accessory": BUTTON}
COMPONENTS = [{"type": 17, "components": [{"type": 10, "content": "## Alert"}, {"type": 14}, SECTION]}]
POLL = {"question": {"text": "Lunch?"}, "expiry": "2030-01-01T00:00:00+00:00", "allow_multiselect": False}
POLL["answers"] = [{"answer_id": n, "poll_media": {"text": text}} for n, text in enumerate(("Soup", "Tacos"), 1)]
POLL["results"] = {"is_finalized": True, "answer_counts": [{"id": 2, "count": 3, "me_voted": False}]}


def forward(channel, **fields):
    return {
        "message_snapshots": [{"message": SNAPSHOT | fields}],
        "message_reference": {"type": 1, "channel_id": channel},
    }


async def test_a_forwarded_file_is_read_like_an_upload(connected, discord, world):
    file = discord.attachment("rules.txt", b"The gate shuts at dusk.")
    await connected.tell("Sam", dm := connected.dm("Sam"), "", **forward(dm, attachments=[file], sticker_items=WAVE))
    assert "> Forwarded:\n> (sticker: Wumpus waves)\n> (attached: rules.txt)" in await world.stored()
    await connected.tell("Sam", dm, "When is the gate shut?")
    assert "The gate shuts at dusk." in world.model.prompts[-1]


async def test_components_and_polls_are_read_when_someone_replies_to_them(connected, discord, world):
    monitor = discord.user("Monitor", bot=True)
    alert = discord.post(monitor, connected.hall, components=COMPONENTS, flags=1 << 15, type=20)
    await connected.tell("Sam", connected.hall, "Ada, what is this?", alert)
    shown = "Monitor: > ## Alert\n  > @Basil the disk is full\n  > (button: Runbook https://ops.example/run)"
    assert shown in world.model.prompts[-1]

    poll = discord.post(monitor, connected.hall, poll=POLL, type=20)
    without_its_target = {"type": 19, "message_reference": {"message_id": poll, "channel_id": connected.hall}}
    await connected.tell("Sam", connected.hall, "Ada, who won?", **without_its_target)
    assert "> Poll: Lunch?\n  > - Soup (0 votes)\n  > - Tacos (3 votes)" in world.model.prompts[-1]
    assert [text.partition(":")[0] for text in connected.texts(connected.hall)] == ["Ada", "Ada"]


async def test_a_sticker_is_named_and_a_timestamp_is_a_date_in_the_speakers_zone(connected, world):
    await connected.tell("Sam", dm := connected.dm("Sam"), "", sticker_items=WAVE)
    assert (len(connected.texts(dm)), "(sticker: Wumpus waves)" in world.model.prompts[-1]) == (1, True)

    await connected.command("Sam", dm, "me", action="timezone", value="Tokyo")
    await connected.tell("Sam", connected.hall, "<t:1799000000:F>, <t:1799000000:d>, `<t:1:F>`, <t:99999999999999>")
    await connected.tell("Lee", connected.hall, "<t:1799000000>")
    assert (await world.stored())[-2:] == [
        "Monday 4 January 2027 at 03:13 JST, Monday 4 January 2027, `<t:1:F>`, <t:99999999999999>",
        "Sunday 3 January 2027 at 18:13 UTC",
    ]
    await connected.command("Lee", connected.hall, "remember", text="The raid is on <t:1799000000:R>")
    assert "3 January 2027 at 18:13" in await connected.command("Lee", connected.hall, "recall", query="raid")


async def test_an_edit_that_calls_an_agent_gets_one_answer(connected, discord, world):
    async def edit(id, text):
        discord.edit(id, text)
        await connected.settle()
        return [text.partition(":")[0] for text in connected.texts(connected.hall)]

    stale = await connected.tell("Lee", connected.hall, "anyone?", id=discord.new_id(seconds_ago=90))
    assert await edit(stale, "Ada, anyone?") == []
    asked = await connected.tell("Sam", connected.hall, "what is a quoka?")
    assert await edit(asked, "what is a quokka?") == []
    assert await edit(asked, "/mute Ada") == []
    assert await edit(asked, "@Basil what is a quokka?") == ["Basil"]
    assert "Sam: @Basil what is a quokka?" in world.model.prompts[-1]
    assert await edit(asked, "@Basil @Ada what is a quokka?") == ["Basil"]
    other = await connected.tell("Lee", connected.hall, "and a wombat?")
    assert await edit(other, f"<@{discord.bot['id']}> and a wombat?") == ["Basil", "Ada"]


async def test_edits_stickers_and_forwards_during_downtime_are_read_once(world, discord, monkeypatch):
    stage = Connected(world, discord, monkeypatch)
    async with stage.online():
        asked = await stage.tell("Sam", stage.hall, "what is a quokka?")
    discord.edit(asked, "@Basil what is a quokka?")
    file = discord.attachment("rules.txt", b"The gate shuts at dusk.")
    discord.post(stage.people["Lee"], stage.hall, sticker_items=WAVE, **forward(stage.hall, attachments=[file]))
    for _ in range(2):
        async with stage.online():
            await stage.settle()
        assert sum(text.startswith("Basil:") for text in stage.texts(stage.hall)) == 1
    assert "> (sticker: Wumpus waves)\n> Forwarded:\n> (attached: rules.txt)" in await world.stored()
