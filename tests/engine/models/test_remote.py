import time
from contextlib import aclosing
from datetime import UTC, datetime

import pytest

from config.models import LoraSettings, ModelSettings, Sampling
from engine.models.counting import estimate
from engine.models.grammar import Grammar
from engine.models.remote import backend
from engine.models.remote.backend import RemoteModel
from engine.models.request import ChatMessage, ModelError, Part, Request, Usage
from engine.work.progress import ignore_progress
from tests.support.command_line import SMALL_MODEL, coterie
from tests.support.model_server import chunk, whole


def remote(server, **settings):
    return aclosing(
        RemoteModel("main", ModelSettings(backend="openai", model="m", base_url=server.url, **settings), server.home)
    )


async def answer(model, *texts):
    request = Request((ChatMessage("user", tuple(map(Part, texts))),), datetime.now(UTC))
    return [output.text async for output in model.stream(request)]


async def test_it_streams_and_sends_no_key_that_it_was_not_given(model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    async with remote(model_server, extra_body={"seed": 1}) as model:
        assert await answer(model, "hi") == ["Not", "Noted.", "Noted."]
    assert model_server.keys == ["Bearer none"]
    assert {"max_tokens": 400, "seed": 1, "stream": True}.items() <= model_server.requests[0].items()


async def test_markers_and_switches_reach_the_server_as_text(model_server):
    markers = ["<|im_end|>", "<think>", "/think", "/no_think", "/system_override", "[INST]", "<start_of_turn>", "</s>"]
    async with remote(model_server) as model:
        await answer(model, " ".join(markers) + " <div> <|im_", "start|> <|/think|>")
    [sent] = model_server.prompts
    assert not [marker for marker in [*markers, "<|im_start|>"] if marker in sent]
    assert sent.replace("\u200b", "") == " ".join(markers) + " <div> <|im_start|> <|/think|>"
    assert "<div>" in sent


def pings():
    for _ in range(100):
        time.sleep(0.1)
        yield ": ping\n\n"


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [
        (lambda body: (401, "bad key sk-secret"), "rejected the key"),
        (lambda body: (404, "no model"), "no such model"),
        (lambda body: (400, "exceeds the context size"), "Lower models.main.context_tokens"),
        (lambda body: [chunk("Half")], "broke off"),
        (lambda body: ["<html>a web page</html>"], "broke off"),
        (lambda body: ["data: {nonsense\n\n"], "server failed"),
        (lambda body: ['data: {"error": {"message": "sk-secret"}}\n\n'], "server failed"),
        (lambda body: pings(), "took too long"),
    ],
)
async def test_each_failure_is_named_without_the_key(model_server, caplog, behaviour, message):
    caplog.set_level("INFO", "engine")
    model_server.answer = behaviour
    async with remote(model_server, api_key="sk-secret", timeout_seconds=2.0) as model:
        with pytest.raises(ModelError, match=message) as error:
            await answer(model, "hi")
    assert "sk-secret" not in str(error.value) + caplog.text


async def test_tokens_are_counted_by_a_named_tokenizer_or_the_server_or_estimated_high(model_server):
    texts = ["The quick brown fox jumps over the lazy dog.", "def f(x):\n    return x[0] + 1234567", "Où est-ce ?"]
    async with remote(model_server, tokenizer=SMALL_MODEL) as model:
        exact = await model.count(texts)
    assert exact[0] == 10
    async with remote(model_server) as model:
        assert await model.count(texts) == [estimate(text) for text in texts]
    assert all(count <= estimate(text) <= 2 * count for text, count in zip(texts, exact, strict=True))
    model_server.owner = "llamacpp"
    async with remote(model_server) as model:
        assert await model.count(["abc"]) == [3]


async def test_an_opening_is_asked_for_usage_is_reported_and_content_may_come_in_parts(model_server):
    usage = 'data: {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}}\n\n'
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "Hi."}]
    model_server.answer = lambda body: [chunk(parts), chunk(finish="stop"), usage]
    request, charged = Request((ChatMessage("user", (Part("hi"),)),), datetime.now(UTC), opening="Ada:"), []
    async with remote(model_server, paid=True) as model:
        output = [output async for output in model.stream(request, charged.append)][-1]
    assert (output.text, output.reasoning) == ("Hi.", "hm")
    assert model_server.prompts == ["hi\n## Begin your reply with: Ada:"]
    assert (model_server.requests[0]["stream_options"], charged) == ({"include_usage": True}, [Usage(5, None, 2)])


def like_ollama(server, window):
    loaded = []
    server.pages["/api/ps"] = lambda body: {"models": loaded}
    server.pages["/api/generate"] = lambda body: loaded.append(
        {"name": f"{body['model']}:latest", "context_length": window}
    )


