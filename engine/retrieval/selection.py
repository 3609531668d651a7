"""Choosing, from a ranking, the memories that go into a prompt."""

from collections.abc import Callable, Collection, Sequence

from engine.language.en.questions import is_question
from engine.language.terms import is_content_word, text_terms
from engine.memory.memories import Memory
from engine.retrieval.query import ParsedQuery
from engine.retrieval.ranking import Recalled

Select = Callable[[Sequence[Recalled]], list[Recalled]]

# A ranking is made to have the answer somewhere among its first ten. A prompt has to be read, so there a line that
# matches by itself, or in which reflection has found a fact, goes before one that is merely near a match.
_OWN_MATCH = 5.0
_STATES_A_FACT = 2.0
_MOST_BEHIND = {False: 6.0, True: 14.0}
"""How far a line's score may be below the best, by whether many lines are wanted."""
_FOLLOWED = 2
_SHORT_ANSWER_TERMS = 5
_LEAST_CONTENT_WORDS = 2
_OWN_LINES = 2
_BEARS_ON_A_REQUEST = 0.3
_WEAK_MATCH = 0.1
_FAIR_MATCH = 0.35
_SURE_MATCH = 0.8
_LEAD = 0.25


def _says_something(memory: Memory) -> bool:
    return sum(map(is_content_word, text_terms(memory.terms))) >= _LEAST_CONTENT_WORDS


def relevant_only(ranked: Sequence[Recalled]) -> list[Recalled]:
    """Return the results that match the query in absolute terms."""
    return [one for one in ranked if one.relevant]


def _may_answer(one: Recalled, question: ParsedQuery, *, states_a_fact: bool) -> bool:
    if one.relevant:
        return True
    if one.memory.is_broad or one.until or one.repeats or not _says_something(one.memory):
        return False
    if question.names or question.asker_weight >= 1:
        is_likely = question.is_gathering or states_a_fact or one.match >= _WEAK_MATCH
        return is_likely if one.person else one.match >= _SURE_MATCH
    return one.match >= _FAIR_MATCH


def for_a_question(ranked: Sequence[Recalled], question: ParsedQuery, *, wants_many: bool) -> list[Recalled]:
    """Return the results that may answer a question about people, best first.

    People ask in other words than they were told in, so a weak match will do, unless there is a much better one.
    """
    with_facts = {one.repeats or one.memory.id for one in ranked if one.memory.is_claim}
    scores = {
        one: one.score + _OWN_MATCH * one.match + _STATES_A_FACT * (one.memory.id in with_facts)
        for one in ranked
        if _may_answer(one, question, states_a_fact=one.memory.is_claim or one.memory.id in with_facts)
    }
    ordered = sorted(scores, key=lambda one: -scores[one])
    best = [
        one
        for one in ordered
        if scores[one] >= scores[ordered[0]] - _MOST_BEHIND[wants_many]
        if question.is_broad or not one.memory.is_broad or one is ordered[0]
    ]
    # A short answer, such as "that's me", matches nothing by itself.
    followed = {one.repeats or one.memory.id for one in best[:_FOLLOWED]}
    next_ids = {one.next_id for one in ranked if (one.repeats or one.memory.id) in followed}
    answers = [
        one
        for one in ranked
        if one.memory.id in next_ids and 1 < len(text_terms(one.memory.terms)) <= _SHORT_ANSWER_TERMS
    ]
    return list(dict.fromkeys([*best[:_FOLLOWED], *answers, *best]))


def for_a_request(ranked: Sequence[Recalled], asker_ids: Collection[int]) -> list[Recalled]:
    """Return the relevant results, and what the asker has said of themselves that comes nearest to the message.

    A preference bears on a request with which it has little in common, as "no shellfish" does on a menu.
    """
    own = [
        one
        for one in ranked
        if one.memory.person_id in asker_ids and one.closeness >= _BEARS_ON_A_REQUEST and not (one.until or one.repeats)
        if _says_something(one.memory) and not is_question(one.memory.text) and not one.memory.is_broad
    ]
    nearest = sorted(own, key=lambda one: -one.closeness)[:_OWN_LINES]
    return [one for one in ranked if one.relevant or one in nearest]


def other_persons_story(found: Sequence[Recalled]) -> Memory | None:
    """Return the memory that matches best, if it is someone else's and nothing on the person asked about comes near."""
    told = [
        one for one in found if one.memory.person_id and not one.memory.is_broad and not is_question(one.memory.text)
    ]
    best = max(told, key=lambda one: one.match, default=None)
    own = max((one.match for one in told if one.person), default=0)
    return best.memory if best and best.match >= max(_SURE_MATCH, own + _LEAD) else None
