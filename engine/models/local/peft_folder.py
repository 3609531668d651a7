"""Finding a LoRA in PEFT's format, and reading and checking its config and tensors."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from config.errors import CoterieError, counted
from engine.models import hub
from engine.models.local.plan import is_hub_name
from engine.work.progress import Progress, Report

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
WHOLE_MODULES = "It replaces whole modules or biases of the base that agents share. Merge it into a model of its own."
_NO_TEXT = "It adapts only the parts of a model that take in pictures or sound, so it would change no text."
_TENSOR = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_([AB])(?:\.\w+)?\.weight")
_WRAPPERS = {"model", "base_model", "language_model", "text_model", "llm", "thinker", "module", "_orig_mod"}
_WRAPPERS |= {"_fsdp_wrapped_module", "_checkpoint_wrapped_module"}
"""What multimodal classes, torch.compile and distributed training put into the name of a text model's module."""
_TOWER = re.compile(r"vision|visual|audio|projector|^(?:vit|vpm|connector|merger|resampler|mlp1|talker|token2wav)$")


def locate(source: str, home: Path, report: Report) -> Path:
    """Return the path of a LoRA's file or folder, downloading it from the hub if necessary."""
    local = home / Path(source).expanduser()
    if local.exists():
        return local
    if not is_hub_name(source) or local.parent.exists():
        raise CoterieError(f"{local.name} does not exist. Name a PEFT folder, a GGUF file or a hub repository.")
    return hub.fetch(source, [CONFIG, WEIGHTS], report)[0].parent


def read_config(folder: Path) -> dict[str, Any]:
    """Return a PEFT folder's config, or raise `CoterieError` if it is not a plain LoRA in safetensors."""
    try:
        config: dict[str, Any] = json.loads((folder / CONFIG).read_bytes())
        kind, _ = config["peft_type"], float(config.get("lora_alpha", 1))
    except json.JSONDecodeError as error:
        raise CoterieError(f"Its {CONFIG} is not valid JSON: {error.msg}, line {error.lineno}.") from None
    except (OSError, ValueError, KeyError, TypeError):
        raise CoterieError(f"{folder.name} has no readable {CONFIG}, so it is not a PEFT folder.") from None
    if kind != "LORA":
        raise CoterieError(f"It is an adapter of the kind {kind}, and only LoRAs can be swapped.")
    if (start := config.get("init_lora_weights", True)) not in (True, False, "gaussian", "eva", "orthogonal"):
        raise CoterieError(
            f"It began as {start}, which changes the base that all agents share. Have peft save it as a plain LoRA "
            "(path_initial_model_for_weight_conversion)."
        )
    if not (folder / WEIGHTS).is_file():
        raise CoterieError(f"{folder.name} has no {WEIGHTS}. Save it again with a current peft; pickles are not read.")
    return config


def module_of(tensor: str) -> tuple[str, str] | None:
    """Return the module that a tensor adapts and its factor, "A" or "B". Return None for any other tensor."""
    found = _TENSOR.fullmatch(tensor)
    return (found[1], found[2]) if found else None


def bare_name(module: str) -> str:
    """Return a module's name without the wrappers around it, as in "layers.0.mlp.up_proj"."""
    return ".".join(part for part in module.split(".") if part not in _WRAPPERS)


def is_in_tower(name: str) -> bool:
    """Return True if a module or tensor belongs to an encoder of pictures or sound, which text never enters."""
    return bool(_TOWER.search(bare_name(name).partition(".")[0]))


def scaling_alpha(config: Mapping[str, Any], module: str) -> float:
    """Return the alpha that applies to a module, under the name that the adapter has for it."""
    special = (config.get("alpha_pattern") or {}).items()
    alpha = next((value for key, value in special if re.fullmatch(rf"(.*\.)?({key})", module)), None)
    return float(alpha or config.get("lora_alpha", 8))


def text_tensors(names: Collection[str], report: Report) -> list[str]:
    """Return the adapter's tensors that act on text, and report how many others are left out."""
    kept = [name for name in names if not is_in_tower(name)]
    if not kept:
        raise CoterieError(_NO_TEXT if names else "It has no tensors.")
    if left_out := len(names) - len(kept):
        report(Progress(f"Leaving out {counted(left_out, 'tensor')} of the LoRA for pictures or sound."))
    return kept


def another_base(module: str) -> CoterieError:
    """Return the error for a LoRA whose module does not fit the base model."""
    return CoterieError(f"It was made for another base: its {module} does not fit this model.")


def check_shapes(adapter: Mapping[str, Sequence[int]], base: Mapping[str, Sequence[int]]) -> None:
    """Raise `CoterieError` unless the adapter has only LoRA tensors and their shapes fit the base model."""
    weights = {bare_name(name): shape for name, shape in base.items()}
    for name, shape in adapter.items():
        if ".lora_" not in name:
            raise CoterieError(WHOLE_MODULES)
        if found := module_of(name):
            weight, side = weights.get(f"{bare_name(found[0])}.weight"), -1 if found[1] == "A" else 0
            if not weight or weight[side] != shape[side]:
                raise another_base(found[0])
