"""Ranking, done once above the indexes, and the cut that keeps the irrelevant out of a prompt."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from engine.memory.keywords import terms
from engine.memory.memories import Memory

# What a message gains from a match at each offset. An answer often shares no word with its question.
_NEIGHBOUR_SHARE = {1: 0.45, 2: 0.3, -1: 0.25, -2: 0.2}
_NAMED_SPEAKER_GAIN = 1.3
_FULL_LENGTH = 80  # characters; "ok, thanks" is seldom what anyone is looking for

# Low, because a memory missed costs more than a stray one: "my pet" is only 0.37 from "my cat".
_CLOSE_IN_MEANING = 0.3
_NOT_UNRELATED = 0.2


@dataclass(frozen=True)
class Recalled:
    memory: Memory
    score: float
    relevant: bool
    """It has a claim to the query of its own, rather than being the best of a bad lot."""


def fuse(keywords: Mapping[int, float], similarities: Mapping[int, float]) -> dict[int, float]:
    """Both kinds of score, each spread over 0 to 1 so that they can be added."""
    scores = dict.fromkeys([*keywords, *similarities], 0.0)
    for found, floor in ((keywords, 0.0), (similarities, min(similarities.values(), default=0.0))):
        spread = max(found.values(), default=0.0) - floor
        for memory_id, score in found.items():
            scores[memory_id] += (score - floor) / spread / 2 if spread > 0 else 0.5
    return scores


def spread_to_neighbours(scores: Mapping[int, float], links: Iterable[tuple[int, int, int]]) -> dict[int, float]:
    gains: dict[int, float] = {}
    for own, other, offset in links:
        gains[other] = max(gains.get(other, 0.0), scores[own] * _NEIGHBOUR_SHARE[offset])
    return {memory_id: scores.get(memory_id, 0.0) + gains.get(memory_id, 0.0) for memory_id in {*scores, *gains}}


def relevant_ids(
    keywords: Mapping[int, float], similarities: Mapping[int, float], links: Iterable[tuple[int, int, int]]
) -> set[int]:
    """Close in meaning, or a strong keyword match that its vector does not contradict, or said in reply to one."""
    strong = max(keywords.values(), default=0.0) / 2
    matches = {memory_id for memory_id, similarity in similarities.items() if similarity >= _CLOSE_IN_MEANING} | {
        memory_id
        for memory_id, score in keywords.items()
        if score >= strong and similarities.get(memory_id, 1.0) >= _NOT_UNRELATED
    }
    return matches | {other for own, other, offset in links if offset == 1 and own in matches}


def rank(
    query: str, memories: Iterable[Memory], scores: Mapping[int, float], relevant: Collection[int]
) -> list[Recalled]:
    words = set(terms(query))

    def score(memory: Memory) -> float:
        named = not words.isdisjoint(terms(memory.speaker))
        length = 0.7 + 0.3 * min(len(memory.text.encode()) / _FULL_LENGTH, 1)
        return scores[memory.id] * length * (_NAMED_SPEAKER_GAIN if named else 1)

    ranked = [Recalled(memory, score(memory), memory.id in relevant) for memory in memories]
    return sorted(ranked, key=lambda recalled: (-recalled.score, -recalled.memory.id))
