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
_SOON_SECONDS = 60
_LEAST_CONTENT_WORDS = 2
_OWN_LINES = 2
_BEARS_ON_A_REQUEST = 0.4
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
    least = scores[ordered[0]] - _MOST_BEHIND[wants_many] if ordered else 0
    if question.is_broad:
        return [one for one in ordered if one.relevant or scores[one] >= least]
    best = [one for one in ordered if scores[one] >= least and (not one.memory.is_broad or one is ordered[0])]
    sources = {one.repeats or one.memory.id for one in best[:_FOLLOWED]}
    hits = [one for one in ranked if (one.repeats or one.memory.id) in sources and not one.memory.kind]
    answers = [one for one in ranked if any(_completes(one, hit) for hit in hits)]
    return list(dict.fromkeys([*best[:_FOLLOWED], *answers, *best]))


def _completes(one: Recalled, hit: Recalled) -> bool:
    """Return True if a message goes on from a hit. The rest of a burst, or a short answer, matches nothing itself."""
    said, before = one.memory, hit.memory
    if said.id == hit.next_id and 1 < len(text_terms(said.terms)) <= _SHORT_ANSWER_TERMS:
        return True
    is_soon_after = said.thread_id == before.thread_id and 0 < said.time - before.time <= _SOON_SECONDS
    return one.relevant and is_soon_after and not said.kind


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
