"""A small BERT reranker's child process, which runs it in NumPy.

Loading torch and transformers takes several times as long as all else in `coterie recall`, and most of a gigabyte.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from engine.work.worker import Call

_PROCESS_BYTES = 300_000_000
_MAX_TOKENS = 512
_MOST_BYTES = 200_000_000  # a larger model gains more from a GPU than it loses in loading torch
_WEIGHTS = "model.safetensors"
_PLAIN_BERT = {"architectures": ["BertForSequenceClassification"], "hidden_act": "gelu"}


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def memory_bytes(folder: Path) -> int | None:
    """Return the memory that `Worker` needs for the model in a folder, or None if it cannot run that model."""
    try:
        config, size = _read(folder / "config.json"), (folder / _WEIGHTS).stat().st_size
        with (folder / _WEIGHTS).open("rb") as file:
            header = json.loads(file.read(min(int.from_bytes(file.read(8), "little"), size, _MOST_BYTES)))
            is_whole = size == file.tell() + max(one["data_offsets"][1] for one in header.values() if "shape" in one)
        is_plain = (
            all(config[name] == value for name, value in _PLAIN_BERT.items())
            and config.get("position_embedding_type", "absolute") == "absolute"
            and not config.get("is_decoder")
            and header["bert.embeddings.LayerNorm.weight"]["dtype"] == header["classifier.weight"]["dtype"] == "F32"
            and _read(folder / "tokenizer_config.json")["tokenizer_class"] in ("BertTokenizer", "BertTokenizerFast")
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    can_run = is_plain and is_whole and size <= _MOST_BYTES and (folder / "tokenizer.json").is_file()
    return _PROCESS_BYTES + size if can_run else None


def _gelu(x: Any) -> Any:
    """Return x times the normal distribution function. NumPy has no erf, so this is Abramowitz and Stegun's 7.1.26."""
    size = np.abs(x)
    t = 1 / (1 + 0.2316419 * size)
    tail = ((((0.5307027145 * t - 0.7265760135) * t + 0.7107068705) * t - 0.142248368) * t + 0.127414796) * t
    return np.maximum(x, 0) - size * tail * np.exp(-0.5 * x * x)


class Worker:
    """Scores pairs of texts, as `engine.models.torch.classifiers.Worker` does."""

    def __init__(self, folder: str) -> None:
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer

        path = Path(folder)
        self._config = _read(path / "config.json")
        self._weights = {name.removeprefix("bert."): one for name, one in load_file(path / _WEIGHTS).items()}
        self._tokenizer = Tokenizer.from_file(str(path / "tokenizer.json"))
        self._tokenizer.no_padding()
        window = _read(path / "tokenizer_config.json").get("model_max_length", _MAX_TOKENS)
        self._tokenizer.enable_truncation(int(min(window, self._config["max_position_embeddings"], _MAX_TOKENS)))

    def ready(self, call: Call) -> None:
        """Do nothing. The first call constructs the worker, so this returns once the model is loaded."""

    def classify(self, call: Call, inputs: list[list[str]]) -> list[dict[str, float]]:
        """Return the logits for each pair of texts, by their number. Text beyond the model's window is ignored."""
        rows = [self._logits(*pair) for pair in inputs if not call.cancelled.is_set()]
        return [{str(number): float(logit) for number, logit in enumerate(row)} for row in rows]

    def _logits(self, query: str, passage: str) -> Any:
        tokens = self._tokenizer.encode(query, passage)
        rows = {"word": tokens.ids, "token_type": tokens.type_ids, "position": list(range(len(tokens)))}
        x = sum(self._weights[f"embeddings.{name}_embeddings.weight"][ids] for name, ids in rows.items())
        x, layers = self._norm("embeddings", x), self._config["num_hidden_layers"]
        for number in range(layers):
            name = f"encoder.layer.{number}"
            wanted = x if number < layers - 1 else x[:1]  # the classifier reads only the first token
            heard = self._dense(f"{name}.attention.output.dense", self._attend(f"{name}.attention.self", wanted, x))
            x = self._norm(f"{name}.attention.output", wanted + heard)
            wide = _gelu(self._dense(f"{name}.intermediate.dense", x))
            x = self._norm(f"{name}.output", x + self._dense(f"{name}.output.dense", wide))
        return self._dense("classifier", np.tanh(self._dense("pooler.dense", x[0])))

    def _attend(self, name: str, wanted: Any, x: Any) -> Any:
        def by_head(part: str, rows: Any) -> Any:
            heads = self._config["num_attention_heads"]
            return self._dense(f"{name}.{part}", rows).reshape(len(rows), heads, -1).swapaxes(0, 1)

        keys = by_head("key", x)
        scores = by_head("query", wanted) @ keys.swapaxes(1, 2) * keys.shape[2] ** -0.5
        shares = np.exp(scores - scores.max(axis=2, keepdims=True))
        mixed = shares @ by_head("value", x) / shares.sum(axis=2, keepdims=True)
        return mixed.swapaxes(0, 1).reshape(len(wanted), -1)

    def _dense(self, name: str, x: Any) -> Any:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, name: str, x: Any) -> Any:
        x = x - x.mean(axis=1, keepdims=True)
        x = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + self._config.get("layer_norm_eps", 1e-12))
        return x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]
