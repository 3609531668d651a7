"""The time from the README's first command, with every cache empty, to the first reply."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.ratios import Ratio, judge
from benchmarks.release import RELEASE, ROOT, checkout

_MESSAGE = "Ada, what is a good name for a boat?\n"
_TARGET = 0.6
_LEFT_OUT = ("COTERIE_", "PYTHON", "VIRTUAL_ENV", "CMAKE_ARGS")
_CACHES = ("COTERIE_CACHE", "XDG_CACHE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "HF_HUB_CACHE", "CCACHE_DIR")


@dataclass(frozen=True)
class FirstRun:
    seconds: float
    processor_seconds: float
    reply: str


def empty_caches(folder: Path) -> dict[str, str]:
    """Return the variables of a newcomer, whose caches and home are all in `folder`."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_LEFT_OUT)}
    if sys.prefix != sys.base_prefix:  # or its CMake, ninja and uv would count as the machine's
        own = str(Path(sys.executable).parent)
        variables["PATH"] = os.pathsep.join(part for part in variables["PATH"].split(os.pathsep) if part != own)
    if (wheels := os.environ.get("COTERIE_LLAMA_WHEELS")) is not None:
        variables["COTERIE_LLAMA_WHEELS"] = wheels
    places = {name: str(folder / name.lower()) for name in (*_CACHES, "COTERIE_HOME")}
    return variables | places | {"COTERIE_MODEL_SERVERS": ""}


def time_first_run(source: Path) -> FirstRun:
    """Pipe a message to `bootstrap.py chat` in that checkout, and time it up to the first line of the reply."""
    with tempfile.TemporaryDirectory(prefix="coterie-first-run-") as folder:
        python = getattr(sys, "_base_executable", sys.executable)
        before, began = os.times(), time.monotonic()
        with subprocess.Popen(
            [python, "bootstrap.py", "chat"], cwd=source, env=empty_caches(Path(folder)), stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, encoding="utf-8",
        ) as chat:  # fmt: skip
            assert chat.stdin
            assert chat.stdout
            chat.stdin.write(_MESSAGE)
            chat.stdin.close()
            reply, seconds = chat.stdout.readline().strip(), time.monotonic() - began
            chat.stdout.read()
        after = os.times()
    if chat.returncode or not reply.startswith("Ada: "):
        raise click.ClickException(f"The chat in {source} gave no reply; the reason is above.")
    spent = after.children_user + after.children_system - before.children_user - before.children_system
    return FirstRun(seconds, spent, reply)


@click.command()
@click.option("--release", default=RELEASE, metavar="REVISION", help="The git revision to compare with.")
def first_run(release: str) -> None:
    """Time a first run of this checkout and then of the release. Each downloads everything, into 20 GB of TMPDIR."""
    ours = time_first_run(ROOT)
    with checkout(release) as folder:
        theirs = time_first_run(folder)
    runs = {"this checkout": ours, release: theirs}
    for name, run in runs.items():
        print(f"{name} replied: {run.reply}")
    for name, run in runs.items():
        print(f"{name}: first reply after {run.seconds:.0f} s, with {run.processor_seconds:.0f} s of processor time")
    judge(Ratio("first reply / release's", ours.seconds, theirs.seconds, most=_TARGET))
