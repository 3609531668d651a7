"""The vector index that needs no server: an exact search over a copy of the record's vectors."""

import asyncio

import numpy as np

from engine.memory.scope import Scope
from engine.models.embedder import Vectors
from engine.storage.database import Reader

_ROWS_PER_READ = 5000
_GROUP = 0  # in place of an owner
_LABEL = np.dtype([("id", "i8"), ("thread", "i8"), ("owner", "i8"), ("position", "f8"), ("briefing", "?")])


class EmbeddedIndex:
    def __init__(self, db: Reader, embedder: str) -> None:
        self._db = db
        self._embedder = embedder
        self._count = 0
        self._labels = np.empty(0, _LABEL)
        self._vectors: Vectors = np.empty((0, 0), np.float32)
        self._using = asyncio.Lock()

    async def search(self, scope: Scope, query: Vectors, limit: int) -> dict[int, float]:
        """Memory ids with their cosine similarity. Some may have been deleted since."""
        async with self._using:
            await self._catch_up()
            return await asyncio.to_thread(self._nearest, scope, query, limit) if self._count else {}

    async def _catch_up(self) -> None:
        """Vectors are written in the order of their ids, so all that is new lies past the last one."""
        while rows := await self._db.all(
            """SELECT id, thread_id, coalesce(owner_id, ?), position, briefed_by IS NOT NULL, vector
               FROM vectors JOIN memories ON id = memory_id
               WHERE memory_id > ? AND embedder = ? ORDER BY memory_id LIMIT ?""",
            (
                _GROUP,
                int(self._labels["id"][self._count - 1]) if self._count else 0,
                self._embedder,
                _ROWS_PER_READ,
            ),
        ):
            vectors = np.frombuffer(b"".join(row["vector"] for row in rows), "<f4").reshape(len(rows), -1)
            end = self._count + len(rows)
            if end > len(self._labels):
                self._labels = np.resize(self._labels, end * 3 // 2)
                self._vectors = np.resize(self._vectors, (end * 3 // 2, vectors.shape[1]))
            self._labels[self._count : end] = [row[:-1] for row in rows]
            self._vectors[self._count : end] = vectors
            self._count = end

    def _nearest(self, scope: Scope, query: Vectors, limit: int) -> dict[int, float]:
        labels = self._labels[: self._count]
        ids, threads, owners = labels["id"], labels["thread"], labels["owner"]
        known_after = np.full(max(threads.max(), *scope.audible) + 1, np.inf)
        known_after[list(scope.known)] = list(scope.known.values())
        own = (owners == scope.agent_id) & np.isin(threads, list(scope.audible))
        own &= ~labels["briefing"] | (threads == scope.thread_id)
        allowed = np.flatnonzero(own | ((owners == _GROUP) & (labels["position"] > known_after[threads])))
        scores = (self._vectors[: self._count] @ query)[allowed]
        best = np.argpartition(-scores, limit)[:limit] if len(scores) > limit else np.arange(len(scores))
        return dict(zip(ids[allowed[best]].tolist(), scores[best].tolist(), strict=True))
