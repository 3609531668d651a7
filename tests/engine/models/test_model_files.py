"""What is wrong with a model, a LoRA or a template is named before anything loads."""

import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from peft import PeftModel

from config.errors import CoterieError
from config.models import ModelSettings, PoolSettings
from engine.models import extras
from engine.models.budget import Budget
from engine.models.llama.cache_transfer import transpose_values
from engine.models.llama.files import find_gguf
from engine.models.llama.finder import Finder
from engine.models.llama.runtime import LlamaRuntime
from engine.models.local.peft_folder import check_shapes
from engine.models.local.plan import check_base
from engine.models.local.runtime import Adapter
from engine.models.local.template import ChatTemplate
from engine.models.request import ModelError
from engine.models.torch.files import find_folder
from engine.models.torch.finder import Finder as TorchFinder
from engine.work.progress import ignore_progress
from engine.work.worker import Call
from tests.support.command_line import SMALL_MODEL
from tests.support.local import NOW, local, request, write_lora

CALL = Call(ignore_progress)
OLORA = {"peft_type": "LORA", "init_lora_weights": "olora"}


@pytest.fixture(scope="module")
def whole():
    return find_gguf(ModelSettings(backend="llama.cpp", model=SMALL_MODEL), Path(), ignore_progress)


def finder(model, home, **settings):
    return Finder({"backend": "llama.cpp", "model": str(model), **settings}, str(home))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (None, "model.gguf does not exist"),
        (lambda data: b"<html>", "is not a GGUF file"),
        (lambda data: data[:9], "model.gguf is cut off or damaged. Get the file again"),
        (lambda data: data[:500_000], "cut off"),
        (lambda data: data[:-1000], "cut off"),
        (lambda data: data.replace(b"\0llama", b"\0yeti9", 1), 'architecture "yeti9".*Use another model'),
    ],
)
def test_a_bad_gguf_is_named(whole, tmp_path, damage, message):
    if damage:
        (tmp_path / "model.gguf").write_bytes(damage(whole.read_bytes()))
    with pytest.raises(CoterieError, match=message) as error:
        finder("model.gguf", tmp_path).plan(CALL)
    assert str(tmp_path) not in str(error.value), "it may be shown in a chat"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "yeti"}, "does not know this architecture"),
        ({"model_type": "distilbert"}, "does not continue text"),
        ({"model_type": "llama"}, "model.safetensors is cut off"),
    ],
)
def test_a_bad_transformers_folder_is_named(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "model.safetensors").write_bytes(b"\x10\0\0\0\0\0\0\0{")
    with pytest.raises(CoterieError, match=message):
        TorchFinder({"backend": "transformers", "model": "."}, str(tmp_path)).plan(CALL)


async def test_a_model_too_large_for_the_budget_or_without_its_extra_is_named(monkeypatch):
    budget = Budget(PoolSettings(memory_gb=0.1), time.time)
    async with local(budget=budget) as model:
        with pytest.raises(ModelError, match=r"needs about \d+ MB, and the memory budget is 100 MB. Raise pool.memory"):
            await model.count(["hi"])
    assert not budget.residents
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "peft")
    with pytest.raises(ModelError, match=r'pip install "\.\[torch\]"'):
        local(backend="transformers")


def test_a_converted_lora_gives_pefts_logits(tmp_path):
    folder = write_lora(tmp_path / "lora", 1, use_rslora=True, lora_alpha=4, alpha_pattern={"q_proj": 12})
    base, tokens = find_folder(SMALL_MODEL, Path(), ignore_progress, Path.exists), list(range(500, 520))
    reference = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    with torch.no_grad():
        plain = reference(torch.tensor([tokens])).logits[0, -1].numpy()
        expected = PeftModel.from_pretrained(reference, folder).eval()(torch.tensor([tokens])).logits[0, -1].numpy()
    exact = finder(SMALL_MODEL, tmp_path, quantization="F16")
    [plan] = exact.plan(CALL)
    runtime = LlamaRuntime(Path(plan["path"]), 512, 2)
    runtime.set_adapter(Adapter(exact.lora(CALL, plan, {"model": "main", "source": "lora"})[0], 1))
    runtime.read(tokens)
    assert np.std(runtime.logits() - expected) < 0.03 * np.std(plain - expected)


def test_the_context_that_writes_goes_on_from_the_one_that_read(whole):
    runtime, tokens = LlamaRuntime(whole, 512, 2), list(range(500, 570))
    runtime.read(tokens)
    expected = runtime.logits().copy()
    assert runtime.keep(67) == 67
    for token in tokens[67:]:
        runtime.write(token)
    assert np.std(runtime.logits() - expected) < 0.1 * np.std(expected)
    assert runtime.keep(70) == 67, "so the handover took place"
    assert not transpose_values(bytearray(100_000), 10, 30)


@pytest.fixture
def adapter(tmp_path):
    write_lora(tmp_path / "lora", 1)
    exact = finder(SMALL_MODEL, tmp_path, quantization="F16")
    [plan] = exact.plan(CALL)
    return Adapter(exact.lora(CALL, plan, {"model": "main", "source": "lora"})[0], 1)


