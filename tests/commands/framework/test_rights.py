"""Who may use what, and what a wrong command is told."""

import pytest

from commands.framework.registry import COMMANDS
from engine.chat.rights import Rank

FOR_EVERYONE = {"help", "usage", "agents", "speak", "stop", "undo", "retry", "agent show"}
FOR_EVERYONE |= {"remember", "recall", "why", "forget", "retention", "me", "memories", "correct", "pin", "unpin"}
FOR_EVERYONE |= {"reflect", "graph", "questions", "self", "goals", "journal", "read", "docs"}
FOR_EVERYONE |= {"tools", "roll", "skills", "remind", "calendar import", "calendar export"}
FOR_STAFF = {"invite", "dismiss", "mute", "unmute", "discuss", "say", "edit", "channel", "scene", "new", "whisper"}
FOR_STAFF |= {"unwhisper", "answer", "thoughts", "agent create", "agent edit", "agent delete", "agent restore"}
FOR_STAFF |= {"agent import", "agent export", "model", "status", "lora", "train", "train status", "train cancel"}


@pytest.mark.parametrize("name", [command.name for command in COMMANDS if command.rank > Rank.MEMBER])
async def test_a_member_is_refused_and_told_who_may(world, name):
    [refusal] = await world.say(f"/{name} Ada something")
    assert refusal.startswith("Coterie: Only ")
    assert refusal.endswith(f"the operator may use /{name}.")
    assert not world.model.requests


async def test_help_shows_only_what_one_can_use(world):
    for name, rank in [("Sam", Rank.MEMBER), ("Mo", Rank.MODERATOR), ("Op", Rank.OPERATOR)]:
        text = "\n".join(await world.say("/help all", name))
        brief = "\n".join(await world.say("/help", name))
        assert len(brief) < 1500
        assert all(f"/{command.name.split()[0]}" in brief for command in COMMANDS if command.rank <= rank)
        shown = {command.name for command in COMMANDS if f"{command.usage('/')} - " in text}
        assert shown == {command.name for command in COMMANDS if command.rank <= rank}
        assert name != "Sam" or shown & (FOR_EVERYONE | FOR_STAFF) == FOR_EVERYONE
    assert "/narrate TEXT - " in (await world.say("/help roleplay", "Mo"))[0]
    assert "It still listens." in (await world.say("/help /mute", "Mo"))[0]
    assert "Only a moderator" in (await world.say("/help mute"))[0]


async def test_one_moderates_ones_own_dm_but_not_the_server_from_it(world):
    assert await world.say("/mute Ada", channel="dm-sam") == ["Coterie: Ada is muted here."]
    assert "Only a moderator" in (await world.say("/agent create Bo: a smith", channel="dm-sam"))[0]


async def test_what_spans_servers_costs_money_or_touches_the_host_is_the_operators(world, tmp_path):
    await world.say("/agent create Bo: a smith", "Mo")
    for line in ("/agent edit Ada persona x", "/agent delete Ada", "/agent edit Bo model main", "/agent restore Ada"):
        assert "Only the operator may" in (await world.say(line, "Mo"))[0]
    (tmp_path / "card.json").write_text('{"name": "Zed", "description": "x"}')
    assert "Upload the file" in (await world.say(f"/agent import {tmp_path}/card.json", "Op"))[-1]
    await world.say(f"/agent export Bo {tmp_path}/out.json", "Op")
    assert not (tmp_path / "out.json").exists()


async def test_moderating_some_other_channel_gives_no_say_over_an_agent(world):
    world.platform.moderators["tavern"] = ["kim"]
    await world.say("/agent create Bo: a smith", "Mo")
    assert "Only whoever made Bo" in (await world.say("/agent edit Bo persona x", "Kim", "tavern"))[0]


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("/mtue Ada", "There is no command /mtue. Did you mean /mute?"),
        ("/xyzzy", "There is no command /xyzzy. /help lists them."),
        ("/agent craete x", "/agent needs another word. Did you mean create?"),
        ("/mute Adda", "No agent is called Adda. Did you mean Ada?"),
        ("/mute", "AGENT is missing. Usage: /mute AGENT"),
        ("/mute Ada Basil", "That is more than this command takes. Usage: /mute AGENT"),
        ("/channel mode natrual", "Nothing was changed. Did you mean natural?"),
        ("/scene " + "x" * 2001, "TEXT can have at most 2,000 characters."),
        ("/usage", "No paid model is in use, so no token cap applies."),
    ],
    ids=lambda value: value[:20],
)
async def test_bad_input_names_its_cause(world, line, answer):
    assert await world.type(line) == [f"Coterie: {answer}"]


async def test_commands_run_once_stay_out_of_memory_and_cannot_come_from_a_model(world):
    assert len(await world.say("/say Ada hello", "Mo", id="same")) == 1
    await world.start()
    assert await world.say("/say Ada hello", "Mo", id="same") == []
    assert await world.say("/giphy cats") == []
    world.model.replies = ["/mute Basil"]
    await world.say("/usr/bin is a path, Ada?", "Op")
    assert await world.stored() == ["hello", "/usr/bin is a path, Ada?", "/mute Basil"]
    assert not (await world.thread()).channel.muted
