"""Keys, accounts and the life of rooms, on a real Synapse. Names such as C7 are those of known failures."""

import base64
import json
import time

import nio
from Crypto.Signature import eddsa

from benchmarks.synapse import run_synapse, wait_for
from tests.support.command_line import Server, query


def start(stage, model_server, extra=""):
    stage.configure(model_server.config(), extra)
    stage.bot.start()


def test_the_device_is_cross_signed_as_others_see_it(matrix_stage, model_server):
    start(matrix_stage, model_server)
    me = matrix_stage.bot.id
    keys = matrix_stage.people["Sam"].call("POST", "keys/query", {"device_keys": {me: []}})

    def signed_by(thing, signer):
        [(name, public)] = signer["keys"].items()
        bare = {key: value for key, value in thing.items() if key not in ("signatures", "unsigned")}
        verifier = eddsa.new(eddsa.import_public_key(base64.b64decode(public + "=")), "rfc8032")
        verifier.verify(
            nio.Api.to_canonical_json(bare).encode(), base64.b64decode(thing["signatures"][me][name] + "==")
        )
        return True

    [device] = keys["device_keys"][me].values()
    assert signed_by(device, keys["self_signing_keys"][me])
    assert signed_by(keys["self_signing_keys"][me], keys["master_keys"][me])


def test_a_message_waits_for_its_key_and_a_key_that_never_comes_is_reported(encrypted_stage, model_server):
    stage, home = encrypted_stage, encrypted_stage.bot.home
    start(stage, model_server)
    dm, sam = stage.dm("Sam"), stage.clients["Sam"]

    def send_without_key(text):
        sam.olm.create_outbound_group_session(dm)
        session = sam.olm.outbound_group_sessions[dm]
        key = session.session_key
        session.shared = True
        stage.say("Sam", dm, text)
        wait_for(lambda: session.id in str(query(home, "SELECT value FROM gateway_state")))
        return session, key

    stage.tell("Sam", dm, "first")
    session, key = send_without_key("early")
    stage.delete("Sam", dm, stage.say("Sam", dm, "regretted before its key came"))
    stage.bot.kill()
    stage.bot.start()
    assert stage.texts(dm) == ["Ada: Noted."]
    content = {"algorithm": "m.megolm.v1.aes-sha2", "room_id": dm, "session_id": session.id, "session_key": key}
    [device] = sam.device_store.active_user_devices(stage.bot.id)
    sealed = sam.olm._olm_encrypt(sam.olm.session_store.get(device.curve25519), device, "m.room_key", content)
    stage.run(sam.to_device(nio.ToDeviceMessage("m.room.encrypted", stage.bot.id, device.id, sealed)))
    wait_for(lambda: len(stage.texts(dm)) == 2)
    assert stage.stored() == ["first", "Noted.", "early", "Noted."]

    send_without_key("never")
    stage.bot.kill()
    [(name, state)] = query(home, "SELECT key, value FROM gateway_state")
    state = json.loads(state)
    state["held"][0]["since"] -= 60
    query(home, "UPDATE gateway_state SET value = ? WHERE key = ?", json.dumps(state), name)
    stage.bot.start()
    wait_for(lambda: "came without its encryption key" in stage.texts(dm)[-1])


def test_a_two_person_room_keeps_its_agent_and_settings_and_a_dm_needs_no_mention(matrix_stage, model_server):
    stage = matrix_stage
    start(stage, model_server)
    dm, room = stage.dm("Sam"), stage.channel("Basil's room", staff=True)
    stage.command("Sam", room, "dismiss", agent="Ada")
    stage.tell("Sam", room, "hello")
    stage.command("Sam", room, "channel", setting="mode", value="round-robin")
    stage.tell("Sam", room, "hello")
    stage.tell("Sam", dm, "hello")
    assert [text for text in stage.texts(room) if "Noted" in text] == ["Basil: Noted."]
    assert stage.texts(dm) == ["Ada: Noted."]


