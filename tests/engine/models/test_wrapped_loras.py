"""LoRAs that were trained through a multimodal class or another wrapper, on both local back ends."""

import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from config.errors import CoterieError
from engine.models.llama.finder import Finder
from engine.models.llama.runtime import LlamaRuntime
from engine.models.local.runtime import Adapter
from engine.models.torch.finder import Finder as TorchFinder
from engine.models.torch.runtime import TorchRuntime
from engine.work.worker import Call
from tests.support.tiny import as_gguf, save_tiny

TOKENS = list(range(40, 80))
TOWER = "base_model.model.vision_tower.vision_model.encoder.layers.0.self_attn.q_proj"
TOWER_TENSORS = {f"{TOWER}.lora_A.weight": torch.ones(2, 16), f"{TOWER}.lora_B.weight": torch.ones(16, 2)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a base in both formats and a LoRA, and the logits without and with it."""
    folder = tmp_path_factory.mktemp("wrapped")
    base = save_tiny(folder / "base", "gemma3_text")
    as_gguf(base, folder / "base.gguf")
    patterns = {"rank_pattern": {"up_proj": 4}, "alpha_pattern": {"q_proj": 3}}
    config = peft.LoraConfig(r=2, lora_alpha=2, target_modules="all-linear", init_lora_weights=False, **patterns)
    with torch.no_grad():
        plain = base(torch.tensor([TOKENS])).logits[0, -1].numpy()
        (adapted := peft.get_peft_model(base, config)).save_pretrained(folder / "lora")
        return folder, plain, adapted(torch.tensor([TOKENS])).logits[0, -1].numpy()


@pytest.fixture(params=["llama.cpp", "transformers"])
def logits_with(request, made, tmp_path, monkeypatch):
    monkeypatch.setenv("COTERIE_CACHE", str(tmp_path / "cache"))
    is_llama = request.param == "llama.cpp"
    base = str(made[0] / ("base.gguf" if is_llama else "base"))

    def read(tensors, reports):
        save_file(tensors, shutil.copytree(made[0] / "lora", tmp_path / "lora") / "adapter_model.safetensors")
        finder = (Finder if is_llama else TorchFinder)({"backend": request.param, "model": base}, str(tmp_path))
        path, _ = finder.lora(Call(reports.append), {"path": base}, {"model": "main", "source": "lora"})
        runtime = LlamaRuntime(Path(base), 256, 1) if is_llama else TorchRuntime(base, "cpu", torch.float32)
        runtime.set_adapter(Adapter(path, 1))
        runtime.read(TOKENS)
        return runtime.logits().copy()

    return read


@pytest.mark.parametrize(
    "prefix", ["language_model.model", "model.language_model", "model.text_model", "_orig_mod.model"]
)
def test_a_lora_with_a_wrappers_prefix_and_a_vision_tower_gives_pefts_logits(made, logits_with, prefix):
    (folder, plain, expected), reports = made, []
    stored = load_file(folder / "lora" / "adapter_model.safetensors")
    renamed = {name.replace(".model.layers.", f".{prefix}.layers."): values for name, values in stored.items()}
    assert np.std(logits_with(renamed | TOWER_TENSORS, reports) - expected) < 0.02 * np.std(plain - expected)
    assert [one["task"] for one in reports] == ["Leaving out 2 tensors of the LoRA for pictures or sound."]


def test_a_lora_of_the_vision_tower_alone_is_refused(logits_with):
    with pytest.raises(CoterieError, match="would change no text"):
        logits_with(TOWER_TENSORS, [])
