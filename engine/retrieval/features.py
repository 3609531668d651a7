"""The ranking features of each candidate on its own: how well its words, meaning, people and dates match."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from engine.language.en.times import Days, may_name_days, read_days
from engine.language.en.vocatives import words_in_address
from engine.language.terms import terms
from engine.memory.keywords import name_term
from engine.memory.memories import Memory
from engine.retrieval.candidates import Candidate
from engine.retrieval.query import ParsedQuery, Query

Scores = NDArray[Any]

_FADING_DAYS = 3
_MAX_RELATIVE_SCORE = 1.5


@dataclass(frozen=True)
class Evidence:
    """Everything that ranking knows about a query, apart from its candidates."""

    query: Query
    question: ParsedQuery
    agent_ids: frozenset[int]
    rarity: Mapping[str, float]
    vector: NDArray[np.float32] | None
    """The query's vector, scaled so that a dot product minus `unrelated` is 0 if unrelated and 1 for an answer."""
    unrelated: float


class RankingFeatures:
    """Arrays of features, with one element for each candidate.

    `term_scores` has a column of BM25 term frequencies for each query term, and `term_weights` weighs those columns.
    `words` is the resulting keyword score, relative to the best message's. `closeness` is the vector similarity, or NaN
    without a vector, and `meaning` is the same with those gaps filled. `match` combines words and meaning. `person` and
    `days` say how well the candidate fits the people and dates that were asked about.
    """

    def __init__(self, evidence: Evidence, candidates: Sequence[Candidate]) -> None:
        question = evidence.question
        self.memories = memories = [candidate.memory for candidate in candidates]
        self.lengths = np.array(
            [memory.terms.count(" ") - memory.terms.count("_") - 1 for memory in memories], float
        ).clip(0)
        spaced = [f" {term} " for term in question.weights]
        counts = np.array([[memory.terms.count(term) for term in spaced] for memory in memories], float)
        for column, term in enumerate(question.weights):
            for stem in question.stems.get(term, ()):
                counts[:, column] = counts[:, column].clip([memory.terms.count(f" {stem} ") for memory in memories])
        # Only original memories set the scales, so that adding derived ones changes no message's features.
        self.is_original = is_original = np.array([not memory.kind for memory in memories])
        is_original |= not is_original.any()
        # BM25's saturation, with little penalty for length: in chat, a longer message simply says more.
        self.term_scores = (
            counts
            * 2.2
            / (counts + 1.2 * (0.6 + 0.4 * self.lengths / max(self.lengths[is_original].mean(), 1))[:, None])
        )
        self.term_weights = np.array([weight * evidence.rarity[term] for term, weight in question.weights.items()])
        self.best_keyword_score = max(float((self.term_scores @ self.term_weights)[is_original].max()), 1e-9)
        self.words = (self.term_scores @ self.term_weights / self.best_keyword_score).clip(max=_MAX_RELATIVE_SCORE)
        self.closeness = _closeness(evidence, candidates)
        # Without a vector, use the keyword score. Otherwise a memory that is not yet embedded would always lose.
        self.meaning = np.where(np.isnan(self.closeness), self.words * 0.8, self.closeness)
        low, high = np.median(self.meaning[is_original]), self.meaning[is_original].max()
        self.match = (self.words + ((self.meaning - low) / max(high - low, 0.2)).clip(0, _MAX_RELATIVE_SCORE)) / 2
        self.person = np.array([_person(evidence, memory) for memory in memories])
        self.days = (
            np.array([_days(evidence, memory) for memory in memories]) if question.days else np.zeros(len(memories))
        )


def _closeness(evidence: Evidence, candidates: Sequence[Candidate]) -> Scores:
    found = np.full(len(candidates), np.nan)
    if (query := evidence.vector) is not None:
        comparable = {
            number: one.vector
            for number, one in enumerate(candidates)
            if one.vector and len(one.vector) == query.nbytes
        }
        vectors = np.frombuffer(b"".join(comparable.values()), "<f4").reshape(-1, len(query))
        found[list(comparable)] = np.einsum("ij,j->i", vectors, query) - evidence.unrelated
    return found


def _person(evidence: Evidence, memory: Memory) -> float:
    """Return how strongly a memory is by or about the person whom the query asks about, from 0 to 1."""
    question = evidence.question
    weight = question.asker_weight * (memory.person_id in evidence.query.asker_ids)
    weight = max(weight, question.agent_weight * (memory.agent_id in evidence.agent_ids))
    for name, share in question.names.items():
        if share > weight and (f" {name_term(name)} " in memory.terms or speaks_of(memory, name)):
            weight = share
    return weight


def speaks_of(memory: Memory, name: str) -> bool:
    """Return True if a memory mentions the name other than to address that person, as "Thanks, Dana!" does."""
    if not (count := memory.terms.count(f" {name} ")):
        return False
    return count > terms(" ".join(words_in_address(memory.text[:1000]))).count(name)


def _days(evidence: Evidence, memory: Memory) -> float:
    """Return how well a memory's date, or a date that it mentions, fits the days in the query, from 0 to 1."""
    now, question = evidence.query.now, evidence.question
    day = datetime.fromtimestamp(memory.time, now.tzinfo).date()
    named = read_days(memory.text, day)[0] if may_name_days(memory.terms) else []
    best = 0.0
    for asked in question.days:
        if any(not asked.gap(span) and span.length <= max(asked.length * 2, 7) for span in named):
            return 1
        gap = asked.gap(Days(day, day))
        near = math.exp(-gap / _FADING_DAYS)
        if question.is_overview:
            best = max(best, near if not gap else near / 2)
        elif asked.last >= now.date() and asked.length <= 7:  # "what shall I cook tonight?" asks for nothing of today
            best = max(best, near / 5)
        else:  # things are often told some days after they happen
            best = max(best, near, 0.6 * (day > asked.last and gap <= 7))
    return best
