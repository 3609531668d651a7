"""The entry point of retrieval: finding the memories that are relevant to a query. No language model is called."""

import asyncio
import heapq
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from config.errors import CoterieError
from engine.documents.locators import places_in
from engine.documents.store import documents_in
from engine.language.en.times import leaves_year_open, read_days
from engine.language.terms import listed_terms, may_be_english
from engine.memory.index.embedding import Embedding
from engine.memory.index.indexing import Indexing
from engine.memory.keywords import Matches, author_term, keywords_in, name_term
from engine.memory.scope import Scope
from engine.models.vectors import Vectors
from engine.retrieval.candidates import Candidate, ids_on_days, load, nearest_of_each, surroundings
from engine.retrieval.features import Evidence
from engine.retrieval.lineage import Lineage, apply_lineage, by_kind, pair_with_repeats, trace_lineage
from engine.retrieval.passages import at_place, named_in, rank_passages
from engine.retrieval.query import ParsedQuery, Query, parse_query
from engine.retrieval.ranking import Recalled, most_promising, rank
from engine.retrieval.reranking import Reranker
from engine.retrieval.selection import Select, relevant_only
from engine.storage.database import Reader

_PROPOSED = 50
"""How many candidates are taken from each of keyword search, vector search and the days asked about."""
_SPARE = 10
"""Keyword search returns this many times more, because some matches are out of scope by position or origin."""
_DERIVED = 20
_SURROUNDED = 16
_UPDATES = 20
_YEARS_TRIED = 8


class Candidates(NamedTuple):
    """The memories that one search ranks, and what is known about them."""

    evidence: Evidence
    candidates: list[Candidate]
    runs: list[list[int]]
    """The ids of consecutive messages."""
    lineage: Lineage


