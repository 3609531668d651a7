"""Getting a transformers model and its LoRAs ready, and checking them, before any weights are loaded."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import transformers

from config.errors import CoterieError
from config.models import LoraSettings, ModelSettings
from engine.models.limits import local_window
from engine.models.local import peft_folder
from engine.models.local.footprint import STATE_TOKENS
from engine.models.local.plan import Plan, chat_template, check_base
from engine.models.torch import caches
from engine.models.torch.files import PROCESS_BYTES, find_folder, shapes, weight_bytes, weight_files
from engine.models.torch.loading import placement, read_config
from engine.models.torch.renaming import named_for
from engine.work.worker import Call


class Finder:
    """The worker that prepares a transformers model and its LoRAs in a child process."""

    def __init__(self, settings: dict[str, Any], home: str) -> None:
        self._settings = ModelSettings.model_validate(settings)
        self._home = Path(home)
        _, self._dtype = placement(gpu=self._settings.gpu_layers != 0)

    def plan(self, call: Call, window_bytes: int = 0) -> list[dict[str, Any]]:
        """Get the model's files, and return its `Plan` as a dictionary.

        That is in a list, or it would count as progress.
        """
        folder = find_folder(self._settings.model, self._home, call.report, read_config)
        whole = read_config(folder)
        if type(whole) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            raise CoterieError(f'The architecture "{whole.model_type}" does not continue text. Use a chat model.')
        files, config = weight_files(folder), whole.get_text_config()
        # While it loads, the files are mapped beside the weights made from them.
        weights = weight_bytes(files, self._dtype.itemsize) + max(file.stat().st_size for file in files)
        try:
            own = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False).chat_template
        except (OSError, ValueError):
            raise CoterieError(f"{folder.name} has no readable tokenizer.") from None
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        kv_heads = getattr(config, "num_key_value_heads", None) or heads
        token_bytes, state_bytes = 2 * config.num_hidden_layers * kv_heads * head_size * self._dtype.itemsize, 0
        with torch.device("meta"):
            outline = transformers.AutoModelForCausalLM.from_config(whole, dtype=self._dtype)
        if caches.is_recurrent(outline):
            token_bytes, state_bytes = caches.sizes(outline) or (token_bytes, token_bytes * STATE_TOKENS)
        plan = Plan(
            path=str(folder),
            window=local_window(
                self._settings, getattr(config, "max_position_embeddings", None), window_bytes // max(token_bytes, 1)
            ),
            template=chat_template(self._settings, self._home, own.get("default") if isinstance(own, dict) else own),
            fixed_bytes=PROCESS_BYTES + weights,
            token_bytes=token_bytes,
            state_bytes=state_bytes,
        )
        return [asdict(plan)]

    def lora(self, call: Call, plan: dict[str, Any], lora: dict[str, Any]) -> tuple[str, int]:
        """Check a LoRA against the model. Return the folder to load it from, and its size in memory."""
        from peft import PeftConfig

        settings = LoraSettings.model_validate(lora)
        folder = peft_folder.locate(settings.source, self._home, call.report)
        config, weights = peft_folder.read_config(folder), [folder / peft_folder.WEIGHTS]
        try:
            PeftConfig.from_pretrained(str(folder))
        except (ValueError, TypeError):
            raise CoterieError(f"peft cannot read its {peft_folder.CONFIG}. Save it as UTF-8 without a BOM.") from None
        with torch.device("meta"):
            base = transformers.AutoModelForCausalLM.from_config(read_config(Path(plan["path"])))
        # GPT-2 and similar models store their matrices transposed.
        turn = -1 if config.get("fan_in_fan_out") else 1
        every = shapes(weights)
        used = {name: every[name] for name in peft_folder.text_tensors(every, call.report)}
        peft_folder.check_shapes(used, {name: t.shape[::turn] for name, t in base.state_dict().items()})
        if settings.check_base:
            check_base(config.get("base_model_name_or_path"), [self._settings.model])
        return str(named_for(base, folder, used)), weight_bytes(weights)
