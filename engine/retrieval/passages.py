"""Finding passages: by their meaning and words, by their place, or by a function's name."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from config.errors import CoterieError
from engine.documents.code import function_mark
from engine.documents.locators import Wanted
from engine.documents.store import Document, Found, at_lines, passages_among
from engine.language.terms import terms
from engine.memory.keywords import Keywords
from engine.memory.memories import AMONG_IDS, with_ids
from engine.memory.scope import Scope
from engine.models.embedder import Embedder
from engine.retrieval.candidates import load
from engine.retrieval.features import Evidence, RankingFeatures, Scores
from engine.retrieval.ranking import Recalled, relevant_ones
from engine.storage.database import Reader

_MOST_AT_A_PLACE = 1000
_VERSIONS = 20
# In the units of the ranking of talk, so that the two can be listed together.
_WORDS = 2.0
_MEANING = 7.0
_ALL_WORDS = 3.0
"""Shared among those that have them. A part number or a name means nothing to an embedder."""
_LENGTH, _FULL_TERMS = 1.2, 30
"""A caption or a line of the contents is close to any question on its subject, and answers none."""
_READ_CLOSELY, _FEW = 40, 4
_FIRST_LOOK = 0.8
_QUERY_CHARACTERS = 600
_NEIGHBOUR = 0.35
_IN_FOCUS = 1.5
_SUMMARY = {True: 0.5, False: -1.5}
_WITHIN = 3.5
"""Of the best score. What falls further short only takes time to read."""
_NAME = re.compile(
    r"`([\w.]+)(?:\(\))?`|\b(\w+)\(|\b([a-zA-Z]\w*_\w+|[a-zA-Z][a-z]+[A-Z]\w+)"
    r"|\b(\w+) (?:function|method)\b|\b(?:function|method|class) (\w+)"
)


async def rank_passages(
    db: Reader,
    scope: Scope,
    embedder: Embedder,
    evidence: Evidence,
    ids: Sequence[int],
    focus: Collection[int],
    *,
    hurried: bool,
) -> list[Recalled]:
    """Best first. Those of the documents in `focus` have a head start. If `hurried`, only what is relevant."""
    candidates = [one for one in (await load(db, scope, ids, len(ids))).values() if one.memory.kind != "file"]
    if not candidates:
        return []
    question, signs = evidence.question, RankingFeatures(evidence, candidates)
    rows = await db.all(
        f"SELECT memory_id, document_id, ordinal FROM passages WHERE memory_id {AMONG_IDS}", with_ids(ids)
    )
    places = {row[0]: (row[1], row[2]) for row in rows}
    spots = [places.get(memory.id, (None, 0)) for memory in signs.memories]
    in_focus = np.array([document in focus for document, _ in spots])
    topic = [term in question.topic and weight >= 1 for term, weight in question.weights.items()]  # not a follow-up's
    has_all = (signs.held[:, topic] > 0).all(axis=1) & any(topic)
    if not (relevant := relevant_ones(question, signs) | in_focus | (has_all & question.asks)).any() and hurried:
        return []
    is_summary = np.array([memory.kind not in ("passage", "code") for memory in signs.memories])
    priors = _ALL_WORDS * has_all / max(has_all.sum(), 1) ** 0.5 + _IN_FOCUS * in_focus
    priors += _LENGTH * np.log((signs.lengths + 1).clip(max=_FULL_TERMS) / _FULL_TERMS)
    priors += _SUMMARY[question.is_broad] * is_summary
    own = _WORDS * signs.words + _MEANING * signs.meaning
    best = np.argsort(-_with_neighbours(own, spots, is_summary) - priors)[:_READ_CLOSELY]
    own[best] = await _second_look(embedder, evidence, [signs.memories[number].text for number in best], own[best])
    scores = _with_neighbours(own, spots, is_summary) + priors
    if relevant.any() and question.asks:  # it is about the documents, so the next best are worth a look too
        relevant |= scores >= scores.max() - _WITHIN
    order = sorted(range(len(scores)), key=lambda number: (-scores[number], -signs.memories[number].id))
    firsts = {signs.memories[number].text: number for number in reversed(order)}  # one file in two channels
    return [
        Recalled(signs.memories[number], float(scores[number]), bool(relevant[number]), float(signs.meaning[number]))
        for number in order
        if firsts[signs.memories[number].text] == number and (relevant[number] or not hurried)
    ]


def _with_neighbours(own: Scores, spots: Sequence[tuple[int | None, int]], is_summary: Scores) -> Scores:
    """What a passage is about is often said in the one before."""
    by_spot = {
        spot: score for spot, score, summary in zip(spots, own, is_summary, strict=True) if spot[0] and not summary
    }
    floor = float(np.quantile(own, 0.25))
    beside = [max(by_spot.get((document, ordinal + step), floor) for step in (-1, 1)) for document, ordinal in spots]
    return np.asarray(own + _NEIGHBOUR * (np.array(beside) - floor).clip(0))


async def _second_look(embedder: Embedder, evidence: Evidence, texts: Sequence[str], first: Scores) -> Scores:
    """One vector blurs a passage. Compared word by word, "ballerina" finds "the dancing of Pavlova" in it."""
    query = evidence.question.in_full[-_QUERY_CHARACTERS:]
    most = max(evidence.rarity.values(), default=0) * 0.8  # a word that no passage has is not the rarest in meaning
    spans = [
        (*word.span(), min(evidence.rarity.get(term, 0), most))
        for word in re.finditer(r"\w+", query)
        for term in terms(word[0])[:1]
    ]
    with suppress(CoterieError):
        if evidence.vector is not None and len(texts) > _FEW and (found := await embedder.match(query, spans, texts)):
            scaled = (np.array(found) - np.mean(found)) / max(float(np.std(found)), 1e-6) * first.std()
            return np.asarray(first.mean() + _FIRST_LOOK * (first - first.mean()) + scaled)
    return first


def named_in(text: str, documents: Sequence[Document]) -> list[Document]:
    """By file name, or by all the words of a name or title that has several."""
    folded, words = text.casefold(), set(terms(text))

    def is_named(document: Document) -> bool:
        file = document.name.rpartition("/")[2].casefold()
        if file in folded and re.search(rf"(?<![\w-]){re.escape(file)}(?![\w-])", folded):
            return True
        if document.format in ("code", "picture") or "/" in document.name:
            return False
        stem = file.rpartition(".")[0] or file
        by_stem = bool(re.search(rf"\b(?:in|of|from|to) (?:the|my|our) {re.escape(stem)}\b", folded))
        return by_stem or any(len(own := set(terms(name))) > 1 and own <= words for name in (stem, document.title))

    return [document for document in documents if is_named(document)]


async def at_place(
    db: Reader, scope: Scope, keywords: Keywords, wanted: Wanted, preferred: Sequence[int], *, only: bool
) -> list[Found]:
    """In order, from one document: the first of the `preferred` that has such a place.

    Unless it is `only` those, the newest other one will do, though never a briefing: anyone could leaf through it.
    """
    if wanted.lines:
        return await at_lines(db, scope, next(iter(preferred), None), *wanted.lines)
    meanings = []
    for marks in wanted.meanings:
        ids = await keywords.holding(marks, (), _MOST_AT_A_PLACE, every=False)
        meanings.append(await passages_among(db, scope, ids))
    others = [] if only else [one.document_id for found in meanings for one in found if not one.is_briefing]
    for document_id in dict.fromkeys([*preferred, *others]):
        for found in meanings:
            if own := [one for one in found if one.document_id == document_id]:
                return own
    return []


async def functions_named(db: Reader, scope: Scope, keywords: Keywords, text: str) -> list[Found]:
    """Newest first."""
    names = [name for found in _NAME.findall(text[:2000]) for name in found if name][:8]
    ids = await keywords.holding({*map(function_mark, names)}, (), _VERSIONS, every=False)
    found = await passages_among(db, scope, ids)
    exact = [one for one in found if one.symbol in names and "." in one.symbol]
    return sorted(exact or found, key=lambda one: (-one.memory.time, one.memory.id))


async def newest_version(db: Reader, scope: Scope, keywords: Keywords, function: Found) -> Found:
    """Two files that each have a `main` hold two functions. What is posted in the chat is a version of either."""
    ids = await keywords.holding([function_mark(function.symbol)], (), _VERSIONS)
    versions = [one for one in await passages_among(db, scope, ids) if not (one.document_id and function.document_id)]
    versions = [one for one in versions if function_mark(one.symbol) == function_mark(function.symbol)]
    return max([function, *versions], key=lambda one: one.memory.time)
