"""Retrieving passages of documents: by meaning and keywords, by a locator such as a page, or by a function's name."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from config.errors import CoterieError
from engine.documents.code import function_mark
from engine.documents.locators import Locator
from engine.documents.store import Document, Found, at_lines, passages_among
from engine.language.terms import terms
from engine.memory.keywords import Keywords
from engine.memory.memories import AMONG_IDS, with_ids
from engine.memory.scope import Scope
from engine.models.embedder import Embedder
from engine.retrieval.candidates import load
from engine.retrieval.features import Evidence, RankingFeatures, Scores
from engine.retrieval.ranking import Recalled, relevance_mask
from engine.storage.database import Reader

_MOST_AT_A_PLACE = 1000
_VERSIONS = 20
# These weights use the same units as the ranking of messages, so that the two lists can be merged.
_WORDS = 2.0
_MEANING = 7.0
_ALL_WORDS = 3.0
"""A bonus shared among the passages that have every topic term. An embedder cannot match a part number or a name."""
_LENGTH, _FULL_TERMS = 1.2, 30
"""A penalty for short passages.

A caption or a contents line is close to any question on its subject but answers none.
"""
_RESCORED, _FEW = 40, 4
_FIRST_SCORE_WEIGHT = 0.8
_QUERY_CHARACTERS = 600
_NEIGHBOUR = 0.35
_IN_FOCUS = 1.5
_SUMMARY = {True: 0.5, False: -1.5}
_WITHIN = 3.5
"""How far below the best score a passage still counts as relevant. Worse ones only make the prompt slower."""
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
    """Rank the passages among `ids`, best first, with a bonus for those from the documents in `focus`.

    If `hurried`, return only the relevant ones.
    """
    candidates = [one for one in (await load(db, scope, ids, len(ids))).values() if one.memory.kind != "file"]
    if not candidates:
        return []
    question, features = evidence.question, RankingFeatures(evidence, candidates)
    rows = await db.all(
        f"SELECT memory_id, document_id, ordinal FROM passages WHERE memory_id {AMONG_IDS}", with_ids(ids)
    )
    places = {row[0]: (row[1], row[2]) for row in rows}
    positions = [places.get(memory.id, (None, 0)) for memory in features.memories]
    in_focus = np.array([document in focus for document, _ in positions])
    topic = [term in question.topic and weight >= 1 for term, weight in question.weights.items()]  # own terms only
    has_all = (features.term_scores[:, topic] > 0).all(axis=1) & any(topic) & question.has_topic
    if not (relevant := relevance_mask(question, features) | in_focus | (has_all & question.asks)).any() and hurried:
        return []
    is_summary = np.array([memory.kind not in ("passage", "code") for memory in features.memories])
    priors = _ALL_WORDS * has_all / max(has_all.sum(), 1) ** 0.5 + _IN_FOCUS * in_focus
    priors += _LENGTH * np.log((features.lengths + 1).clip(max=_FULL_TERMS) / _FULL_TERMS)
    priors += _SUMMARY[question.is_broad] * is_summary
    own = _WORDS * features.words + _MEANING * features.meaning
    best = np.argsort(-_with_neighbours(own, positions, is_summary) - priors)[:_RESCORED]
    own[best] = await _rescore_by_token(
        embedder, evidence, [features.memories[number].text for number in best], own[best]
    )
    scores = _with_neighbours(own, positions, is_summary) + priors
    if relevant.any() and question.asks:  # it is about the documents, so the next best are worth a look too
        relevant |= scores >= scores.max() - _WITHIN
    order = sorted(range(len(scores)), key=lambda number: (-scores[number], -features.memories[number].id))
    firsts = {features.memories[number].text: number for number in reversed(order)}  # one file in two channels
    return [
        Recalled(
            features.memories[number], float(scores[number]), bool(relevant[number]), float(features.meaning[number])
        )
        for number in order
        if firsts[features.memories[number].text] == number and (relevant[number] or not hurried)
    ]


def _with_neighbours(own: Scores, positions: Sequence[tuple[int | None, int]], is_summary: Scores) -> Scores:
    """Add part of the better neighbour's score to each passage's, since its subject is often named next to it."""
    by_position = {
        position: score
        for position, score, summary in zip(positions, own, is_summary, strict=True)
        if position[0] and not summary
    }
    floor = float(np.quantile(own, 0.25))
    beside = [
        max(by_position.get((document, ordinal + step), floor) for step in (-1, 1)) for document, ordinal in positions
    ]
    return np.asarray(own + _NEIGHBOUR * (np.array(beside) - floor).clip(0))


async def _rescore_by_token(embedder: Embedder, evidence: Evidence, texts: Sequence[str], first: Scores) -> Scores:
    """Rescore the texts by comparing them with the query token by token, or keep `first` if that is unavailable.

    A single vector blurs a passage's details. Token by token, "ballerina" matches "the dancing of Pavlova".
    """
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
            return np.asarray(first.mean() + _FIRST_SCORE_WEIGHT * (first - first.mean()) + scaled)
    return first


def named_in(text: str, documents: Sequence[Document]) -> list[Document]:
    """Return the documents that a text names: by file name, or by all the words of a name or title of several."""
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
    db: Reader, scope: Scope, keywords: Keywords, wanted: Locator, preferred: Sequence[int], *, only: bool
) -> list[Found]:
    """Return the passages at a locator, in order, from the first of the `preferred` documents that has it.

    Unless `only` is set, fall back on the newest other document. That is never a briefing, or anyone could page through
    one.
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
    """Return the stored functions whose names appear in the text, newest first."""
    names = [name for found in _NAME.findall(text[:2000]) for name in found if name][:8]
    ids = await keywords.holding({*map(function_mark, names)}, (), _VERSIONS, every=False)
    found = await passages_among(db, scope, ids)
    exact = [one for one in found if one.symbol in names and "." in one.symbol]
    return sorted(exact or found, key=lambda one: (-one.memory.time, one.memory.id))


async def newest_version(db: Reader, scope: Scope, keywords: Keywords, function: Found) -> Found:
    """Return the newest version of a function.

    Functions of the same name in two files are different functions, but one posted in the chat is a version of either.
    """
    ids = await keywords.holding([function_mark(function.symbol)], (), _VERSIONS)
    versions = [one for one in await passages_among(db, scope, ids) if not (one.document_id and function.document_id)]
    versions = [one for one in versions if function_mark(one.symbol) == function_mark(function.symbol)]
    return max([function, *versions], key=lambda one: one.memory.time)
