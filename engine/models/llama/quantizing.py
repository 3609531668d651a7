"""Quantising a GGUF file, which is the half of a conversion that needs llama.cpp."""

import ctypes
import os
import re
from pathlib import Path

import llama_cpp

from config.errors import CoterieError
from engine.models.llama import native
from engine.work.progress import Progress, Report


def quantize(source: Path, target: Path, quantization: str, report: Report) -> None:
    """Write `source` to `target` in that quantisation, or raise `CoterieError`."""

    def follow(line: str) -> None:
        if counted := re.match(r"\[\s*(\d+)/\s*(\d+)\]", line):
            report(Progress(f"Quantising to {quantization}", int(counted[1]), int(counted[2]), "tensors"))

    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
    native.listeners.append(follow)
    try:
        if llama_cpp.llama_model_quantize(os.fsencode(source), os.fsencode(target), ctypes.byref(parameters)):
            raise CoterieError(f"Quantising failed: {native.reason(source)}.")
    finally:
        native.listeners.remove(follow)
