"""Finding the memories that bear on a query. No language model is called."""

import asyncio
from collections.abc import Collection

from config.errors import CoterieError
from engine.memory import ranking
from engine.memory.index.embedded import EmbeddedIndex
from engine.memory.keywords import search_keywords
from engine.memory.memories import fetch, neighbours
from engine.memory.ranking import Recalled
from engine.memory.scope import Scope
from engine.models.embedder import Embedder
from engine.storage.database import Reader

_CANDIDATES = 150
_SAME_CONVERSATION_SECONDS = 30 * 60


class Recall:
    def __init__(self, db: Reader, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder
        self._index = EmbeddedIndex(db, embedder.name)

    async def search(self, scope: Scope, query: str, limit: int, exclude: Collection[int] = ()) -> list[Recalled]:
        """Best first, relevant or not."""
        if not query.strip():
            return []
        wanted = max(_CANDIDATES, limit) + len(exclude)
        found = await asyncio.gather(
            search_keywords(self._db, scope, query, wanted), self._search_vectors(scope, query, wanted)
        )
        # Left out before scoring: the question itself would otherwise be the match that all else is measured by.
        keywords, similarities = (
            {memory_id: score for memory_id, score in scores.items() if memory_id not in exclude} for scores in found
        )
        scores = ranking.fuse(keywords, similarities)
        links = await neighbours(self._db, scores, _SAME_CONVERSATION_SECONDS)
        scores = ranking.spread_to_neighbours(scores, links)
        memories = await fetch(self._db, scope, scores.keys() - exclude)
        relevant = ranking.relevant_ids(keywords, similarities, links)
        return ranking.rank(query, memories.values(), scores, relevant)[:limit]

    async def _search_vectors(self, scope: Scope, query: str, limit: int) -> dict[int, float]:
        try:
            [vector] = await self._embedder.embed([query])
        except CoterieError:  # the embedder has said so, and keywords go on
            return {}
        return await self._index.search(scope, vector, limit)
