"""Slash commands' names, and answers that Discord does not take."""

from bot.discord.definitions import definitions
from commands.framework.registry import COMMANDS
from engine.chat.gateway import Refused
from tests.support.world import eventually

BUILT_IN = {"ban", "gif", "giphy", "kick", "me", "msg", "nick", "shrug", "spoiler", "sticker", "tableflip", "tenor"}
BUILT_IN |= {"thread", "timeout", "tts", "unflip"}


def test_a_command_that_discords_client_also_has_is_offered_under_another_name():
    offered = {definition["name"] for definition in definitions()}
    assert {"me", "privacy"} <= offered
    for command in COMMANDS:
        assert {name.split()[0] for name in command.names} & (offered - BUILT_IN), command.name


async def test_privacy_is_me_and_is_the_name_that_answers_give(connected):
    for name in ("privacy", "me"):
        assert "/privacy erase deletes it" in await connected.command("Sam", connected.hall, name)
    await connected.tell("Sam", dm := connected.dm("Sam"), "/privacy timezone Tokyo")
    assert connected.texts(dm)[0].startswith("Your time zone is Asia/Tokyo")


async def test_the_person_is_told_when_an_answer_is_refused_or_the_command_crashes(connected, world, monkeypatch):
    await connected.tell("Sam", connected.hall, "AUTOMOD dislikes this word")
    told = await connected.command("Sam", connected.hall, "recall", query="dislikes")
    assert told.startswith("Your command ran, but its answer could not be shown. Discord answered 400 (code 200000)")
    world.expects_crashes = True
    monkeypatch.setattr(world.app.inbox, "invoke", None)
    assert "that command failed" in await connected.command("Sam", connected.hall, "agents")


async def test_an_answer_that_outlasts_its_token_goes_by_dm_or_is_reported_in_the_channel(connected, discord):
    await connected.tell("Sam", connected.hall, "The vault code is 4417.")
    discord.closed_dms.add(connected.people["Lee"]["id"])
    for name in ("Sam", "Lee"):
        with discord.lock:
            discord.slash(connected.people[name], connected.hall, "recall", query="vault")["expired"] = True
    notice, answer = await eventually(lambda: len(texts := connected.texts(connected.dm("Sam"))) == 2 and texts)
    assert ("could not be shown" in notice, "4417" in answer) == (True, True)
    assert await eventually(lambda: connected.texts(connected.hall)) == [
        "Lee, the answer to your command could not be sent to you. It may have run."
    ]


async def test_the_person_is_told_when_the_answer_to_a_typed_command_is_refused(world, monkeypatch):
    world.platform.failures.append(Refused("a filter"))
    assert await world.say("/agents") == [
        "Coterie: Sam, your command ran, but some of its answer could not be posted. The log says why."
    ]

    async def dm(place, author):
        return world.place("dm-sam")

    async def send(place, post, transaction_id, send=world.platform.send):
        if place.private:
            raise Refused("DMs are closed")
        return await send(place, post, transaction_id)

    monkeypatch.setattr(world.platform, "private_place", dm)
    monkeypatch.setattr(world.platform, "send", send)
    await world.send("/me")
    await eventually(lambda: any("could not be posted in your DMs" in line for line in world.platform.lines("hall")))
