"""Unmodified discord.py against the stand-in. Names such as C4 are those of known failures."""

import json
import threading
import time

import pytest

from benchmarks.synapse import wait_for
from tests.support.cards import CARD, png
from tests.support.command_line import query
from tests.support.discord import spec
from tests.support.discord.server import Refusal
from tests.support.discord.state import MANAGE_WEBHOOKS
from tests.support.model_server import chunk, whole

EPHEMERAL = 64
SEND, CONNECT = 1 << 11, 1 << 20


@pytest.fixture
def stage(discord_stage, model_server):
    discord_stage.operator = discord_stage.people["Op"] = discord_stage.discord.user("Op")
    extra = f"agent_roles = true\noperators = [{discord_stage.operator['id']}]"
    discord_stage.hall = discord_stage.channel("hall")
    discord_stage.configure(model_server.config(), extra)
    discord_stage.bot.start()
    return discord_stage


def roles(discord):
    return {role["name"]: id for id, role in discord.roles.items() if role.get("mentionable")}


def test_the_stand_in_checks_requests_against_discords_description():
    if not spec.PATH.exists():
        pytest.skip("../shared/discord/openapi.json is not here, so requests are not validated")
    assert spec.fault("POST", "/channels/1/messages", {}, {"content": "hi"}) is None
    assert "content" in spec.fault("POST", "/channels/1/messages", {}, {"content": 7})
    assert "not in the API" in spec.fault("POST", "/channels/1/nonsense", {}, {})


def test_the_bots_own_role_and_an_agents_role_wake_it_and_a_shared_one_does_not(stage, discord):
    shared = discord.role("Ada")
    discord.members[discord.bot["id"]]["roles"].append(shared)
    stage.tell("Sam", stage.hall, f"<@&{shared}> hello")
    assert stage.texts(stage.hall) == []
    stage.tell("Sam", stage.hall, f"<@&{discord.bot_role}> hello")
    stage.tell("Lee", stage.hall, f"<@&{roles(discord)['Basil']}> hello")
    stage.tell("Sam", stage.hall, f"<@{discord.bot['id']}>")
    assert stage.texts(stage.hall) == ["Ada: Noted.", "Basil: Noted.", "Ada: Noted."]
    assert "oauth2/authorize?client_id=" in stage.bot.output
    stage.bot.kill()
    stage.bot.start()
    stage.tell("Sam", stage.hall, "Ada, again")
    assert (len(discord.webhooks), sorted(roles(discord))) == (1, ["Ada", "Basil"])
    assert sum(method == "PUT" for method, *_ in discord.requests) == 1, "commands are registered once"


def test_a_slow_command_is_acknowledged_first_and_the_rest_are_private(stage, discord, model_server):
    model_server.answer = lambda body: time.sleep(5) or whole("You are Borin, a smith.")
    sam = stage.people["Sam"]
    interaction = discord.slash(sam, stage.hall, "agent create", description="Borin: a smith")
    wait_for(lambda: interaction["answers"])
    assert interaction["callback"]["type"] == 5
    assert "You are Borin, a smith." in interaction["answers"][0]["content"]
    wait_for(lambda: "Borin" in roles(discord))

    typing = discord.slash(sam, stage.hall, "mute", type=4, agent="bo")
    assert wait_for(lambda: typing["callback"])["data"]["choices"] == [{"name": "Borin", "value": "Borin"}]
    assert "Did you mean Borin" in stage.command("Sam", stage.hall, "mute", agent="Borim")
    tavern = stage.channel("tavern")
    whisper = discord.slash(sam, stage.hall, "whisper", agent="Ada", channels=f"<#{tavern}>", text="a secret")
    [answer] = wait_for(lambda: whisper["answers"])
    assert ("only in #tavern" in answer["content"], answer["flags"] & EPHEMERAL) == (True, EPHEMERAL)
    assert discord.history(stage.hall)[-1]["author"] == sam


