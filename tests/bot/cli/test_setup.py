"""`coterie init`, `coterie doctor` and the examples."""

import os
from dataclasses import fields

import pytest

from benchmarks.synapse import free_port
from bot.cli.setup import model
from bot.cli.setup.prompter import Prompter
from bot.cli.setup.writing import Flags, initialise
from config.editing import with_table
from config.errors import CoterieError
from config.loader import load_settings, parse_settings
from config.secrets import read_secrets
from config.shipped import examples, starter_config
from tests.support.command_line import coterie
from tests.support.discord.state import TOKEN
from tests.support.model_server import capable


@pytest.fixture(autouse=True)
def only_our_servers(monkeypatch, model_server):
    monkeypatch.setattr(
        model, "SERVERS", {"LM Studio": f"http://127.0.0.1:{free_port()}/v1", "Ollama": model_server.url}
    )
    monkeypatch.setattr(os, "environ", dict(os.environ))


def flags(**given):
    return Flags(**{field.name: () if field.name == "discord_server" else None for field in fields(Flags)} | given)


@pytest.mark.parametrize("name", ["assistant", "helpdesk", "party", "tutor"])
async def test_an_example_loads_and_takes_the_model_that_is_found(tmp_path, model_server, name):
    assert parse_settings(examples()[name], tmp_path).models["main"].is_local
    await initialise(tmp_path, flags(example=name), Prompter(False), "Sam")
    assert load_settings(tmp_path).models["main"].base_url == [model_server.url]
    with pytest.raises(CoterieError, match="--force"):
        await initialise(tmp_path, flags(example=name), Prompter(False), "Sam")


@pytest.mark.parametrize(("memory", "chosen"), [(16e9, "SmolLM3-3B"), (2e9, "360M")])
async def test_with_no_server_a_local_model_fits_the_machine(tmp_path, monkeypatch, memory, chosen):
    monkeypatch.setattr(model, "SERVERS", {})
    monkeypatch.setattr("engine.models.budget._ram", lambda: memory)
    await initialise(tmp_path, flags(), Prompter(False), "Sam")
    assert chosen in load_settings(tmp_path).models["main"].model


@pytest.mark.parametrize(
    ("spoken", "backend"),
    [
        (None, "default"),
        ("en-GB", "default"),
        (" Just English. ", "default"),
        ("en,de", "multilingual"),
        ("English and French", "multilingual"),
        ("中文", "multilingual"),
    ],
)
async def test_the_embedder_follows_the_languages_that_people_speak(tmp_path, spoken, backend):
    await initialise(tmp_path, flags(languages=spoken), Prompter(False), "Sam")
    assert load_settings(tmp_path).embedder.backend == backend


async def test_typed_secrets_are_checked_at_once_and_kept_out_of_the_config(
    tmp_path, monkeypatch, discord, synapse, capsys
):
    monkeypatch.setattr("discord.http.Route.BASE", f"{discord.url}/api/v10")
    monkeypatch.setattr("click.confirm", lambda *_, **__: True)
    account = synapse.user("Coterie")

    async def typing(token, password):
        answers = iter([1, 1, "English", token, account.id, "@sam:test.local", synapse.url, password])
        monkeypatch.setattr("click.prompt", lambda *_, **__: next(answers))
        await initialise(tmp_path, flags(), Prompter(True), "Sam")

    for token, password, cause in (("wombat", "", "rejected the bot token"), (TOKEN, "wombat", "matrix.password")):
        with pytest.raises(CoterieError, match=cause):
            await typing(token, password)
    assert not list(tmp_path.glob("*.*"))
    discord.application_flags = 0
    await typing(TOKEN, account.password)
    settings, told = load_settings(tmp_path), capsys.readouterr().err
    assert (settings.discord.allowed_servers, settings.api.keys["me"].name) == ([int(discord.guild)], "Sam")
    assert "Message Content" in told
    assert len(secrets := read_secrets(tmp_path).values()) == 3
    assert not any(secret in told + (tmp_path / "coterie.toml").read_text() for secret in secrets)
    assert (tmp_path / "secrets.env").stat().st_mode & 0o777 == 0o600


