"""Choosing, from a ranking, the memories that go into a prompt."""

from collections.abc import Sequence

from engine.language.en.questions import is_question
from engine.language.terms import is_content_word, text_terms
from engine.memory.memories import Memory
from engine.retrieval.ranking import Recalled

# A ranking is made to have the answer somewhere among its first ten. A prompt has to be read, so there a line that
# matches by itself, or in which reflection has found a fact, goes before one that is merely near a match.
_OWN_MATCH = 3.0
_STATES_A_FACT = 2.0
_LEAST_CONTENT_WORDS = 2
_SURE_MATCH = 0.75
_LEAD = 0.25


def _says_something(memory: Memory) -> bool:
    return sum(map(is_content_word, text_terms(memory.terms))) >= _LEAST_CONTENT_WORDS


def relevant_and_best(ranked: Sequence[Recalled], count: int) -> list[Recalled]:
    """Return the relevant results and the `count` best others, in the order in which a prompt should take them."""
    with_facts = {one.repeats or one.memory.id for one in ranked if one.memory.is_claim}
    ordered = sorted(
        ranked, key=lambda one: -(one.score + _OWN_MATCH * one.match + _STATES_A_FACT * (one.memory.id in with_facts))
    )
    others = [
        one
        for one in ordered
        if not (one.relevant or one.memory.is_broad or one.until or one.repeats) and _says_something(one.memory)
    ]
    return [one for one in ordered if one.relevant or one in others[:count]]


def other_persons_story(found: Sequence[Recalled]) -> Memory | None:
    """Return the memory that matches best, if it is someone else's and nothing on the person asked about comes near."""
    told = [
        one for one in found if one.memory.person_id and not one.memory.is_broad and not is_question(one.memory.text)
    ]
    best = max(told, key=lambda one: one.match, default=None)
    own = max((one.match for one in told if one.person), default=0)
    return best.memory if best and best.match >= max(_SURE_MATCH, own + _LEAD) else None
