"""The real trainer's adapters, on tiny models."""

import base64
import json

import pytest

from config.errors import CoterieError
from engine.models.llama.finder import Finder
from engine.training.trainer import worker
from engine.work.progress import ignore_progress
from engine.work.worker import Call
from tests.support.tiny import as_gguf, save_tiny

CALL = Call(ignore_progress)


def try_on(home, adapter):
    finder = Finder({"backend": "llama.cpp", "model": "base.gguf"}, str(home))
    return finder.lora(CALL, {"path": str(home / "base.gguf")}, {"model": "main", "source": adapter})


def trainer(home, kind, **changes):
    as_gguf(save_tiny(home / "text", "gemma3_text"), home / "base.gguf")
    save_tiny(home / "trainable", kind, **changes)
    settings = {"backend": "llama.cpp", "model": "base.gguf", "trainable": "trainable", "threads": 1}
    return worker.Worker(settings, str(home), 2)


@pytest.mark.parametrize(("kind", "changes"), [("gemma3", {}), ("gemma3_text", {"intermediate_size": 96})])
def test_a_blank_adapter_loads_only_where_the_trained_one_would(tmp_path, kind, changes):
    [needs] = trainer(tmp_path, kind, **changes).needs(CALL)
    (tmp_path / "blank.gguf").write_bytes(base64.b64decode(needs["blank_adapter"]))
    if changes:
        with pytest.raises(CoterieError, match="made for another base"):
            try_on(tmp_path, "blank.gguf")
    else:
        assert try_on(tmp_path, "blank.gguf")[0] == str(tmp_path / "blank.gguf")


def test_a_multimodal_models_adapter_is_saved_in_both_formats_before_it_is_tested(tmp_path, monkeypatch):
    def examine(*arguments):
        if next(calls):
            raise MemoryError
        return {}

    calls, examples = iter(range(2)), [[[["user", "Hi"]], "Ahoy"]]
    monkeypatch.setattr(worker, "_examine", examine)
    (tmp_path / "data.json").write_text(json.dumps({"train": examples, "held_out": examples, "checks": []}))
    with pytest.raises(MemoryError):
        trainer(tmp_path, "gemma3").train(CALL, str(tmp_path), 1, None)
    assert try_on(tmp_path, "adapter.gguf")[0] == str(tmp_path / "adapter.gguf")
    assert json.loads((tmp_path / "peft" / "adapter_config.json").read_text())["r"] == 2