@dataclass(frozen=True)
class Recall:
    """Searches memory by keywords, vectors and dates, and ranks the results."""

    db: Reader
    embedding: Embedding
    indexing: Indexing
    reranker: Reranker | None

    async def parse(self, scope: Scope, query: Query) -> ParsedQuery:
        """Return what the query asks for, given the people and languages that are in scope."""
        return await parse_query(query, await keywords_in(self.db, scope))

    async def search(
        self, scope: Scope, query: Query, limit: int, exclude: Collection[int] = (), *,
        hurried: bool = False, question: ParsedQuery | None = None, select: Select = relevant_only,
        pool: Candidates | None = None,
    ) -> list[Recalled]:  # fmt: skip
        """Return up to `limit` memories other than documents, best first, whether or not they are relevant.

        If `hurried`, return only those that `select` picks, and do not wait for the reranker to load.
        `question` and `pool` are the results of `parse` and `candidates`, if the caller has them already.
        """
        if not (pool := pool or await self.candidates(scope, query, limit, exclude, question)):
            return []
        question = pool.evidence.question
        ranked = apply_lineage(rank(pool.evidence, pool.candidates, pool.runs), pool.lineage, question, exclude)
        # Remove duplicates, such as a history imported for two targets, or the copy of a thread's first message.
        firsts = {(one.memory.speaker, one.memory.text, one.memory.time): one for one in reversed(ranked)}
        ranked = [one for one in ranked if firsts[one.memory.speaker, one.memory.text, one.memory.time] is one]
        if hurried:
            ranked = select(ranked)
        if self.reranker and may_be_english(query.text) and not question.is_overview:
            ranked = await self.reranker.rerank(question.in_full, ranked, wait=not hurried)
        return (pair_with_repeats(ranked) if hurried else ranked)[:limit]

    async def candidates(
        self, scope: Scope, query: Query, limit: int, exclude: Collection[int] = (), question: ParsedQuery | None = None
    ) -> Candidates | None:
        """Return what the indexes propose for a search, with the messages around the best, or None if nothing."""
        keywords = await keywords_in(self.db, scope)
        if not query.text.strip() or not keywords.size:
            return None
        question = question or await parse_query(query, keywords)
        keywords, derived = await replace(keywords, stems=question.stems).apart()
        wanted = max(_PROPOSED, limit)
        weights = question.weights | _people_terms(query, question)
        (vector, near), matches, (question, dated) = await asyncio.gather(
            self._nearest(scope, question, (wanted + len(exclude)) * (3 if derived else 1)),
            keywords.search(weights, wanted * _SPARE + len(exclude)),
            self._dated(scope, query, question, weights, wanted),
        )
        # Exclude before scoring, or the question itself would be the best match, to which all scores are relative.
        found = await load(self.db, scope, [id for id in matches.best if id not in exclude], wanted)
        if derived:  # derived memories are extra candidates, and displace no messages
            near = await nearest_of_each(self.db, near, wanted + len(exclude), _DERIVED)
            near += [*(await derived.search(weights, _DERIVED)).best, *await by_kind(self.db, scope, question)]
        others = [id for id in dict.fromkeys([*near, *dated]) if id not in exclude and id not in found]
        if not (found := found | await load(self.db, scope, others, len(others))):
            return None

        evidence = self._evidence(scope, query, question, matches, vector)
        promising = most_promising(evidence, list(found.values()))
        said = [memory for memory in promising if not memory.kind][:_SURROUNDED]
        runs, linked = await surroundings(self.db, [memory.id for memory in said])
        if said and (author := said[0].person_id):
            linked += await keywords.holding(listed_terms("change"), [author], _UPDATES, every=False)
        lineage = await trace_lineage(self.db, scope, query, question, promising)
        others = list({*linked, *lineage.wanted, *(id for run in runs for id in run)}.difference(found, exclude))
        found |= await load(self.db, scope, others, len(others))
        return Candidates(evidence, list(found.values()), runs, lineage)

    async def passages(
        self, scope: Scope, query: Query, limit: int, focus: Collection[int] = (), *, hurried: bool = False
    ) -> list[Recalled]:
        """Search documents and code, as `search` does messages. `focus` has the documents that the query is about."""
        keywords = await keywords_in(self.db, scope.documents)
        if not query.text.strip() or not keywords.size:
            return []
        question = await parse_query(query, keywords)
        keywords = replace(keywords, stems=question.stems)
        wanted = max(_PROPOSED, limit) * (4 if focus else 2)
        (vector, near), matches = await asyncio.gather(
            self._nearest(scope.documents, question, wanted), keywords.search(question.weights, wanted)
        )
        evidence = self._evidence(scope, query, replace(question, is_overview=False, days=[]), matches, vector)
        ids, embedder = list(dict.fromkeys([*near, *matches.best])), self.embedding.embedder
        return (await rank_passages(self.db, scope, embedder, evidence, ids, focus, hurried=hurried))[:limit]

    async def everything(
        self, scope: Scope, query: Query, limit: int, *, hurried: bool = False, pool: Candidates | None = None
    ) -> list[Recalled]:
        """Return messages and passages in one list, for people to read. A page or chapter asked for comes first."""
        messages = await self.search(scope, query, limit, hurried=hurried, pool=pool)
        passages = await self.passages(scope, query, limit, hurried=hurried)
        keywords, located = await keywords_in(self.db, scope.documents), list[Recalled]()
        for wanted in places_in(query.text)[0] if keywords.size else ():
            named = [one.id for one in named_in(query.text, await documents_in(self.db, scope))]
            located += [
                Recalled(one.memory, 0, True, 1)
                for one in await at_place(self.db, scope, keywords, wanted, named, only=bool(named))
            ]
        # Each list keeps its own order. Relevant results come before those that are merely the best of their list.
        merged = heapq.merge(messages, passages, key=lambda one: (not one.relevant, -one.score))
        return list({one.memory.id: one for one in (*located, *merged)}.values())[:limit]

    def _evidence(
        self, scope: Scope, query: Query, question: ParsedQuery, matches: Matches, vector: Vectors | None
    ) -> Evidence:
        scale = self.embedding.scale
        spread = scale.related - scale.unrelated
        scaled = None if vector is None else vector / np.float32(spread)
        return Evidence(query, question, scope.agent_ids, matches.rarity, scaled, scale.unrelated / spread)

    async def _nearest(self, scope: Scope, question: ParsedQuery, limit: int) -> tuple[Vectors | None, list[int]]:
        """Return the query's vector and the ids of the nearest memories, or nothing if it cannot be embedded."""
        if self.embedding.embedder.english_only and not may_be_english(question.wordings[-1]):
            return None, []
        try:
            vector = (await self.embedding.embed(list(question.wordings), query=True)).mean(axis=0)
        except CoterieError:  # the embedder has logged the failure, and keyword search still works
            return None, []
        vector /= max(np.linalg.norm(vector), 1e-9)
        return vector, await self.indexing.search(scope, vector, limit)

    async def _dated(
        self, scope: Scope, query: Query, question: ParsedQuery, weights: dict[str, float], limit: int
    ) -> tuple[ParsedQuery, list[int]]:
        """Return the query with its days resolved, and the ids of memories from those days.

        Without a year, "in March" means the last March in which anything was said.
        """
        days, zone = question.days, query.now.tzinfo
        assert zone
        for years in range(1, _YEARS_TRIED + 1 if days and leaves_year_open(query.text) else 2):
            if found := await ids_on_days(self.db, scope, days, zone, weights, limit):
                return replace(question, days=days), found
            days = read_days(query.text, query.now.date() - timedelta(365 * years))[0] if days else []
        return question, []


def _people_terms(query: Query, question: ParsedQuery) -> dict[str, float]:
    """Return extra search terms that favour the memories by or about the people whom the query concerns."""
    found = {term: share / 2 for name, share in question.names.items() for term in (name, name_term(name))}
    return found | {author_term(id): question.asker_weight / 2 for id in query.asker_ids if question.asker_weight}
