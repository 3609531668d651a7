"""Ranking derived memories together with their origins.

A matching fact raises the score of its message, and a matching summary brings in those of its messages that are
relevant. A derived memory neither displaces its origins nor repeats one that ranks above it.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from engine.language.terms import text_terms
from engine.memory.kinds import kinds_that
from engine.memory.layers.claims import Claim, Successor, claims_among, successors
from engine.memory.layers.derived import origin_ids
from engine.memory.layers.graph import answering, own_keys_unscoped
from engine.memory.memories import AMONG_IDS, Memory, with_ids
from engine.memory.scope import Scope
from engine.retrieval.query import ParsedQuery, Query
from engine.retrieval.ranking import Recalled
from engine.storage.database import Reader

_UNPACKED_SUMMARIES = 2
_UNPACKED_MESSAGES = 3
_LESSONS = 30
_SUMMARIES = 4
_SUCCESSIONS = 4
_PAIRED = 2

# In the units of the ranking's scores.
_CLAIM_BOOST = 2.0
_TIE_BREAK = 0.01


@dataclass(frozen=True)
class Lineage:
    """How the derived memories among the candidates relate to other memories."""

    origins: Mapping[int, set[int]] = field(default_factory=dict)
    unpacked: Mapping[int, list[int]] = field(default_factory=dict)
    """For each of the best summaries, the ids of its messages that have the most of the query's terms."""
    successors: Mapping[int, Successor] = field(default_factory=dict)
    answers: Sequence[int] = ()
    """The ids of the relations in the knowledge graph that answer the query."""
    wanted: Collection[int] = ()
    """The ids of further memories that must be loaded and ranked."""
    claims: Sequence[Claim] = ()


async def by_kind(db: Reader, scope: Scope, question: ParsedQuery) -> list[int]:
    """Return candidates that neither index would propose: lessons from other topics, and summaries for an overview."""
    kinds = ["lesson"] * question.is_trouble + kinds_that(lambda spec: spec.in_overview) * question.is_overview
    sql = f"SELECT id FROM memories WHERE kind = :kind AND thread_id {AMONG_IDS} ORDER BY position DESC LIMIT :limit"
    return [
        row[0]
        for kind in kinds
        for row in await db.all(
            sql, {**with_ids(scope.known), "kind": kind, "limit": _LESSONS if kind == "lesson" else _SUMMARIES}
        )
    ]


async def trace_lineage(
    db: Reader, scope: Scope, query: Query, question: ParsedQuery, promising: Sequence[Memory]
) -> Lineage:
    """Find the origins and successors of the derived memories among the candidates, which come best first."""
    if not (derived := [memory for memory in promising if memory.kind]):
        return Lineage()
    answers = []
    if question.asks and any(memory.kind == "relation" for memory in derived):
        own = await own_keys_unscoped(db, query.asker_ids) if question.asker_weight else {}
        answers = await answering(db, scope, question.in_full, question.topic, own)
    claims = [memory.id for memory in derived if memory.is_claim]
    replaced: dict[int, Successor] = {}
    newest = claims
    for _ in range(_SUCCESSIONS):
        found = await successors(db, scope, newest) if newest else {}
        replaced |= found
        claims = [*claims, *(newest := [successor.id for successor in found.values()])]
    origins = await origin_ids(db, [*(memory.id for memory in derived), *claims, *answers])
    summaries = [memory.id for memory in derived if memory.is_broad][:_UNPACKED_SUMMARIES]
    unpacked = {id: await _unpack(db, origins.get(id, ()), question.weights) for id in summaries}
    below = [origin for id in (*claims, *answers) for origin in origins.get(id, ())]
    wanted = [*claims, *answers, *below, *(id for ids in unpacked.values() for id in ids)]
    return Lineage(
        origins, unpacked, replaced, answers, wanted, await claims_among(db, scope, claims) if claims else ()
    )


async def _unpack(db: Reader, ids: Collection[int], weights: Mapping[str, float]) -> list[int]:
    return await db.column(
        f"""SELECT id FROM memories WHERE id {AMONG_IDS} AND message_id IS NOT NULL
            ORDER BY (SELECT total(value) FROM json_each(:weights) WHERE instr(terms, ' ' || key || ' ')) DESC,
            length(terms) DESC LIMIT {_UNPACKED_MESSAGES}""",
        {**with_ids(ids), "weights": json.dumps(dict(weights))},
    )


def apply_lineage(
    ranked: Sequence[Recalled], lineage: Lineage, question: ParsedQuery, shown: Collection[int]
) -> list[Recalled]:
    """Adjust a ranking for how its memories derive from and replace each other, and move repeats to the end.

    A derived memory is dropped if all its origins are in `shown`, unless it is one side of a change: a small model that
    sees only the two messages often goes by the earlier one.
    """
    if not lineage.origins:
        return list(ranked)
    changed = {*lineage.successors, *(new_id for new_id, _, _ in lineage.successors.values())}
    needless = {id for id, origins in lineage.origins.items() if origins and origins.issubset(shown)} - changed
    found = {one.memory.id: one for one in ranked if one.memory.id not in needless}
    _share_scores(found, lineage, question)
    _follow_graph(found, lineage.answers)
    _demote_replaced(found, lineage, question)
    _demote_hearsay(found, lineage)
    return _without_repeats(found, lineage, question)


