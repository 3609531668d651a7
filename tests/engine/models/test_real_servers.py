"""The remote back end against real servers, where they are installed."""

import json
import shutil
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.servers import OLLAMA_MODEL, serve_llama, serve_ollama
from config.models import LoraSettings, ModelSettings
from config.shipped import gbnf
from engine.models.grammar import Grammar
from engine.models.llama.finder import Finder
from engine.models.remote.backend import RemoteModel
from engine.work.progress import ignore_progress
from engine.work.worker import Call
from tests.support.command_line import SMALL_MODEL
from tests.support.local import answer, request, write_lora

FRANCE = request("What is the capital of France?")
SCHEMA = {
    "type": "object",
    "properties": {"big": {"type": "boolean"}},
    "required": ["big"],
    "additionalProperties": False,
}


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


@pytest.fixture
def files(tmp_path):
    finder = Finder({"backend": "llama.cpp", "model": SMALL_MODEL}, str(tmp_path))
    [plan] = finder.plan(Call(ignore_progress))
    lora, _ = finder.lora(Call(ignore_progress), plan, {"model": "main", "source": write_lora(tmp_path / "lora", 1)})
    return Path(plan["path"]), shutil.copy(lora, tmp_path / "odd.gguf")


def remote(http, name, home):
    fields = {"context_tokens": 128_000, "reply_tokens": 16, "temperature": 0.0, "top_k": 10}
    settings = ModelSettings(backend="openai", model=name, base_url=f"{str(http.base_url).rstrip('/')}/v1", **fields)
    return aclosing(RemoteModel("main", settings, home))


async def check_the_basics(model):
    async with model.loaded() as window:
        assert window == 1024
    usage = []
    assert "Paris" in await answer(model, FRANCE, usage)
    assert 0 < usage[0].prompt <= await model.count_request(FRANCE)
    assert json.loads(await answer(model, replace(FRANCE, grammar=Grammar(schema=json.dumps(SCHEMA))))).keys() == {
        "big"
    }


@needs("ollama")
async def test_ollama(files, tmp_path):
    with serve_ollama(files[0], 2, {"CONTEXT_LENGTH": 1024}, tmp_path) as http:
        async with remote(http, OLLAMA_MODEL, tmp_path) as model:
            await check_the_basics(model)


@needs("llama-server")
async def test_llama_server_with_a_lora_and_a_grammar(files, tmp_path):
    with serve_llama({"--model": files[0], "--lora": files[1], "--ctx-size": 2048, "--parallel": 2}, tmp_path) as http:
        async with remote(http, "any", tmp_path) as model:
            await check_the_basics(model)
            assert await model.count(["The quick brown fox jumps over the lazy dog."]) == [10]
            story = request("Tell me a story.")
            worn = replace(story, lora=LoraSettings(model="main", source="odd"))
            texts = [await answer(model, one) for one in (story, worn, story, worn)]
            assert texts[0] == texts[2] != texts[1] == texts[3]
            name = Grammar(gbnf=gbnf("name"))
            assert name.allows(await answer(model, replace(FRANCE, grammar=name)))
