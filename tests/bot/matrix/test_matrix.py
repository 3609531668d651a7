"""`coterie run` against a real Synapse."""

import asyncio
import threading
import time

import nio
import pytest

from benchmarks.synapse import free_port, wait_for
from bot.matrix.account import signed_in
from bot.matrix.gateway import MatrixGateway
from bot.matrix.media import download
from bot.matrix.sync import Sync
from config.errors import CoterieError
from config.schema import MatrixSettings
from engine.chat.gateway import TemporaryDownloadError, Unreachable
from tests.support.command_line import SMALL_MODEL, Server, coterie, query
from tests.support.model_server import whole


@pytest.fixture
def sam(synapse):
    return synapse.user("Sam")


@pytest.fixture
def lee(synapse):
    return synapse.user("Lee")


@pytest.fixture
def running(bot, model_server, sam, lee):
    bot.configure(model_server.config("transcript_tokens = 100"), [sam, lee])
    bot.start()
    return bot


def bodies(events):
    return [event["content"]["body"] for event in events]


def test_a_fact_is_recalled_after_200_messages_and_a_kill(bot, sam, lee):
    local = f'[models.main]\nbackend = "llama.cpp"\nmodel = "{SMALL_MODEL}"\nreply_tokens = 40\ntemperature = 0'
    local += "\n[reflection]\nbackground = false"
    bot.configure(f'[agents.ada]\nmodel = "main"\npersona = "You are Ada."\n{local}', [sam, lee])
    bot.start()
    room = bot.room_with(sam, lee, name="Workshop")
    bot.caught_up(sam.say(room, "Ada, the code for my bike lock is 4417."))
    things = ["rain", "lunch", "the train", "my sister", "football", "a film", "the garden", "work"]
    for number in range(200):
        last = lee.say(room, f"I have been thinking about {things[number % 8]} again, for the {number}th time.")
        if number == 120:
            bot.kill()  # in mid-flow, and the rest are sent while it is down
    bot.start()
    bot.caught_up(last)
    question = sam.say(room, "Ada, how do I unlock my bicycle?")
    bot.caught_up(question)

    in_prompt = query(
        bot.home,
        """SELECT role, text FROM sources JOIN memories ON id = source_id
           WHERE memory_id = (SELECT max(id) FROM memories)""",
    )
    assert ("recalled", "Ada, the code for my bike lock is 4417.") in in_prompt
    _, answer = sam.heard(room, bot)
    assert answer["content"]["m.relates_to"]["m.in_reply_to"]["event_id"] == question
    assert answer["content"]["body"].startswith("Ada: ")
    assert query(bot.home, "SELECT count(*) FROM messages") == [(204,)]


def test_a_dm_reaches_no_prompt_of_a_shared_room(running, model_server, sam, lee):
    dm = running.room_with(sam, is_direct=True)
    shared = running.room_with(sam, lee, name="Shared")
    small = running.room_with(sam, name="Only Sam so far")
    running.caught_up(sam.say(dm, "My birthday is on the ninth of Smarch."))
    running.caught_up(lee.say(shared, "The party is at the boathouse."))
    assert bodies(sam.heard(dm, running)) == ["Ada: Noted."]

    for room in (shared, small):
        running.caught_up(sam.say(room, "Ada, when is my birthday?"))
        assert "Smarch" not in model_server.prompts[-1]
    running.caught_up(sam.say(dm, "Where is the party?"))
    assert "boathouse" in model_server.prompts[-1]

    # Nor does the DM's past follow it when it becomes a group, even if that happens during downtime.
    running.kill()
    sam.say(dm, "My birthday wish is a theremin.")
    sam.invite(dm, lee)
    lee.join(dm)
    for number in range(60):
        lee.say(dm, f"filler {number}")
    running.start()
    running.caught_up(lee.say(dm, "Ada, when is Sam's birthday, and what is the wish?"))
    shared = "\n".join(prompt for prompt in model_server.prompts if "private chat" not in prompt)
    assert "Lee: filler 59" in shared
    assert "Smarch" not in shared
    assert "theremin" not in shared


