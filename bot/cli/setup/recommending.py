"""Choosing a local model that fits the machine's memory and GPU."""

import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from bot.cli.install.machine import gpu_bytes
from config.models import PoolSettings
from engine.models.budget import Budget


@dataclass(frozen=True)
class Candidate:
    """A model, with what it takes for its weights, its window and working space."""

    name: str
    download_bytes: int
    memory_bytes: float
    gpu_bytes: float = 0
    """A larger model than the default is too slow on a processor, however much memory there is."""


_CANDIDATES = (
    Candidate("Qwen/Qwen3-14B-GGUF", 9_000_000_000, 13.5e9, 12e9),
    Candidate("Qwen/Qwen3-8B-GGUF", 5_030_000_000, 9e9, 7.5e9),
    Candidate("HuggingFaceTB/SmolLM3-3B", 1_920_000_000, 3.6e9),
    Candidate("HuggingFaceTB/SmolLM2-360M-Instruct", 730_000_000, 0),
)
"""The best first."""
_GPU_BACKENDS = ("cuda", "metal", "vulkan", "hip", "sycl")


def memory_for_models() -> int:
    """Return the bytes of memory that models get by default."""
    return Budget(PoolSettings(), time.time).limit


def usable_gpu_bytes() -> int:
    """Return the GPU's memory, or 0 if llama.cpp is installed and was built without it."""
    if (found := find_spec("llama_cpp")) and found.origin:
        libraries = " ".join(path.name for path in Path(found.origin).parent.glob("lib/*ggml-*"))
        if not any(f"ggml-{backend}" in libraries for backend in _GPU_BACKENDS):
            return 0
    return gpu_bytes()


def fitting(memory: int, gpu: int) -> list[Candidate]:
    """Return the models that fit, from the best down to the best of those that need no GPU."""
    fit = [one for one in _CANDIDATES if one.memory_bytes <= memory and one.gpu_bytes <= gpu]
    return fit[: 1 + sum(bool(one.gpu_bytes) for one in fit)]