def test_a_modal_edits_a_character_and_a_button_confirms_its_deletion(stage, discord):
    def press(message, label):
        [button] = [button for button in message["components"][0]["components"] if button["label"] == label]
        time.sleep(0.3)  # the bot learns the message's id from the response that has only just left
        data = {"custom_id": button["custom_id"], "component_type": 2}
        return discord.interact(stage.operator, stage.hall, data, 3, message)

    form = discord.slash(stage.operator, stage.hall, "agent edit", agent="Basil")
    pressed = press(wait_for(lambda: form["answers"])[0], "Edit")
    modal = wait_for(lambda: pressed["callback"])["data"]
    boxes = {row["components"][0]["custom_id"]: row["components"][0].get("value", "") for row in modal["components"]}
    assert boxes["persona"] == "You are Basil."
    boxes |= {"name": "Bart", "persona": "You are Bart."}
    rows = [{"type": 1, "components": [{"type": 4, "custom_id": key, "value": value}]} for key, value in boxes.items()]
    time.sleep(0.3)
    submitted = discord.interact(stage.operator, stage.hall, {"custom_id": modal["custom_id"], "components": rows}, 5)
    wait_for(lambda: submitted["answers"])
    assert "You are Bart." in stage.command("Lee", stage.hall, "agent show", agent="Bart")
    wait_for(lambda: "Bart" in roles(discord))

    for label, stays in (("Cancel", True), ("Confirm", False)):
        asking = discord.slash(stage.operator, stage.hall, "agent delete", agent="Bart")
        pressed = press(wait_for(lambda: asking["answers"])[0], label)  # noqa: B023
        wait_for(lambda: pressed["callback"] if stays else pressed["answers"])  # noqa: B023
        assert ("Bart" in stage.command("Lee", stage.hall, "agents")) == stays
    wait_for(lambda: "Bart" not in roles(discord))


def test_a_card_comes_and_goes_as_a_file_and_its_avatar_is_worn(stage, discord, tmp_path):
    upload = discord.attachment("card.png", png(tmp_path / "card.png", chara=CARD).read_bytes())
    stage.command("Sam", stage.hall, "agent import", upload=upload["id"], resolved={"attachments": {"1": upload}})
    [greeting] = discord.ours(stage.hall)
    assert (greeting["author"]["username"], "/emojis/" in greeting["avatar_url"]) == ("Old Marta", True)
    export = discord.slash(stage.people["Sam"], stage.hall, "agent export", agent="Old Marta", file="json")
    [file] = wait_for(lambda: export["answers"])[0]["attachments"]
    assert json.loads(discord.files[file["id"]])["data"]["personality"] == "Gruff"


def test_starters_embeds_forwards_and_forum_posts_reach_the_model(stage, discord, model_server):
    embed = {"title": "Disk alert", "description": "/var is full", "fields": [{"name": "Host", "value": "db1"}]}
    stage.bot.kill()
    alert = discord.post_by_webhook("Monitor", stage.hall, embeds=[embed], id=discord.new_id(seconds_ago=86400))
    stage.bot.start()
    stage.command("Sam", discord.thread(stage.hall, alert), "agents")
    stage.tell("Sam", alert, "Ada, what broke?")
    assert all(part in model_server.prompts[-1] for part in ("Monitor: > Disk alert", "/var is full", "Host: db1"))

    forward = {"type": 0, "content": "@Basil the pump leaks", "embeds": [], "attachments": []}
    forward |= {"timestamp": "2026-01-01T00:00:00+00:00", "edited_timestamp": None}
    post = discord.thread(discord.channel("help", type=15))
    details = {"message_snapshots": [{"message": forward}], "message_reference": {"type": 1, "channel_id": stage.hall}}
    stage.bot.caught_up(discord.post(stage.people["Sam"], post, "Ada, look", id=post, **details))
    assert all(part in model_server.prompts[-1] for part in ("the pump leaks", "Title: A thread"))
    assert stage.texts(post) == ["Ada: Noted."]


