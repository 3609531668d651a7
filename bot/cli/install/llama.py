"""Deciding between a prebuilt llama.cpp and compiling one. The wheel is kept, and serves every environment."""

import hashlib
import os
import platform
import shutil
from functools import partial
from pathlib import Path

from bot.cli.install import prebuilt
from bot.cli.install.compiling import compile_wheel
from bot.cli.install.display import Display
from bot.cli.install.machine import nvidia_smi, this_machine
from bot.cli.install.packages import Installer
from bot.cli.install.places import cache_folder
from bot.cli.install.programs import Failed
from engine.work.progress import Progress

LANE = "llama.cpp"
_NO_COMPILER = (
    "Local models need a C++ compiler here (Debian, Ubuntu: apt install g++; macOS: xcode-select --install). "
    "For Ollama or a hosted model, run `python3 bootstrap.py init`."
)


def _flags() -> str:
    """On a Mac, llama.cpp uses Metal unasked."""
    if "CMAKE_ARGS" in os.environ:
        return os.environ["CMAKE_ARGS"]
    return "-DGGML_CUDA=on" if shutil.which("nvcc") and nvidia_smi("-L") else ""


def _folder(requirement: str, flags: str) -> Path:
    build = hashlib.sha256(f"{requirement} {flags} {platform.machine()}".encode()).hexdigest()[:12]
    return cache_folder() / "wheels" / build


def kept_wheel(requirement: str) -> Path | None:
    """Return the wheel that an earlier run compiled or downloaded for these flags, if there is one."""
    folder = _folder(requirement, _flags())
    downloaded = [] if "CMAKE_ARGS" in os.environ else folder.glob("prebuilt/*.whl")
    return next(iter([*folder.glob("*.whl"), *downloaded]), None)


def get_wheel(installer: Installer, requirement: str, display: Display) -> Path:
    """Return the wheel that gives the quickest replies here: a prebuilt one, unless compiling does better."""
    if wheel := kept_wheel(requirement):
        return wheel
    machine, flags = this_machine(), _flags()
    folder, is_chosen = _folder(requirement, flags), "CMAKE_ARGS" in os.environ
    kinds = [] if is_chosen else prebuilt.suitable(machine)
    # With flags, the compiler makes a build for the GPU, which beats any for the processor.
    slower = [kind for kind in kinds if prebuilt.is_slower(kind, machine) or (flags and kind == "cpu")]

    def download(kinds: list[str]) -> Path | None:
        for kind in kinds:
            display.report(LANE, Progress(f"Getting a prebuilt llama.cpp ({kind})"))
            try:
                wheel = prebuilt.download(installer, requirement, kind, folder / "prebuilt")
            except Failed as error:
                display.finish(LANE, succeeded=False)
                display.say(f"No prebuilt llama.cpp: {error}")
                if isinstance(error, prebuilt.Unreachable):
                    slower.clear()
                    break
            else:
                if kind == "cpu":
                    mention_gpu()
                return wheel
        return None

    def mention_gpu() -> None:
        if machine.gpu_bytes and machine.system != "darwin" and not is_chosen:
            display.say("The GPU stays unused: llama.cpp needs the CUDA toolkit or Vulkan for it. See docs/install.md.")

    # A compile that has begun is finished, without waiting for the makers' site again.
    is_resumed = machine.has_compiler and (folder / "compiling" / "build").exists()
    if not is_resumed and (wheel := download([kind for kind in kinds if kind not in slower])):
        return wheel
    failure = Failed(_NO_COMPILER)
    if machine.has_compiler:
        if is_resumed:
            display.say("Going on with the compile that was interrupted.")
        elif slower:
            display.say("Compiling llama.cpp, once, since the prebuilt one would be slower on this machine.")
        if not flags:
            mention_gpu()
        try:
            return compile_wheel(installer, requirement, flags, folder, partial(display.report, LANE))
        except Failed as error:
            failure = error
            display.finish(LANE, succeeded=False)
    if wheel := download(kinds if is_resumed else [*slower]):
        display.say("llama.cpp could not be compiled here, so Coterie uses the prebuilt one, which may be slower.")
        return wheel
    raise failure
