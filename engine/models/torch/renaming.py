"""Giving a PEFT LoRA's tensors the names that they have in the model at hand.

The names depend on the class that the LoRA was trained through and on the version of transformers. peft passes over
a tensor whose name it does not find, so the LoRA would load and do nothing.
"""

import json
import re
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors.torch import load_file, save_file

from config.paths import model_cache
from engine.models.local import peft_folder
from engine.models.local.plan import digest, file_stamps
from engine.models.torch.files import shapes

_FACTOR = re.compile(r"(?:base_model\.model\.)?(.+)\.(lora_[a-zAB_]+)(?:\.\w+(?=\.))?(\.weight|\.bias)?")


def named_for(base: Any, folder: Path, tensors: Collection[str]) -> Path:
    """Return `folder` if it has just these tensors under the base's names, or else a renamed copy in the cache."""
    own = {peft_folder.bare_name(name): name for name, _ in base.named_modules()}
    modules, names = {}, {}
    for name in tensors:
        if not (found := _FACTOR.fullmatch(name)) or not (module := own.get(peft_folder.bare_name(found[1]))):
            raise peft_folder.another_base(name)
        modules[found[1]], names[name] = module, f"base_model.model.{module}.{found[2]}{found[3] or ''}"
    if all(names.get(name) == name for name in shapes([folder / peft_folder.WEIGHTS])):
        return folder
    target = model_cache() / "loras" / digest(str(folder), file_stamps(folder), names)
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            _write_copy(folder, target, modules, names)
    return target


def _write_copy(folder: Path, target: Path, modules: dict[str, str], names: dict[str, str]) -> None:
    config, stored = peft_folder.read_config(folder), load_file(folder / peft_folder.WEIGHTS)
    # The config's own patterns speak of the old names, so each module is listed with its own rank and alpha.
    ranks = {
        re.escape(modules[found[0]]): len(stored[name])
        for name in names
        if (found := peft_folder.module_of(name)) and found[1] == "A"
    }
    alphas = {re.escape(new): peft_folder.scaling_alpha(config, old) for old, new in modules.items()}
    config |= {"target_modules": "|".join(alphas), "rank_pattern": ranks, "alpha_pattern": alphas}
    config |= dict.fromkeys(("exclude_modules", "layers_to_transform", "layers_pattern", "modules_to_save"))
    partial = target.with_suffix(".part")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    save_file({new: stored[old] for old, new in names.items()}, partial / peft_folder.WEIGHTS)
    (partial / peft_folder.CONFIG).write_text(json.dumps(config), "utf-8")
    partial.replace(target)
