"""Finding the memories that bear on a query. No language model is called."""

import asyncio
import heapq
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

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
from engine.retrieval.candidates import load, nearest_of_each, said_on, surroundings
from engine.retrieval.features import Evidence
from engine.retrieval.lineage import blend, by_kind, paired, trace
from engine.retrieval.passages import at_place, named_in, rank_passages
from engine.retrieval.query import ParsedQuery, Query, understand
from engine.retrieval.ranking import Recalled, most_promising, rank
from engine.retrieval.reranking import Reranker
from engine.storage.database import Reader

_PROPOSED = 50
"""From each of keywords, vectors and days."""
_SPARE = 10
"""Times as many keyword matches are kept in hand, for those that a position or an origin puts out of scope."""
_DERIVED = 20
_SURROUNDED = 16
_UPDATES = 20
_YEARS_TRIED = 8


@dataclass(frozen=True)
class Recall:
    db: Reader
    embedding: Embedding
    indexing: Indexing
    reranker: Reranker | None

    async def search(
        self, scope: Scope, query: Query, limit: int, exclude: Collection[int] = (), *, hurried: bool = False
    ) -> list[Recalled]:
        """Best first, relevant or not. If `hurried`, no time goes on ordering what is not relevant, or on loading."""
        keywords = await keywords_in(self.db, scope)
        if not query.text.strip() or not keywords.size:
            return []
        question = await understand(query, keywords)
        if hurried and question.is_small_talk:
            return []
        keywords, derived = await keywords.apart()
        wanted = max(_PROPOSED, limit)
        weights = question.weights | _people_terms(query, question)
        (vector, near), matches, (question, dated) = await asyncio.gather(
            self._nearest(scope, question, (wanted + len(exclude)) * (3 if derived else 1)),
            keywords.search(weights, wanted * _SPARE + len(exclude)),
            self._dated(scope, query, question, weights, wanted),
        )
        # Left out before scoring: the question itself would otherwise be the match that all else is measured by.
        found = await load(self.db, scope, [id for id in matches.best if id not in exclude], wanted)
        if derived:  # they come on top of the messages, and push none out
            near = await nearest_of_each(self.db, near, wanted + len(exclude), _DERIVED)
            near += [*(await derived.search(weights, _DERIVED)).best, *await by_kind(self.db, scope, question)]
        others = [id for id in dict.fromkeys([*near, *dated]) if id not in exclude and id not in found]
        if not (found := found | await load(self.db, scope, others, len(others))):
            return []

        evidence = self._evidence(scope, query, question, matches, vector)
        promising = most_promising(evidence, list(found.values()))
        said = [memory for memory in promising if not memory.kind][:_SURROUNDED]
        runs, linked = await surroundings(self.db, [memory.id for memory in said])
        if said and (author := said[0].person_id):
            linked += await keywords.holding(listed_terms("change"), [author], _UPDATES, every=False)
        lineage = await trace(self.db, scope, query, question, promising)
        others = list({*linked, *lineage.wanted, *(id for run in runs for id in run)}.difference(found, exclude))
        found |= await load(self.db, scope, others, len(others))
        ranked = blend(rank(evidence, list(found.values()), runs), lineage, question, exclude)
        # A history that is placed in two ways, or a thread's starter, is there twice.
        firsts = {(one.memory.speaker, one.memory.text, one.memory.time): one for one in reversed(ranked)}
        ranked = [one for one in ranked if firsts[one.memory.speaker, one.memory.text, one.memory.time] is one]
        if hurried:
            ranked = [one for one in ranked if one.relevant]
        if self.reranker and may_be_english(query.text) and not question.is_overview:
            ranked = await self.reranker.rerank(question.in_full, ranked, wait=not hurried)
        return (paired(ranked) if hurried else ranked)[:limit]

    async def passages(
        self, scope: Scope, query: Query, limit: int, focus: Collection[int] = (), *, hurried: bool = False
    ) -> list[Recalled]:
        """The same, for documents and code. Those in `focus` are known to be what the query is about."""
        keywords = await keywords_in(self.db, scope.documents)
        if not query.text.strip() or not keywords.size:
            return []
        question = await understand(query, keywords)
        if hurried and question.is_small_talk:
            return []
        wanted = max(_PROPOSED, limit) * (4 if focus else 2)
        (vector, near), matches = await asyncio.gather(
            self._nearest(scope.documents, question, wanted), keywords.search(question.weights, wanted)
        )
        evidence = self._evidence(scope, query, replace(question, is_overview=False, days=[]), matches, vector)
        ids, embedder = list(dict.fromkeys([*near, *matches.best])), self.embedding.embedder
        return (await rank_passages(self.db, scope, embedder, evidence, ids, focus, hurried=hurried))[:limit]

    async def everything(self, scope: Scope, query: Query, limit: int, *, hurried: bool = False) -> list[Recalled]:
        """Talk and documents in one list, for people to read. A place that is asked for comes first."""
        talk, passages = [await find(scope, query, limit, hurried=hurried) for find in (self.search, self.passages)]
        keywords, placed = await keywords_in(self.db, scope.documents), list[Recalled]()
        for wanted in places_in(query.text)[0] if keywords.size else ():
            named = [one.id for one in named_in(query.text, await documents_in(self.db, scope))]
            placed += [
                Recalled(one.memory, 0, True, 1)
                for one in await at_place(self.db, scope, keywords, wanted, named, only=bool(named))
            ]
        # Each list keeps its own order. What bears on the query comes before what is merely the best of its list.
        merged = heapq.merge(talk, passages, key=lambda one: (not one.relevant, -one.score))
        return list({one.memory.id: one for one in (*placed, *merged)}.values())[:limit]

    def _evidence(
        self, scope: Scope, query: Query, question: ParsedQuery, matches: Matches, vector: Vectors | None
    ) -> Evidence:
        scale = self.embedding.scale
        spread = scale.related - scale.unrelated
        scaled = None if vector is None else vector / np.float32(spread)
        return Evidence(query, question, scope.agent_ids, matches.rarity, scaled, scale.unrelated / spread)

    async def _nearest(self, scope: Scope, question: ParsedQuery, limit: int) -> tuple[Vectors | None, list[int]]:
        if self.embedding.embedder.english_only and not may_be_english(question.wordings[-1]):
            return None, []
        try:
            vector = (await self.embedding.embed(list(question.wordings), query=True)).mean(axis=0)
        except CoterieError:  # the embedder has said so, and keywords go on
            return None, []
        vector /= max(np.linalg.norm(vector), 1e-9)
        return vector, await self.indexing.search(scope, vector, limit)

    async def _dated(
        self, scope: Scope, query: Query, question: ParsedQuery, weights: dict[str, float], limit: int
    ) -> tuple[ParsedQuery, list[int]]:
        """ "In March" is the last March in which anything was said."""
        days, zone = question.days, query.now.tzinfo
        assert zone
        for years in range(1, _YEARS_TRIED + 1 if days and leaves_year_open(query.text) else 2):
            if found := await said_on(self.db, scope, days, zone, weights, limit):
                return replace(question, days=days), found
            days = read_days(query.text, query.now.date() - timedelta(365 * years))[0] if days else []
        return question, []


def _people_terms(query: Query, question: ParsedQuery) -> dict[str, float]:
    """So that among many matches, those by or about the right person are the ones proposed."""
    found = {term: share / 2 for name, share in question.names.items() for term in (name, name_term(name))}
    return found | {author_term(id): question.asker_weight / 2 for id in query.asker_ids if question.asker_weight}
