"""Recall@10 of the ranking that a turn uses, beside keywords alone on the same index."""

import asyncio
import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

import click

from bot.requests import Import, perform
from bot.terminal.gateway import TERMINAL
from bot.wiring import open_services
from config.loader import load_settings
from config.paths import CONFIG_NAME
from config.shipped import starter_config
from engine.chat.threads import threads_of
from engine.memory.keywords import search_keywords
from engine.memory.memories import Memory, fetch
from engine.memory.scope import make_scope

_TARGET = 0.67


def _share(evidence: list[str], found: Iterable[Memory]) -> float:
    return len({memory.platform_id for memory in found}.intersection(evidence)) / len(evidence)


async def _score(home: Path, history: Path, questions: list[str]) -> list[tuple[float, float]]:
    async with open_services(home, load_settings(home)) as services:
        async for _ in perform(services, Import(history)):
            pass
        [thread] = await threads_of(services.db, TERMINAL, TERMINAL)
        agent = services.roster.cast(thread)[0]
        scope = await make_scope(services.db, services.roster, services.terminal, thread, agent)
        scores = []
        for question in map(json.loads, questions):
            query, evidence = question["question"], question["evidence"]
            ranked = [found.memory for found in await services.recall.search(scope, query, 10)]
            plain = await fetch(services.db, scope, await search_keywords(services.db, scope, query, 10))
            scores.append((_share(evidence, ranked), _share(evidence, plain.values())))
        return scores


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def recall(folder: Path) -> None:
    """Score the NAME.history.jsonl and NAME.questions.jsonl pairs in FOLDER."""
    scores = []
    for history in sorted(folder.glob("*.history.jsonl")):
        questions = history.with_name(history.name.replace(".history.", ".questions.")).read_text("utf-8")
        with tempfile.TemporaryDirectory() as home:
            Path(home, CONFIG_NAME).write_text(starter_config(), "utf-8")
            scores += asyncio.run(_score(Path(home), history, questions.splitlines()))
    if not scores:
        raise click.UsageError(f"{folder} has no NAME.history.jsonl with questions.")
    ours, keywords = (fmean(column) for column in zip(*scores, strict=True))
    print(f"{len(scores)} questions: recall@10 {ours:.3f}, keywords alone {keywords:.3f}, ratio {ours / keywords:.2f}")
    sys.exit(ours < _TARGET)
