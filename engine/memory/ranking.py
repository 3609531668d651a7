"""Ranking, done once above the indexes, and the cut that keeps the irrelevant out of a prompt."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.memory.candidates import REACH, Candidate
from engine.memory.keywords import name_term
from engine.memory.memories import Memory
from engine.memory.question import Query, Question
from engine.memory.times import Days, may_name_days, read_days
from engine.memory.words import is_lone_character, is_telling, terms

Scores = NDArray[Any]

# What each sign is worth. A difference of 1 makes a memory about e times as likely to be the one that is wanted.
_WORDS_NEARBY = 3.0
_OWN_WORDS = 0.5
_MEANING = 2.0
_GOOD_SURROUNDINGS = 2.5
_ANSWERS_A_MATCH = 1.5
_PERSON = 2.0
_DAYS = 5.5
_NAMES_A_TIME = 1.6
_LENGTH = 0.4
_ENDS_IN_A_QUESTION = -0.7
_AGENTS_LINE = -0.7  # it mostly says again what a person said, and may have got it wrong
_DISTILLED = 1.0  # other layers are kept on purpose, and have no neighbours to gain from

# What a word counts for when it is this many turns of speech away. An answer often shares no word with its question.
_WORD_SHARE = {-2: 0.7, -1: 0.8, 0: 0.85, 1: 0.5, 2: 0.5}
_BURST_SECONDS = 180
_FADING_DAYS = 3

_CLOSE = 0.62
_NOT_UNRELATED = 0.3
_SHARE_OF_TOPIC = 0.4
_SHARE_OF_BEST = 0.45

_ADDRESS = re.compile(
    r"(?:^|[,.!?@]|\b(?i:hey|hi|hello|thanks|you|bye|wow|oh|yeah|yes|congrats|sorry))[ ,]*@?(\w+) *(?=[,.!?:]|[-–] |$)"
)


@dataclass(frozen=True)
class Recalled:
    memory: Memory
    score: float
    relevant: bool
    """It has a claim to the query of its own, rather than being the best of a bad lot."""


class _Links(NamedTuple):
    """Pairs of candidates that are near each other in a conversation, as parallel arrays."""

    own: NDArray[np.intp]
    other: NDArray[np.intp]
    turns: NDArray[np.intp]
    """From own to other. One speaker's burst of messages is one turn."""

    def best(self, values: Scores, chosen: NDArray[np.bool_] | None = None, shares: Scores | None = None) -> Scores:
        """For each candidate, the highest value among the others."""
        found = np.zeros_like(values)
        taken = values[self.other] if shares is None else (values[self.other].T * shares).T
        np.maximum.at(found, *((self.own, taken) if chosen is None else (self.own[chosen], taken[chosen])))
        return found


def _links(candidates: Sequence[Candidate], runs: Sequence[Sequence[int]]) -> _Links:
    memories = [candidate.memory for candidate in candidates]
    place = {memory.id: number for number, memory in enumerate(memories)}
    follows = {pair for run in runs for pair in pairwise(place[id] for id in run if id in place)}
    order = sorted(
        {number for pair in follows for number in pair},
        key=lambda n: (memories[n].thread_id, memories[n].position, memories[n].id),
    )
    breaks = np.cumsum([0, *(pair not in follows for pair in pairwise(order))])
    turns = np.cumsum([0, *(not _same_burst(memories[one], memories[other]) for one, other in pairwise(order))])
    line, pairs = np.array(order, np.intp), [np.empty((3, 0), np.intp)]
    for step in range(1, min(REACH + 1, len(order))):
        near = breaks[step:] == breaks[:-step]
        pairs.append(np.stack([line[:-step], line[step:], turns[step:] - turns[:-step]])[:, near])
    posted = {memory.message_id: number for number, memory in enumerate(memories) if memory.message_id}
    replies = [(posted[one.reply_to], number, 1) for number, one in enumerate(candidates) if one.reply_to in posted]
    earlier, later, apart = np.concatenate([*pairs, np.array(replies, np.intp).reshape(-1, 3).T], axis=1)
    return _Links(np.r_[earlier, later], np.r_[later, earlier], np.r_[apart, -apart])