def test_agents_answer_when_addressed_under_their_own_names(running, model_server, sam, lee):
    room = running.room_with(sam, lee, name="Kitchen")
    sam.say(room, "Just talking about basil and tomatoes.")
    sam.say(room, "Ada, another bot wrote this", msgtype="m.notice")
    model_server.answer = lambda body: whole("**Soup** <b>now</b>")
    first = sam.say(room, "@basil what is for dinner?")
    running.caught_up(first)
    [answer] = sam.heard(room, running)
    assert answer["content"]["body"] == "Basil: **Soup** <b>now</b>"
    assert answer["content"]["formatted_body"].endswith("<strong>Soup</strong> &lt;b&gt;now&lt;/b&gt;")
    assert answer["content"]["com.beeper.per_message_profile"]["displayname"] == "Basil"

    edit = {"rel_type": "m.replace", "event_id": first}
    sam.say(room, "* @basil lunch?", **{"m.relates_to": edit, "m.new_content": {"msgtype": "m.text", "body": "lunch?"}})
    reply = {"m.relates_to": {"m.in_reply_to": {"event_id": answer["event_id"]}}}
    running.caught_up(lee.say(room, f"> <{running.id}> @Ada quoted\n\nWhich soup?", **reply))
    running.caught_up(lee.say(room, "Coterie: anyone?", **{"m.mentions": {"user_ids": [running.id]}}))
    running.caught_up(lee.say(room, "Coterie: Ada, you?", **{"m.mentions": {"user_ids": [running.id]}}))
    speakers = [body.partition(":")[0] for body in bodies(sam.heard(room, running))]
    assert speakers == ["Basil", "Basil", "Basil", "Ada"]


def test_strangers_are_not_served(running, synapse, model_server, sam):
    stranger = synapse.user("Stranger")
    theirs = stranger.create_room(running)
    wait_for(lambda: stranger.membership(theirs, running) == "leave")
    room = running.room_with(sam, stranger, name="Mixed")
    stranger.say(room, "Ada, hello")
    running.caught_up(sam.say(room, "hm"))
    assert query(running.home, "SELECT text FROM messages") == [("hm",)]
    assert not model_server.requests


def test_it_types_while_writing_and_a_kill_then_gives_one_reply(running, model_server, sam):
    room = running.room_with(sam, is_direct=True)
    release = threading.Event()
    model_server.answer = lambda body: release.wait(60) and whole("Here.")
    question = sam.say(room, "Are you there?")

    def typing():
        events = sam.call("GET", "sync")["rooms"]["join"][room]["ephemeral"]["events"]
        return any(running.id in event["content"].get("user_ids", ()) for event in events)

    wait_for(lambda: model_server.requests and typing())
    running.kill()
    release.set()
    running.start()
    running.caught_up(question)
    assert bodies(sam.heard(room, running)) == ["Ada: Here."]
    assert len(running.account.call("GET", "devices")["devices"]) == 2, "registration's, and one login"

    running.process.terminate()
    assert running.exit_code() == 0
    assert "Traceback" not in running.output


def test_the_first_message_of_a_dm_is_answered_though_it_precedes_the_join(running, sam):
    running.kill()
    room = sam.create_room(running, is_direct=True)
    hello = sam.say(room, "Hello?")
    running.start()
    running.caught_up(hello)
    assert bodies(sam.heard(room, running)) == ["Ada: Noted."]


async def test_an_encrypted_dm_is_answered_encrypted_also_after_a_restart(running, sam, tmp_path_factory):
    client = nio.AsyncClient(sam.synapse.url, sam.id, store_path=str(tmp_path_factory.mktemp("keys")))
    client.restore_login(sam.id, sam.device, sam.token)
    heard = []
    client.add_event_callback(lambda room, event: heard.append(event), nio.RoomMessageText)
    encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
    room = running.room_with(sam, is_direct=True, initial_state=[encryption])
    try:
        for count in (1, 2):
            await client.sync(0, full_state=True)
            if client.should_upload_keys:
                await client.keys_upload()
            content = {"msgtype": "m.text", "body": "Psst."}
            await client.room_send(room, "m.room.message", content, ignore_unverified_devices=True)
            async with asyncio.timeout(60):
                while len(answers := [event for event in heard if event.sender == running.id]) < count:
                    await client.sync(1000)
            assert (answers[-1].body, answers[-1].decrypted) == ("Ada: Noted.", True)
            running.kill()
            running.start()
    finally:
        await client.close()
    assert sam.heard(room, running) == [], "nothing went out in the clear"