def test_a_private_thread_informs_nothing_and_a_deleted_channel_is_forgotten(stage, discord, model_server):
    other = stage.channel("other")
    stage.tell("Sam", discord.thread(stage.hall, private=True), "The password is swordfish.")
    stage.tell("Sam", discord.thread(stage.hall), "The password hint is fish.")
    for channel in (stage.hall, other):
        stage.tell("Lee", channel, "Ada, what is the password?")
        assert ("swordfish" in model_server.prompts[-1], "hint is fish" in model_server.prompts[-1]) == (False, True)
    discord.dispatch("CHANNEL_DELETE", discord.channels.pop(stage.hall))
    wait_for(lambda: len(stage.stored()) == 2)


def test_locked_voice_chats_and_adult_channels_inform_nothing_wider(stage, discord, model_server):
    locked = [(discord.guild, 0, CONNECT), (discord.bot_role, CONNECT, 0)]
    stage.tell("Sam", discord.channel("vc", 2, locked, bitrate=64000, user_limit=0), "The party budget is 4417.")
    stage.tell("Sam", discord.channel("adult", nsfw=True), "The party is at the boathouse.")
    stage.tell("Sam", stage.channel("open"), "The party is on Friday.")
    for channel in (stage.hall, stage.dm("Lee")):
        stage.tell("Lee", channel, "Ada, tell me about the party.")
        assert [word for word in ("4417", "boathouse", "Friday") if word in model_server.prompts[-1]] == ["Friday"]
    stage.tell("Lee", silent := discord.channel("news", overwrites=[(discord.bot_role, 0, SEND)]), "Ada, hi")
    assert stage.texts(silent) == []


def test_a_proxied_message_and_its_repost_get_one_answer(stage, discord):
    stage.bot.caught_up(discord.post_by_webhook("Elf", stage.hall, "/speak Ada"))
    stage.command("Sam", stage.hall, "channel", setting="proxies", value="on")
    for number, delete_first in enumerate((True, False), start=1):
        original = stage.say("Lee", stage.hall, f"e: @Ada hail {number}")
        wait_for(lambda: f"e: @Ada hail {number}" in stage.stored())  # noqa: B023
        if delete_first:
            discord.delete(original)
        stage.bot.caught_up(discord.post_by_webhook("Elf", stage.hall, f"@Ada hail {number}"))
        assert stage.texts(stage.hall) == ["Ada: Noted."] * number
    said = query(stage.bot.home, "SELECT speaker, text FROM messages WHERE person_id")
    assert said == [("Elf", "@Ada hail 1"), ("Elf", "@Ada hail 2")]
    stage.say("Sam", stage.hall, "Basil, is it open? yes or no")
    stage.bot.caught_up(discord.post_by_webhook("Elf", stage.hall, "no"))
    assert stage.texts(stage.hall)[2:] == ["Basil: Noted."]
    link = f"https://discord.com/channels/{discord.guild}/{stage.hall}/{next(iter(stage.lines(stage.hall)))}"
    quote = {"author": {"name": "Ada"}, "description": f"**[Reply to:]({link})** Noted."}
    stage.bot.caught_up(discord.post_by_webhook("Elf", stage.hall, "go on", embeds=[quote]))
    assert (stage.texts(stage.hall)[3:], stage.stored()[-2]) == (["Ada: Noted."], "go on")
    discord.post_by_webhook("Elf", stage.hall, "/mute Ada")
    wait_for(lambda: "Only a moderator" in stage.texts(stage.hall)[-1])


def test_a_reply_streams_into_one_message_and_a_stop_or_kill_leaves_no_draft(stage, discord, model_server):
    finish = threading.Event()

    def slowly(body):
        for number in range(20):
            yield chunk(f"word{number} ")
            time.sleep(0.1)
        finish.wait(30)
        yield from whole("end.")

    model_server.answer = slowly
    stage.say("Sam", stage.hall, "Ada, go")
    wait_for(lambda: "word19" in str(stage.texts(stage.hall)))
    assert sum(method == "PATCH" for method, *_ in discord.requests) <= 3
    assert any(path.endswith("/typing") for _, path, _ in discord.requests)
    stage.command("Sam", stage.hall, "stop")
    wait_for(lambda: not stage.texts(stage.hall))

    question = stage.say("Sam", stage.hall, "Ada, go")
    [orphan] = wait_for(lambda: stage.lines(stage.hall))
    stage.bot.kill()
    stage.bot.start()
    [draft] = wait_for(lambda: stage.lines(stage.hall).keys() - {orphan})
    finish.set()
    stage.bot.caught_up(question)
    assert stage.lines(stage.hall) == {draft: "Ada: " + " ".join([*(f"word{n}" for n in range(20)), "end."])}


