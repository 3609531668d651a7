"""Compares the facts that reflection kept with a case's labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.understanding.cases import Case, Label, Subject
from engine.language.terms import plain, terms


@dataclass(frozen=True)
class Kept:
    """A stored fact."""

    id: int
    text: str
    messages: set[str]
    member: str | None
    """The chat's member whom it is about, if it is about one."""
    replaced_by: set[int]


@dataclass
class Score:
    counts: Counter[str] = field(default_factory=Counter)
    mistakes: list[str] = field(default_factory=list)

    def count(self, name: str, holds: bool, mistake: str = "") -> None:
        self.counts[name] += holds
        self.counts[f"{name} of"] += 1
        self.mistakes += [mistake] * bool(mistake)

    def share(self, name: str) -> float:
        return self.counts[name] / max(self.counts[f"{name} of"], 1)

    def __add__(self, other: "Score") -> "Score":
        return Score(self.counts + other.counts, self.mistakes + other.mistakes)


def _has(text: str, stems: Sequence[str]) -> bool:
    return any(plain(stem) in plain(text) or stem in terms(text) for stem in stems)


def _names(text: str, names: Sequence[str]) -> bool:
    """Return True if the text has one of these names. A Russian one may be in any grammatical case."""
    declined = [rf"\b{re.escape(name[:-1])}(?:[ыиеую]|[ое]й)\b" for name in names if name.endswith(("а", "я"))]
    return _has(text, names) or any(re.search(pattern, text) for pattern in declined)


def _is_about(fact: Kept, subject: Subject) -> bool:
    if subject.is_member:
        return _names(fact.text, subject.names)
    # A neighbour who shares a member's name is not that member.
    return _names(fact.text, subject.names) and not (fact.member and _has(fact.member, subject.names))


def _says(fact: Kept, label: Label) -> bool:
    groups = sum(_has(fact.text, stems) for stems in label.match)
    enough = min(label.least or len(label.match), len(label.match))
    return label.message in fact.messages and groups >= enough and not _has(fact.text, label.without)


def score(case: Case, kept: Sequence[Kept]) -> Score:
    """Count what was found, false, passing, superseded and wrongly retired in one case."""
    result = Score()
    stating = {
        label.id: [one for one in kept if _says(one, label) and any(_is_about(one, who) for who in label.subjects)]
        for label in case.labels
    }
    for label in (label for label in case.labels if label.is_lasting and label.relation != "same"):
        text = next(line.text for line in case.lines if line.id == label.message)
        result.count("found", bool(stating[label.id]), "" if stating[label.id] else f"missed {label.id}: {text}")
    for fact in kept:
        labels = [label for label in case.labels if fact in stating[label.id]]
        is_false = not labels and (case.is_complete or any(_says(fact, label) for label in case.labels))
        result.count("false" if case.is_complete else "misplaced", is_false, f"false: {fact.text}" * is_false)
        if case.is_complete:
            is_passing = bool(labels) and not any(label.is_lasting for label in labels)
            result.count("passing", is_passing, f"passing: {fact.text}" * is_passing)
    _score_changes(result, case, stating)
    return result


def _score_changes(result: Score, case: Case, stating: dict[str, list[Kept]]) -> None:
    changed = {label.earlier for label in case.labels if label.relation == "change"}
    changed |= {label.id for label in case.labels if label.relation == "same" and label.earlier in changed}
    for label in case.labels:
        if not (old := stating.get(label.earlier)):
            continue
        stands = [fact for fact in old if not fact.replaced_by and label.message not in fact.messages]
        if label.relation == "change":
            is_right = not stands and any(fact.replaced_by for fact in old)
            result.count("superseded", is_right, f"stale: {old[0].text}" * (not is_right))
        elif label.relation == "same":
            is_doubled = bool(stands) and any(fact not in old for fact in stating[label.id])
            result.count("doubled", is_doubled, f"doubled: {old[0].text}" * is_doubled)
    for label in (label for label in case.labels if label.is_lasting and label.id not in changed):
        if facts := stating[label.id]:
            # A fact that gives way to a restatement of itself is not lost.
            restated = [one for other in case.labels if other.earlier == label.id and other.relation == "same"
                        for one in stating[other.id] if other.match]  # fmt: skip
            is_lost = all(fact.replaced_by for fact in (*facts, *restated))
            result.count("retired", is_lost, f"wrongly retired: {facts[0].text}" * is_lost)
