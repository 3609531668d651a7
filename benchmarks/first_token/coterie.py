"""Coterie's side, in this checkout or the release's. It is timed whole, from the moment that a message is handed in."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from benchmarks.first_token.script import Said, Script, as_import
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

    def _python(self, *arguments: str | Path, given: str = "") -> str:
        variables = os.environ | {"PYTHONPATH": str(self.code)}
        done = subprocess.run(
            [sys.executable, "-P", *arguments], input=given, env=variables, capture_output=True, text=True
        )
        if done.returncode:
            raise SystemExit(done.stderr[-3000:])
        return done.stdout

    def create(self, model: Mapping[str, Any], pool: Mapping[str, Any]) -> "Home":
        """Write that version's own starter config, with these settings added."""
        config: Any = tomlkit.parse(self._python("-c", "from config.shipped import *; print(starter_config())"))
        config["models"]["main"].update(model)
        config["pool"] = dict(pool)
        # As in the README's install, which has no torch. And agents who call on each other would make turns unequal.
        config.update(memory={"rerank": False}, reflection={"sub_models": False}, forum={"turn_budget": 1})
        self.folder.mkdir()
        (self.folder / CONFIG_NAME).write_text(tomlkit.dumps(config), "utf-8")
        return self

    def store(self, lines: Sequence[Line]) -> None:
        (path := self.folder / "history.jsonl").write_text(as_import(lines), "utf-8")
        self._python("-m", "bot", "--home", self.folder, "import", path)

    def live(self, now: float, **order: Any) -> list[Turn]:
        """Start a process, have it follow the order, and stop it."""
        order |= {"home": str(self.folder), "now": now, "last_pause": _PAUSE_BEFORE_STOP}
        timings = json.loads(self._python(Path(__file__).with_name("driver.py"), given=json.dumps(order)))
        return [Turn(one["start"], one["end"], [Call(**call) for call in one["calls"]]) for one in timings]


@dataclass(frozen=True)
class Conversation:
    warm_up: list[Turn]
    before: list[Turn]
    after: list[Turn]
    """The turns after the restart in the middle."""
    restarted: list[Turn]
    """The first turn after that restart, and after each further one."""

    @property
    def turns(self) -> list[Turn]:
        return self.before + self.after


def converse(home: Home, script: Script) -> Conversation:
    """Go through the script with a restart in the middle. Its last turns each come after a restart of their own."""
    home.store(script.history)
    now, turns = script.now, script.turns[:-FURTHER_RESTARTS]

    def live(said: Sequence[Said]) -> list[Turn]:
        nonlocal now
        timed = home.live(now, said=[said[0]._replace(pause=0), *said[1:]])
        now += sum(one.pause for one in said) + timed[-1].end - timed[0].start + _DOWN_SECONDS
        return [turn for turn in timed if turn.calls]

    half = len(turns) // 2
    warm_up = [one._replace(pause=_WARM_UP_PAUSE) for one in script.warm_up]
    first, after = live([*warm_up, *turns[:half]]), live(turns[half:])
    further = [live([one])[0] for one in script.turns[-FURTHER_RESTARTS:]]
    return Conversation(first[:-half], first[-half:], after, [after[0], *further])


def reflect(home: Home, script: Script) -> Turn:
    """Time a whole `coterie reflect` on the last channel, in a home that has reflected once before."""
    *_, earlier, last = dict.fromkeys(line.channel for line in script.history)
    for channel, most in ((earlier, 6), (last, None)):
        home.store([line for line in script.history if line.channel == channel][:most])
        [timed] = home.live(script.now, reflect=True)
    return timed
