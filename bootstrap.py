#!/usr/bin/env python3
"""Set Coterie up from this checkout, then run it or its checks.

    python3 bootstrap.py chat      any coterie command works here: run, import, recall, ...
    python3 bootstrap.py test      ruff, mypy, the import check and pytest
    python3 bootstrap.py test ARG  pytest alone, with these arguments

It needs Python 3.11 or newer and a C++ compiler. Environments are kept in the cache folder
(COTERIE_CACHE, by default ~/.cache/coterie), never in the checkout. COTERIE_EXTRAS=torch adds the
transformers back end, the sub-models and training; ocr adds scans and audio recordings: COTERIE_EXTRAS=ocr,audio.
"""

from __future__ import annotations

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
WINDOWS = os.name == "nt"


def say(text: str) -> None:
    """Print a line of progress to standard error."""
    print(f"[setup] {text}", file=sys.stderr, flush=True)


def cache_folder() -> Path:
    """Return the folder that holds environments, builds and models."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("COTERIE_CACHE") or base / "coterie").expanduser().resolve()


def program(environment: Path, name: str) -> str:
    """Return the path of a program in an environment."""
    return str(environment / ("Scripts" if WINDOWS else "bin") / name)


def step(command: list[str], failure: str, variables: dict[str, str] | None = None) -> None:
    """Run one command of the set-up, and exit with `failure` if it fails."""
    # Standard input and output belong to the coterie command that follows, which may be in a pipe.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, env={**os.environ, **(variables or {})})
    if done.returncode:
        sys.exit(f"[setup] {failure}")


def gpu_flags() -> str:
    """On a Mac, llama.cpp uses Metal unasked."""
    if not shutil.which("nvidia-smi") or subprocess.call(["nvidia-smi", "-L"], stdout=subprocess.DEVNULL):
        return ""
    if shutil.which("nvcc"):
        return "-DGGML_CUDA=on"
    say("The GPU stays unused: llama.cpp needs the CUDA toolkit (nvcc) for it. Set CMAKE_ARGS= to hide this.")
    return ""


def llama_wheel(python: str) -> Path:
    """Build llama-cpp-python once for all environments, with only the library that Coterie calls."""
    import tomllib  # here, so that an older Python reaches the version check

    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    requirement = next(name for name in extras["llama"] if name.startswith("llama-cpp-python"))
    own_flags = os.environ["CMAKE_ARGS"] if "CMAKE_ARGS" in os.environ else gpu_flags()
    build = hashlib.sha256(f"{requirement} {own_flags} {platform.machine()}".encode()).hexdigest()[:12]
    folder = cache_folder() / "wheels" / build
    if not any(folder.glob("*.whl")):
        if not (WINDOWS or any(map(shutil.which, [os.environ.get("CXX", "c++"), "g++", "clang++"]))):
            sys.exit(
                "[setup] Local models need a C++ compiler (Debian, Ubuntu: apt install g++; macOS: "
                "xcode-select --install). For Ollama or a hosted model, use the README's light install."
            )
        say("Compiling llama.cpp for this processor, once: about 3 minutes on two cores, longer for a GPU.")
        folder.mkdir(parents=True, exist_ok=True)
        # Its CMake file forces the large "common" library on. A plain variable outranks a forced one.
        lean = folder / "lean.cmake"
        lean.write_text("set(LLAMA_BUILD_COMMON OFF)\n")
        include = shlex.quote(f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={lean.as_posix()}")
        step(
            [python, "-m", "pip", "wheel", "-q", "--no-deps", "--no-cache-dir", f"-w{folder}", requirement],
            "llama.cpp did not compile; the compiler's reason is above.",
            {"CMAKE_ARGS": f"-DLLAVA_BUILD=OFF {include} {own_flags}"},
        )
    return next(folder.glob("*.whl"))


def prepare(name: str, extras: str) -> Path:
    """Return an environment that runs this checkout, installing only when something has changed."""
    environment = cache_folder() / "environments" / f"{name}-{platform.python_version()}"
    python = program(environment, "python")
    stamp = environment / "installed"
    if not stamp.exists():
        say(f"Making a Python environment in {environment}.")
        step(
            [sys.executable, "-m", "venv", str(environment)],
            "Python could not make an environment (Debian, Ubuntu: apt install python3-venv).",
        )
    install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    failure = "The install failed; pip's reason is above. Run this again to go on."
    with ThreadPoolExecutor() as beside:
        building = beside.submit(llama_wheel, python)
        if "torch" in extras and not stamp.exists():  # its download leaves the processor to the compiler
            say("Installing torch and the other libraries: about 4 minutes and 7 GB.")
            others = ",".join(extra for extra in extras.split(",") if extra != "llama")
            step([*install, "--no-compile", "-e", f"{ROOT}[{others}]"], failure)
    wheel = building.result()
    wanted = f"{wheel}\n{ROOT}[{extras}]\n{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()}"
    installed = stamp.read_text("utf-8") if stamp.exists() else ""
    if installed != wanted:
        say("Installing Coterie and the libraries that it lacks.")
        if not installed.startswith(str(wheel)):
            # Forced, because a build with other CMAKE_ARGS has the same version.
            step([*install, "--force-reinstall", "--no-deps", str(wheel)], failure)
        step([*install, "-e", f"{ROOT}[{extras}]"], failure)
        stamp.write_text(wanted, "utf-8")
    return environment


def check(pytest_arguments: list[str]) -> int:
    """Run all checks, or pytest alone if it has arguments, and return the exit code."""
    environment = prepare("test", "llama,torch,ocr,audio,test")
    caches = cache_folder() / "checks"
    variables = {
        **os.environ,
        "HYPOTHESIS_STORAGE_DIRECTORY": str(caches / "hypothesis"),
        # Tests start hundreds of processes, and each would compile torch's or NumPy's source again.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(caches / "bytecode"),
    }
    static = [
        ["ruff", "check", "--no-cache", "."],
        ["ruff", "format", "--no-cache", "--check", "."],
        ["mypy", f"--cache-dir={caches / 'mypy'}"],
        ["lint-imports", "--no-cache"],
    ]
    pytest = [
        "pytest",
        "-o",
        f"cache_dir={caches / 'pytest'}",
        *(pytest_arguments or ["--numprocesses=2", "--dist=worksteal"]),
    ]
    for name, *arguments in [pytest] if pytest_arguments else [*static, pytest]:
        say(f"Running {name} {arguments[0] if name == 'ruff' else ''}".rstrip())
        if code := subprocess.call([program(environment, name), *arguments], cwd=ROOT, env=variables):
            return code
    return 0


def main(arguments: list[str]) -> int:
    """Set up, and then run the checks or the coterie command."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what an older Python meets first
        sys.exit(f"[setup] Coterie needs Python 3.11 or newer; this is {platform.python_version()}.")
    if not arguments:
        sys.exit(__doc__)
    if arguments[0] == "test":
        return check(arguments[1:])
    more = os.environ.get("COTERIE_EXTRAS")
    environment = prepare("chat", f"llama,{more}" if more else "llama")
    coterie = program(environment, "coterie")
    if not WINDOWS:
        os.execv(coterie, [coterie, *arguments])
    return subprocess.call([coterie, *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("[setup] Stopped. Run this again to go on.")