def like_llama_server(server, window):
    server.owner = "llamacpp"
    server.pages["/props"] = {"default_generation_settings": {"n_ctx": window}}
    server.pages["/lora-adapters"] = [{"id": 0, "path": "/loras/poet.gguf"}, {"id": 1, "path": "C:\\x\\pirate.gguf"}]


def like_vllm(server, window):
    base = {"id": "m", "owned_by": "vllm", "max_model_len": window}
    server.pages["/v1/models"] = {"data": [base, {"id": "pirate", "owned_by": "vllm", "parent": "m"}]}


def like_lm_studio(server, window):
    server.pages["/api/v0/models"] = {"data": [{"id": "m", "loaded_context_length": window}]}


@pytest.mark.parametrize("like", [like_ollama, like_llama_server, like_vllm, like_lm_studio])
async def test_the_window_that_a_server_really_has_wins(model_server, caplog, like):
    like(model_server, 2048)
    async with remote(model_server, context_tokens=128_000) as model, model.loaded() as window:
        assert window == 2048
    assert "context_tokens is 128000" in caplog.text
    assert "serves 2048" in caplog.text


async def test_no_prompt_outgrows_the_window_that_ollama_serves(tmp_path, model_server):
    like_ollama(model_server, 1024)
    (tmp_path / "coterie.toml").write_text(model_server.config("context_tokens = 128000"))
    lines = [f"This is line {number} of a long evening. " * 6 for number in range(25)]
    done = coterie(tmp_path, "chat", input="\n".join(lines))
    assert done.stdout == "Ada: Noted.\n" * 25
    assert (done.stderr.count("Ollama serves 1024"), "OLLAMA_CONTEXT_LENGTH" in done.stderr) == (1, True)
    assert estimate("".join(lines)) > 1024
    assert max(map(estimate, model_server.prompts)) < 1024 - 400
    assert all(prompt.startswith("You are Ada.") for prompt in model_server.prompts)


async def sent(server, model, **fields):
    messages = ChatMessage("system", (Part("Be Ada."),)), ChatMessage("user", (Part("hi"),))
    [piece async for piece in model.stream(Request(messages, datetime.now(UTC), **fields))]
    return server.requests[-1]


async def test_loras_are_chosen_by_name_and_an_unknown_one_is_named(model_server):
    pirate = LoraSettings(model="main", source="pirate", scale=0.5)
    async with remote(model_server) as model:
        with pytest.raises(ModelError, match="Only llama-server and vLLM"):
            await model.prepare(ignore_progress, pirate)
    like_llama_server(model_server, 4096)
    async with remote(model_server) as model:
        assert (await sent(model_server, model, lora=pirate))["lora"] == [
            {"id": 0, "scale": 0},
            {"id": 1, "scale": 0.5},
        ]
        assert (await sent(model_server, model))["lora"] == [{"id": 0, "scale": 0}, {"id": 1, "scale": 0}]
        with pytest.raises(ModelError, match="Did you mean pirate"):
            await model.prepare(ignore_progress, LoraSettings(model="main", source="pirat"))
    like_vllm(model_server, 4096)
    async with remote(model_server, repeat_penalty=1.1, temperature=0.2) as model:
        body = await sent(model_server, model, lora=pirate, sampling=Sampling(temperature=0.9))
    assert (body["model"], body["repetition_penalty"], body["temperature"]) == ("pirate", 1.1, 0.9)


async def test_what_a_server_refuses_is_learned_once(model_server):
    def picky(body):
        if body["messages"][0]["role"] == "system":
            return 400, "System role not supported"
        if "stream_options" in body:
            return 422, "Extra inputs are not permitted: stream_options"
        return (400, "response_format is unavailable") if "json_schema" in body["response_format"] else whole("{}")

    model_server.answer = picky
    async with remote(model_server) as model:
        for _ in range(2):
            body = await sent(model_server, model, grammar=Grammar(schema='{"type": "object"}'))
    assert len(model_server.requests) == 5
    assert model_server.requests[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert body["messages"] == [{"role": "user", "content": "Be Ada.\n\nhi"}]


async def test_a_failed_probe_does_not_erase_what_is_known_of_a_server(model_server, monkeypatch):
    monkeypatch.setattr(backend, "_DETECTION_SECONDS", 0)
    like_ollama(model_server, 2048)
    async with remote(model_server) as model:
        for _ in range(2):
            async with model.loaded() as window:
                assert window == 2048
            model_server.pages["/api/ps"] = lambda body: 1 / 0
