"""Loads chats and the questions about them: the project's own, and LoCoMo's."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.answers.scoring import DECLINES, Rule
from benchmarks.understanding.cases import Line
from benchmarks.understanding.cases import chats as labelled_chats
from engine.language.terms import is_content_word, terms, words
from engine.work.clock import DAY_SECONDS

KINDS = ("changed", "never told", "unasked", "when", "who", "lists", "other languages")
_LOCOMO = {"tuning": "conv-26", "held_out": "conv-42"}
_DATE = re.compile(r"(?:(?P<day>\d\d?) )?(?P<month>(?:Jan|Feb|Mar|Apr|May|Ju|Aug|Sep|Oct|Nov|Dec)[a-z]*),? 20\d\d")
_ITEM_WORDS = 2
_MOST_ITEMS = 3
T = TypeVar("T")


@dataclass(frozen=True)
class Question:
    kind: str
    asker: str
    text: str
    answer: str
    right: list[Rule]


@dataclass(frozen=True)
class Chat:
    name: str
    language: str
    lines: Sequence[Line]
    questions: Sequence[Question]
    is_long: bool = False
    """A long one is neither reflected on, which would take hours on a CPU, nor put into a prompt whole."""

    @property
    def asked_at(self) -> float:
        """Noon on the day after the last message."""
        return (self.lines[-1].time // DAY_SECONDS + 1.5) * DAY_SECONDS


def evenly(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[number * len(items) // count] for number in range(count)]


def own_chats(half: str) -> Iterator[Chat]:
    """Yield the project's chats. A file without messages asks about the `understanding` chat of the same name."""
    labelled = {case.name: case.lines for case in labelled_chats(half)}
    for path in sorted((Path(__file__).with_name("cases") / half).glob("*.json")):
        chat = json.loads(path.read_text("utf-8"))
        lines = [
            Line(str(number), "general", one["author"], datetime.fromisoformat(one["time"]).timestamp(), one["text"])
            for number, one in enumerate(chat.get("messages", ()))
        ]
        questions = [Question(**one) for one in chat["questions"]]
        yield Chat(path.stem, chat["language"], lines or labelled[f"{half}-{path.stem}"], questions)


def _stems(text: str) -> list[str]:
    """Return the beginning of each content word, which its other forms share."""
    stems = [(word, term) for word in words(text) for term in terms(word) if is_content_word(term)]
    return [next((stem for stem in (term, term[:-1]) if word.startswith(stem)), word) for word, term in stems]


def _locomo_rules(asked: dict[str, Any], speakers: Sequence[str]) -> tuple[str, list[Rule]] | None:
    """Return the question's kind and rules, or None if its answer cannot be checked by words."""
    answer, question = str(asked.get("answer", "")), asked["question"]
    if asked["category"] == 2 and (date := _DATE.fullmatch(answer)):
        day, month = date["day"], date["month"]
        forms = [f"{day}{end} {month}" for end in ("", "st", "nd", "rd", "th", "th of")] + [f"{month} {day}"]
        return "when", [{"all": [forms if day else [month]]}]
    items = [_stems(item) for item in answer.split(",")]
    if asked["category"] == 1 and 1 < len(items) <= _MOST_ITEMS and all(0 < len(one) <= _ITEM_WORDS for one in items):
        return "lists", [{"all": items}]
    others = [name for name in speakers if name not in question]
    if asked["category"] == 5 and not answer and len(others) == 1:
        given_away = sorted(set(_stems(asked["adversarial_answer"])).difference(_stems(question)))
        return "never told", [
            {"all": [[DECLINES]], "none": given_away},
            {"all": [others, [DECLINES, "not ", "actually"]]},
        ]
    return None


def locomo(path: Path, half: str, per_kind: int) -> Chat:
    """Return one LoCoMo conversation, with evenly spaced questions of each kind that words can check."""
    [sample] = [one for one in json.loads(path.read_text("utf-8")) if one["sample_id"] == _LOCOMO[half]]
    talk, lines = sample["conversation"], []
    for session in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        start = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).timestamp()
        for number, one in enumerate(talk[session]):
            text = one["text"] + (f" [photo: {one['blip_caption']}]" if "blip_caption" in one else "")
            lines.append(Line(one["dia_id"], "general", one["speaker"], start + 30 * number, text))
    questions = [
        Question(found[0], "Sam", asked["question"], str(asked.get("answer", "(not so)")), found[1])
        for asked in sample["qa"]
        if (found := _locomo_rules(asked, [talk["speaker_a"], talk["speaker_b"]]))
    ]
    chosen = [one for kind in KINDS for one in evenly([one for one in questions if one.kind == kind], per_kind)]
    return Chat("locomo", "en", sorted(lines, key=lambda line: line.time), chosen, is_long=True)
