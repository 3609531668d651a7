"""Converting a PEFT LoRA to a GGUF adapter, without torch."""

import math
import re
from pathlib import Path
from typing import Any

import gguf

from config.errors import CoterieError, listed
from engine.models.llama.tensors import as_float32, pair_rotary, read_tensors
from engine.models.local.peft_folder import WEIGHTS, WHOLE_MODULES, module_of, read_config

_PAIRED_ROTARY = ("llama", "smollm3")
_AS_THEY_ARE = ("qwen2", "qwen3", "gemma", "gemma2", "gemma3", "phi3")
_MOST_LAYERS = 256


def convert_lora(folder: Path, target: Path, architecture: str, heads: int, kv_heads: int) -> None:
    """`target` appears only when it is whole."""
    if architecture not in (known := [*_PAIRED_ROTARY, *_AS_THEY_ARE]):
        raise CoterieError(
            f'Coterie converts LoRAs for {listed(known, "and")} models, and this one is "{architecture}". '
            "Convert it with llama.cpp's convert_lora_to_gguf.py, and name the file."
        )
    config = read_config(folder)
    code = next(code for code, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(code, _MOST_LAYERS)
    rotary = {"q_proj": heads, "k_proj": kv_heads} if architecture in _PAIRED_ROTARY else {}
    partial = target.with_suffix(".part")
    writer = gguf.GGUFWriter(partial, architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 0)  # 0: no scaling, since each module's own is in its B
    for name, tensor in read_tensors([folder / WEIGHTS]).items():
        if not (found := module_of(name)):
            only_peft = 'llama.cpp cannot apply DoRA or a LoRA on embeddings. Use backend = "transformers".'
            raise CoterieError(only_peft if ".lora_" in name else WHOLE_MODULES)
        module, factor = found
        values, turning = as_float32(tensor), rotary.get(module.rpartition(".")[2])
        if not (base := names.get_name(module)) or (factor == "B" and turning and len(values) % (2 * turning)):
            raise CoterieError(f"It was made for another base: its {module} does not fit this model.")
        if factor == "B":
            values = pair_rotary(values, turning) * _scaling(config, module, values.shape[1])
        writer.add_tensor(f"{base}.weight.lora_{factor.lower()}", values)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
    partial.replace(target)


def _scaling(config: dict[str, Any], module: str, rank: int) -> float:
    special = (config.get("alpha_pattern") or {}).items()
    alpha = next((value for key, value in special if re.fullmatch(rf"(.*\.)?({key})", module)), None)
    return float(alpha or config.get("lora_alpha", 8)) / (math.sqrt(rank) if config.get("use_rslora") else rank)
