"""The child process of the two built-in embedders, which are ONNX models."""

import base64
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from config.errors import CoterieError
from config.paths import repository_folder
from engine.work.worker import Call

_MAX_TOKENS = 256  # what the default model was trained on


class Worker:
    """Runs an ONNX embedding model. A text's vector is the mean of its tokens' vectors, or that of the first."""

    def __init__(self, name: str, file: str, pooling: Literal["mean", "first"], home: str) -> None:
        self._name = name
        self._files = [file, "tokenizer.json"]
        self._pooling = pooling
        self._folder = Path(home) / Path(name).expanduser()
        self._session: Any = None
        self._tokenizer: Any = None

    def load(self, call: Call) -> None:
        """Load the model unless it is loaded, downloading it if necessary."""
        if self._session:
            return
        weights, vocabulary = self._find(call)
        self._tokenizer = Tokenizer.from_file(str(vocabulary))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle threads would spin on the cores that the language model needs
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])

    def _find(self, call: Call) -> list[Path]:
        downloaded = [repository_folder(self._name) / file for file in self._files]
        if not self._folder.exists() and all(path.exists() for path in downloaded):
            return downloaded
        # Imported only now, since they take longer to load than the model does.
        from engine.models.hub import fetch
        from engine.models.local.plan import is_hub_name

        if is_hub_name(self._name) and not self._folder.exists():
            return fetch(self._name, self._files, call.report)
        if missing := [file for file in self._files if not (self._folder / file).is_file()]:
            raise CoterieError(f"embedder.model: the folder {self._folder.name} has no {missing[0]}.")
        return [self._folder / file for file in self._files]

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
        tokens = self._tokens(text)
        return tokens.mean(axis=0) if self._pooling == "mean" else tokens[0]

    def _tokens(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text[: _MAX_TOKENS * 16]).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return self._session.run(None, {one.name: inputs[one.name] for one in self._session.get_inputs()})[0][0]


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
