"""Real local models, and LoRAs for them."""

import json
import time
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from config.models import ModelSettings, PoolSettings
from engine.models.budget import Budget
from engine.models.local.backend import LocalModel
from engine.models.request import ChatMessage, Part, Request
from tests.support.command_line import SMALL_MODEL

NOW = datetime(2026, 3, 4, tzinfo=UTC)
_SHAPES = {"self_attn.q_proj": 576, "self_attn.k_proj": 192, "self_attn.v_proj": 192, "mlp.up_proj": 1536}


def local(model=SMALL_MODEL, home=Path(), budget=None, key="main", **settings):
    settings = {"backend": "llama.cpp", "temperature": 0.0, "reply_tokens": 12, "context_tokens": 2048} | settings
    budget = budget or Budget(PoolSettings(disk_cache_gb=0), time.time)
    return aclosing(LocalModel(key, ModelSettings(model=model, **settings), home, budget))


def request(question, key=None, **fields):
    messages = ChatMessage("system", (Part("Answer briefly."),)), ChatMessage("user", (Part(question),))
    return Request(messages, NOW, cache_key=key, **fields)


async def answer(model, request, usage=None):
    return (await output_of(model, request, usage)).text


async def output_of(model, request, usage=None):
    return [output async for output in model.stream(request, None if usage is None else usage.append)][-1]


def write_lora(folder, seed, width=576, **config):
    """A PEFT folder for the small model, with random weights that are strong enough to change its words."""
    chance, tensors = np.random.default_rng(seed), {}
    for layer in range(30):
        for module, outputs in _SHAPES.items():
            name = f"base_model.model.model.layers.{layer}.{module}"
            tensors[f"{name}.lora_A.weight"] = chance.normal(0, 0.06, (4, width)).astype("float32")
            tensors[f"{name}.lora_B.weight"] = chance.normal(0, 0.06, (outputs, 4)).astype("float32")
    folder.mkdir()
    save_file(tensors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 4, "lora_alpha": 16, "base_model_name_or_path": SMALL_MODEL} | config
    config |= {"target_modules": [module.partition(".")[2] for module in _SHAPES], "lora_dropout": 0.5}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return str(folder)