async def chosen(server, name, monkeypatch):
    monkeypatch.setenv("MY_KEY", "quokka-key")
    return (await model.choose_model(Prompter(False), server.url, name, "MY_KEY", local=False))["model"]


async def test_a_key_is_tried_in_anthropics_headers_and_its_aliases_are_taken(model_server, monkeypatch):
    def anthropic(headers):
        is_right = headers["x-api-key"] == "quokka-key" and headers["anthropic-version"]
        return None if is_right else (401, "Invalid bearer token")

    model_server.check = anthropic
    model_server.pages = {"/v1/models": {"data": [{"id": "big-4-20260101"}]}, "/v1/models/big-4": {"id": "big-4-2026"}}
    assert await chosen(model_server, "big-4", monkeypatch) == "big-4"
    with pytest.raises(CoterieError, match="no model big-5"):
        await chosen(model_server, "big-5", monkeypatch)
    model_server.check = lambda headers: (400, "API key not valid. Please pass a valid API key.")
    with pytest.raises(CoterieError, match="rejected the key"):
        await chosen(model_server, "big-4", monkeypatch)


@pytest.mark.parametrize(
    ("listed", "typed"),
    [("models/gemini-2.5-flash", "gemini-2.5-flash"), ("koboldcpp/tiny", "tiny"), ("acme/big", "acme/big:nitro")],
)
async def test_a_model_is_found_under_the_name_that_its_host_documents(model_server, monkeypatch, listed, typed):
    model_server.pages["/v1/models"] = {"data": [{"id": listed}]}
    assert await chosen(model_server, typed, monkeypatch) == typed


def test_from_flags_to_a_clean_bill_and_each_fault_with_its_fix(tmp_path, model_server):
    tmp_path.chmod(0o755)
    assert "coterie init" in coterie(tmp_path, "doctor").stderr
    arguments = "init", "--base-url", model_server.url, "--api-key-env", "MY_KEY"
    assert "Did you mean scripted" in coterie(tmp_path, *arguments, "--model", "script", MY_KEY="quokka-key").stderr
    assert coterie(tmp_path, *arguments, MY_KEY="quokka-key").returncode == 0
    assert tmp_path.stat().st_mode & 0o777 == 0o700
    (tmp_path / "secrets.env").write_text("export MY_KEY='quokka-key'\r\n")
    model_server.answer = capable
    done = coterie(tmp_path, "doctor")
    assert (done.returncode, model_server.keys) == (0, ["Bearer quokka-key"] * 3), done.stdout
    assert {line.split()[1] for line in done.stdout.splitlines()} == {
        f"{part}:" for part in ("config", "models", "index", "gateways", "permissions", "sandbox", "disk")
    }
    model_server.answer = lambda body: (401, "quokka-key is no key")
    with (tmp_path / "coterie.toml").open("a") as config:
        config.write('[memory]\nweaviate_api_key_env = "UNSET"\n')
    done = coterie(tmp_path, "doctor")
    assert done.returncode == 1
    assert "FAULT models: The model server rejected the key. Check models.main.api_key" in done.stdout
    assert "add it to secrets.env" in done.stdout
    assert "quokka" not in done.stdout + done.stderr + (tmp_path / "coterie.log").read_text()


def test_the_chosen_model_stands_above_the_examples_that_are_commented_out():
    text = with_table(
        starter_config(), ("models", "main"), {"backend": "openai", "base_url": "http://x", "model": None}
    )
    assert '[models.main]\nbackend = "openai"\nbase_url = "http://x"\n\n# For Ollama' in text
    assert text.endswith(starter_config().partition("# For Ollama")[2])
