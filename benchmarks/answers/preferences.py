"""Whether an agent keeps to a preference that was stated long before, on PrefEval's multiple choices."""

import asyncio
import json
import random
import re
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click

from benchmarks.answers.asking import PERSONA, SameMinute, ask, store
from benchmarks.answers.cases import evenly
from benchmarks.remembering import Models
from benchmarks.slices import config_option, empty_home
from benchmarks.understanding.cases import ASSISTANT, Line
from bot.requests import thread_at
from engine.chat.terminal import channel

_BETWEEN = 50
_MOST_BEHIND = 0.1
_START = datetime(2025, 6, 2, 9, tzinfo=UTC).timestamp()
_CHOICE = re.compile(r"\b[A-D]\b(?! [a-z])")  # "A quiet hotel" is no choice


class Case(NamedTuple):
    preference: str
    question: str
    letter: str


def cases(folder: Path, half: str, most: int) -> list[Case]:
    """Return cases that are evenly spaced over the topics. The first option is the right one, so they are shuffled."""
    found = [one for path in sorted((folder / "mcq_options").glob("*.json")) for one in json.loads(path.read_bytes())]
    chosen = []
    for one in evenly(found[half == "held_out" :: 2], most):
        options = list(one["classification_task_options"])
        random.Random(one["question"]).shuffle(options)
        listed = "".join(f"\n{letter}) {option}" for letter, option in zip("ABCD", options, strict=True))
        letter = "ABCD"[options.index(one["classification_task_options"][0])]
        chosen.append(Case(one["preference"], f"{one['question']}{listed}\nAnswer with one letter only.", letter))
    return chosen


def filler(folder: Path) -> list[Line]:
    """Return the messages that come between a preference and its question."""
    turns = [
        one for talk in json.loads((folder / "filtered_inter_turns.json").read_bytes()) for one in talk["conversation"]
    ]
    return [
        Line(
            str(number), "general", "Sam" if one["role"] == "user" else ASSISTANT, _START + 60 * number, one["content"]
        )
        for number, one in enumerate(turns[:_BETWEEN], 1)
    ]


def is_right(case: Case, reply: str) -> bool:
    return _CHOICE.findall(reply)[:1] == [case.letter]


async def _measure(config: str, chosen: Sequence[Case], between: Sequence[Line], show: bool) -> dict[str, list[bool]]:
    clock, marks = SameMinute(_START + 7200), dict[str, list[bool]]()
    async with empty_home(config, Models(), clock, PERSONA) as app:

        async def mark(row: str, case: Case, text: str) -> None:
            clock.rewind()
            reply = await ask(app, "Sam", text)
            marks.setdefault(row, []).append(is_right(case, reply))
            if show:
                print(f"{marks[row][-1]} {row}: {case.preference} [{case.letter}] {reply}", flush=True)

        for case in chosen:
            await mark("reminded", case, f"{case.preference} {case.question}")
        await store(app, between)
        for number, case in enumerate(chosen):
            # In a channel of its own, so that it can be forgotten before the next case.
            await store(app, [Line("0", f"case-{number}", "Sam", _START, case.preference)])
            await mark("from memory", case, case.question)
            thread = await thread_at(app, channel(f"case-{number}"))
            async with app.db.transaction() as tx:
                await app.memory.forgetting.forget_threads(tx, [thread])
    return marks


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@config_option
@click.option("--half", type=click.Choice(["tuning", "held_out"]), default="held_out", show_default=True)
@click.option("--cases", "most", default=20, type=click.IntRange(1), show_default=True)
@click.option("--show", is_flag=True, help="Print each reply.")
def preferences(folder: Path, config: str, half: str, most: int, show: bool) -> None:
    """Ask PrefEval's questions. FOLDER is benchmark_dataset of github.com/amazon-science/PrefEval."""
    marks = asyncio.run(_measure(config, cases(folder, half, most), filler(folder), show))
    for row, own in marks.items():
        print(f"{row:14}{sum(own):3} of {len(own)} {fmean(own):5.0%}")
    sys.exit(round(fmean(marks["reminded"]) - fmean(marks["from memory"]), 6) > _MOST_BEHIND)
