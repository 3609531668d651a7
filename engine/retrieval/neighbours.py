"""Finding the candidates that are near each other in a conversation."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.language.terms import terms
from engine.memory.memories import Memory
from engine.retrieval.candidates import REACH, Candidate
from engine.retrieval.features import Scores

_BURST_SECONDS = 180


class Links(NamedTuple):
    """Pairs of candidates that are near each other in a conversation, as parallel arrays."""

    own: NDArray[np.intp]
    other: NDArray[np.intp]
    turns: NDArray[np.intp]
    """The signed number of turns from `own` to `other`. One speaker's burst of messages counts as one turn."""

    def best(self, values: Scores, chosen: NDArray[np.bool_] | None = None, shares: Scores | None = None) -> Scores:
        """Return for each candidate the highest value among its neighbours, and at least 0.

        `chosen` selects the links that count, and `shares` gives each link a weight.
        """
        found = np.zeros_like(values)
        taken = values[self.other] if shares is None else (values[self.other].T * shares).T
        np.maximum.at(found, *((self.own, taken) if chosen is None else (self.own[chosen], taken[chosen])))
        return found


def find_links(candidates: Sequence[Candidate], runs: Sequence[Sequence[int]]) -> Links:
    """Link, in both directions, the candidates that are close together in a run or that reply to each other.

    Conversations interleave, so a message follows the one that it replies to, or that has called its writer by name,
    whatever lies between them.
    """
    memories = [candidate.memory for candidate in candidates]
    place = {memory.id: number for number, memory in enumerate(memories)}
    follows = {pair for run in runs for pair in pairwise(place[id] for id in run if id in place)}
    order = sorted(
        {number for pair in follows for number in pair},
        key=lambda n: (memories[n].thread_id, memories[n].position, memories[n].id),
    )
    breaks = np.cumsum([0, *(pair not in follows for pair in pairwise(order))])
    turns = np.cumsum([0, *(not _same_burst(memories[one], memories[other]) for one, other in pairwise(order))])
    posted = {memory.message_id: number for number, memory in enumerate(memories) if memory.message_id}
    is_reply = np.array([bool(one.reply_to and not one.memory.agent_id) for one in candidates])
    line, pairs = np.array(order, np.intp), [np.empty((3, 0), np.intp)]
    for step in range(1, min(REACH + 1, len(order))):
        apart = turns[step:] - turns[:-step]
        near = (breaks[step:] == breaks[:-step]) & ~(is_reply[line[step:]] & (apart > 0))
        pairs.append(np.stack([line[:-step], line[step:], apart])[:, near])
    replies = [(posted[one.reply_to], number, 1) for number, one in enumerate(candidates) if one.reply_to in posted]
    replies += [
        (order[called], order[answer], 1)
        for called, answer in _answers_to_calls([memories[number] for number in order])
        if breaks[called] == breaks[answer] and turns[answer] - turns[called] > 1 and not is_reply[order[answer]]
    ]
    earlier, later, apart = np.concatenate([*pairs, np.array(replies, np.intp).reshape(-1, 3).T], axis=1)
    return Links(np.r_[earlier, later], np.r_[later, earlier], np.r_[apart, -apart])


def _answers_to_calls(said: Sequence[Memory]) -> Iterator[tuple[int, int]]:
    """Yield the places of each message that names someone, and of the next message by them, if that is near."""
    spoke_last: dict[str, int] = {}
    names = {speaker: [f" {term} " for term in terms(speaker)[:1]] for speaker in {one.speaker for one in said}}
    for place, one in enumerate(said):
        since = max(spoke_last.get(one.speaker, -1) + 1, place - REACH)
        calls = (
            earlier
            for earlier in range(since, place)
            if any(name in said[earlier].terms for name in names[one.speaker])
        )
        yield from ((earlier, place) for earlier in calls)
        spoke_last[one.speaker] = place


def _same_burst(one: Memory, other: Memory) -> bool:
    return (one.person_id, one.agent_id) == (
        other.person_id,
        other.agent_id,
    ) and other.time - one.time <= _BURST_SECONDS
