"""What each quantisation loses against the original weights, and how fast it and llama.cpp's settings are here."""

import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

from benchmarks.understanding.cases import chats
from engine.models.local.plan import default_threads
from engine.work.progress import ignore_progress

_TEXT = (
    "The lighthouse keeper climbed the stairs at dusk, trimmed the wick and wrote the weather in the log. "
    "In 1897 the wind blew from the north-west for 12 days, and no ship could reach the island.\n\n"
    "def mean(values):\n    return sum(values) / len(values)\n"
)
_LINES_OF_A_CHAT = 6
_TIMED_TOKENS = 256
_REPEATS = 7
_MAX_DIVERGENCE = 0.1
_Q8_0 = 8
_SETTINGS: dict[str, dict[str, int]] = {
    "no repacking": {"use_extra_bufts": False},
    "no flash attention": {"flash_attn_type": 0},
    "8-bit cache": {"type_k": _Q8_0, "type_v": _Q8_0},
    "batches of 64": {"n_ubatch": 64},
    "one thread": {"n_threads": 1, "n_threads_batch": 1},
    "a thread too many": dict.fromkeys(("n_threads", "n_threads_batch"), default_threads() + 1),
}


class _Row(NamedTuple):
    divergence: float
    agreement: float
    reading: float
    writing: float
    batch_of_four: float


def _text() -> str:
    """Return prose and code, and the beginning of a chat in each of six languages."""
    talk = (f"{line.author}: {line.text}" for case in chats("tuning") for line in case.lines[:_LINES_OF_A_CHAT])
    return "\n".join([_TEXT, *talk])


def _reference(model: str) -> tuple[list[int], NDArray[np.float32]]:
    """Return the text's tokens, and transformers' log probabilities after each."""
    import torch
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(model)(_text())["input_ids"]
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    with torch.no_grad():
        return tokens, reference(torch.tensor([tokens])).logits[0].log_softmax(-1).numpy()


def _measure(path: Path, settings: Mapping[str, int], tokens: list[int], expected: NDArray[np.float32]) -> _Row:
    """Compare the model's probabilities with the expected ones, and then time it with that text in its cache."""
    import llama_cpp
    import torch

    from engine.models.llama.native import decode_batch

    loading, running = llama_cpp.llama_model_default_params(), llama_cpp.llama_context_default_params()
    loading.load_mode, loading.n_gpu_layers = llama_cpp.LLAMA_LOAD_MODE_NONE, 0
    running.n_ctx, running.n_threads, running.n_threads_batch = 4096, default_threads(), default_threads()
    for name, value in settings.items():
        setattr(loading if hasattr(loading, name) else running, name, value)
    model = llama_cpp.llama_model_load_from_file(bytes(path), loading)
    context = llama_cpp.llama_init_from_model(model, running)

    def seconds(count: int, outputs: int) -> float:
        start = time.perf_counter()
        decode_batch(context, tokens[:count], outputs)
        return time.perf_counter() - start

    seconds(len(tokens), len(tokens))
    logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), expected.shape)
    actual = torch.tensor(logits).log_softmax(-1).numpy()
    row = _Row(
        divergence=float((np.exp(expected) * (expected - actual)).sum(-1).mean()),
        agreement=float((expected.argmax(-1) == actual.argmax(-1)).mean()),
        writing=1 / (single := float(np.median([seconds(1, 1) for _ in range(_REPEATS)]))),
        batch_of_four=float(np.median([seconds(4, 4) for _ in range(_REPEATS)])) / single,
        reading=_TIMED_TOKENS / seconds(_TIMED_TOKENS, 1),
    )
    llama_cpp.llama_free(context)
    llama_cpp.llama_model_free(model)
    return row


@click.command()
@click.option("--model", default="HuggingFaceTB/SmolLM3-3B", help="A safetensors model, on the hub or in a folder.")
@click.option("--quantization", "kinds", multiple=True, default=("Q4_K_M", "Q4_0", "Q8_0"))
def conversion(model: str, kinds: Sequence[str]) -> None:
    """Compare quantisations, and settings on the first of them. Needs the llama and torch extras."""
    from huggingface_hub import snapshot_download

    from engine.models.llama.convert import convert

    source = Path(
        model if Path(model).is_dir() else snapshot_download(model, allow_patterns=["*.json", "*.safetensors"])
    )
    tokens, expected = _reference(str(source))
    rows: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        for kind in kinds:
            convert(source, path := Path(folder, "model.gguf"), kind, ignore_progress)
            for name, settings in ({"": dict[str, int]()} | (_SETTINGS if kind == kinds[0] else {})).items():
                label = f"{kind}, {name or f'{path.stat().st_size / 1e9:.2f} GB'}"
                rows[label] = _measure(path, settings, tokens, expected)
                print(label, file=sys.stderr, flush=True)
    print(f"{f'{len(tokens)} positions':30}  KL divergence  same top token  read/s  written/s  4 tokens to 1")
    for label, row in rows.items():
        loss = f"{row.divergence:15.3f}{row.agreement:16.0%}"
        print(f"{label:30}{loss}{row.reading:8.1f}{row.writing:11.1f}{row.batch_of_four:15.2f}")
    sys.exit(next(iter(rows.values())).divergence > _MAX_DIVERGENCE)
