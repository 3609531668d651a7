"""One epoch over a data set, by Coterie's trainer and by a plain peft loop. Each runs in a process of its own."""

import json
import resource
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from config.models import ModelSettings
from engine.training.examples import Example
from engine.work.progress import ignore_progress
from engine.work.worker import Call

_RANK, _RATE, _BATCH = 16, 1e-3, 4


class Worker:
    def epoch(self, call: Call, model: str, data: str, is_plain: bool) -> list[float]:
        """The examples' tokens, those of them that were computed, the seconds, and the peak memory in bytes."""
        from engine.models.torch.files import find_folder
        from engine.training.trainer.fitting import Fitting
        from engine.training.trainer.model import TrainedModel
        from engine.training.trainer.packing import batches, pack

        (may_run := threading.Event()).set()
        settings = ModelSettings(backend="transformers", model=model)
        student = TrainedModel(find_folder(model, Path(), ignore_progress, str), settings, Path(), _RANK, may_run)
        written = [Example(*one) for one in json.loads(Path(data).read_bytes())["train"]]
        examples, began = [student.encode(one) for one in written if one.answer], time.perf_counter()
        tokens = computed = sum(len(one.prompt) + len(one.answer) for one in examples)
        if is_plain:
            _plain(student.model, examples)
        else:
            with tempfile.TemporaryDirectory() as folder:
                fitting = Fitting(student, Path(folder), _RATE)
                for batch in (steps := batches(examples, 0)):
                    fitting.step(batch, 0.5)
            computed = sum(len(pack(batch).tokens) for batch in steps)
        return [
            tokens,
            computed,
            time.perf_counter() - began,
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        ]


def _plain(model: Any, examples: list[Any]) -> None:
    """Batches of like length, so that it loses next to nothing to padding."""
    import torch

    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], _RATE)
    ordered = sorted(examples, key=lambda one: len(one.prompt) + len(one.answer))
    for batch in (ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH)):

        def padded(rows: list[list[int]], filler: int) -> Any:
            return torch.tensor(
                [row + [filler] * (max(map(len, rows)) - len(row)) for row in rows], device=model.device
            )

        labels = padded([[-100] * len(one.prompt) + one.answer for one in batch], -100)
        model(input_ids=padded([one.prompt + one.answer for one in batch], 0), labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
