"""What this machine has for running a model: its processor's features, its GPU and a compiler."""

import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from ctypes.util import find_library
from dataclasses import dataclass
from pathlib import Path

_LEAST_GPU_BYTES = 3e9
"""Less is a processor's own graphics, which are no quicker than the processor."""


@dataclass(frozen=True)
class Machine:
    """The facts that decide which build of llama.cpp suits a machine."""

    system: str
    architecture: str
    """Either "x86", "arm", or the system's own word for another."""
    features: frozenset[str]
    has_compiler: bool
    gpu_bytes: int = 0
    cuda_driver: tuple[int, int] | None = None
    """The newest CUDA version that the driver can run."""
    cuda_runtime: int | None = None
    """The major version of CUDA's libraries, which come with its toolkit and not with the driver."""
    has_vulkan: bool = False


def nvidia_smi(*arguments: str) -> str:
    """Return what nvidia-smi prints, or nothing where there is no working NVIDIA GPU."""
    try:
        return subprocess.check_output(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="replace",
            timeout=20,
        )
    except (OSError, subprocess.SubprocessError):
        return ""


def gpu_bytes() -> int:
    """Return the memory of the largest GPU, or 0 if there is none that is worth using."""
    if sys.platform == "darwin" and platform.machine() == "arm64":  # Metal may use two thirds of the memory
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 2 // 3
    listed = nvidia_smi("--query-gpu=memory.total", "--format=csv,noheader,nounits")
    sizes = [int(mebibytes) * 2**20 for mebibytes in listed.split() if mebibytes.isdecimal()]
    for path in Path("/sys/class/drm").glob("card*/device/mem_info_vram_total"):  # AMD
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text("ascii")))
    return max((size for size in sizes if size >= _LEAST_GPU_BYTES), default=0)


def _features() -> frozenset[str]:
    if sys.platform == "win32":
        import ctypes

        # Windows names only AVX2. Every processor that has it has the others.
        has_avx2 = ctypes.windll.kernel32.IsProcessorFeaturePresent(40)
        return frozenset(["avx2", "fma", "f16c", "bmi2"] if has_avx2 else [])
    with suppress(OSError):
        if listed := re.search(r"(?m)^(?:flags|Features)\s*:(.*)", Path("/proc/cpuinfo").read_text("utf-8")):
            return frozenset(listed[1].split())
    return frozenset()


def _has_compiler() -> bool:
    if chosen := os.environ.get("CXX", "").strip():  # CMake then tries no other
        return bool(shutil.which(chosen) or shutil.which(chosen.split()[0]))
    if sys.platform == "darwin":  # without the tools, its c++ only offers to install them
        return not subprocess.run(["xcode-select", "-p"], capture_output=True).returncode
    # Visual Studio's is not on the path, so only trying tells.
    return os.name == "nt" or any(map(shutil.which, ["c++", "g++", "clang++"]))


def _cuda_runtime() -> int | None:
    where = find_library("cublas") or Path(os.environ.get("CUDA_PATH", "")).name
    return int(found[1]) if (found := re.search(r"(?:\.so\.|^v)(\d+)", where)) else None


def this_machine() -> Machine:
    """Look at this machine."""
    word, memory = platform.machine().lower(), gpu_bytes()
    driver = re.search(r"CUDA Version: *(\d+)\.(\d+)", nvidia_smi())
    return Machine(
        system=sys.platform,
        architecture={"x86_64": "x86", "amd64": "x86", "aarch64": "arm", "arm64": "arm"}.get(word, word),
        features=_features(),
        has_compiler=_has_compiler(),
        gpu_bytes=memory,
        cuda_driver=(int(driver[1]), int(driver[2])) if driver else None,
        cuda_runtime=_cuda_runtime() if driver else None,
        has_vulkan=bool(memory and (find_library("vulkan") or find_library("vulkan-1"))),
    )
