"""Compiling llama-cpp-python in a folder that is kept until it is done, so that an interrupted compile goes on."""

import os
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path

from bot.cli.install.packages import INSTALL_FAILED, Installer, pip
from bot.cli.install.places import WINDOWS
from bot.cli.install.programs import Failed, Programs
from engine.work.progress import Progress, Report

_TASK = "Compiling llama.cpp"
_FAILURE = "llama.cpp did not compile; the compiler's reason is above."
_RECIPE = Path(__file__).with_name("llama.cmake")
_BACKEND = "scikit-build-core>=0.9.2"
_LEAST_CMAKE = (3, 21)
# pip would build in a new folder with new tools each time, and nothing of an earlier try would count.
_BUILD = """
import sys
from scikit_build_core.build import build_wheel
build_wheel(sys.argv[1], {"build-dir": sys.argv[2], "cmake.verbose": "false"})
"""
_LARGE = {
    "joined-caches.cpp": 18, "joined-models.cpp": 14, "joined-loading.cpp": 12, "ops.cpp": 9, "unicode.cpp": 8,
    "repack.cpp": 8, "ggml-quants.c": 5, "llama-context.cpp": 5, "llama-vocab.cpp": 5, "llama-graph.cpp": 4,
    "joined-tables.cpp": 4, "sgemm.cpp": 4, "tiled.cpp": 3,
}  # fmt: skip
"""How many ordinary files' time these take beyond their own. Most come last, so a plain count would mislead."""


def follow_ninja(large: dict[str, int], report: Report) -> Callable[[str], None]:
    """Return a reader of ninja's lines that reports its progress, given the large files that are still to compile."""
    waiting = dict(large)

    def follow(line: str) -> None:
        if counted := re.match(r"\[(\d+)/(\d+)\]", line):
            waiting.pop(Path(line.split()[-1]).stem, None)
            done, total = (int(count) + sum(large.values()) for count in counted.groups())
            report(Progress(_TASK, done - sum(waiting.values()), total))

    return follow


def missing_tools(programs: Programs) -> list[str]:
    """Return the requirements for CMake and ninja, where the system has none that will do."""
    try:
        version = tuple(map(int, re.findall(r"\d+", programs.run(["cmake", "--version"], ""))[:2]))
    except Failed:
        version = ()
    cmake = [] if version >= _LEAST_CMAKE else ["cmake>={}.{}".format(*_LEAST_CMAKE)]
    return cmake if WINDOWS or shutil.which("ninja") else [*cmake, "ninja"]  # Visual Studio builds without it


def compile_wheel(installer: Installer, requirement: str, flags: str, folder: Path, report: Report) -> Path:
    """Build the wheel with these CMake flags, and return its path in `folder`."""
    work, run = folder / "compiling", installer.programs.run
    path = {"PATH": os.pathsep.join([str(Path(installer.python).parent), os.environ.get("PATH", "")])}
    report(Progress("Getting llama.cpp's source"))
    installer.install(installer.tools, [_BACKEND, *missing_tools(installer.programs)])
    source = _source(installer, requirement, work, path)

    def build(shortened: bool) -> None:
        include = shlex.quote(f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={_RECIPE.as_posix()}")
        arguments = f"-DLLAVA_BUILD=OFF -DCOTERIE_SHORTEN={'ON' if shortened else 'OFF'} {include} {flags}"
        command = [installer.python, "-c", _BUILD, str(work / "wheel"), str(work / "build")]
        variables = path | {"CMAKE_ARGS": arguments, "NINJA_STATUS": "[%f/%t] "}
        compiled = {file.stem for file in (work / "build").rglob("*.o")}
        large = {name: weight for name, weight in _LARGE.items() if shortened and name not in compiled}
        run(command, _FAILURE, variables=variables, folder=source, follow=follow_ninja(large, report))

    report(Progress(_TASK))
    shutil.rmtree(work / "wheel", ignore_errors=True)
    try:
        build(shortened=True)
    except Failed:
        if not any((work / "build").rglob("ggml*.o")):
            # CMake remembers the compiler that it found, and the cure may be another.
            shutil.rmtree(work / "build", ignore_errors=True)
            raise
        build(shortened=False)  # as its makers build it, in case this compiler refuses the short cuts
    built = next((work / "wheel").glob("*.whl"))
    wheel = built.replace(folder / built.name)
    shutil.rmtree(work, ignore_errors=True)
    return wheel


def _source(installer: Installer, requirement: str, work: Path, path: dict[str, str]) -> Path:
    """Return the folder with the source, downloading and unpacking it unless that has been done."""
    if not (source := work / "source").exists():
        shutil.rmtree(arriving := work / "arriving", ignore_errors=True)
        arriving.mkdir(parents=True)
        # pip unpacks the archive to read its metadata, and is told to leave that folder behind.
        options = ["-q", "--no-deps", "--no-binary=llama-cpp-python", "--no-build-isolation", "--no-clean"]
        command = [*pip(installer.python, "download"), *options, f"--dest={arriving}", requirement]
        installer.programs.run(command, INSTALL_FAILED, variables=path | {"TMPDIR": str(arriving)})
        next(arriving.glob("*/*/pyproject.toml")).parent.rename(source)
    return source
