"""The trainer's interface to the parent process: estimating what a training needs, and running it."""

import base64
import json
import re
import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from config.errors import CoterieError
from config.models import ModelSettings
from config.shipped import general_knowledge
from engine.models import hub
from engine.models.llama.convert_lora import convert_lora, write_adapter
from engine.models.local.peft_folder import bare_name, is_in_tower
from engine.models.local.plan import default_threads, is_hub_name
from engine.models.torch.files import PROCESS_BYTES, find_folder, weight_files
from engine.models.torch.loading import read_config
from engine.training.adapters import base_of
from engine.training.examples import Example
from engine.training.store import DATA, GGUF, PEFT
from engine.training.trainer.fitting import Fitting
from engine.training.trainer.model import TrainedModel, training_placement
from engine.training.trainer.packing import PACK_TOKENS, Encoded
from engine.work.progress import Progress
from engine.work.worker import Call

_AS_GGUF = {name: name for name in ("llama", "smollm3", "qwen2", "qwen3", "gemma", "gemma2", "phi3")}
_AS_GGUF |= {"mistral": "llama", "gemma3_text": "gemma3"}
_ANSWER_TOKENS = 36
_SHOWN = 3
_JUDGED = 60
_BLANK_RANK = 2


class Worker:
    """Estimates and runs trainings for one model, in a child process."""

    def __init__(self, settings: dict[str, Any], home: str, rank: int) -> None:
        self._settings, self._home, self._rank = ModelSettings.model_validate(settings), Path(home), rank
        self._base = base_of(self._settings)
        self._may_run = threading.Event()
        self._may_run.set()

    def hold(self, call: Call, held: bool) -> None:
        """Pause or resume the training."""
        (self._may_run.clear if held else self._may_run.set)()

    def _outline(self) -> tuple[Path, int]:
        """Return a folder with the model's config.json, and how many bytes have yet to be downloaded."""
        local, folder = self._home / Path(self._base).expanduser(), hub.repository_folder(self._base)
        if local.exists() or not is_hub_name(self._base):
            if not local.is_dir() or not weight_files(local):
                raise LookupError
            return local, 0
        if weight_files(folder) and (folder / "transformers-files").exists():
            return folder, 0
        weights = [
            file for name, file in hub.list_files(self._base).items() if re.fullmatch(r"model[^/]*\.safetensors", name)
        ]
        if not weights:
            raise LookupError
        return hub.fetch(self._base, ["config.json"], lambda progress: None)[0].parent, sum(one.size for one in weights)

    def needs(self, call: Call) -> list[dict[str, Any]]:
        """Estimate the memory, disk, download and time that training needs, without fetching or loading weights."""
        try:
            folder, download = self._outline()
        except LookupError:
            raise CoterieError(
                f"{Path(self._base).name} has no safetensors weights, and a GGUF file cannot be trained. Set trainable "
                'to the original model, as in trainable = "HuggingFaceTB/SmolLM3-3B".'
            ) from None
        config, (device, dtype) = read_config(folder), training_placement(self._settings)
        architecture = _AS_GGUF.get(config.get_text_config().model_type)
        if self._settings.backend != "transformers" and (
            not architecture or type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        ):
            raise CoterieError(f'A LoRA for "{config.model_type}" cannot be made a GGUF. Use backend = "transformers".')
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(config)
        linear = {
            name: one
            for name, one in model.named_modules()
            if isinstance(one, torch.nn.Linear) and one is not model.get_output_embeddings() and not is_in_tower(name)
        }
        widths = sum(one.in_features + one.out_features for one in linear.values())
        adapter = 4 * self._rank * widths
        working = PACK_TOKENS * (widths * 4 + config.get_text_config().vocab_size * 8)
        needs = {"device": device, "download": download, "disk": adapter * 9, "gpu_free": None}
        needs["memory"] = model.num_parameters() * dtype.itemsize + working + adapter * 6 + PROCESS_BYTES
        if architecture and self._settings.backend != "transformers":
            needs["blank_adapter"] = _blank_adapter(architecture, linear, config.get_text_config().num_hidden_layers)
        if device == "cuda":
            needs["gpu_free"] = torch.cuda.mem_get_info()[0]
        # A forward and a backward pass take four operations for each frozen weight, at about half the peak speed.
        return [needs | {"token_seconds": 8 * model.num_parameters() / self._operations_a_second(device, dtype)}]

    def _operations_a_second(self, device: str, dtype: Any) -> float:
        torch.set_num_threads(self._settings.threads or default_threads())
        size, times = 1024 if device == "cpu" else 4096, []
        matrix = torch.ones(size, size, device=device, dtype=dtype)
        for _ in range(5):
            began = time.perf_counter()
            float((matrix @ matrix)[0, 0])
            times.append(time.perf_counter() - began)
        return 2 * size**3 / min(times)

    def train(self, call: Call, folder: str, epochs: int, rate: float | None) -> list[dict[str, Any]]:
        """Train and save the adapter, reporting progress, and return the figures for its evaluation."""
        try:
            return [self._train(call, Path(folder), epochs, rate)]
        except torch.OutOfMemoryError:
            raise CoterieError("The GPU ran out of memory. Use a smaller model, or gpu_layers = 0.") from None

    def _train(self, call: Call, folder: Path, epochs: int, rate: float | None) -> dict[str, Any]:
        weights = find_folder(self._base, self._home, call.report, read_config)
        call.report(Progress("Loading the model"))
        student = TrainedModel(weights, self._settings, self._home, self._rank, self._may_run)
        config, written = student.model.config.get_text_config(), json.loads((folder / DATA).read_bytes())
        data = {part: [Example(*one) for one in examples] for part, examples in written.items()}
        held_out = data["held_out"][:: len(data["held_out"]) // _JUDGED + 1]
        fitting = Fitting(student, folder, rate or 1e-3 * min(1000 / config.hidden_size, 1))
        notes, train = fitting.notes, [student.encode(one) for one in data["train"] if one.answer]
        rehearsed = [student.encode(one).prompt for one in data["train"] if not one.answer]
        if "before" not in notes:  # a new LoRA changes nothing, so this is the base
            call.report(Progress("Testing the base model"))
            notes["before"] = _examine(student, held_out, data["checks"])
            notes["rehearsed"] = student.continued(rehearsed, _ANSWER_TOKENS)
            fitting.save()
        train += map(Encoded, rehearsed, notes["rehearsed"])

        def tell(done: int, total: int, is_saved: bool) -> None:
            call.report(Progress("Training", done, total, "steps"))
            if is_saved:
                call.emit(done)

        fitting.run(train, [*map(student.encode, held_out)], epochs, tell)
        self._save(student, folder)  # first, so that nothing that fails from here on can cost the adapter
        call.report(Progress("Testing the result"))
        after = _examine(student, held_out, data["checks"])
        return {"before": notes["before"], "after": after, "losses": notes["losses"], "held_out": notes["held_out"]}

    def _save(self, student: TrainedModel, folder: Path) -> None:
        config, partial = student.model.config.get_text_config(), folder / f"{PEFT}.part"
        student.model.peft_config["default"].base_model_name_or_path = self._base
        student.model.save_pretrained(partial, save_embedding_layers=False)
        shutil.rmtree(folder / PEFT, ignore_errors=True)
        partial.replace(folder / PEFT)
        if architecture := _AS_GGUF.get(config.model_type):
            heads = config.num_attention_heads
            convert_lora(
                folder / PEFT, folder / GGUF, architecture, heads, getattr(config, "num_key_value_heads", heads)
            )


def _blank_adapter(architecture: str, linear: dict[str, Any], layers: int) -> str:
    """Return, in base 64, a GGUF adapter of zeros for the last layer. It loads wherever the trained one would."""
    factors = {}
    for name, module in linear.items():
        if bare_name(name).startswith(f"layers.{layers - 1}."):
            factors[name, "A"] = np.zeros((_BLANK_RANK, module.in_features), np.float32)
            factors[name, "B"] = np.zeros((module.out_features, _BLANK_RANK), np.float32)
    with tempfile.TemporaryDirectory() as folder:
        write_adapter(path := Path(folder, GGUF), architecture, factors)
        return base64.b64encode(path.read_bytes()).decode()


def _examine(student: TrainedModel, held_out: list[Example], checks: list[Example]) -> dict[str, Any]:
    """Return the model's held-out loss, its loss on other prose, its score on the checks, and sample answers."""
    talk = [one for one in held_out if one.messages]
    shown = talk[:: len(talk) // _SHOWN + 1][:_SHOWN]
    prompts = [student.encode(one).prompt for one in (*shown, *checks)]
    answers = [*map(student.text, student.continued(prompts, _ANSWER_TOKENS))]
    general = zip(checks, answers[len(shown) :], strict=True)
    return {
        "loss": student.loss([*map(student.encode, held_out)]),
        "prose": student.loss([student.encode(Example([], general_knowledge()["prose"]))]),
        "right": sum(bool(re.search(one.answer, answer, re.IGNORECASE)) for one, answer in general),
        "asked": len(checks),
        "answers": [(one.asked, answer) for one, answer in zip(shown, answers, strict=False)],
    }
