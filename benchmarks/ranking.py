"""Fits the ranking's weights to several sets of questions, and checks them by cross-validation."""

import asyncio
import sys
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click
import numpy as np

from benchmarks.homes import configure, first_scope, read_lines, run
from bot.cli.history_requests import Import
from bot.wiring import open_app
from config.models import EmbedderSettings
from engine.language.terms import may_be_english
from engine.retrieval.features import Scores
from engine.retrieval.query import Query
from engine.retrieval.ranking import features_of
from engine.retrieval.scoring import WEIGHTS

_FOLDS = 5
_RIVALS = 80
_STEPS = 300
_DECAY = 2e-4
_SHARPNESS = 3
_HALF_LOST_PLACE = 8


class _Question(NamedTuple):
    folder: str
    weight: float
    """Its share of its conversation's questions."""
    fold: int
    table: Scores
    """A row of features for each candidate."""
    is_evidence: Scores
    evidence: int
    """How many messages are its evidence, whether or not they are candidates."""


async def _questions(history: Path, fold: int | None, multilingual: Path | None) -> list[_Question]:
    """Return a conversation's questions. Without a `fold`, they are divided among the folds in their order."""
    asked, found = read_lines(history.with_name(history.name.replace(".history.", ".questions."))), []
    with tempfile.TemporaryDirectory() as home:
        settings = configure(Path(home), {})
        if not may_be_english(asked[0]["question"]):
            embedder = EmbedderSettings(backend="multilingual", model=str(multilingual) if multilingual else None)
            settings = settings.model_copy(update={"embedder": embedder})
        async with open_app(Path(home), settings) as app:
            await run(app, Import(history))
            scope = await first_scope(app)
            for number, one in enumerate(asked):
                query = Query(one["question"], datetime.now(UTC), is_search=True)
                pool = await app.memory.recall.candidates(scope, query, 10)
                assert pool
                table = features_of(pool.evidence, pool.candidates, pool.runs).table
                marks = np.array([candidate.memory.platform_id in one["evidence"] for candidate in pool.candidates])
                own = number * _FOLDS // len(asked) if fold is None else fold
                rows = np.stack([table[name] for name in WEIGHTS], axis=1).astype("f4")
                found.append(_Question(history.parent.name, 1 / len(asked), own, rows, marks, len(one["evidence"])))
    return found


def _fit(questions: Sequence[_Question]) -> Scores:
    """Return the weights that best keep evidence among the first places. Each conversation counts alike."""
    gaps, shares, total = [], [], sum(one.weight for one in questions)
    columns = [list(WEIGHTS).index(name) for name in ("words nearby", "meaning", "best match nearby", "person", "days")]
    for one in questions:
        others = one.table[~one.is_evidence]
        rivals = others[np.argsort(-others[:, columns].sum(axis=1))[:_RIVALS]]
        rivals = np.resize(rivals, (_RIVALS, len(WEIGHTS)))
        gaps += [rivals - row for row in one.table[one.is_evidence]]
        shares += [one.weight / total / one.evidence] * int(one.is_evidence.sum())
    flat, weights = np.concatenate(gaps), np.zeros(len(WEIGHTS), "f4")
    weights[columns] = 2  # it starts from nothing that was tuned
    mean, square = np.zeros_like(weights), np.zeros_like(weights)
    for step in range(1, _STEPS + 1):  # Adam, on a smooth form of each evidence message's place
        ahead = (1 + np.tanh(_SHARPNESS / 2 * (flat @ weights).reshape(-1, _RIVALS))) / 2
        slope = np.array(shares, "f4") * _HALF_LOST_PLACE / (ahead.sum(axis=1) + _HALF_LOST_PLACE) ** 2
        gradient = (slope[:, None] * ahead * (1 - ahead) * _SHARPNESS).ravel() @ flat + _DECAY * weights
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        weights -= 0.05 * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-9)
    return weights


def _recall(one: _Question, weights: Scores) -> float:
    return float(one.is_evidence[np.argsort(-(one.table @ weights))[:10]].sum() / one.evidence)


@click.command()
@click.argument("sets", nargs=-1, required=True, metavar="FOLDER=TARGET...")
@click.option(
    "--multilingual",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A copy of that embedder's model.",
)
def ranking(sets: Sequence[str], multilingual: Path | None) -> None:
    """Fit the weights to the questions in each FOLDER, whose recall@10 should reach TARGET."""
    targets, questions = {}, []
    for given in sets:
        folder, _, target = given.partition("=")
        if not (histories := sorted(Path(folder).resolve().glob("*.history.jsonl"))):
            raise click.UsageError(f"{folder} has no NAME.history.jsonl.")
        targets[histories[0].parent.name] = float(target or 0)
        for number, history in enumerate(histories):
            questions += asyncio.run(
                _questions(history, number % _FOLDS if len(histories) >= _FOLDS else None, multilingual)
            )
    by_fold = [_fit([one for one in questions if one.fold != fold]) for fold in range(_FOLDS)]
    print(
        "Fitted to all:", {name: round(float(value), 1) for name, value in zip(WEIGHTS, _fit(questions), strict=True)}
    )
    print(f"{'':14}{'questions':>10}{'shipped':>10}{'cross-validated':>17}{'target':>8}")
    is_met = True
    for name, least in targets.items():
        own = [one for one in questions if one.folder == name]
        unseen = fmean(_recall(one, by_fold[one.fold]) for one in own)
        shipped = fmean(_recall(one, np.array(list(WEIGHTS.values()))) for one in own)
        print(f"{name:14}{len(own):10}{shipped:10.3f}{unseen:17.3f}{least:8.2f}")
        is_met &= shipped >= least
    sys.exit(not is_met)
