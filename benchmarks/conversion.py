"""What each quantisation loses against the original weights, and how fast it and llama.cpp's settings are here."""

import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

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
_WINDOW = 2048
_READING_ROUNDS, _WRITING_ROUNDS = 3, 15
_MAX_DIVERGENCE = 0.1
_Q8_0 = 8
_SETTINGS: dict[str, dict[str, int]] = {
    "no repacking": {"repack": False},
    "no flash attention": {"flash_attn_type": 0},
    "8-bit cache": {"type_k": _Q8_0, "type_v": _Q8_0},
    "batches of 64": {"n_ubatch": 64},
    "one thread": {"n_threads": 1, "n_threads_batch": 1},
    "a thread too many": dict.fromkeys(("n_threads", "n_threads_batch"), default_threads() + 1),
}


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


def _context(path: Path, settings: Mapping[str, int]) -> Any:
    """Return a llama.cpp context with these settings."""
    import llama_cpp

    running = llama_cpp.llama_context_default_params()
    running.n_ctx, running.n_threads, running.n_threads_batch = _WINDOW, default_threads(), default_threads()
    for name, value in settings.items():
        if name != "repack":
            setattr(running, name, value)
    return llama_cpp.llama_init_from_model(_model(path, bool(settings.get("repack", True))), running)


@cache
def _model(path: Path, repack: bool) -> Any:
    from engine.models.llama.native import load_model

    return load_model(path, repack=repack)


def _loss(context: Any, tokens: list[int], expected: NDArray[np.float32]) -> tuple[float, float]:
    """Read the tokens. Return the mean KL divergence from the expected probabilities, and how often the top agrees."""
    import llama_cpp
    import torch

    from engine.models.llama.native import decode_batch

    decode_batch(context, tokens, len(tokens))
    logits = np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), expected.shape)
    actual = torch.tensor(logits).log_softmax(-1).numpy()
    divergence = (np.exp(expected) * (expected - actual)).sum(-1).mean()
    return float(divergence), float((expected.argmax(-1) == actual.argmax(-1)).mean())


def _seconds(contexts: Sequence[Any], batch: list[int], outputs: int, rounds: int) -> list[float]:
    """Return each context's median time for the batch. They take turns, since a machine's speed drifts."""
    import llama_cpp

    from engine.models.llama.native import decode_batch, sequence_length

    def once(context: Any) -> float:
        length, start = sequence_length(context), time.perf_counter()
        decode_batch(context, batch, outputs)
        seconds = time.perf_counter() - start
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(context), 0, length, -1)
        return seconds

    return list(np.median([[once(context) for context in contexts] for _ in range(rounds)], axis=0))


@click.command()
@click.option("--model", default="HuggingFaceTB/SmolLM3-3B", help="A safetensors model, on the hub or in a folder.")
@click.option("--quantization", "kinds", multiple=True, default=("Q4_K_M", "Q4_K_S", "Q4_0", "Q8_0"))
def conversion(model: str, kinds: Sequence[str]) -> None:
    """Compare quantisations, and settings on the first of them. Needs the llama and torch extras."""
    from huggingface_hub import snapshot_download

    from engine.models.llama.convert import convert

    source = Path(
        model if Path(model).is_dir() else snapshot_download(model, allow_patterns=["*.json", "*.safetensors"])
    )
    tokens, expected = _reference(str(source))
    contexts, losses = {}, []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Windows cannot delete a mapped file
        for kind in kinds:
            convert(source, path := Path(folder, f"{kind}.gguf"), kind, ignore_progress)
            for name, settings in ({"": dict[str, int]()} | (_SETTINGS if kind == kinds[0] else {})).items():
                label = f"{kind}, {name or f'{path.stat().st_size / 1e9:.2f} GB'}"
                contexts[label] = _context(path, settings)
                losses.append(_loss(contexts[label], tokens, expected))
                print(label, file=sys.stderr, flush=True)
        batches = (_TIMED_TOKENS, 1, _READING_ROUNDS), (1, 1, _WRITING_ROUNDS), (4, 4, _WRITING_ROUNDS)
        times = [_seconds([*contexts.values()], tokens[:size], outputs, rounds) for size, outputs, rounds in batches]
    print(f"{f'{len(tokens)} positions':30}  KL divergence  same top token  read/s  written/s  4 tokens to 1")
    for label, (divergence, agreement), reading, one, four in zip(contexts, losses, *times, strict=True):
        speeds = f"{_TIMED_TOKENS / reading:8.1f}{1 / one:11.1f}{four / one:15.2f}"
        print(f"{label:30}{divergence:15.3f}{agreement:16.0%}{speeds}")
    sys.exit(losses[0][0] > _MAX_DIVERGENCE)
