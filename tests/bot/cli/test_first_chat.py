"""A home's first config: the offer of a served model, and the model that fits the machine."""

import os
import pty
import subprocess
import sys

import pytest

from benchmarks.synapse import free_port
from bot.cli.setup import first_config, model
from bot.cli.setup.ahead import wanted_models
from bot.cli.setup.offer import served_here
from bot.cli.setup.prompter import Prompter
from bot.cli.setup.recommending import fitting
from config.loader import load_settings, parse_settings
from config.shipped import starter_config
from tests.support.command_line import ROOT, command

GB = 10**9


@pytest.fixture
def variables(model_server):
    model_server.pages["/v1/models"] = {"data": [{"id": "nomic-embed-text"}, {"id": "scripted"}]}
    return os.environ | {"COTERIE_MODEL_SERVERS": f"http://127.0.0.1:{free_port()}/v1,{model_server.url}"}


def at_a_terminal(arguments, typed, variables):
    ours, theirs = pty.openpty()
    try:
        os.write(ours, typed)
        done = subprocess.run(arguments, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE, env=variables, cwd=ROOT)
        return done.stdout.decode(), os.read(ours, 10_000).decode()
    finally:
        os.close(ours)
        os.close(theirs)


OFFER = [sys.executable, "-c", "from bot.cli.setup.offer import *; print(offer_served_model(), input())"]


def test_a_first_chat_at_a_terminal_takes_the_served_model(tmp_path, model_server, variables):
    out, shown = at_a_terminal(command(tmp_path, "chat"), b"\n\x04", variables)
    assert f"1. scripted on {model_server.url}" in shown
    assert (load_settings(tmp_path).models["main"].base_url, out) == ([model_server.url], "")


def test_the_offer_asks_again_after_nonsense_and_can_be_declined(variables):
    out, shown = at_a_terminal(OFFER, b"7\nyes\n2\nHello\n", variables)
    assert (out, shown.count("Number [1]")) == ("None Hello\n", 3)


def test_piped_input_is_left_for_the_chat(variables):
    done = subprocess.run(OFFER, input="1\n", capture_output=True, text=True, env=variables, cwd=ROOT)
    assert done.stdout == "None 1\n"
    assert "already has scripted" in done.stderr


@pytest.mark.parametrize("page", [{"data": None}, {"data": [{"id": "\x1b[2J"}]}, {"hello": 1}, {"data": [3]}])
def test_another_program_on_the_port_offers_nothing(model_server, page):
    model_server.pages["/v1/models"] = page
    assert served_here({"Ollama": model_server.url}) == []


@pytest.mark.parametrize(
    ("memory", "gpu", "sizes"),
    [(2, 0, ["360M"]), (100, 0, ["3B"]), (25, 8, ["8B", "3B"]), (25, 24, ["14B", "8B", "3B"]), (6, 24, ["3B"])],
)
def test_a_larger_model_is_recommended_only_with_a_gpu_and_the_memory_for_it(memory, gpu, sizes):
    assert [one.name.split("-")[1] for one in fitting(memory * GB, gpu * GB)] == sizes


@pytest.mark.parametrize(
    ("memory", "gpu", "written", "said"),
    [(16, 0, "SmolLM3-3B", "Wrote"), (2, 0, "360M", "too little"), (16, 8, "SmolLM3-3B", "can run Qwen/Qwen3-8B")],
)
def test_a_first_config_steps_down_by_itself_and_only_suggests_stepping_up(
    tmp_path, monkeypatch, memory, gpu, written, said
):
    monkeypatch.setattr(first_config, "memory_for_models", lambda: memory * GB)
    monkeypatch.setattr(first_config, "usable_gpu_bytes", lambda: gpu * GB)
    told = []
    first_config.write_first_config(tmp_path, None, told.append)
    assert written in load_settings(tmp_path).models["main"].model
    assert said in told[-1]
    assert first_config.is_first_config(text := (tmp_path / "coterie.toml").read_text())
    assert not first_config.is_first_config(text.replace("Ada", "Ida"))


async def test_init_offers_the_largest_model_that_fits_the_gpu_but_takes_it_only_at_a_keyboard(monkeypatch):
    monkeypatch.setattr(model, "memory_for_models", lambda: 16 * GB)
    monkeypatch.setattr(model, "usable_gpu_bytes", lambda: 8 * GB)
    monkeypatch.setattr("click.prompt", lambda *arguments, default, **options: default)
    for is_interactive, chosen in ((True, "Qwen/Qwen3-8B-GGUF"), (False, "HuggingFaceTB/SmolLM3-3B")):
        assert (await model.choose_model(Prompter(is_interactive), None, None, None, local=True))["model"] == chosen


def test_only_the_models_that_agents_use_are_fetched_ahead(tmp_path):
    settings = parse_settings(f'{starter_config()}\n[models.spare]\nbackend = "llama.cpp"\nmodel = "a/b"', tmp_path)
    assert wanted_models(settings, "chat") == [settings.models["main"]]
    assert wanted_models(settings, "run") == []  # it has no gateway, and will say so
