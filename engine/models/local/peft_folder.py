"""Finding a LoRA in PEFT's format, and reading what it says of itself."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from engine.models import hub
from engine.models.local.plan import is_hub_name
from engine.work.progress import Report

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
WHOLE_MODULES = "It replaces whole modules or biases of the base that agents share. Merge it into a model of its own."
_TENSOR = re.compile(r"base_model\.model\.(.+)\.lora_([AB])\.weight")


def locate(source: str, home: Path, report: Report) -> Path:
    """A file or a folder."""
    local = home / Path(source).expanduser()
    if local.exists():
        return local
    if not is_hub_name(source) or local.parent.exists():
        raise CoterieError(f"{local.name} does not exist. Name a PEFT folder, a GGUF file or a hub repository.")
    return hub.fetch(source, [CONFIG, WEIGHTS], report)[0].parent


def read_config(folder: Path) -> dict[str, Any]:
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
    """The base's module that a tensor adapts, and which factor it is, "A" or "B"."""
    found = _TENSOR.fullmatch(tensor)
    return (found[1], found[2]) if found else None


def check_shapes(adapter: Mapping[str, Sequence[int]], base: Mapping[str, Sequence[int]]) -> None:
    for name, shape in adapter.items():
        if ".lora_" not in name:
            raise CoterieError(WHOLE_MODULES)
        if found := module_of(name):
            weight, side = base.get(f"{found[0]}.weight"), -1 if found[1] == "A" else 0
            if not weight or weight[side] != shape[side]:
                raise CoterieError(f"It was made for another base: its {found[0]} does not fit this model.")
