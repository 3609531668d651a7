"""Asks each system the questions, and prints its share of right replies by kind, with what they cost."""

import asyncio
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import click
import tomlkit

from benchmarks.answers import baselines, mem0_peer
from benchmarks.answers.asking import PERSONA, SameMinute, ask, store
from benchmarks.answers.cases import KINDS, Chat, Question, locomo, own_chats
from benchmarks.answers.scoring import is_right
from benchmarks.remembering import Models
from benchmarks.slices import config_option, empty_home
from benchmarks.understanding.reflecting import reflect_in_order
from engine.models.request import Usage

_SYSTEMS = ("coterie", "plain", "whole")
_LEAST_RIGHT = 0.8
_LEAST_RIGHT_OF_A_KIND = 0.65
_LEAST_LEAD = 0.2
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True)
class _Run:
    config: str
    multilingual: Path | None
    mem0: Path | None
    show: bool


@dataclass
class _Score:
    """One system's results on one chat."""

    remembering: list[Usage] = field(default_factory=list)
    answering: list[Usage] = field(default_factory=list)
    marks: list[tuple[Question, bool]] = field(default_factory=list)


def _config(run: _Run, system: str, chat: Chat) -> str:
    """Return the config for one chat. Unless it names an embedder, that is the one that `coterie init` would pick."""
    document: Any = tomlkit.parse(run.config)
    if chat.language != "en" and "embedder" not in document:
        folder = {"model": str(run.multilingual.resolve())} if run.multilingual else {}
        document["embedder"] = {"backend": "multilingual", **folder}
    for model in document["models"].values() if system == "mem0" else ():
        model.update(mem0_peer.MODEL_SETTINGS)
    return tomlkit.dumps(document)


async def _measure(run: _Run, system: str, chat: Chat) -> _Score:
    models, clock, score = Models(), SameMinute(chat.asked_at), _Score()
    async with empty_home(_config(run, system, chat), models, clock, PERSONA) as app:
        memories = [[*map(baselines.dated, chat.lines)]] * len(chat.questions)
        if system == "coterie":
            await store(app, chat.lines)
            if not chat.is_long:
                await reflect_in_order(app, everything=chat.language == "en")
        elif system == "plain":
            memories = await baselines.nearest(app, chat)
        elif system == "mem0" and run.mem0:
            memories = await mem0_peer.memories(app, chat, run.mem0)
        score.remembering = list(models.usage)
        # One asker after another, so that the model reads each one's profile only once.
        for question, given in sorted(zip(chat.questions, memories, strict=True), key=lambda pair: pair[0].asker):
            clock.rewind()
            if system == "coterie":
                reply = await ask(app, question.asker, question.text)
            else:
                reply = await baselines.answer_from(app, chat, question, given)
            score.marks.append((question, right := is_right(reply, question.right)))
            if run.show:
                mark = "right" if right else "WRONG"
                print(f"{mark} {system}, {question.kind}: {question.text} [{question.answer}]\n    {reply}", flush=True)
        score.answering = models.usage[len(score.remembering) :]
    return score


def _marks(scores: Iterable[_Score], kind: str = "") -> list[bool]:
    return [right for score in scores for question, right in score.marks if kind in ("", question.kind)]


def _print(scores: dict[str, dict[str, _Score]], chats: Sequence[Chat]) -> None:
    def row(label: str, cells: Iterable[object]) -> None:
        print(f"{label:36}" + "".join(f"{cell!s:>14}" for cell in cells))

    def share(marks: list[bool]) -> str:
        return f"{sum(marks)}/{len(marks)} {fmean(marks):4.0%}" if marks else "-"

    row("", scores)
    for chat in chats:
        own = [[by_chat[chat.name]] if chat.name in by_chat else [] for by_chat in scores.values()]
        row(f"{chat.name}, {len(chat.lines)} messages", (share(_marks(one)) for one in own))
        for label, part in (
            (("to remember", "remembering"), ("to answer all", "answering")) if chat.name == "en" else ()
        ):
            used = [[usage for score in one for usage in getattr(score, part)] for one in own]
            row(f"  prompt tokens {label}", (sum(usage.prompt for usage in one) for one in used))
            row("    of them not cached", (sum(usage.prompt - (usage.cached or 0) for usage in one) for one in used))
            row("    tokens written", (sum(usage.written or 0 for usage in one) for one in used))
    for kind in (*KINDS, ""):
        row(kind or "all", (share(_marks(by_chat.values(), kind)) for by_chat in scores.values()))


def _meets_targets(scores: dict[str, dict[str, _Score]]) -> bool:
    if not (ours := list(scores.get("coterie", {}).values())):
        return True
    right, plain = fmean(_marks(ours)), _marks(scores.get("plain", {}).values())
    return (
        right >= _LEAST_RIGHT
        and all(fmean(marks) >= _LEAST_RIGHT_OF_A_KIND for kind in KINDS if (marks := _marks(ours, kind)))
        and (not plain or right - fmean(plain) >= _LEAST_LEAD)
    )


@click.command()
@config_option
@click.option("--half", type=click.Choice(["tuning", "held_out"]), default="held_out", show_default=True)
@click.option("--locomo", "locomo_file", type=_FILE, help="data/locomo10.json of github.com/snap-research/locomo.")
@click.option("--locomo-questions", default=4, type=click.IntRange(1), show_default=True, help="Of each kind.")
@click.option("--system", "systems", type=click.Choice(_SYSTEMS), multiple=True, help="Only these. By default, all.")
@click.option("--mem0", type=_FILE, metavar="PYTHON", help="Also Mem0, from this environment, on the English chat.")
@click.option("--multilingual", type=click.Path(exists=True, path_type=Path), help="A copy of that embedder's model.")
@click.option("--chat", "names", multiple=True, help="Only these chats, such as en, de or locomo.")
@click.option("--kind", "kinds", type=click.Choice(KINDS), multiple=True, help="Only these kinds of question.")
@click.option("--show", is_flag=True, help="Print each reply.")
def answers(
    config: str, half: str, locomo_file: Path | None, locomo_questions: int, systems: Sequence[str], mem0: Path | None,
    multilingual: Path | None, names: Sequence[str], kinds: Sequence[str], show: bool,
) -> None:  # fmt: skip
    """Ask an agent about group chats that it has heard, and score each reply as right or wrong."""
    chats = [*own_chats(half), *([locomo(locomo_file, half, locomo_questions)] if locomo_file else [])]
    chats = [replace(one, questions=[q for q in one.questions if q.kind in (kinds or KINDS)]) for one in chats]
    if not (chats := [one for one in chats if one.questions and (not names or one.name in names)]):
        raise click.UsageError("No chat has such questions.")
    run = _Run(config, multilingual, mem0, show)
    scores = {
        system: {
            chat.name: asyncio.run(_measure(run, system, chat))
            for chat in chats
            if not (system == "whole" and chat.is_long) and not (system == "mem0" and chat.name != "en")
        }
        for system in (*(systems or _SYSTEMS), *["mem0"] * bool(mem0))
    }
    _print(scores, chats)
    sys.exit(not _meets_targets(scores))
