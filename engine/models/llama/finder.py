"""Getting a GGUF model and its LoRAs ready, and checking them, before any weights are loaded."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gguf
import llama_cpp

from config.errors import CoterieError
from config.models import LoraSettings, ModelSettings
from config.paths import model_cache
from engine.models.limits import local_window
from engine.models.llama.convert_lora import convert_lora
from engine.models.llama.files import find_gguf, lock_folder, shards
from engine.models.llama.native import cache_sizes, load_model, metadata, reason
from engine.models.llama.runtime import BATCH_TOKENS, can_transfer_cache, is_recurrent, reads_faster_unpacked
from engine.models.local import peft_folder
from engine.models.local.plan import Plan, chat_template, check_base, digest, file_stamps
from engine.work.worker import Call

_PROCESS_BYTES = 170_000_000


class Finder:
    """The worker that prepares a llama.cpp model and its LoRAs in a child process."""

    def __init__(self, settings: dict[str, Any], home: str) -> None:
        self._settings = ModelSettings.model_validate(settings)
        self._home = Path(home)

    def plan(self, call: Call, window_bytes: int = 0) -> list[dict[str, Any]]:
        """Get the model's file, and return its `Plan` as a dictionary.

        That is in a list, or it would count as progress. The window is widened as far as `window_bytes` allow.
        """
        path = find_gguf(self._settings, self._home, call.report)
        model = load_model(path, outline=True)
        architecture, width = metadata(model, "general.architecture"), llama_cpp.llama_model_n_embd(model)

        def number(key: str, default: int) -> int:
            value = metadata(model, f"{architecture}.{key}")
            return int(value) if value.isdecimal() else default

        heads = max(llama_cpp.llama_model_n_head(model), 1)
        head_size = sum(number(f"attention.{side}_length", width // heads) for side in ("key", "value"))
        kv_heads = llama_cpp.llama_model_n_head_kv(model) or heads
        token_bytes = 2 * llama_cpp.llama_model_n_layer(model) * kv_heads * head_size
        affordable = window_bytes // max(token_bytes, 1)
        window = local_window(self._settings, llama_cpp.llama_model_n_ctx_train(model), affordable)
        working = 4 * BATCH_TOKENS * (4 * number("feed_forward_length", 4 * width) + 8 * width + window)
        state_bytes = 0
        if is_recurrent(model):
            token_bytes, state_bytes = cache_sizes(model, path)
        elif can_transfer_cache(model):
            working += 2 * window * token_bytes  # the decoding context, and a state being moved to it
        own = llama_cpp.llama_model_chat_template(model, None)
        weights = sum(shard.stat().st_size for shard in shards(path))
        is_on_gpu = self._settings.gpu_layers != 0 and llama_cpp.llama_supports_gpu_offload()
        plan = Plan(
            path=str(path),
            window=window,
            template=chat_template(self._settings, self._home, own and own.decode()),
            fixed_bytes=_PROCESS_BYTES + weights + working,
            token_bytes=token_bytes,
            state_bytes=state_bytes,
            copy_bytes=weights if not is_on_gpu and can_transfer_cache(model) and reads_faster_unpacked(model) else 0,
        )
        return [asdict(plan)]

    def lora(self, call: Call, plan: dict[str, Any], lora: dict[str, Any]) -> tuple[str, int]:
        """Check a LoRA against the model, converting it if necessary. Return its GGUF file's path and size."""
        settings = LoraSettings.model_validate(lora)
        model = load_model(Path(plan["path"]), outline=True)
        path = peft_folder.locate(settings.source, self._home, call.report)
        if path.is_dir():
            claimed = peft_folder.read_config(path).get("base_model_name_or_path")
            path = self._converted(call, path, model, plan["path"])
        else:
            claimed = None
        if not llama_cpp.llama_adapter_lora_init(model, os.fsencode(path)):
            why = reason(path)
            if "base model" in why or "mismatch" in why:
                raise CoterieError("It was made for another base: its shapes do not fit this model.")
            raise CoterieError(f"It is cut off, or not a LoRA in GGUF format ({why}).")
        if settings.check_base:
            names = [self._settings.model, Path(plan["path"]).name, metadata(model, "general.name")]
            check_base(claimed or _claimed_base(path), names)
        return str(path), path.stat().st_size

    def _converted(self, call: Call, folder: Path, model: Any, base: str) -> Path:
        target = model_cache() / "loras" / f"{digest(str(folder), file_stamps(folder), base)}.gguf"
        target.parent.mkdir(parents=True, exist_ok=True)
        with lock_folder(target.parent, call.report):
            if not target.exists():
                heads = llama_cpp.llama_model_n_head(model), llama_cpp.llama_model_n_head_kv(model)
                convert_lora(folder, target, metadata(model, "general.architecture"), *heads, call.report)
        return target


def _claimed_base(adapter: Path) -> str | None:
    field = gguf.GGUFReader(adapter).get_field("general.base_model.0.repo_url")
    return "/".join(field.contents().split("/")[-2:]) if field else None
