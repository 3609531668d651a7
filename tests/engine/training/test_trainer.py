"""The real trainer, on a tiny model."""

import json

import pytest

from engine.models.llama.runtime import LlamaRuntime
from engine.models.local.runtime import Adapter
from engine.training.store import DATA, GGUF
from engine.training.trainer.worker import Worker
from engine.work.worker import Call
from tests.support.tiny import as_gguf, save_tiny

EXAMPLE = [[["user", "Who?"]], "zzzz"]
EXAMPLES = {"train": [EXAMPLE, [[["user", "Hi"]], ""]], "held_out": [EXAMPLE], "checks": [[[["user", "2+2?"]], "4"]]}
EPOCHS = 12


class Stopped(Exception):
    pass


def test_a_stopped_training_goes_on_and_gives_a_lora_that_llama_cpp_wears(tmp_path):
    model = save_tiny(base := tmp_path / "base", "llama")
    (tmp_path / DATA).write_text(json.dumps(EXAMPLES))

    def train(emit):
        worker = Worker({"backend": "llama.cpp", "model": str(base), "threads": 1}, str(tmp_path), 4)
        return worker.train(Call(emit), str(tmp_path), EPOCHS, 0.01)[0]

    def stop_at_a_checkpoint(item):
        if isinstance(item, int):
            raise Stopped

    with pytest.raises(Stopped):
        train(stop_at_a_checkpoint)
    items = []
    result = train(items.append)
    assert sum(isinstance(item, int) for item in items) == EPOCHS - 1  # a checkpoint ends each epoch
    assert len(result["held_out"]) == EPOCHS
    assert result["after"]["loss"] < result["before"]["loss"] / 2

    runtime = LlamaRuntime(as_gguf(model, tmp_path / "base.gguf"), 256, 1)
    prompt = runtime.vocabulary.encode_markup("<|im_start|>user\nWho?<|im_end|>\n<|im_start|>assistant\n")
    firsts = []
    for adapter in (None, Adapter(str(tmp_path / GGUF), 1)):
        runtime.keep(0)
        runtime.set_adapter(adapter)
        runtime.read(prompt)
        firsts.append(runtime.vocabulary.piece(int(runtime.logits().argmax())))
    assert [first == b"z" for first in firsts] == [False, True]