def test_a_second_copy_of_the_weights_goes_on_from_the_first_with_the_same_lora(whole, adapter, monkeypatch):
    monkeypatch.setattr("engine.models.llama.runtime._COPY_SECONDS", 600)  # other tests leave it no idle core
    runtime, tokens = LlamaRuntime(whole, 512, 2, two_copies=True), list(range(500, 540))
    runtime.set_adapter(adapter)
    runtime.read(tokens)
    expected = runtime.logits().copy()
    for kept in (40, 37):  # before the copy is loaded, the first one writes, and keeps what it has written
        runtime.keep(37)
        runtime.write(*tokens[37:], 5, 6, guesses=2)
        assert np.std(runtime.logits(2) - expected) < 0.1 * np.std(expected)
        assert runtime.keep(40) == kept
        runtime.finish_loading(threading.Event())


def test_a_lora_stays_on_when_the_caches_grow(whole, adapter, monkeypatch):
    logits = []
    for first_tokens, worn in ((512, adapter), (256, adapter), (256, None)):
        monkeypatch.setattr("engine.models.llama.context.FIRST_TOKENS", first_tokens)
        runtime = LlamaRuntime(whole, 512, 2)
        runtime.set_adapter(worn)
        runtime.read(list(range(500, 760)))
        runtime.write(760)
        logits.append(runtime.logits().copy())
    assert np.std(logits[1] - logits[0]) < 0.05 * np.std(logits[2] - logits[0])


def test_an_adapter_that_replaces_part_of_the_base_is_refused():
    with pytest.raises(CoterieError, match="whole modules"):
        check_shapes({"base_model.model.model.embed_tokens.weight": [9, 9]}, {})


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: folder.rename(folder.with_name("moved")), "lora does not exist"),
        (lambda folder: (folder / "adapter_config.json").write_text("[]"), "not a PEFT folder"),
        (lambda folder: (folder / "adapter_config.json").write_text('{"peft_type": "IA3"}'), "only LoRAs"),
        (lambda folder: (folder / "adapter_config.json").write_text('{\n"r": 4,}'), "not valid JSON.*line 2"),
        (lambda folder: (folder / "adapter_config.json").write_text(json.dumps(OLORA)), "changes the base"),
        (lambda folder: (folder / "adapter_model.safetensors").unlink(), "has no adapter_model.safetensors"),
        (lambda folder: cut(folder / "adapter_model.safetensors"), "cut off"),
    ],
)
def test_a_bad_lora_is_named(whole, tmp_path, damage, message):
    damage(Path(write_lora(tmp_path / "lora", 1)))
    with pytest.raises(CoterieError, match=message):
        finder(SMALL_MODEL, tmp_path).lora(CALL, {"path": str(whole)}, {"model": "main", "source": "lora"})


@pytest.mark.parametrize(
    ("claimed", "name"),
    [
        ("HuggingFaceTB/SmolLM3-3B", "ggml-org/SmolLM3-3B-GGUF"),
        ("unsloth/Meta-Llama-3.1-8B-Instruct-bnb-4bit", "C:\\models\\Llama-3.1-8B-Instruct-Q4_K_M.gguf"),
        ("/content/checkpoint", "any/model"),
    ],
)
def test_other_formats_of_one_base_count_as_it(claimed, name):
    assert check_base(claimed, [name]) is None


def test_a_template_can_be_overridden_and_a_broken_one_is_named(whole, tmp_path):
    (tmp_path / "own.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %} é", "utf-16")
    assert finder(whole, tmp_path, chat_template="own.jinja").plan(CALL)[0]["template"].endswith("%} é")
    (tmp_path / "broken.jinja").write_text("{% for")
    (tmp_path / "raising.jinja").write_text("{{ 1 + 'a' }}")
    chatml = ChatTemplate(finder(whole, tmp_path, chat_template="ChatML").plan(CALL)[0]["template"], "", "")
    assert chatml.render(request("hi").messages, NOW, False)[-1].text.endswith("<|im_start|>assistant\n")
    for name, message in (
        ("broken.jinja", "cannot be read"),
        ("raising.jinja", "Set chat_template"),
        ("missing.jinja", "does not exist"),
    ):
        with pytest.raises(CoterieError, match=message):
            finder(whole, tmp_path, chat_template=name).plan(CALL)


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages if m.role != 'system' %}[{{ m.content }}]{% endfor %}",
        "{% for m in messages %}{% if (m.role == 'user') != (loop.index0 % 2 == 0) %}"
        "{{ raise_exception('roles must alternate') }}{% endif %}[{{ m.content }}]{% endfor %}",
    ],
)
def test_a_template_without_a_system_role_still_gets_the_character(source):
    parts = ChatTemplate(source, "", "").render(request("hi").messages, NOW, False)
    assert "".join(part.text for part in parts) == "[Answer briefly.\n\nhi]"
