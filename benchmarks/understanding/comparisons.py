"""The `comparisons` command: ways of telling whether a fact ends an earlier one, side by side on the same pairs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.understanding.cases import chats
from config.models import ModelSettings, PoolSettings
from config.shipped import comparing_prompt
from engine.models.local.worker import Worker
from engine.reflection.jobs.compare import instructions
from engine.work.progress import ignore_progress
from engine.work.worker import Call

_ONE_AT_A_TIME = ("home", "work", "study", "partner", "diet")
_SURE = 0.85
_CHOOSING = "Say which of a person's numbered facts the news shows to be no longer true, as JSON. 0 is none of them."


@dataclass(frozen=True)
class _Pair:
    earlier: str
    later: str
    is_change: bool
    shares_attribute: bool


class _FirstToken(Worker):
    """Gives the probabilities of an answer's next token instead of writing the answer."""

    def _write(self, *arguments: Any) -> None:
        self._logits = np.array(self._prefix_cache.logits())

    def probabilities(self, turns: Sequence[str], opening: str, options: Sequence[str]) -> list[float]:
        roles = ["system", *["user", "assistant"] * len(turns)]
        messages = [{"role": role, "parts": [{"text": text}]} for role, text in zip(roles, turns, strict=False)]
        prompt = {"messages": messages, "now": "2026-01-01", "opening": opening, "reasoning": False}
        self.generate(Call(ignore_progress), prompt, None, None, {}, None, 1, 0, background=False)
        logits = self._logits[[self._vocabulary.encode_text(option)[0] for option in options]]
        odds = np.exp(logits - logits.max())
        return list(odds / odds.sum())


def _pairs(half: str) -> list[_Pair]:
    """Return every two lasting facts about one person in a chat, in the order in which they were said.

    The tuning half also has the pairs in pairs.json, which are made to mislead. Their attributes have no labels.
    """
    tricky = json.loads(Path(__file__).with_name("pairs.json").read_text("utf-8")) if half == "tuning" else []
    return [_Pair(earlier, later, relation == "change", False) for earlier, later, relation in tricky] + [
        _Pair(
            old.answer["statement"], new.answer["statement"], (new.relation, new.earlier) == ("change", old.id),
            old.answer["topic"] == new.answer["topic"] and new.answer["topic"] in _ONE_AT_A_TIME,
        )
        for case in chats(half)
        for old, new in combinations([label for label in case.labels if label.is_lasting], 2)
        if old.subjects[0] == new.subjects[0] and old.message != new.message
    ]  # fmt: skip


def _chances_of_change(model: _FirstToken, pair: _Pair) -> list[float]:
    role, examples = instructions()
    task = comparing_prompt()["pair"].format(earlier=pair.earlier, later=pair.later)
    turns = [role[0].text, *(turn for example in examples for turn in example), task]
    return model.probabilities(turns, '{"fact": "', ["no", "confirmed", "unaffected"])


def _chosen(model: _FirstToken, later: str, earlier: Sequence[str]) -> str:
    def task(news: str, facts: Sequence[str]) -> str:
        return "\n".join([f"News: {news}", *(f"{number}. {fact}" for number, fact in enumerate(facts, 1))])

    turns, examples = [_CHOOSING], comparing_prompt()["examples"]
    for number, (old, new, verdict) in enumerate(examples[:8]):
        facts = [old, examples[number - 1][0]][:: 1 if number % 3 else -1]
        turns += [task(new, facts), json.dumps({"number": facts.index(old) + 1 if verdict == "no longer" else 0})]
    numbers = [str(number) for number in range(len(earlier) + 1)]
    return ["", *earlier][int(np.argmax(model.probabilities([*turns, task(later, earlier)], '{"number": ', numbers)))]


def _contradicted(pairs: Sequence[_Pair]) -> set[_Pair]:
    from transformers import pipeline

    judge = pipeline("text-classification", PoolSettings().entailment)
    found = judge([{"text": pair.later, "text_pair": pair.earlier} for pair in pairs])
    return {pair for pair, verdict in zip(pairs, found, strict=True) if verdict["label"] == "contradiction"}


@click.command()
@click.option("--half", type=click.Choice(["tuning", "held_out"]), default="held_out", show_default=True)
@click.option("--model", "name", default="HuggingFaceTB/SmolLM3-3B", show_default=True, help="For llama.cpp.")
def comparisons(half: str, name: str) -> None:
    """Compare ways of finding the facts that a new one ends, on the labelled facts of the project's own chats."""
    from engine.models.llama.finder import Finder

    settings, pairs = ModelSettings(backend="llama.cpp", model=name).model_dump(), _pairs(half)
    [plan] = Finder(settings, ".").plan(Call(ignore_progress))
    model = _FirstToken("engine.models.llama", plan, settings, 0)
    chances = {pair: _chances_of_change(model, pair) for pair in pairs}
    earlier = {pair.later: [one.earlier for one in pairs if one.later == pair.later] for pair in pairs}
    chosen = {later: _chosen(model, later, facts) for later, facts in earlier.items()}
    contradicted = _contradicted(pairs)
    ways: dict[str, Callable[[_Pair], bool]] = {
        "a verdict under a grammar": lambda pair: not np.argmax(chances[pair]),
        f"one token's probability, over {_SURE}": lambda pair: chances[pair][0] > _SURE,
        "a choice among numbered facts": lambda pair: chosen[pair.later] == pair.earlier,
        "the same attribute, as labelled": lambda pair: pair.shares_attribute,
        "an entailment model": contradicted.__contains__,
    }
    changes, others = ([pair for pair in pairs if pair.is_change == wanted] for wanted in (True, False))
    for way, finds in ways.items():
        found, wrong = sum(map(finds, changes)), sum(map(finds, others))
        print(f"{way}: {found} of {len(changes)} changes found, {wrong} of {len(others)} other pairs taken for one")
