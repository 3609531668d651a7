"""Real inference on the smallest model, and what may become a control token."""

from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from config.schema import ModelSettings
from engine.models.llama.backend import LlamaModel
from engine.models.llama.template import ChatTemplate
from engine.models.request import ChatMessage, ModelError, Part, Request
from tests.support.command_line import SMALL_MODEL

NOW = datetime(2026, 3, 4, tzinfo=UTC)


def local(model=SMALL_MODEL, home=Path()):
    settings = ModelSettings(backend="llama.cpp", model=model, temperature=0.0, reply_tokens=12)
    return aclosing(LlamaModel("main", settings, home))


def request(question, key=None):
    messages = ChatMessage("system", (Part("Answer briefly."),)), ChatMessage("user", (Part(question),))
    return Request(messages, NOW, cache_key=key)


async def answer(model, request):
    return "".join([piece async for piece in model.stream(request)])


async def test_it_answers_the_same_from_its_cache_and_after_a_cancel():
    france, italy = request("What is the capital of France?", "a"), request("What is the capital of Italy?", "b")
    async with local() as model:
        cold = await answer(model, france)
        assert "Paris" in cold
        assert "Rome" in await answer(model, italy)
        async with aclosing(model.stream(request("Count. " * 300, "b"))) as pieces:
            await anext(pieces)
            await anext(pieces)
        assert await answer(model, france) == cold
        assert (await answer(model, replace(france, opening="Ada:"))).startswith("Ada:")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.gguf", None, "missing.gguf does not exist"),
        ("page.gguf", b"<html>", "is not a GGUF file"),
        ("cut.gguf", b"GGUF\x03\0\0\0\x05", "cut.gguf cannot be loaded"),
    ],
)
async def test_a_bad_model_file_is_named(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    async with local(name, tmp_path) as model:
        with pytest.raises(ModelError, match=message):
            await answer(model, request("hi"))


@pytest.mark.parametrize("on_system", ["{{ raise_exception('no system role') }}", ""])
def test_a_template_without_a_system_role_still_gets_the_character(on_system):
    source = f"{{% for m in messages %}}{{% if m.role == 'system' %}}{on_system}{{% else %}}[{{{{ m.content }}}}]"
    parts = ChatTemplate(source + "{% endif %}{% endfor %}", "", "").render(request("hi").messages, NOW, False)
    assert "".join(part.text for part in parts) == "[Answer briefly.\n\nhi]"
