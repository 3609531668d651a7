"""The training loop, and the checkpoint from which it resumes."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import peft
import torch

from config.errors import CoterieError
from engine.training.store import CHECKPOINT
from engine.training.trainer.model import TrainedModel
from engine.training.trainer.packing import Encoded, batches, summed_loss

_CHECKPOINT_SECONDS = 60
_WARM_UP = 0.08


class Fitting:
    """Trains a LoRA's weights, resuming from the folder's checkpoint if there is one."""

    def __init__(self, student: TrainedModel, folder: Path, rate: float) -> None:
        self._student, self._path, self._rate = student, folder / CHECKPOINT, rate
        self._parameters = [one for one in student.model.parameters() if one.requires_grad]
        self._optimizer = torch.optim.AdamW(self._parameters, rate, (0.9, 0.99), weight_decay=0, fused=True)
        self.notes: dict[str, Any] = {"losses": [], "held_out": []}
        """Plain data that is kept with the checkpoint. The two lists have a loss for each step, and for each epoch."""
        self._best: dict[str, Any] = {}
        with suppress(FileNotFoundError):
            kept = torch.load(self._path, map_location="cpu", weights_only=True)
            peft.set_peft_model_state_dict(student.model, kept["weights"])
            self._optimizer.load_state_dict(kept["optimizer"])
            self.notes, self._best = kept["notes"], kept["best"]

    def _weights(self) -> dict[str, Any]:
        own = peft.get_peft_model_state_dict(self._student.model, save_embedding_layers=False)
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in own.items()}

    def save(self) -> None:
        """Write the checkpoint atomically."""
        kept = {"weights": self._weights(), "optimizer": self._optimizer.state_dict()}
        with (part := self._path.with_suffix(".part")).open("wb") as file:
            try:
                torch.save(kept | {"notes": self.notes, "best": self._best}, file)
            except RuntimeError:
                raise CoterieError("The checkpoint could not be written. The disk may be full.") from None
            os.fsync(file.fileno())
        part.replace(self._path)

    def step(self, batch: Sequence[Encoded], share: float) -> float:
        """Train on one batch and return its loss. `share` is the fraction of the training that is done after it."""
        for group in self._optimizer.param_groups:
            group["lr"] = self._rate * min(share / _WARM_UP, 1.05 - share)
        loss = summed_loss(self._student.model, batch) / sum(len(one.answer) for one in batch)
        if not math.isfinite(value := float(loss.detach())):
            raise CoterieError("The loss stopped being a number. Lower training.learning_rate.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return value

    def run(
        self, train: Sequence[Encoded], held_out: Sequence[Encoded], epochs: int, tell: Callable[[int, int, bool], None]
    ) -> None:
        """Train, and leave the model with its best epoch's weights.

        After each step, `tell` gets the steps done, the total, and whether a checkpoint was saved.
        """
        steps = [(epoch, batch) for epoch in range(epochs) for batch in batches(train, epoch)]
        losses, held, saved = self.notes["losses"], self.notes["held_out"], time.monotonic()
        for number in range(len(losses), len(steps)):
            epoch, batch = steps[number]
            losses.append(self.step(batch, (number + 1) / len(steps)))
            if ends_epoch := number + 1 == len(steps) or steps[number + 1][0] != epoch:
                held.append((number + 1, self._student.loss(held_out)))
                if held[-1][1] <= min(loss for _, loss in held):
                    self._best = self._weights()
            if is_due := ends_epoch or time.monotonic() - saved > _CHECKPOINT_SECONDS:
                self.save()
                saved = time.monotonic()
            tell(number + 1, len(steps), is_due)
        peft.set_peft_model_state_dict(self._student.model, self._best)
