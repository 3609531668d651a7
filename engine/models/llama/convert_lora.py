"""Converting a PEFT LoRA to a GGUF adapter, without torch."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf

from config.errors import CoterieError, listed
from engine.models.llama.tensors import as_float32, pair_rotary, read_tensors
from engine.models.local.peft_folder import (
    WEIGHTS,
    WHOLE_MODULES,
    another_base,
    bare_name,
    module_of,
    read_config,
    scaling_alpha,
    text_tensors,
)
from engine.work.progress import Report, ignore_progress

_PAIRED_ROTARY = ("llama", "smollm3", "mistral3")
_AS_THEY_ARE = ("qwen2", "qwen2vl", "qwen3", "qwen3vl", "gemma", "gemma2", "gemma3", "phi3")
_MOST_LAYERS = 256


def convert_lora(
    folder: Path, target: Path, architecture: str, heads: int, kv_heads: int, report: Report = ignore_progress
) -> None:
    """Write the adapter in `folder` as the GGUF file `target`, which appears only when it is whole."""
    if architecture not in (known := [*_PAIRED_ROTARY, *_AS_THEY_ARE]):
        raise CoterieError(
            f'Coterie converts LoRAs for {listed(known, "and")} models, and this one is "{architecture}". '
            "Convert it with llama.cpp's convert_lora_to_gguf.py, and name the file."
        )
    config, tensors = read_config(folder), read_tensors([folder / WEIGHTS])
    rotary = {"q_proj": heads, "k_proj": kv_heads} if architecture in _PAIRED_ROTARY else {}
    factors = {}
    for name in text_tensors(tensors, report):
        if not (found := module_of(name)):
            only_peft = 'llama.cpp cannot apply DoRA or a LoRA on embeddings. Use backend = "transformers".'
            raise CoterieError(only_peft if ".lora_" in name else WHOLE_MODULES)
        module, factor = found
        values, rotary_heads = as_float32(tensors[name]), rotary.get(module.rpartition(".")[2])
        if factor == "B":
            if rotary_heads and len(values) % (2 * rotary_heads):
                raise another_base(module)
            rank = values.shape[1]
            scaling = scaling_alpha(config, module) / (math.sqrt(rank) if config.get("use_rslora") else rank)
            values = pair_rotary(values, rotary_heads) * scaling
        factors[module, factor] = values
    write_adapter(target, architecture, factors)


def write_adapter(target: Path, architecture: str, factors: Mapping[tuple[str, str], Any]) -> None:
    """Write a GGUF adapter from its matrices, each under the module's name in transformers and "A" or "B"."""
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(code, _MOST_LAYERS)
    partial = target.with_suffix(".part")
    writer = gguf.GGUFWriter(partial, architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 0)  # 0: no scaling, since each module's own is in its B
    for (module, factor), values in factors.items():
        if not (base := names.get_name(f"model.{bare_name(module)}") or names.get_name(bare_name(module))):
            raise another_base(module)
        writer.add_tensor(f"{base}.weight.lora_{factor.lower()}", values)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
    partial.replace(target)
