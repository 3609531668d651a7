"""Getting a wheel of llama-cpp-python that its makers have built, and checking that it loads here."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from bot.cli.install.machine import Machine
from bot.cli.install.packages import Installer, pip
from bot.cli.install.programs import Failed

MAKERS = "https://abetlen.github.io/llama-cpp-python/whl"
"""Under it, each kind of build has a list of the makers' release files with their checksums."""

_ANSWER_SECONDS = 6
_CUDA = ((13, 2), (13, 0), (12, 5), (12, 4), (12, 3), (12, 2), (12, 1), (11, 8))
_X86_NEEDS = frozenset(["avx2", "fma", "f16c", "bmi2"])
_UNUSED_FEATURES = frozenset(["avx512f", "avx_vnni", "amx_int8", "asimddp", "i8mm", "sve"])
"""llama.cpp has quicker kernels for these, and the makers' builds leave them out."""
_CONNECTION = ("cert", "client-cert", "proxy")
_LOAD = """
import ctypes, os, pathlib, sys
folder = pathlib.Path(sys.argv[1], "llama_cpp", "lib")
if os.name == "nt":
    for path in (folder, *(pathlib.Path(os.environ.get("CUDA_PATH", folder), bin) for bin in ("bin", "bin/x64"))):
        path.is_dir() and os.add_dll_directory(path)
name = {"win32": "llama.dll", "darwin": "libllama.dylib"}.get(sys.platform, "libllama.so")
llama = ctypes.CDLL(str(folder / name))
llama.llama_backend_init()
llama.llama_supports_gpu_offload.restype = ctypes.c_bool
if sys.argv[2] != "cpu" and not llama.llama_supports_gpu_offload():
    sys.exit("It finds no GPU.")
"""


class Unreachable(Failed):
    """The makers' site does not answer."""


def suitable(machine: Machine) -> list[str]:
    """Return the kinds of prebuilt wheel that can run on a machine, the best first."""
    if machine.system == "darwin":
        return ["metal"] if machine.architecture == "arm" else []
    if machine.architecture == "arm":
        return ["cpu"]
    if machine.architecture != "x86" or not machine.features >= _X86_NEEDS:
        return []
    driver = machine.cuda_driver or (0, 0)
    cuda = [f"cu{major}{minor}" for major, minor in _CUDA if major == machine.cuda_runtime and (major, minor) <= driver]
    return [*cuda[:1], *(["vulkan"] if machine.has_vulkan else []), "cpu"]


def is_slower(kind: str, machine: Machine) -> bool:
    """Return True if a build made on this machine would give quicker replies than that kind of wheel."""
    return kind == "cpu" and bool(machine.features & _UNUSED_FEATURES)


def download(installer: Installer, requirement: str, kind: str, folder: Path) -> Path:
    """Put that kind of wheel in `folder` and return it, or raise `Failed` if there is none that loads here."""
    site = os.environ.get("COTERIE_LLAMA_WHEELS", MAKERS).rstrip("/")
    if not site or (site == MAKERS and "no-index" in installer.settings):
        raise Unreachable("Prebuilt wheels are turned off.")
    # pip knows which wheel suits this system and its C library. Of its settings, only those for connecting may count.
    variables = {name: "" for name in os.environ if name.startswith("PIP_")} | {"PIP_CONFIG_FILE": os.devnull}
    variables |= {f"PIP_{name.upper().replace('-', '_')}": installer.settings.get(name, "") for name in _CONNECTION}
    variables["PIP_INDEX_URL"] = f"{site}/{kind}"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        options = ["-vv", "--no-deps", "--only-binary=:all:", "--no-cache-dir", "--retries=0", "--progress-bar=off"]
        lines: list[str] = []
        try:
            installer.programs.run(
                [*pip(installer.python, "download"), *options, "--timeout=15", f"--dest={trial}", requirement],
                "",
                variables=variables,
                follow=lines.append,
                deadline=(_ANSWER_SECONDS, "Downloading"),
            )
        except Failed:
            if re.search(r'(?s)"GET \S+ HTTP/1.1" (200|404).*(No matching distribution|HASHES)', "\n".join(lines)):
                raise Failed(f"Its makers have no intact {kind} wheel for this system.") from None
            raise Unreachable("Its makers' site cannot be reached.") from None
        wheel = next(Path(trial).glob("*.whl"))
        try:
            shutil.unpack_archive(wheel, trial, "zip")
            # In a process of its own, which an instruction that the processor lacks would kill.
            installer.programs.run([sys.executable, "-I", "-c", _LOAD, trial, kind], "")
        except (Failed, shutil.ReadError):
            raise Failed(f"Its makers' {kind} wheel does not load here.") from None
        return wheel.replace(folder / wheel.name)