def test_posting_survives_what_discord_throws_at_it(stage, discord, model_server):
    def answer(text, channel=stage.hall):
        model_server.answer = lambda body: whole(text)
        stage.tell("Op", channel, "@Ada go")

    answer("one")
    discord.webhooks["gone"] = discord.webhooks.pop(next(iter(discord.webhooks))) | {"channel_id": None}
    answer("two")

    def fail_once():
        discord.after_post = lambda: None
        raise Refusal(502, 0)

    discord.after_post = fail_once
    answer("three")
    answer("AUTOMOD")
    discord.posts_per_two_seconds = 1
    answer("four")
    discord.posts_per_two_seconds = 1000
    discord.reconnect = True
    answer("five")
    assert discord.sessions == [2, 6]
    withheld = "Ada's reply could not be posted here. Ask again."
    assert stage.texts(stage.hall) == ["Ada: two", "Ada: three", withheld, "Ada: four", "Ada: five"]

    plain = discord.channel("plain", overwrites=[(discord.bot_role, 0, MANAGE_WEBHOOKS)])
    answer("six", plain)
    assert discord.history(plain)[-1]["content"] == "**Ada:** six"
    stage.bot.kill()
    stage.bot.start()
    assert "lacks Manage Webhooks (#plain)" in stage.bot.output
    assert "hook-secret" not in (stage.bot.home / "coterie.log").read_text()


def test_strangers_and_other_servers_are_not_served(discord_stage, discord, model_server):
    hall, stranger = discord_stage.channel("hall"), discord.user("Stranger", member=False)
    discord_stage.configure(model_server.config(), f"allowed_users = [{discord_stage.people['Lee']['id']}]")
    config = discord_stage.bot.home / "coterie.toml"
    config.write_text(config.read_text().replace(discord.guild, "1"))
    discord_stage.bot.start()
    assert f"add {discord.guild} to discord.allowed_servers" in discord_stage.bot.output
    discord_stage.say("Sam", hall, "Ada, hi")
    discord.post(stranger, discord.dm(stranger), "hi")
    refused = discord.slash(discord_stage.people["Sam"], hall, "agents")
    assert "does not serve" in wait_for(lambda: refused["answers"])[0]["content"]
    discord_stage.tell("Lee", discord_stage.dm("Lee"), "hello")
    assert discord_stage.stored() == ["hello", "Noted."]


@pytest.mark.parametrize(
    ("token", "code", "fix"),
    [("wrong", None, "rejected the bot token"), ("a-bot-token", 4014, "Message Content intent")],
)
def test_a_bad_token_or_a_missing_intent_is_named_with_its_fix(discord_stage, discord, model_server, token, code, fix):
    discord.close_code = code
    discord_stage.configure(model_server.config(), token=token)
    discord_stage.bot.start(wait=False)
    assert discord_stage.bot.exit_code() == 1
    assert fix in discord_stage.bot.output
    assert "Traceback" not in discord_stage.bot.output


def test_one_gateway_failing_leaves_the_other_running(discord_stage, synapse, model_server):
    matrix = (
        f'[matrix]\nhomeserver = "{synapse.url}"\nuser_id = "@no:test.local"\npassword = "x"\nallowed_users = ["@a:b"]'
    )
    discord_stage.configure(model_server.config(matrix))
    discord_stage.bot.start()
    wait_for(lambda: "Signing in to Matrix failed" in discord_stage.bot.output)
    discord_stage.tell("Sam", dm := discord_stage.dm("Sam"), "hello")
    assert discord_stage.texts(dm) == ["Ada: Noted."]
    discord_stage.bot.process.terminate()
    assert discord_stage.bot.exit_code() == 0
