"""Coterie's side, in this checkout or the release's. It is timed whole, from the moment that a message is handed in."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from typing import Any

import psutil
import tomlkit

from benchmarks.first_token.script import Script, as_import
from benchmarks.first_token.timing import Call, Turn
from benchmarks.understanding.cases import Line
from config.paths import CONFIG_NAME

_PAUSE_BEFORE_STOP = 20
_WARM_UP_PAUSE = 60
_DOWN_SECONDS = 60
FURTHER_RESTARTS = 2


@dataclass(frozen=True)
class Home:
    """A home, and the checkout whose code runs it."""

    code: Path
    folder: Path

    @property
    def _variables(self) -> dict[str, str]:
        return os.environ | {"PYTHONPATH": str(self.code), "PYTHONDONTWRITEBYTECODE": ""}

    def _python(self, *arguments: str | Path) -> str:
        done = subprocess.run([sys.executable, "-P", *arguments], env=self._variables, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-3000:])
        return done.stdout

    def configure(self, model: Mapping[str, Any], pool: Mapping[str, Any]) -> "Home":
        """Write that version's own starter config, with these settings added."""
        config: Any = tomlkit.parse(self._python("-c", "from config.shipped import *; print(starter_config())"))
        config["models"]["main"].update(model)
        config["pool"] = dict(pool)
        # As in the README's install, which has no torch. And agents who call on each other would make turns unequal.
        config.update(memory={"rerank": False}, reflection={"sub_models": False}, forum={"turn_budget": 1})
        self.folder.mkdir(exist_ok=True)
        (self.folder / CONFIG_NAME).write_text(tomlkit.dumps(config), "utf-8")
        return self

    def store(self, lines: Sequence[Line]) -> None:
        (path := self.folder / "history.jsonl").write_text(as_import(lines), "utf-8")
        self._python("-m", "bot", "--home", self.folder, "import", path)

    def copy(self, folder: Path) -> "Home":
        return Home(self.code, shutil.copytree(self.folder, folder))

    @contextmanager
    def running(self) -> Iterator[Callable[..., Turn]]:
        """Start a process, and yield a function that gives it an order. It is suspended while it has none."""
        command = [sys.executable, "-P", str(Path(__file__).with_name("driver.py")), str(self.folder)]
        with psutil.Popen(command, env=self._variables, stdin=PIPE, stdout=PIPE, text=True) as process:

            def signal(name: str) -> None:
                with suppress(psutil.NoSuchProcess):
                    for one in [process, *process.children(recursive=True)]:
                        with suppress(psutil.NoSuchProcess):
                            getattr(one, name)()

            def follow(**order: Any) -> Turn:
                signal("resume")
                print(json.dumps(order), file=process.stdin, flush=True)
                if not (line := process.stdout.readline()):
                    raise SystemExit(f"The process in {self.folder} has stopped; the reason is above.")
                signal("suspend")
                timing = json.loads(line)
                return Turn(timing["start"], timing["end"], [Call(**call) for call in timing["calls"]])

            try:
                yield follow
            finally:
                signal("resume")


def converse(home: Home, script: Script) -> Generator[Turn]:
    """Yield the warm-up's turns and then the script's. Between two of them, nothing of this side runs.

    There is a restart in the middle, and one before each of the last turns.
    """
    home.store(script.history)
    now, turns = script.now, script.turns[:-FURTHER_RESTARTS]
    half = len(turns) // 2
    warm_up = [one._replace(pause=_WARM_UP_PAUSE) for one in script.warm_up]
    for life in [[*warm_up, *turns[:half]], turns[half:], *([one] for one in script.turns[-FURTHER_RESTARTS:])]:
        with home.running() as follow:
            for said, pause in zip(life, [*(one.pause for one in life[1:]), _PAUSE_BEFORE_STOP], strict=True):
                turn = follow(now=now, said=said, pause=pause)
                now += turn.end - turn.start + pause
                if turn.calls:
                    yield turn
        now += _DOWN_SECONDS


def prepare_reflection(home: Home, script: Script) -> None:
    """Have a home reflect on a few messages of one channel, and then store the last channel for it to reflect on."""
    *_, earlier, last = dict.fromkeys(line.channel for line in script.history)
    home.store([line for line in script.history if line.channel == earlier][:6])
    reflect(home, script)
    home.store([line for line in script.history if line.channel == last])


def reflect(home: Home, script: Script) -> Turn:
    """Time a whole `coterie reflect`, in a new process."""
    with home.running() as follow:
        return follow(now=script.now)
