"""The default embedder's child process."""

import base64
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from engine.work.worker import Call

_MAX_TOKENS = 256  # what the model was trained on


class Worker:
    """Runs the default ONNX embedding model."""

    def __init__(self, repository: str) -> None:
        self._repository = repository
        self._session: Any = None
        self._tokenizer: Any = None

    def load(self, call: Call) -> None:
        """Load the model unless it is loaded, downloading it if necessary."""
        if self._session:
            return
        from engine.models.hub import fetch

        weights, vocabulary = fetch(self._repository, ["onnx/model_quantized.onnx", "tokenizer.json"], call.report)
        self._tokenizer = Tokenizer.from_file(str(vocabulary))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle threads would spin on the cores that the language model needs
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])

    def embed(self, call: Call, texts: list[str], query: bool) -> str:
        """Return a vector for each text, packed as float32 in base64."""
        # One at a time: int8 scales are set per batch, so a vector would depend on its neighbours.
        vectors = np.stack([self._embed(text) for text in texts])
        return base64.b64encode(vectors.astype("<f4").tobytes()).decode()

    def match(self, call: Call, query: str, spans: list[tuple[int, int, float]], texts: list[str]) -> list[float]:
        """Score each text by the weighted sum of each query token's similarity to its closest token in the text."""
        offsets = self._tokenizer.encode(query).offsets
        weights = np.array([sum(w for start, end, w in spans if start <= a < b <= end) for a, b in offsets])
        asked = _unit(self._tokens(query))
        return [float((asked @ _unit(self._tokens(text)).T).max(axis=1) @ weights) for text in texts]

    def _embed(self, text: str) -> Any:
        return self._tokens(text).mean(axis=0)

    def _tokens(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text[: _MAX_TOKENS * 16]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return self._session.run(None, inputs)[0][0]


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
