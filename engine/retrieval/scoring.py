"""A candidate's score: a weighted sum of its own features and of those of the messages around it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from engine.language.en.questions import says_i_or_my
from engine.language.en.times import may_name_days
from engine.language.terms import terms
from engine.memory.keywords import name_term
from engine.retrieval.candidates import REACH, Candidate
from engine.retrieval.features import Evidence, RankingFeatures, Scores
from engine.retrieval.neighbours import Links

WEIGHTS = {
    "words nearby": 1.6, "own words": -0.8, "share of the query": 1.8, "phrases": 0.7, "place by words": 0.5,
    "meaning": 0.7, "meaning nearby": 2.2, "place by meaning": 0.7, "like all others": -1.0,
    "best match nearby": 2.2, "answers a match": 2.4, "behind a neighbour": 0.6,
    "person": 3.3, "people nearby": 3.9, "days": 4.0, "time asked for": 1.2,
    "length": -0.1, "ends in a question": -1.1, "about its writer": 0.4, "has a name": 0.7, "has a time": 0.8,
}  # fmt: skip
"""`python -m benchmarks ranking` fits these. The features overlap, so no weight means much alone."""

_TOPICAL = tuple(WEIGHTS)[:12]
_TOPICAL_IN_AN_OVERVIEW = 0.2
# What a word counts for when it is this many turns of speech away. An answer often shares no word with its question.
_WORD_SHARE = {-2: 0.7, -1: 0.8, 0: 0.85, 1: 0.5, 2: 0.5}
_MOST_PHRASES = 2
_PLACES = 50
_A_NAME = regex.compile(r"[\p{Ll},] \p{Lu}\p{Ll}")
_READ_CHARACTERS = 600


def _words_nearby(features: RankingFeatures, links: Links) -> Scores:
    shares = np.array([_WORD_SHARE.get(turns, 0) for turns in range(-REACH, REACH + 1)])[links.turns + REACH]
    pooled = np.maximum(features.term_scores, links.best(features.term_scores, shares=shares))
    nearby = pooled @ features.term_weights / features.best_keyword_score
    return np.asarray(np.where([bool(memory.kind) for memory in features.memories], features.words, nearby))


def _places(values: Scores, features: RankingFeatures) -> Scores:
    """Return a value that falls with each candidate's place among the original memories. Equal values share one."""
    originals = np.sort(values[features.is_original])
    ahead = (
        len(originals) - (np.searchsorted(originals, values, "left") + np.searchsorted(originals, values, "right")) / 2
    )
    return np.asarray(np.log(_PLACES / (ahead + 1.5)))


def _likeness_to_all(evidence: Evidence, candidates: Sequence[Candidate], features: RankingFeatures) -> Scores:
    """Return how close each candidate is to the mean of all. One that is close to everything is seldom the answer."""
    found, embedded = np.zeros(len(candidates)), ~np.isnan(features.closeness)
    if evidence.vector is not None and (embedded & features.is_original).any():
        stored = b"".join(one.vector or b"" for one, has_vector in zip(candidates, embedded, strict=True) if has_vector)
        vectors = np.frombuffer(stored, "<f4").reshape(-1, len(evidence.vector))
        likeness = np.einsum("ij,j->i", vectors, vectors[features.is_original[embedded]].mean(axis=0))
        found[embedded] = (likeness - likeness[features.is_original[embedded]].mean()) * np.linalg.norm(evidence.vector)
    return found


def _people_nearby(evidence: Evidence, features: RankingFeatures, links: Links) -> Scores:
    """Return the share of the people named in the query who speak, or are spoken of, in or around each candidate."""
    if not (names := evidence.question.names):
        return np.zeros(len(features.memories))
    present = np.array(
        [
            [f" {name_term(name)} " in one.terms or f" {name} " in one.terms for name in names]
            for one in features.memories
        ],
        float,
    )
    return np.asarray(np.maximum(present, links.best(present)).mean(axis=1))


def feature_table(
    evidence: Evidence,
    candidates: Sequence[Candidate],
    features: RankingFeatures,
    links: Links,
    asks: NDArray[np.bool_],
) -> dict[str, Scores]:
    """Return each feature of `WEIGHTS`, with a value for each candidate. `asks` marks those that are questions."""
    question, memories, size = evidence.question, features.memories, len(candidates)
    phrases = [f" {one} {other} " for one, other in pairwise(terms(question.wordings[0]))][:_PLACES]
    nearby, has_a_time = _words_nearby(features, links), np.array([may_name_days(one.terms) for one in memories], float)
    table = {
        "words nearby": nearby,
        "own words": features.words,
        "share of the query": (features.term_scores > 0)
        @ features.term_weights
        / max(features.term_weights.sum(), 1e-9),
        "phrases": np.array([min(sum(one in memory.terms for one in phrases), _MOST_PHRASES) for memory in memories]),
        "place by words": _places(nearby, features),
        "meaning": features.meaning,
        "meaning nearby": (np.bincount(links.own, features.meaning[links.other], size) + features.meaning)
        / (np.bincount(links.own, minlength=size) + 1),
        "place by meaning": _places(features.meaning, features),
        "like all others": _likeness_to_all(evidence, candidates, features),
        "best match nearby": np.maximum(features.match, links.best(features.match)),
        "answers a match": links.best(features.match * asks, links.turns == -1),
        "person": features.person,
        "people nearby": _people_nearby(evidence, features, links),
        "days": features.days,
        "time asked for": has_a_time * question.asks_when,
        "length": np.log(features.lengths.clip(max=30) + 2),
        "ends in a question": np.array([one.text.rstrip().endswith(("?", "？")) for one in memories], float),
        "about its writer": np.array([says_i_or_my(one.text[:_READ_CHARACTERS]) for one in memories], float),
        "has a name": np.array([bool(_A_NAME.search(one.text[:_READ_CHARACTERS])) for one in memories], float),
        "has a time": has_a_time,
    }
    rough = nearby + features.meaning + features.person + table["best match nearby"] + table["answers a match"] * 2 / 3
    rough = rough + (0.4 * table["length"] - table["ends in a question"]) / 3 + 1
    return table | {"behind a neighbour": (links.best(rough, abs(links.turns) <= 2) - rough).clip(0)}


def weighted_parts(table: dict[str, Scores], *, is_overview: bool) -> dict[str, Scores]:
    """Return what each feature adds to the scores. For a query with no topic, people and days count for more."""
    share = _TOPICAL_IN_AN_OVERVIEW if is_overview else 1
    return {name: table[name] * weight * (share if name in _TOPICAL else 1) for name, weight in WEIGHTS.items()}


def weighted_sum(table: dict[str, Scores], *, is_overview: bool) -> Scores:
    """Return the candidates' scores."""
    return np.asarray(sum(weighted_parts(table, is_overview=is_overview).values()))