def test_an_agent_with_its_own_account_speaks_and_is_mentioned_as_itself(encrypted_stage, synapse, model_server):
    stage, basil = encrypted_stage, synapse.user("The Cook")
    start(stage, model_server, f'[matrix.accounts.basil]\nuser_id = "{basil.id}"\npassword = "{basil.password}"')
    hall, dm = stage.channel("hall"), stage.dm("Sam")
    stage.tell("Sam", hall, "@Basil @Ada hello")
    pill = {"msgtype": "m.text", "body": "The Cook: more?", "m.mentions": {"user_ids": [basil.id]}}
    stage.sync("Lee")
    stage.bot.caught_up(stage.send("Lee", hall, pill))
    said = [(event.sender, event.body) for event in stage.events(hall)]
    assert said == [(basil.id, "Noted."), (stage.bot.id, "Ada: Noted."), (basil.id, "Noted.")]
    stage.command("Sam", hall, "edit", agent="Basil", text="Soup.")
    assert "Soup." in stage.texts(hall)
    stage.command("Sam", hall, "undo")
    assert "Soup." not in stage.texts(hall)
    stage.tell("Sam", dm, "@Basil hello")
    assert stage.texts(dm) == ["Basil: Noted."]


def test_a_personal_answer_goes_to_a_new_encrypted_dm(encrypted_stage, model_server):
    stage = encrypted_stage
    start(stage, model_server)
    assert stage.command("Sam", stage.channel("hall"), "usage") == "The answer is in your DMs."
    [dm] = stage.clients["Sam"].invited_rooms
    stage.people["Sam"].join(dm)
    assert stage.texts(dm) == ["No paid model is in use, so no token cap applies."]
    direct = stage.bot.account.call("GET", f"user/{stage.bot.id}/account_data/m.direct")
    assert direct == {stage.people["Sam"].id: [dm]}


def test_memory_follows_an_upgrade_but_not_a_false_claim_and_a_kick_silences_a_room(matrix_stage, model_server):
    stage, sam, lee = matrix_stage, matrix_stage.people["Sam"], matrix_stage.people["Lee"]
    start(stage, model_server)
    old = stage.channel("staff", staff=True)
    secret = stage.tell("Sam", old, "The password is swordfish.")
    regret = stage.tell("Sam", old, "regretted")

    def knows(user, room):
        stage.bot.caught_up(user.say(room, "Ada, what is the password?"))
        return "swordfish" in model_server.prompts[-1]

    claim = {"predecessor": {"room_id": old, "event_id": secret}}
    false = stage.bot.room_with(lee, name="mine", creation_content=claim)
    assert not knows(lee, false)
    new = sam.call("POST", f"rooms/{old}/upgrade", {"new_version": "12"})["replacement_room"]
    sam.invite(new, stage.bot)
    wait_for(lambda: sam.membership(new, stage.bot) == "join")
    assert knows(sam, new)
    assert query(stage.bot.home, "SELECT platform_id FROM threads WHERE id = 1") == [(new,)]
    stage.delete("Sam", old, regret)
    wait_for(lambda: "regretted" not in stage.stored())
    dm = stage.dm("Sam")
    assert knows(sam, dm)
    sam.call("POST", f"rooms/{new}/kick", {"user_id": stage.bot.id})
    time.sleep(0.5)
    assert not knows(sam, dm)


def test_a_redacted_edit_is_undone_and_a_videos_caption_is_heard(encrypted_stage, model_server):
    stage = encrypted_stage
    start(stage, model_server)
    hall = stage.channel("hall")
    message = stage.tell("Sam", hall, "call")
    edits = [stage.edit("Sam", hall, message, text) for text in ("call me", "call me on 555-0199")]
    for shown in ("call me on 555-0199", "call me", "call"):
        wait_for(lambda: stage.stored() == [shown])  # noqa: B023
        if edits:
            stage.delete("Sam", hall, edits.pop())
    video = {"msgtype": "m.video", "body": "Ada, watch this", "filename": "a.mp4", "url": "mxc://test.local/a"}
    stage.bot.caught_up(stage.send("Sam", hall, video))
    outcome, reply = stage.texts(hall)
    assert (outcome.startswith("a.mp4 was not read"), reply) == (True, "Ada: Noted.")


def test_on_synapses_default_rate_limits_every_reply_arrives_once(tmp_path, model_server):
    (tmp_path / "synapse").mkdir()
    with run_synapse(tmp_path / "synapse", rate_limits=True) as synapse:
        bot, sam = Server(tmp_path, synapse.user("Coterie")), synapse.user("Sam")
        bot.configure(model_server.config(), [sam])
        bot.start()
        try:
            room = bot.room_with(sam, name="Busy")
            for _ in range(6):  # twelve replies, and the bucket holds ten
                bot.caught_up(sam.say(room, "@all hello"))
            assert [event["content"]["body"] for event in sam.heard(room, bot)] == ["Ada: Noted.", "Basil: Noted."] * 6
            assert "M_LIMIT_EXCEEDED" in bot.output
        finally:
            bot.kill()
