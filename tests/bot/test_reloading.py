"""Edits to the config while Coterie runs."""

import contextlib
import json
import subprocess
import tomllib
import urllib.request

import pytest

from benchmarks.synapse import free_port
from config.changes import NEED_RESTART
from config.editing import line_of, masked, unmasked, with_values
from config.errors import CoterieError
from engine.work.tasks import running
from tests.support.command_line import ROOT, command, coterie
from tests.support.dashboard import client_at
from tests.support.world import CONFIG, eventually, hold_a_turn

SECRETS = """[models.main]  # mine
api_key = "first-secret"
base_url = "https://sam:second-secret@example.org/v1"
# api_key = "third-secret"
[models.other]
api_key = "fourth-secret"
[mcp.files]
env = { TOKEN = "fifth-secret", OTHER = "{secret}" }
[mcp.other]
command = ["npx", "--api-key", "eighth-secret", "--token=ninth-secret"]
env.A = '''tenth-secret'''
# env = { B = "eleventh-secret" }
url = "https://sam:p@twelfth-secret@example.org/?auth=last-secret"
[endpoints.desk]
url = "https://example.org/?api_key=sixth-secret"
[endpoints.desk.headers]
Authorization = "Bearer seventh-secret"
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr("bot.reloading.LOOK_SECONDS", 0.02)


async def test_an_edit_by_hand_applies_and_a_bad_one_changes_nothing(world):
    path, reloader = world.home / "coterie.toml", world.app.reloader
    async with running(reloader.watch()):
        path.write_text(
            CONFIG.replace("a calm engineer", "a pirate").replace("commands_per_minute = 0", "commands_per_minute = 1")
        )
        await eventually(lambda: "pirate" in world.app.roster.everyone[0].persona)
        assert "too many commands" in str([await world.say("/roll") for _ in range(2)])
        path.write_text(CONFIG.replace("burst_seconds", "burst_secnds"))
        await eventually(lambda: reloader.fault)
        assert reloader.fault.startswith("coterie.toml, line 4: forum.burst_secnds: no such setting.")
        await world.say("Ada, hello")
        assert "a pirate" in world.model.prompts[-1]
        path.write_bytes(CONFIG.replace("UTC", "Asia/Tokyo").replace("\n", "\r\n").encode("utf-8-sig"))
        await eventually(lambda: not reloader.fault)
        assert (reloader.waiting, world.app.settings.timezone) == (["timezone"], "UTC")


async def test_a_reply_ends_on_its_old_model_and_the_next_uses_the_new_one(world, model_server):
    release = await hold_a_turn(world)
    served = (
        CONFIG.replace("main", "new").replace("scripted", "served").replace("http://127.0.0.1:9/v1", model_server.url)
    )
    await world.app.reloader.save(served)
    release.set()
    await world.settle()
    await world.say("Ada, again")
    assert world.platform.lines() == ["Ada: Nearly done.", "Ada: Noted."]


async def test_an_unknown_tool_is_refused_with_its_line(world):
    with pytest.raises(CoterieError, match=r"line 16: agents\.basil\.tools"):
        await world.app.reloader.save(CONFIG.replace("[agents.basil]", '[agents.basil]\ntools = ["dyce"]'))


async def test_a_secret_that_is_not_set_or_cannot_be_read_changes_nothing(world):
    with pytest.raises(CoterieError, match=r"models\.main\.api_key_env: that variable is not set"):
        await world.app.reloader.save(CONFIG + 'api_key_env = "NOT_SET_ANYWHERE"')
    (world.home / "secrets.env").mkdir()
    with pytest.raises(CoterieError, match=r"secrets\.env cannot be read"):
        await world.app.reloader.save(CONFIG + "# more")
    assert (world.home / "coterie.toml").read_text() == CONFIG


async def test_the_later_of_a_chat_edit_and_a_file_edit_holds(world):
    for line in ("/agent edit Ada persona You are a pirate.", "/agent edit Ada greeting Ahoy!"):
        await world.say(line, "Op")
    await world.app.reloader.save(CONFIG.replace("a calm engineer", "a nun"))
    assert ("a nun" in (ada := world.app.roster.everyone[0]).persona, ada.greeting) == (True, "Ahoy!")


@pytest.mark.parametrize(
    "config", ["agents = { ada = { x = 1 } }", "agents.ada.x = 1\nagents.ada.y = 2\nz = 3", "[broken"]
)
def test_a_table_is_added_rightly_or_not_at_all(config):
    with contextlib.suppress(CoterieError):
        after = tomllib.loads(with_values(config, ("agents", "new"), {"x": 2}))
        assert (after["agents"].pop("new"), after) == ({"x": 2}, tomllib.loads(config))


def test_secrets_are_hidden_and_come_back_to_their_own_tables():
    shown = masked(SECRETS)
    assert "-secret" not in shown + masked(SECRETS + "not TOML")
    assert unmasked(shown, SECRETS) == SECRETS
    first, other, rest = shown.partition("[models.other]")
    assert "fourth" in unmasked(other + rest + first, SECRETS).split("\n")[1]
    with pytest.raises(CoterieError, match="Line 6: leave a line with LEFT-OUT as it was"):
        unmasked(shown.replace("models.other", "models.third"), SECRETS)


def test_a_key_is_found_on_its_line_however_it_is_written():
    config = 'a.b = 1\n[t]\nlong = """\nx = 1\n"""\nx = { y = 2 }\n'
    assert [line_of(config, key) for key in ("a.b", "t.long", "t.x.y", "t.missing", "none")] == [1, 3, 6, 2, None]


def test_the_manual_names_what_needs_a_restart():
    page = (ROOT / "docs/dashboard.md").read_text("utf-8")
    assert [key for key in NEED_RESTART if key not in page and "weaviate" not in key and "dashboard" not in key] == []


async def test_web_serves_starts_a_gateway_that_is_added_and_gives_further_links(tmp_path, model_server):
    config, port = model_server.config(f"[dashboard]\nport = {free_port()}"), free_port()
    (tmp_path / "coterie.toml").write_text(config)
    with subprocess.Popen(command(tmp_path, "web"), stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            assert "It works once" in process.stdout.readline()
            async with client_at(process.stdout.readline().strip()) as client:
                key = "k" * 20
                (tmp_path / "coterie.toml").write_text(f'{config}\n[api]\nport = {port}\n[api.keys.me]\nkey = "{key}"')
                asked = urllib.request.Request(
                    f"http://127.0.0.1:{port}/v1/models", headers={"Authorization": f"Bearer {key}"}
                )

                def models():
                    try:
                        return json.load(urllib.request.urlopen(asked))["data"]
                    except OSError:
                        return None

                await eventually(models)
                (tmp_path / "coterie.toml").write_text(f"{config}\n[broken")
                assert "/login?token=" in coterie(tmp_path, "web").stdout
                (tmp_path / "coterie.toml").write_text(config)
                coterie(tmp_path, "web", "--revoke")
                assert (await client.get("/"))[0] == 401
        finally:
            process.terminate()
    assert process.returncode == 0
