"""Ranking the candidates from all the indexes, and deciding which are relevant enough for a prompt."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.language.en.questions import is_question
from engine.language.en.times import names_a_year
from engine.language.terms import is_content_word, is_lone_character, listed_terms, terms, text_terms, words
from engine.memory.memories import Memory
from engine.retrieval.candidates import Candidate
from engine.retrieval.features import Evidence, RankingFeatures, Scores
from engine.retrieval.neighbours import Links, find_links
from engine.retrieval.query import ParsedQuery
from engine.retrieval.scoring import feature_table, weighted_sum

# These are added to a memory's score, in the units of `scoring.WEIGHTS`.
_AGENTS_LINE = -0.7  # it mostly says again what a person said, and may have got it wrong
_NOT_A_MESSAGE = 1.0  # other layers are kept on purpose, and have no neighbours to gain from
_SUMMARY = {True: 2.0, False: -3.5}  # by whether the question is broad: a summary has many words, and few details

_CLOSE = 0.62
_CLOSE_TO_A_REMARK = 0.85  # it asks for nothing, and all short remarks are somewhat alike
_NOT_UNRELATED = 0.3
_SHARE_OF_TOPIC = 0.4
_EVERYDAY_TERMS = 2  # one everyday word in common is chance
_SHARE_OF_BEST = 0.45
_TURNS_TO_ANSWER = 3
_UPDATE_BEHIND = 2.0
_SIMILAR_PROBLEM = 0.45
_LESSON_WORD = 0.15


@dataclass(frozen=True)
class Recalled:
    """A retrieved memory, with its score and whether it is relevant."""

    memory: Memory
    score: float
    relevant: bool
    """True if it matches the query in absolute terms, and is not merely the best of poor candidates."""
    match: float
    """How well its own words and meaning match, from 0 to about 1."""
    person: float = 0
    """How far it is by or about the person whom the query asks about, from 0 to 1."""
    closeness: float = 0
    """How near it is in meaning, whatever the others are: 0 if unrelated or unknown, and 1 for a typical answer."""
    next_id: int | None = None
    """The id of the message that follows it in its conversation, if that is someone else's."""
    until: float | None = None
    """The time at which a later claim replaced it."""
    repeats: int | None = None
    """The id of a better result that has the same source."""

    @property
    def names_a_year(self) -> bool:
        return names_a_year(self.memory.text)


def most_promising(evidence: Evidence, candidates: Sequence[Candidate]) -> list[Memory]:
    """Return the candidates in a rough order, for choosing whose surroundings and origins are worth loading."""
    features = RankingFeatures(evidence, candidates)
    rough = 2 * features.match + features.person / 3 + features.days
    return [features.memories[number] for number in np.argsort(-rough)]


class Features(NamedTuple):
    """All that is worked out about the candidates before they are scored."""

    own: RankingFeatures
    links: Links
    asks: Scores
    """Marks the candidates that are questions."""
    table: dict[str, Scores]


def features_of(evidence: Evidence, candidates: Sequence[Candidate], runs: Sequence[Sequence[int]]) -> Features:
    """Return the candidates' features, given the runs of consecutive messages among them."""
    own, links = RankingFeatures(evidence, candidates), find_links(candidates, runs)
    asks = np.array([is_question(memory.text) for memory in own.memories])
    return Features(own, links, asks, feature_table(evidence, candidates, own, links, asks))


def rank(evidence: Evidence, candidates: Sequence[Candidate], runs: Sequence[Sequence[int]]) -> list[Recalled]:
    """Score the candidates, taking the messages around each into account, and return them best first."""
    question, (features, links, asks, table) = evidence.question, features_of(evidence, candidates, runs)
    memories = features.memories
    scores = weighted_sum(table, is_overview=question.is_overview) + [_prior(question, memory) for memory in memories]
    found = 3 * table["words nearby"] + features.words / 2 + 2 * features.meaning + 1.5 * table["answers a match"]

    relevant = relevance_mask(question, features)
    if not question.is_overview:
        relevant &= found >= _SHARE_OF_BEST * found[relevant].max(initial=0)
        # The rest of a burst, and the answer to a question, belong to it.
        relevant |= (
            (links.best(relevant * 1.0, links.turns == 0) > 0)
            & (features.lengths > 0)
            & (links.best(features.match, links.turns == 0) >= features.match.max() * 0.8)
        )
        best = relevant & asks & (features.match >= features.match.max() * 0.8)
        relevant |= links.best(relevant * asks * 1.0, links.turns == -1) > 0
        # In a busy channel, other messages may come between a question and its answer.
        relevant |= (links.best(best * 1.0, (links.turns < 0) & (links.turns >= -_TURNS_TO_ANSWER)) > 0) & ~asks
        top = int(np.argmax(np.where(relevant, scores, -np.inf)))
        if relevant.any() and (update := _update_of(top, features)) is not None:
            relevant[update], scores[update] = True, max(scores[update], scores[top] - _UPDATE_BEHIND)
    if question.is_trouble and (lesson := _lesson_for(features)) is not None:
        relevant[lesson], scores[lesson] = True, max(scores[lesson], scores.max() - _UPDATE_BEHIND)
    order = sorted(range(len(memories)), key=lambda number: (-scores[number], -memories[number].id))
    follows = zip(links.own[links.turns == 1].tolist(), links.other[links.turns == 1].tolist(), strict=True)
    next_ids = {own: memories[other].id for own, other in sorted(follows, key=lambda pair: -memories[pair[1]].id)}
    match, person, closeness = (
        one.tolist() for one in (features.match, features.person, np.nan_to_num(features.closeness))
    )
    return [
        Recalled(memories[n], float(scores[n]), bool(relevant[n]), match[n], person[n], closeness[n], next_ids.get(n))
        for n in order
    ]


