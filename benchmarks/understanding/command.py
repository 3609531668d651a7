"""The `understanding` command: it runs the chosen parts, and prints their figures."""

import asyncio
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import click

from benchmarks.remembering import Models
from benchmarks.slices import config_option, empty_home
from benchmarks.understanding import labelled
from benchmarks.understanding.cases import Case, carmem, chats, locomo
from benchmarks.understanding.labelled import LabelledModel
from benchmarks.understanding.reflecting import reflect_on
from benchmarks.understanding.scoring import Score, score
from engine.models.pool import MakeModel

_LEAST_FOUND = _LEAST_SUPERSEDED = 0.8
_MOST_FALSE = _MOST_RETIRED = 0.03
_LANGUAGE_GAP = 0.1
_MOST_READ = 2.5
_LEAST_SURVIVING = 0.97
_MEASURES = {
    "found": "lasting facts found",
    "false": "kept facts that are false, about the wrong person or unlabelled",
    "misplaced": "kept facts that state a label of the wrong person (other false facts go uncounted)",
    "passing": "kept facts that are true but passing",
    "superseded": "changes that supersede a kept fact",
    "retired": "facts that still hold and were retired",
    "doubled": "repeats that were stored twice",
}
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass
class _Part:
    languages: dict[str, Score] = field(default_factory=dict)
    talk_tokens: int = 0
    read_tokens: int = 0
    calls: int = 0

    @property
    def total(self) -> Score:
        return sum(self.languages.values(), Score())

    @property
    def others(self) -> Score:
        return sum((one for language, one in self.languages.items() if language != "en"), Score())


async def _measure(parts: Mapping[str, Sequence[Case]], config: str, everything: bool, show: bool) -> dict[str, _Part]:
    models, scripted, results = Models(), LabelledModel(), {name: _Part() for name in parts}
    make = cast(MakeModel, lambda *arguments: scripted) if config == labelled.CONFIG else models
    async with empty_home(config, make, time.time) as app:
        model = app.pool.routes[app.settings.reflection.model or app.roster.default_model][0].model
        for name, case in ((name, case) for name, cases in parts.items() for case in cases):
            part, before, scripted.case = results[name], len(models.usage), case
            kept = await reflect_on(app, case, everything=everything)
            scored = score(case, kept)
            part.languages[case.language] = part.languages.get(case.language, Score()) + scored
            part.talk_tokens += sum(await model.count([f"{line.author}: {line.text}" for line in case.lines]))
            part.read_tokens += sum(one.prompt - (one.cached or 0) for one in models.usage[before:])
            part.calls += len(models.usage) - before
            shown = [*(f"kept {sorted(one.messages)}: {one.text}" for one in kept), *scored.mistakes] * show
            click.echo("\n  ".join([case.name, *shown]), err=True)
    return results


def _figure(one: Score, measure: str) -> str:
    return f"{one.counts[measure]} of {one.counts[f'{measure} of']} ({one.share(measure):.0%})"


def _report(name: str, part: _Part) -> None:
    print(f"{name}: {part.talk_tokens} tokens of talk, {part.calls} model calls")
    for measure, words in _MEASURES.items():
        if part.total.counts[f"{measure} of"]:
            print(f"  {words}: {_figure(part.total, measure)}")
    if len(part.languages) > 1:
        for language, one in (*part.languages.items(), ("all but en", part.others)):
            print(
                f"  {language}: " + ", ".join(f"{key} {_figure(one, key)}" for key in ("found", "false", "superseded"))
            )
    print(f"  uncached prompt tokens for each token of talk: {part.read_tokens / part.talk_tokens:.2f}")


def _meets_targets(part: _Part) -> bool:
    total = part.total
    return (
        total.share("found") >= _LEAST_FOUND
        and total.share("false") <= _MOST_FALSE
        and total.share("superseded") >= _LEAST_SUPERSEDED
        and total.share("retired") <= _MOST_RETIRED
        and part.others.share("found") >= part.languages.get("en", Score()).share("found") - _LANGUAGE_GAP
        and part.read_tokens <= _MOST_READ * part.talk_tokens
    )


@click.command()
@config_option
@click.option(
    "--half", "halves", type=click.Choice(["tuning", "held_out"]), multiple=True,
    help="Of the project's own chats. With no data named, held_out.",
)  # fmt: skip
@click.option("--locomo", "locomo_file", type=_FILE, help="data/locomo10.json of github.com/snap-research/locomo.")
@click.option("--sessions", default=3, type=click.IntRange(1, 95), show_default=True, help="How many of LoCoMo's.")
@click.option("--carmem", "carmem_file", type=_FILE, help="dataset.jsonl of github.com/johanneskirmayr/CarMem.")
@click.option("--users", default=8, type=click.IntRange(1), show_default=True, help="How many of CarMem's.")
@click.option("--everything", is_flag=True, help="Also run and count the later jobs, such as themes and growth.")
@click.option("--scripted", is_flag=True, help="Have a script give the chats' labelled answers, to test the checks.")
@click.option("--show", is_flag=True, help="List the facts and the mistakes. Do not tune on those of held_out.")
def understanding(
    config: str, halves: Sequence[str], locomo_file: Path | None, sessions: int, carmem_file: Path | None, users: int,
    everything: bool, scripted: bool, show: bool,
) -> None:  # fmt: skip
    """Score the facts that reflection keeps from labelled talk. The targets apply to the project's own chats."""
    halves = halves or ["held_out"] * (not locomo_file and not carmem_file)
    parts = {half: list(chats(half)) for half in halves}
    parts |= {"LoCoMo": list(locomo(locomo_file, sessions))} if locomo_file else {}
    parts |= {"CarMem": list(carmem(carmem_file, users))} if carmem_file else {}
    if scripted and (locomo_file or carmem_file):
        raise click.UsageError("Only the project's own chats have labelled answers.")
    results = asyncio.run(_measure(parts, labelled.CONFIG if scripted else config, everything, show))
    for name, part in results.items():
        _report(name, part)
    if scripted:
        sys.exit(
            any(one.share("found") < _LEAST_SURVIVING for half in halves for one in results[half].languages.values())
        )
    sys.exit(not all(_meets_targets(results[half]) for half in halves))
