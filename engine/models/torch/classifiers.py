"""A BERT-class sub-model's child process."""

from typing import Any

import torch
import transformers

from engine.models.local.plan import default_threads
from engine.models.torch.loading import placement
from engine.work.worker import Call

_MAX_TOKENS = 512
_OVERLAP_TOKENS = 32
_BATCH = 8


class Worker:
    """Runs a model that classifies texts or tokens."""

    def __init__(self, folder: str, head: str) -> None:
        torch.set_num_threads(default_threads())
        kind = getattr(transformers, f"AutoModel{head}")
        self._model = kind.from_pretrained(folder, dtype=torch.float32, use_safetensors=True).to(placement()[0]).eval()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self._tokenizer.model_max_length = min(self._tokenizer.model_max_length, _MAX_TOKENS)

    def ready(self, call: Call) -> None:
        """Do nothing. The first call constructs the worker, so this returns once the model is loaded."""

    def classify(self, call: Call, inputs: list[Any]) -> list[dict[str, float]]:
        """Return each label's logit for each text or pair of texts. Text beyond the model's window is ignored."""
        labels, rows = self._model.config.id2label, []
        for start in range(0, len(inputs), _BATCH):
            if call.cancelled.is_set():
                break
            batch = self._tokenizer(inputs[start : start + _BATCH], padding=True, truncation=True, return_tensors="pt")
            with torch.no_grad():
                rows += self._model(**batch.to(self._model.device)).logits.tolist()
        return [{labels[number].lower(): logit for number, logit in enumerate(row)} for row in rows]

    def entities(self, call: Call, inputs: list[str]) -> list[list[tuple[str, int, int]]]:
        """Return the kind, start and end of each named entity in each text."""
        find = transformers.TokenClassificationPipeline(
            model=self._model, tokenizer=self._tokenizer, aggregation_strategy="first", stride=_OVERLAP_TOKENS,
            device=self._model.device,
        )  # fmt: skip
        return [
            [(found["entity_group"], int(found["start"]), int(found["end"])) for found in find(text)]
            if text.strip()
            else []
            for text in inputs
            if not call.cancelled.is_set()
        ]
