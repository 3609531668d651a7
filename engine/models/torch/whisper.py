"""Whisper's child process."""

import base64

import numpy as np
import torch
import transformers

from engine.models.local.plan import default_threads
from engine.models.torch.loading import placement
from engine.work.worker import Call

_RATE = 16_000
_TOKENS_A_SECOND = 10
"""The cap on output, which is faster than anyone speaks. It ends the loops that Whisper falls into on noise."""


class Worker:
    """Runs a Whisper model."""

    def __init__(self, folder: str, head: str) -> None:
        torch.set_num_threads(default_threads())
        model = getattr(transformers, head).from_pretrained(folder, dtype=torch.float32, use_safetensors=True)
        self._model = model.to(placement()[0]).eval()
        self._processor = transformers.WhisperProcessor.from_pretrained(folder)

    def ready(self, call: Call) -> None:
        """Do nothing. The first call constructs the worker, so this returns once the model is loaded."""

    def transcribe(self, call: Call, inputs: list[str]) -> list[str]:
        """Return the words in each recording, which is 16-bit sound at 16 kHz in base64."""
        return [self._text(np.frombuffer(base64.b64decode(packed), "<i2") / 32768) for packed in inputs]

    def _text(self, samples: np.typing.NDArray[np.float64]) -> str:
        features = self._processor(samples, sampling_rate=_RATE, return_tensors="pt").input_features
        task = {"task": "transcribe"} if getattr(self._model.generation_config, "is_multilingual", False) else {}
        most = 20 + len(samples) * _TOKENS_A_SECOND // _RATE
        with torch.no_grad():
            tokens = self._model.generate(features.to(self._model.device), max_new_tokens=most, **task)
        return str(self._processor.batch_decode(tokens, skip_special_tokens=True)[0])
