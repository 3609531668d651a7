"""Converting a safetensors model to a quantised GGUF file, without torch."""

import json
import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from config.errors import CoterieError, listed
from engine.models.hub import require_space
from engine.models.llama.convert_vocabulary import add_vocabulary
from engine.models.llama.tensors import STORED, as_float32, as_stored, pair_rotary, read_tensors
from engine.work.progress import Progress, Report

_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}


def read_config(folder: Path) -> dict[str, Any]:
    """Return a model's config.json, or raise `CoterieError` if it is unreadable or the model cannot be converted."""
    try:
        config: dict[str, Any] = json.loads((folder / "config.json").read_bytes())
        kind = config["model_type"]
    except (OSError, ValueError, KeyError, TypeError):
        raise CoterieError(f"{folder.name} has no readable config.json, which a safetensors model needs.") from None
    if kind not in _ARCHITECTURES:
        raise CoterieError(
            f'Coterie converts {listed(list(_ARCHITECTURES), "and")} models, and this one is "{kind}". '
            "Name a GGUF file or repository of it instead."
        )
    if (scaling := _rope(config)["rope_type"]) not in ("default", "linear", "llama3", "yarn"):
        raise CoterieError(f'Coterie cannot convert "{scaling}" RoPE scaling. Name a GGUF of this model instead.')
    return config


def convert(folder: Path, target: Path, quantization: str | None, report: Report) -> None:
    """Convert the model in `folder` to the quantised GGUF file `target`, which appears only when it is complete."""
    from engine.models.llama.quantizing import quantize  # here, since the first half runs while llama.cpp compiles

    plain, quantization = write_unquantized(folder, target, quantization, report)
    partial = target.with_suffix(".part")
    try:
        quantize(plain, partial, quantization, report)
        partial.replace(target)
    except CoterieError:  # after an interruption it stays, for the next try
        plain.unlink()
        raise
    finally:
        partial.unlink(missing_ok=True)
    plain.unlink()


def write_unquantized(folder: Path, target: Path, quantization: str | None, report: Report) -> tuple[Path, str]:
    """Do the half of a conversion that needs no llama.cpp, once, and return its file and the quantisation to use."""
    config = read_config(folder)
    tensors = read_tensors(sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("*.safetensors")))
    parameters = sum(math.prod(tensor.shape) for tensor in tensors.values())
    # Small models lose too much at four bits, and are quick enough at eight.
    quantization = quantization or ("Q4_K_M" if parameters >= 1e9 else "Q8_0")
    plain, partial = target.with_suffix(".unquantized"), target.with_suffix(".plain")
    try:
        partial.unlink(missing_ok=True)
        stored = 0 if plain.exists() else sum(tensor.data_range.size for tensor in tensors.values())
        result = parameters * {"F16": 2, "Q8_0": 1.1}.get(quantization, 0.85)
        require_space(target.parent, int(stored + result), "converting the model")
        if not plain.exists():
            _write(folder, config, tensors, partial, report)
            partial.replace(plain)
    except KeyError as error:
        raise CoterieError(f"The model's config.json or tokenizer.json lacks {error}.") from None
    finally:
        partial.unlink(missing_ok=True)
    return plain, quantization


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    """Return the RoPE settings. transformers 4 spreads them over several keys, and version 5 keeps them in one."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return {"rope_theta": config.get("rope_theta", 10000.0), "rope_type": rope.get("type", "default"), **rope}


def _write(folder: Path, config: dict[str, Any], tensors: dict[str, Any], path: Path, report: Report) -> None:
    architecture = _ARCHITECTURES[config["model_type"]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])
    heads = config["num_attention_heads"]
    rotary_heads = {"q_proj": heads, "k_proj": config.get("num_key_value_heads") or heads}
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_name(folder.name)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(rotary_heads["k_proj"])
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    extra = _add_rope(writer, _rope(config), head_size)
    add_vocabulary(writer, folder, config["vocab_size"])

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for name, values in extra.items():
        writer.add_tensor_info(name, values.shape, values.dtype, values.nbytes)
    for name, tensor in tensors.items():
        if not (new_name := names.get_name(name, try_suffixes=(".weight", ".bias"))):
            raise CoterieError(f"The model has a tensor that its architecture does not: {name}.")
        kind = tensor.dtype if len(tensor.shape) > 1 else "F32"
        stored = np.dtype(STORED[kind])
        size = math.prod(tensor.shape) * stored.itemsize
        writer.add_tensor_info(new_name, tensor.shape, stored, size, gguf.GGMLQuantizationType[kind])
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for values in extra.values():
            writer.write_tensor_data(values)
        for done, (name, tensor) in enumerate(tensors.items(), start=1):
            values = as_stored(tensor) if len(tensor.shape) > 1 else as_float32(tensor)  # norms must be float32
            writer.write_tensor_data(pair_rotary(values, rotary_heads.get(name.split(".")[-2])))
            report(Progress("Converting to GGUF", done, len(tensors), "tensors"))
    finally:
        writer.close()


def _add_rope(writer: Any, rope: dict[str, Any], head_size: int) -> dict[str, Any]:
    """Write the RoPE settings, and return any extra tensors that the scaling needs."""
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] == "yarn":
        writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    if rope["rope_type"] != "llama3":
        return {}
    # Llama 3 slows the frequencies that turn few times in the original context, blending in between.
    frequencies = rope["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    speed = np.interp(turns, [rope["low_freq_factor"], rope["high_freq_factor"]], [1 / rope["factor"], 1])
    return {"rope_freqs.weight": (1 / speed).astype("<f4")}
