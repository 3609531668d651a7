"""What reflection does to recall, what it costs, and how good its facts are."""

import asyncio
import hashlib
import json
import sys
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import click

from benchmarks.homes import Lines, run
from benchmarks.remembering import Models
from benchmarks.slices import Slice, slice_options
from bot.cli.memory_requests import Reflect, Search
from bot.requests import Result, perform
from bot.wiring import App
from engine.models.request import Usage
from engine.reflection.reports import made_since

_MOST_READ = 2
_LEAST_SUPPORTED = 0.9
_LEAST_WORTH_KEEPING = 0.8
_LABELS = Path(__file__).with_name("reflection_labels.json")


async def _recall(app: App, part: Slice) -> list[float]:
    """The share of each question's evidence among the first ten sources of `coterie recall --limit 10`."""
    scores = []
    for question in part.questions:
        search = Search(part.history[0]["channel"], question["question"], 10)
        [found] = [event async for event in perform(app, search) if isinstance(event, Result)]
        first = list(dict.fromkeys(id for result in found.data["results"] for id in result["sources"]))[:10]
        scores.append(len(set(first).intersection(question["evidence"])) / len(question["evidence"]))
    return scores


async def _facts(app: App) -> Lines:
    rows = await app.db.all(
        """SELECT fact.text, json_group_array(date(said.time, 'unixepoch') || ' ' || said.speaker || ': ' || said.text)
           FROM memories AS fact JOIN sources ON memory_id = fact.id JOIN memories AS said ON said.id = source_id
           WHERE fact.kind = 'fact' GROUP BY fact.id"""
    )
    return [
        {"key": hashlib.sha256(f"{text}{cited}".encode()).hexdigest()[:12], "fact": text, "cites": json.loads(cited)}
        for text, cited in rows
    ]


async def _measure(part: Slice) -> tuple[list[float], list[float], list[Usage], int, str, Lines]:
    models = Models()
    async with part.home(models, time.time) as app:
        await part.store(app)
        before = await _recall(app, part)
        await run(app, Reflect())
        model = app.pool.routes[app.settings.reflection.model or app.roster.default_model][0].model
        tokens = sum(await model.count([f"{line['author']}: {line['text']}" for line in part.history]))
        made = await made_since(app.db, 0, None)
        return before, await _recall(app, part), models.usage, tokens, made, await _facts(app)


@click.command()
@slice_options
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    default=_LABELS,
    help="JSON: for each fact's key, whether its messages support it and whether it is worth knowing in a month.",
)
def reflection(part: Slice, labels: Path) -> None:
    """Reflect on the start of HISTORY, a NAME.history.jsonl. Facts that have no label yet are listed first."""
    before, after, usage, tokens, made, facts = asyncio.run(_measure(part))
    known: dict[str, Any] = json.loads(labels.read_text("utf-8"))
    for fact in (unlabelled := [fact for fact in facts if fact["key"] not in known]):
        print(json.dumps(fact, ensure_ascii=False))
    judged = [known[fact["key"]] for fact in facts if fact["key"] in known]
    supported, worth = (fmean(column) for column in zip(*judged or [(0, 0)], strict=True))
    read = sum(one.prompt - (one.cached or 0) for one in usage)
    changes = [later - earlier for earlier, later in zip(before, after, strict=True)]
    print(f"{part.name}: {len(part.history)} messages, {tokens} tokens, {len(part.questions)} questions")
    print(f"made in {len(usage)} model calls: {made}")
    print(f"recall@10: {fmean(before):.3f} before, {fmean(after):.3f} after ({fmean(changes):+.3f})", end="")
    print(f"; {sum(change > 0 for change in changes)} questions better, {sum(change < 0 for change in changes)} worse")
    print(f"uncached prompt tokens for each token of conversation: {read / tokens:.2f}")
    print(f"of the {len(judged)} facts with a label: {supported:.0%} supported, {worth:.0%} worth keeping")
    good = supported >= _LEAST_SUPPORTED and worth >= _LEAST_WORTH_KEEPING and not unlabelled
    sys.exit(fmean(after) < fmean(before) or read > _MOST_READ * tokens or not good)