def _same_burst(one: Memory, other: Memory) -> bool:
    return (one.person_id, one.agent_id) == (
        other.person_id,
        other.agent_id,
    ) and other.time - one.time <= _BURST_SECONDS


@dataclass(frozen=True)
class Evidence:
    """All that is known of a query, apart from its candidates."""

    query: Query
    question: Question
    agent_ids: frozenset[int]
    rarity: Mapping[str, float]
    vector: NDArray[np.float32] | None
    """Scaled, so that a product with it, less `unrelated`, is 0 for unrelated texts and 1 for a plain answer."""
    unrelated: float


class Signs:
    """What speaks for each candidate, taken by itself."""

    def __init__(self, evidence: Evidence, candidates: Sequence[Candidate]) -> None:
        question = evidence.question
        self.memories = memories = [candidate.memory for candidate in candidates]
        self.lengths = np.array(
            [memory.terms.count(" ") - memory.terms.count("_") - 1 for memory in memories], float
        ).clip(0)
        spaced = [f" {term} " for term in question.weights]
        counts = np.array([[memory.terms.count(term) for term in spaced] for memory in memories], float)
        # BM25's saturation, with little penalty for length: in chat, a longer message simply says more.
        self.held = counts * 2.2 / (counts + 1.2 * (0.6 + 0.4 * self.lengths / max(self.lengths.mean(), 1))[:, None])
        self.worth = np.array([weight * evidence.rarity[term] for term, weight in question.weights.items()])
        self.most = max(float((self.held @ self.worth).max()), 1e-9)
        self.words = self.held @ self.worth / self.most
        self.closeness = _closeness(evidence, candidates)
        # Without a vector, the words stand in, or what is not embedded yet would lose to all that is.
        self.meaning = np.where(np.isnan(self.closeness), self.words * 0.8, self.closeness)
        low, high = np.median(self.meaning), self.meaning.max()
        self.match = (self.words + ((self.meaning - low) / max(high - low, 0.2)).clip(0)) / 2
        self.person = np.array([_person(evidence, memory) for memory in memories])
        self.days = (
            np.array([_days(evidence, memory) for memory in memories]) if question.days else np.zeros(len(memories))
        )

    @property
    def rough(self) -> Scores:
        """Good enough to choose whose surroundings to read."""
        return np.asarray(
            (_WORDS_NEARBY + _GOOD_SURROUNDINGS) * self.match + (_PERSON * self.person + _DAYS * self.days) / 2
        )


def _closeness(evidence: Evidence, candidates: Sequence[Candidate]) -> Scores:
    found = np.full(len(candidates), np.nan)
    if (query := evidence.vector) is not None:
        held = {
            number: one.vector
            for number, one in enumerate(candidates)
            if one.vector and len(one.vector) == query.nbytes
        }
        vectors = np.frombuffer(b"".join(held.values()), "<f4").reshape(-1, len(query))
        found[list(held)] = np.einsum("ij,j->i", vectors, query) - evidence.unrelated
    return found


def _person(evidence: Evidence, memory: Memory) -> float:
    """Whether it is by, or about, whom the question is about."""
    question = evidence.question
    weight = question.asker_weight * (memory.person_id in evidence.query.asker_ids)
    weight = max(weight, question.agent_weight * (memory.agent_id in evidence.agent_ids))
    for name, share in question.names.items():
        if share > weight and (f" {name_term(name)} " in memory.terms or _speaks_of(memory, name)):
            weight = share
    return weight


def _speaks_of(memory: Memory, name: str) -> bool:
    """ "Thanks, Dana!" is said to her, and says nothing about her."""
    if not (count := memory.terms.count(f" {name} ")):
        return False
    return count > terms(" ".join(_ADDRESS.findall(memory.text[:1000]))).count(name)


