"""Recall@10 of the ranking that a turn uses, beside plain BM25, and what its relevance cut keeps and keeps out."""

import asyncio
import json
import re
import sqlite3
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean

import click

from benchmarks.homes import Lines, configure, first_scope, read_lines, run, weaviate_options
from bot.cli.history_requests import Import
from bot.wiring import open_app
from engine.language.terms import listed_words
from engine.retrieval.query import Query
from engine.retrieval.ranking import Recalled

_TARGET = 0.85
_WEAVIATE_TOLERANCE = 0.02
_IN_A_PROMPT = 6
# Model-written. Nothing that two friends have told each other about their lives bears on these.
_STRAYS = (
    "hello!", "ok thanks", "good morning, how are you?", "haha that's great", "can you help me with something?",
    "What is the capital of Mongolia?", "How do I reverse a linked list in Rust?", "What is 17 times 23?",
    "Explain how a nuclear reactor works.", "Who won the battle of Hastings?", "Translate 'umbrella' into German.",
    "Why is my printer showing a paper jam error?", "What's the boiling point of ethanol?", "Is a tomato a fruit?",
    "How does compound interest work?", "Roll for initiative, the goblins attack!", "Which planet has the most moons?",
    "My tax return is due and I lost the receipts.", "What does HTTP status 418 mean?", "Who built the pyramids?",
)  # fmt: skip

Figures = defaultdict[str, list[float]]


def _share(evidence: list[str], ids: Iterable[str]) -> float:
    return len(set(ids).intersection(evidence)) / len(evidence)


def _ids(found: Iterable[Recalled]) -> list[str]:
    return [(one.memory.platform_id or "").partition(" part ")[0] for one in found]


def _in_bursts(history: Lines) -> Lines:
    """As people type in a chat: a message for each sentence. A result is then only a part of the evidence."""
    return [
        line
        | {
            "id": f"{line['id']} part {number}",
            "text": sentence,
            "time": str(datetime.fromisoformat(line["time"]) + timedelta(seconds=number)),
        }
        for line in history
        for number, sentence in enumerate(re.split(r"(?<=[.!?])\s+", line["text"]))
    ]


def _plain_bm25(history: Lines, questions: Lines) -> list[float]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE said USING fts5(id UNINDEXED, text, tokenize = 'porter unicode61')")
        db.executemany("INSERT INTO said VALUES (?, ?)", [(m["id"], f"{m['author']}: {m['text']}") for m in history])
        scores = []
        for question in questions:
            words = set(re.findall(r"\w+", question["question"].lower())) - listed_words("stop")
            rows = db.execute(
                "SELECT id FROM said(?) ORDER BY rank LIMIT 10", (" OR ".join(f'"{word}"' for word in words),)
            )
            scores.append(_share(question["evidence"], (row[0].partition(" part ")[0] for row in rows)))
        return scores


async def _score(home: Path, row: str, memory: dict[str, object], questions: Lines, figures: Figures) -> None:
    async with open_app(home, configure(home, memory)) as app:
        await run(app, Import(home / "history.jsonl"))
        scope, recall, now = await first_scope(app), app.memory.recall, datetime.now(UTC)
        await recall.search(scope, Query(questions[0]["question"], now), 10)  # loads what is needed
        for question in questions:
            query, evidence, start = Query(question["question"], now), question["evidence"], time.perf_counter()
            ranked = await recall.search(scope, query, 10)
            figures[f"{row} ms"].append((time.perf_counter() - start) * 1000)
            figures[row].append(_share(evidence, _ids(ranked)))
            figures[f"{row} first"].append(_share(evidence, _ids(ranked[:_IN_A_PROMPT])))
            if row == "Coterie":
                figures["cut"].append(
                    _share(evidence, _ids(await recall.search(scope, query, _IN_A_PROMPT, hurried=True)))
                )
        if row == "Coterie":
            figures["strays"] += [not await recall.search(scope, Query(text, now), 1, hurried=True) for text in _STRAYS]


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rerank", is_flag=True, help="Also with the reranker, which needs the torch extra.")
@weaviate_options
def recall(folder: Path, rerank: bool, weaviate: dict[str, object]) -> None:
    """Score the NAME.history.jsonl and NAME.questions.jsonl pairs in FOLDER."""
    figures: Figures = defaultdict(list)
    # The last one leaves Weaviate, which takes the collection off the server.
    rows = {"on Weaviate": weaviate} if weaviate else {}
    rows |= {"Coterie": {}} | ({"with the reranker": {"rerank": True}} if rerank else {})
    for path in sorted(folder.glob("*.history.jsonl")):
        history, questions = read_lines(path), read_lines(path.with_name(path.name.replace(".history.", ".questions.")))
        for lines, setups, baseline in (
            (history, rows, "BM25"),
            (_in_bursts(history), {"in bursts": {}}, "BM25 in bursts"),
        ):
            figures[baseline] += _plain_bm25(lines, questions)
            with tempfile.TemporaryDirectory() as home:
                Path(home, "history.jsonl").write_text("\n".join(map(json.dumps, lines)), "utf-8")
                for row, memory in setups.items():
                    key = {name: value for name, value in weaviate.items() if "key" in name}
                    asyncio.run(_score(Path(home), row, key | memory, questions, figures))
    if not figures:
        raise click.UsageError(f"{folder} has no NAME.history.jsonl with questions.")
    mean = {name: fmean(values) for name, values in figures.items()}
    print(f"{len(figures['Coterie'])} questions{'recall@10':>14}{'to BM25':>9}{f'recall@{_IN_A_PROMPT}':>10}{'ms':>6}")
    for row in (*rows, "in bursts"):
        ratio = mean[row] / mean["BM25 in bursts" if row == "in bursts" else "BM25"]
        print(f"{row:18}{mean[row]:9.3f}{ratio:9.2f}{mean[f'{row} first']:10.3f}{mean[f'{row} ms']:6.0f}")
    print(f"BM25: {mean['BM25']:.3f}, and {mean['BM25 in bursts']:.3f} in bursts")
    print(f"recall@{_IN_A_PROMPT} after the relevance cut: {mean['cut']:.3f}")
    print(f"off-topic messages that recall nothing: {mean['strays']:.0%} of {len(figures['strays'])}")
    sys.exit(
        mean["Coterie"] < _TARGET
        or abs(mean.get("on Weaviate", mean["Coterie"]) - mean["Coterie"]) > _WEAVIATE_TOLERANCE
    )
