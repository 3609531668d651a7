import time
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from config.schema import ModelSettings
from engine.models.counting import estimate
from engine.models.remote import RemoteModel
from engine.models.request import ChatMessage, ModelError, Part, Request
from tests.support.command_line import SMALL_MODEL
from tests.support.model_server import chunk


def remote(server, **settings):
    return aclosing(
        RemoteModel("main", ModelSettings(backend="openai", model="m", base_url=server.url, **settings), Path())
    )


async def answer(model, *texts):
    request = Request((ChatMessage("user", tuple(map(Part, texts))),), datetime.now(UTC))
    return [piece async for piece in model.stream(request)]


async def test_it_streams_and_sends_no_key_that_it_was_not_given(model_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    async with remote(model_server, extra_body={"seed": 1}) as model:
        assert await answer(model, "hi") == ["Not", "ed."]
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
        assert [piece async for piece in model.stream(request, charged.append)] == ["Hi."]
    assert model_server.prompts == ["hi\n## Begin your reply with: Ada:"]
    assert (model_server.requests[0]["stream_options"], charged) == ({"include_usage": True}, [7])