def _days(evidence: Evidence, memory: Memory) -> float:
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


def rank(evidence: Evidence, candidates: Sequence[Candidate], runs: Sequence[Sequence[int]]) -> list[Recalled]:
    question, signs, links = evidence.question, Signs(evidence, candidates), _links(candidates, runs)
    memories = signs.memories
    shares = np.array([_WORD_SHARE.get(turns, 0) for turns in range(-REACH, REACH + 1)])[links.turns + REACH]
    nearby = np.maximum(signs.held, links.best(signs.held, shares=shares)) @ signs.worth / signs.most
    asks = np.array(["?" in memory.text or "？" in memory.text for memory in memories])
    answers = links.best(signs.match * asks, links.turns == -1)
    found = _WORDS_NEARBY * nearby + _OWN_WORDS * signs.words + _MEANING * signs.meaning + _ANSWERS_A_MATCH * answers
    scores = found * (0.3 if question.is_overview else 1) + _PERSON * signs.person + _DAYS * signs.days
    scores += _GOOD_SURROUNDINGS * np.maximum(signs.match, links.best(signs.match)) * (not question.is_overview)
    scores += _LENGTH * np.log(signs.lengths.clip(max=30) + 2) + [_prior(question, memory) for memory in memories]

    relevant = _relevant(question, signs)
    if not question.is_overview:
        relevant &= found >= _SHARE_OF_BEST * found[relevant].max(initial=0)
        # The rest of a burst, and the answer to a question, belong to it.
        relevant |= (
            (links.best(relevant * 1.0, links.turns == 0) > 0)
            & (signs.lengths > 0)
            & (links.best(signs.match, links.turns == 0) >= signs.match.max() * 0.8)
        )
        relevant |= links.best(relevant * asks * 1.0, links.turns == -1) > 0
    order = sorted(range(len(memories)), key=lambda number: (-scores[number], -memories[number].id))
    return [Recalled(memories[number], float(scores[number]), bool(relevant[number])) for number in order]


def _prior(question: Question, memory: Memory) -> float:
    return (
        _ENDS_IN_A_QUESTION * memory.text.rstrip().endswith(("?", "？"))
        + _AGENTS_LINE * (memory.agent_id is not None and not question.agent_weight)
        + _DISTILLED * (memory.layer != "episodic")
        + _NAMES_A_TIME * (question.asks_when and may_name_days(memory.terms))
    )


def _relevant(question: Question, signs: Signs) -> Scores:
    """By measures that mean the same for every query, unlike a score, whose best is always high."""
    if question.is_small_talk:
        return np.zeros(len(signs.memories), np.bool_)
    if question.is_overview:
        about = (signs.person >= 1) | (not question.names and question.asker_weight < 1)
        return np.asarray(about & ((signs.days >= 1) | (not question.days)) & (signs.lengths >= 2))
    held = signs.held > 0
    topic = signs.worth * [term in question.topic for term in question.weights]
    lone = np.array([is_lone_character(term) for term in question.weights], bool)
    covered = held @ topic / max(topic.sum(), 1e-9)
    # A match of person and day makes up for some of the rest.
    closeness = signs.closeness + 0.1 * signs.person + 0.15 * (signs.days >= 1)
    by_meaning = (
        (closeness >= _CLOSE) | ((closeness >= _NOT_UNRELATED) & (covered >= _SHARE_OF_TOPIC)) | (covered > 0.95)
    )
    telling = held @ (topic * [is_telling(term) for term in question.weights]) > 0
    by_words = (signs.words >= 0.5) & (
        telling | (held[:, lone].sum(axis=1) >= max(lone.sum() * 0.3, 1)) | (covered > 0.95)
    )
    return np.asarray(np.where(np.isnan(signs.closeness), by_words, by_meaning))
