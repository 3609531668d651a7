"""Loads labelled talk: the project's own chats, and two outside data sets with their publishers' labels."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from benchmarks.homes import read_lines
from engine.language.terms import is_content_word, terms

CHATS = Path(__file__).with_name("chats")
ASSISTANT = "Assistant"
Relation = Literal["", "same", "change", "unrelated"]
_LOCOMO = ("conv-26", "conv-30", "conv-41", "conv-42", "conv-43")


@dataclass(frozen=True)
class Line:
    id: str
    channel: str
    author: str
    time: float
    text: str


@dataclass(frozen=True)
class Subject:
    names: list[str]
    """A fact about this subject has one of these."""
    is_member: bool = True


@dataclass(frozen=True)
class Label:
    id: str
    message: str
    subjects: list[Subject]
    match: list[list[str]]
    """Groups of stems. A fact states this label if it has a stem of every group, or of `least` groups."""
    least: int = 0
    without: list[str] = field(default_factory=list)
    is_lasting: bool = True
    relation: Relation = ""
    earlier: str = ""
    """The label to which this one has that relation."""
    answer: dict[str, Any] = field(default_factory=dict)
    """The label as it was written, from which a scripted model answers."""


@dataclass(frozen=True)
class Case:
    name: str
    language: str
    lines: list[Line]
    labels: list[Label]
    is_complete: bool = True
    """Whether every true statement has a label, so that a fact without one is false."""


def chats(half: str) -> Iterator[Case]:
    for path in sorted((CHATS / half).glob("*.json")):
        chat = json.loads(path.read_text("utf-8"))
        people = chat["people"]
        lines = [
            Line(one["id"], one["channel"], people[one["author"]], _seconds(one["time"]), one["text"])
            for one in chat["messages"]
        ]
        yield Case(f"{half}-{path.stem}", chat["language"], lines, [_label(one, people) for one in chat["facts"]])


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def _label(fact: dict[str, Any], people: dict[str, str]) -> Label:
    subjects = [
        Subject([people[about]]) if isinstance(about, str) else Subject(about["names"], is_member=False)
        for about in (fact["about"], fact.get("or_about"))
        if about
    ]
    relation: Relation = "change" if fact.get("replaces") else "same" if fact.get("repeats") else ""
    return Label(
        fact["id"], fact["message"], subjects, fact["match"], without=fact.get("without") or [],
        is_lasting=fact["lasting"], relation=relation,
        earlier=fact.get("replaces") or fact.get("repeats") or "", answer=fact,
    )  # fmt: skip


def locomo(path: Path, sessions: int) -> Iterator[Case]:
    """Yield the first sessions of five conversations. An observation is found by two of its content words."""
    samples = [one for one in json.loads(path.read_text("utf-8")) if one["sample_id"] in _LOCOMO]
    for number in range(sessions):
        sample, session = samples[number % len(samples)], f"session_{number // len(samples) + 1}"
        talk = sample["conversation"]
        start = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC).timestamp()
        lines = [
            Line(one["dia_id"], "general", one["speaker"], start + 30 * place, one["text"])
            for place, one in enumerate(talk[session])
        ]
        names, labels = set(terms(f"{talk['speaker_a']} {talk['speaker_b']}")), list[Label]()
        for speaker, observations in sample["observation"][f"{session}_observation"].items():
            for text, evidence in observations:
                stems = [[term] for term in dict.fromkeys(terms(text)) if is_content_word(term) and term not in names]
                message = evidence if isinstance(evidence, str) else evidence[0]
                labels.append(Label(f"f{len(labels)}", message, [Subject([speaker])], stems, least=2))
        yield Case(f"{sample['sample_id']}-{session}", "en", lines, labels, is_complete=False)


def carmem(path: Path, users: int) -> Iterator[Case]:
    """Yield four cases for the first preference of each user: it is repeated, denied, changed, or another is stated."""
    start = datetime(2025, 1, 6, 9, tzinfo=UTC)
    for number, user in enumerate(read_lines(path)[:users]):
        own, other = user["data"][0], user["data"][-1]
        turns = [next(iter(turn.items())) for turn in own["extraction_conversation"]]
        lines = [
            Line(f"m{place}", "car", "Kim" if role == "USER" else ASSISTANT, start.timestamp() + 20 * place, text)
            for place, (role, text) in enumerate(turns, 1)
        ]
        stated = f"m{own['meta_info']['position_user_preference_in_conv']}"
        first = Label("first", stated, [Subject(["Kim"])], _preference(own))
        asked = own["maintenance_questions"]
        later: list[tuple[Relation, str]] = [
            ("same", asked["question_equal_preference"]),
            ("change", asked["question_negate_preference"]),
            ("unrelated", other["maintenance_questions"]["question_equal_preference"]),
        ]
        # Where the data set allows several preferences of a kind, a different one need not end the first.
        if user["user_preferences"][0]["Preference Type"] == "MNP":
            later.append(("change", asked["question_different_preference"]))
        for place, (relation, text) in enumerate(later):
            line = Line("later", "car", "Kim", (start + timedelta(30)).timestamp(), text)
            label = Label(
                "later", "later", [Subject(["Kim"])], [], is_lasting=False, relation=relation, earlier="first"
            )
            yield Case(f"carmem-{number}-{place}", "en", [*lines, line], [first, label], is_complete=False)


def _preference(entry: dict[str, Any]) -> list[list[str]]:
    *_, detail, value = entry["user_preference"].split("; ")
    return [[term for term in terms(detail if value in ("Yes", "No") else value) if not term.startswith("prefer")]]
