"""Commands on a real Synapse: power levels, edits, redactions, DMs and files."""

import json

import pytest

from benchmarks.synapse import wait_for
from tests.support.cards import CARD, png


@pytest.fixture
def scene(bot, synapse, model_server):
    owner, member, operator = (synapse.user(name) for name in ("Mo", "Sam", "Op"))
    bot.configure(model_server.config(), [owner, member], f'operators = ["{operator.id}"]')
    bot.start()
    room = bot.room_with(owner, member, operator, name="The Tavern")

    def ask(user, text, where=room, **content):
        bot.caught_up(user.say(where, text, **content))
        # Commands run one at a time, so once a later event has been seen this one has been answered.
        bot.caught_up(user.say(where, " "))
        return user.heard(where, bot)[-1]["content"]

    return ask, room, owner, member, operator


def test_rights_come_from_power_levels_and_corrections_reach_the_room(bot, scene):
    ask, room, owner, member, operator = scene
    assert ask(member, "!mute Ada")["body"] == "Only a moderator or the operator may use !mute."
    assert "!undo" in ask(member, "!help")["body"]
    assert ask(owner, "!say Ada Helo")["body"] == "Ada: Helo"
    assert "Only the operator" in ask(owner, "!agent edit Ada persona x")["body"]
    assert "is changed" in ask(operator, "!agent edit Ada persona x")["body"]
    levels = owner.call("GET", f"rooms/{room}/state/m.room.power_levels")
    owner.call("PUT", f"rooms/{room}/state/m.room.power_levels", levels | {"users": {member.id: 50}})
    ask(member, "!edit Ada Hello")
    events = member.heard(room, bot)
    [line] = [event for event in events if event["content"]["body"] == "Ada: Helo"]
    assert events[-2]["content"]["m.new_content"]["body"] == "Ada: Hello"
    assert events[-2]["content"]["m.relates_to"]["event_id"] == line["event_id"]
    ask(member, "!undo")
    assert member.call("GET", f"rooms/{room}/event/{line['event_id']}")["content"] == {}
    assert "Hello" not in json.dumps(member.heard(room, bot)), "nor does its edit stay readable"


def test_a_whisper_goes_by_dm(bot, scene, model_server):
    ask, _, owner, member, _ = scene
    assert "in a DM" in ask(owner, "!whisper Ada spy")["body"]
    assert "You moderate no" in ask(member, "!whisper Ada #the-tavern spy", bot.room_with(member))["body"]
    assert "only in The Tavern" in ask(owner, "!whisper Ada #the-tavern You are a spy.", bot.room_with(owner))["body"]
    ask(member, "@Ada @Basil hello")
    assert ["a spy" in prompt for prompt in model_server.prompts] == [True, False]


def test_a_card_is_uploaded_worn_and_downloaded(bot, scene, synapse, tmp_path):
    ask, room, owner, _, _ = scene
    token = {"Authorization": f"Bearer {owner.token}"}
    data = png(tmp_path / "card.png", chara=CARD).read_bytes()
    url = synapse.http.post("/_matrix/media/v3/upload", content=data, headers=token).json()["content_uri"]
    upload = owner.say(room, "card.png", msgtype="m.image", url=url)
    owner.say(room, "!agent import", **{"m.relates_to": {"m.in_reply_to": {"event_id": upload}}})
    wait_for(lambda: any("is imported" in event["content"]["body"] for event in owner.heard(room, bot)))
    greeting = owner.heard(room, bot)[-2]["content"]
    assert greeting["body"] == "Old Marta: Step aboard, Mo."
    assert greeting["com.beeper.per_message_profile"]["avatar_url"].startswith("mxc://")

    ask(owner, "!agent import Twin", msgtype="m.file", url=url, filename="card.png")
    wait_for(lambda: "Twin is imported" in owner.heard(room, bot)[-1]["content"]["body"])
    dm = bot.room_with(owner)
    assert ask(owner, "!agent export Twin json")["body"] == "The answer is in your DMs."
    file = owner.heard(dm, bot)[-1]["content"]
    download = synapse.http.get(f"/_matrix/client/v1/media/download/{file['url'][6:]}", headers=token)
    assert (file["filename"], download.json()["data"]["name"]) == ("Twin.json", "Twin")