def _lesson_for(features: RankingFeatures) -> int | None:
    """Return the index of the lesson that best fits the problem in the query, or None.

    A similar problem on another topic matches only weakly, so the threshold is lower than for other memories.
    """
    shared = (features.term_scores > 0).sum(axis=1)
    fits = {
        number: np.nan_to_num(features.closeness[number]) + _LESSON_WORD * shared[number]
        for number, memory in enumerate(features.memories)
        if memory.kind == "lesson"
    }
    return max((number for number in fits if fits[number] >= _SIMILAR_PROBLEM), key=lambda n: fits[n], default=None)


def _update_of(best: int, features: RankingFeatures) -> int | None:
    """Return the index of a later message by the same person that seems to update `best`: "just moved to Bristol"."""
    old = features.memories[best]
    topic = set(filter(is_content_word, text_terms(old.terms)))
    fits = {
        number: features.meaning[number] + _NOT_UNRELATED * (not topic.isdisjoint(terms_present))
        for number, memory in enumerate(features.memories)
        if old.person_id and memory.person_id == old.person_id and memory.time > old.time
        if not listed_terms("change").isdisjoint(terms_present := memory.terms.split())
    }
    return max((number for number in fits if fits[number] >= _NOT_UNRELATED), key=lambda n: fits[n], default=None)


def _prior(question: ParsedQuery, memory: Memory) -> float:
    """Return the part of a memory's score that depends on what sort of memory it is, rather than on its match."""
    layer = _SUMMARY[question.is_broad] if memory.is_broad else _NOT_A_MESSAGE * (memory.layer != "episodic")
    return layer + _AGENTS_LINE * (memory.agent_id is not None and not question.agent_weight)


def relevance_mask(question: ParsedQuery, features: RankingFeatures) -> Scores:
    """Return a mask of the relevant candidates. It uses absolute measures, since the best score is always high."""
    if not question.has_topic:
        return _relevant_without_a_topic(question, features)
    if question.is_overview:
        about = (features.person >= 1) | (not question.names and question.asker_weight < 1)
        return np.asarray(about & ((features.days >= 1) | (not question.days)) & (features.lengths >= 2))
    terms_present = features.term_scores > 0
    topic = features.term_weights * [term in question.topic for term in question.weights]
    lone = np.array([is_lone_character(term) and term in question.topic for term in question.weights], bool)
    covered = terms_present @ topic / max(topic.sum(), 1e-9)
    # A match of person and day makes up for some of the rest.
    closeness = features.closeness + 0.1 * features.person + 0.15 * (features.days >= 1)
    by_meaning = (
        (closeness >= (_CLOSE if question.asks else _CLOSE_TO_A_REMARK))
        | ((closeness >= _NOT_UNRELATED) & (covered >= _SHARE_OF_TOPIC))
        | (covered > 0.95)
    )
    has_content_word = terms_present @ (topic * [is_content_word(term) for term in question.weights]) > 0
    by_words = (features.words >= 0.5) & (
        has_content_word | (terms_present[:, lone].sum(axis=1) >= max(lone.sum() * 0.3, 1)) | (covered > 0.95)
    )
    return np.asarray(np.where(np.isnan(features.closeness), by_words, by_meaning))


def _relevant_without_a_topic(question: ParsedQuery, features: RankingFeatures) -> Scores:
    """Return a mask of the candidates that are relevant to a query such as "what was the best idea?".

    Its words are everywhere, so a candidate must be close in meaning, and use them all to say something more.
    """
    own = {term for term, weight in question.weights.items() if weight >= 1}
    least = _CLOSE if question.asks else _CLOSE_TO_A_REMARK
    is_close = np.where(np.isnan(features.closeness), question.asks, features.closeness >= least)
    return np.array(
        [
            close and len(own) >= _EVERYDAY_TERMS and _says_more(memory.text, own, question.in_full)
            for memory, close in zip(features.memories, is_close, strict=True)
        ],
        np.bool_,
    )


def _says_more(text: str, wanted: set[str], query: str) -> bool:
    """Return True if one clause of the text has all the wanted terms, and adds a topic to the query.

    "Good morning! The boiler is mended" adds its topic in another clause, and "good morning Dana" adds only one word.
    """
    return any(
        wanted.issubset(found := terms(clause))
        and any(map(is_content_word, found))
        and len(set(words(clause)).difference(words(query))) > 1
        for clause in re.split(r"[.,;!?\n。，！？]", text)
    )
