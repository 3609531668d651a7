"""How long a subcommand takes from its start to its end, beside the release."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.ratios import Ratio, judge
from benchmarks.release import RELEASE, ROOT, checkout
from config.paths import CONFIG_NAME
from engine.models.extras import has_extra

_MESSAGES = 300
_THINGS = "soup", "bread", "bicycle", "castle", "engine", "garden", "train", "boiler", "novel", "picnic"
_NEEDLE, _QUERY = "My violin needs a new string.", "What does the violin need?"
_HELP_TARGET, _RECALL_TARGET = 0.25, 0.6


@dataclass(frozen=True)
class _Side:
    """One version's source, and a folder for its homes and bytecode."""

    source: Path
    folder: Path

    def run(self, home: str, *arguments: str | Path) -> tuple[float, float, str]:
        """Return the wall seconds, the processor seconds with those of child processes, and the output."""
        variables = os.environ | {
            "PYTHONPATH": str(self.source),  # ahead of the installed package, in child processes too
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(self.folder.parent / "bytecode"),
        }
        command = [sys.executable, "-m", "bot", "--home", str(self.folder / home), *map(str, arguments)]
        before, start = os.times(), time.perf_counter()
        done = subprocess.run(command, input=_QUERY, capture_output=True, text=True, cwd=self.source, env=variables)
        wall, after = time.perf_counter() - start, os.times()
        if done.returncode:
            raise click.ClickException(f"`coterie {arguments[0]}` failed in {self.source}: {done.stderr}")
        processor = after.children_user + after.children_system - before.children_user - before.children_system
        return wall, processor, done.stdout

    def make_home(self, home: str, history: Path, *, rerank: bool) -> None:
        self.run(home, "import", history)
        with (self.folder / home / CONFIG_NAME).open("a", encoding="utf-8") as config:
            config.write(f"\n[memory]\nrerank = {json.dumps(rerank)}\n")
        if json.loads(self.run(home, "recall", "--json")[2])["results"][0]["text"] != _NEEDLE:
            raise click.ClickException(f"Recall in {self.source} does not put the answer first.")


def _write_history(path: Path) -> None:
    chance = random.Random(0)
    texts = [
        "I spent the day on the {}, and then on the {}.".format(*chance.sample(_THINGS, 2)) for _ in range(_MESSAGES)
    ]
    texts[_MESSAGES // 2] = _NEEDLE
    with path.open("w", encoding="utf-8") as file:
        for number, text in enumerate(texts):
            when = f"2026-01-{1 + number // 20:02}T10:{number % 20:02}:00Z"
            line = {"id": number, "channel": "general", "author": ("Sam", "Dana")[number % 2], "time": when}
            print(json.dumps(line | {"text": text}), file=file)


def _medians(sides: Sequence[_Side], runs: int, home: str, *arguments: str) -> list[list[float]]:
    """Return each side's median wall and processor seconds. They take turns, after one run that is not counted."""
    turns = [[side.run(home, *arguments)[:2] for side in sides] for _ in range(runs + 1)][1:]
    return [[*map(statistics.median, zip(*own, strict=True))] for own in zip(*turns, strict=True)]


@click.command()
@click.option("--release", default=RELEASE, show_default=True, help="The git revision to compare with.")
@click.option("--runs", default=7, type=click.IntRange(1), show_default=True)
def start_up(release: str, runs: int) -> None:
    """Time `coterie --help` and `coterie recall` in this checkout and in the release."""
    homes = {"recall": False} | ({"recall with the reranker": True} if has_extra("torch") else {})
    with checkout(release) as released, tempfile.TemporaryDirectory() as name:
        sides = _Side(ROOT, Path(name, "ours")), _Side(released, Path(name, "release"))
        _write_history(history := Path(name, "history.jsonl"))
        rows = [("--help", _HELP_TARGET, _medians(sides, runs, "unused", "--help"))]
        for home, rerank in homes.items():
            for side in sides:
                side.make_home(home, history, rerank=rerank)
            rows.append((home, _RECALL_TARGET, _medians(sides, runs, home, "recall", "--json")))
    ratios = [
        Ratio(f"{what}, {clock}", ours, theirs, most=target)
        for what, target, medians in rows
        for clock, ours, theirs in zip(("wall", "processor"), *medians, strict=True)
        if theirs  # Windows does not count the processor time of children
    ]
    for one in ratios:
        print(f"{one.measure}: {one.own:.2f} s, and {one.other:.2f} s in the release")
    judge(*ratios)