def _share_scores(found: dict[int, Recalled], lineage: Lineage, question: ParsedQuery) -> None:
    """Share scores and relevance between derived memories and their origins, in place."""
    before = dict(found)

    def lift(id: int, score: float, relevant: bool) -> None:
        found[id] = replace(found[id], score=max(found[id].score, score), relevant=found[id].relevant or relevant)

    for id, made in before.items():
        below = [before[origin] for origin in lineage.origins.get(id, ()) if origin in before]
        if made.memory.is_broad:
            for one in below:
                lift(one.memory.id, one.score, made.relevant and one.memory.id in lineage.unpacked.get(id, ()))
        elif made.memory.is_claim and below:
            for one in below:  # a claim adds to its message's score only as far as it matches better
                lift(one.memory.id, one.score + _CLAIM_BOOST * max(made.match - one.match, 0), made.relevant)
            said = max(below, key=lambda one: found[one.memory.id].score)
            score = found[said.memory.id].score
            leads = len(below) == 1 and (made.match > said.match or (question.asks_when and made.names_a_year))
            lead = _TIE_BREAK * (2 * leads - 1) + _TIE_BREAK / 2 * (made.memory.kind == "fact")
            found[id] = replace(made, score=score + lead, relevant=made.relevant or said.relevant)


def _follow_graph(found: dict[int, Recalled], answers: Sequence[int]) -> None:
    """Mark the knowledge graph's answers as relevant, and raise them to the top score, in place."""
    best = max((one.score for one in found.values()), default=0)
    for step, id in enumerate(id for id in answers if id in found):
        found[id] = replace(found[id], score=max(found[id].score, best - step * _TIE_BREAK), relevant=True)


def _demote_replaced(found: dict[int, Recalled], lineage: Lineage, question: ParsedQuery) -> None:
    """Rank each replacing claim above the one that it replaces, whatever its words, in place.

    The replaced claim stays relevant only if the query asks about the past, and never if it was wrong.
    """
    for old_id, (new_id, until, was_wrong) in sorted(lineage.successors.items(), key=lambda entry: entry[1].since):
        if old := found.get(old_id):
            if new := found.get(new_id):
                score = max(new.score, old.score + 3 * _TIE_BREAK)
                found[new_id] = replace(new, score=score, relevant=new.relevant or old.relevant)
            own = set(text_terms(old.memory.terms))
            for one in (found[id] for id in (old_id, *lineage.origins.get(old_id, ())) if id in found):
                if own.issuperset(text_terms(one.memory.terms)):  # the claim, and any origin that says no more
                    found[one.memory.id] = replace(
                        one, until=until, relevant=one.relevant and question.asks_of_the_past and not was_wrong
                    )


def _demote_hearsay(found: dict[int, Recalled], lineage: Lineage) -> None:
    """Rank what people have said of themselves above what others say of them on that topic, in place."""
    standing = [one for one in lineage.claims if one.memory.id in found and one.memory.id not in lineage.successors]
    for heard, own in product(standing, repeat=2):
        is_rival = (heard.parts.subject_id, heard.parts.topic) == (own.parts.subject_id, own.parts.topic)
        if is_rival and heard.parts.is_hearsay and not own.parts.is_hearsay:
            rumour, word = found[heard.memory.id], found[own.memory.id]
            score = max(word.score, rumour.score + 3 * _TIE_BREAK)
            found[own.memory.id] = replace(word, score=score, relevant=word.relevant or rumour.relevant)


def _without_repeats(found: Mapping[int, Recalled], lineage: Lineage, question: ParsedQuery) -> list[Recalled]:
    """Sort by score. Of a message and the claims derived from it, the best keeps its place and the rest go last."""
    by_source: dict[int, list[Recalled]] = {}
    wordings: set[tuple[str, ...]] = set()
    firsts, repeats = list[Recalled](), list[Recalled]()
    for one in sorted(found.values(), key=lambda one: (-one.score, -one.memory.id)):
        memory, own = one.memory, text_terms(one.memory.terms)
        if memory.kind and one.relevant:
            if tuple(own) in wordings:  # learned in two threads
                continue
            wordings.add(tuple(own))
        # A summary never makes its messages repeats, but is itself a repeat if one of them ranks above it.
        sources = lineage.origins.get(memory.id, {memory.id}) if memory.kind != "lesson" else set()
        earlier = [other for source in sources for other in by_source.get(source, ())]
        if not earlier or memory.id in lineage.answers or (memory.is_broad and question.is_broad):
            firsts.append(one)
            for source in () if memory.is_broad else sources:
                by_source.setdefault(source, []).append(one)
            continue
        twins = [
            other for other in (*earlier, *repeats) if other.relevant and other.repeats in (None, earlier[0].memory.id)
        ]
        is_new = not any(set(own).issubset(text_terms(other.memory.terms)) for other in twins)
        repeats.append(
            replace(one, relevant=one.relevant and is_new, repeats=None if memory.is_broad else earlier[0].memory.id)
        )
    return firsts + repeats


def pair_with_repeats(ranked: Sequence[Recalled]) -> list[Recalled]:
    """Move the repeat of each top result up to follow it, since a message adds detail and a fact adds a date."""
    places = {one.memory.id: place for place, one in enumerate(ranked)}
    best = [one.memory.id for one in ranked[:_PAIRED]]
    partners = {one.repeats: one.memory.id for one in reversed(ranked) if one.repeats in best}
    moved = {id: places[first] + 0.5 for first, id in partners.items() if first}
    return sorted(ranked, key=lambda one: moved.get(one.memory.id, places[one.memory.id]))