def test_a_wrong_password_is_named_and_not_echoed(bot, model_server, sam):
    bot.account.password = "hunter2-wrong"
    bot.configure(model_server.config(), [sam])
    done = coterie(bot.home, "run")
    assert done.returncode == 1
    assert "matrix.password" in done.stderr
    assert "hunter2" not in done.stderr + (bot.home / "coterie.log").read_text()


def test_a_revoked_login_stops_with_the_fix_and_the_next_start_signs_in(running):
    running.account.call("POST", "logout/all", {})
    running.account.token = running.account.call(
        "POST",
        "login",
        {"type": "m.login.password", "user": running.id, "password": running.account.password},
    )["access_token"]
    running.account.create_room()  # ends the long poll
    assert running.exit_code() == 1
    assert "no longer accepts" in running.output
    running.start()


def test_naming_a_dm_does_not_end_it(running, model_server, sam):
    room = running.room_with(sam)
    running.caught_up(sam.say(room, "My locker is 4417."))
    sam.call("PUT", f"rooms/{room}/state/m.room.name", {"name": "Notes"})
    running.caught_up(sam.say(room, "Which locker?"))
    assert ["4417" in prompt for prompt in model_server.prompts] == [True, True]


async def test_a_sync_that_fails_half_way_does_not_refile_a_dm_as_group_talk(world, synapse, sam, lee, monkeypatch):
    account = synapse.user("Coterie")
    settings = MatrixSettings(
        homeserver=synapse.url, user_id=account.id, access_token=account.token, allowed_users=[sam.id, lee.id]
    )

    async def fail(*arguments):
        raise Unreachable("gone")

    async with signed_in(synapse.url, settings, world.home, "matrix") as (client, _):
        gateway = MatrixGateway(client, {}, world.app.db, settings)
        sync = Sync(client, gateway, settings, world.app)
        world.app.gateways["matrix"] = gateway
        room = sam.create_room(account, is_direct=True)
        account.join(room)
        await sync.step()
        sam.say(room, "A secret.")
        sam.invite(room, lee)
        with monkeypatch.context() as patch:
            patch.setattr("bot.matrix.sync.save_state", fail)
            with pytest.raises(Unreachable):
                await sync.step()
        await sync.step()
    stored = await world.app.db.all("SELECT private FROM messages JOIN threads ON threads.id = thread_id")
    assert [row[0] for row in stored] == [1]


def test_two_installations_in_one_room_do_not_loop(running, synapse, model_server, sam, tmp_path_factory):
    other = Server(tmp_path_factory.mktemp("other"), synapse.user("Other"))
    running.kill()
    for server, peer in ((running, other), (other, running)):
        server.configure(model_server.config(), [sam, peer])
        server.start()
    try:
        model_server.answer = lambda body: whole("@Ada and you?")
        room = running.room_with(sam, name="Loop")
        sam.invite(room, other)
        wait_for(lambda: sam.membership(room, other) == "join")
        sam.say(room, "Ada, hello")
        count = -1
        while count < (count := len(model_server.requests)) or count < 2:
            assert count <= 16
            time.sleep(2)
        assert max(len(sam.heard(room, server)) for server in (running, other)) <= 4
    finally:
        other.kill()


async def test_a_download_tells_an_outage_from_a_file_that_is_gone(synapse, sam):
    for port, kind in ((synapse.http.base_url.port, CoterieError), (free_port(), TemporaryDownloadError)):
        client = nio.AsyncClient(f"http://127.0.0.1:{port}", sam.id)
        client.access_token = sam.token
        with pytest.raises(CoterieError) as raised:
            await download(client, '["mxc://test.local/gone", null]', 1000)
        await client.close()
        assert raised.type is kind
