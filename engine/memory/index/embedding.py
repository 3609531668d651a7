"""Computing each memory's vector, and detecting when the embedder has changed."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from config.errors import CoterieError
from config.shipped import probes
from engine.memory.index import store
from engine.memory.queues import EMBEDDING, FEEDING, queue
from engine.models.embedder import RETRY_SECONDS, Embedder
from engine.models.vectors import Vectors
from engine.storage.database import Database, Transaction
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs, Postpone

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.25
"""How long a partial batch waits for more memories.

This also lets the reply to a new message run first, and keyword search finds the message meanwhile.
"""
_BATCH = 32
_SAME_MODEL = 0.95  # 8-bit arithmetic differs a little between processors
_TRUSTED_SECONDS = 600
"""How often a remote embedder is checked again, since a server can change the model behind a name at any time."""
_LEAST_SPREAD = 0.02


@dataclass(frozen=True)
class Scale:
    """An embedder's typical similarities. Each has its own range: some give any two sentences 0.7."""

    unrelated: float = 0.0
    related: float = 0.5
    """The typical similarity of a question and its direct answer."""


def _scale(questions: Vectors, answers: Vectors) -> Scale:
    table = questions @ answers.T
    related, unrelated = float(table.diagonal().mean()), float(table[~np.eye(len(table), dtype=bool)].mean())
    return Scale(unrelated, related) if related - unrelated >= _LEAST_SPREAD else Scale()


class Embedding:
    """Gives each memory a vector, in a background job, and embeds queries with the same embedder."""

    def __init__(
        self,
        db: Database,
        jobs: Jobs,
        embedder: Embedder,
        clock: Clock,
        wait_for_replies: Callable[[], Awaitable[None]],
    ) -> None:
        """`wait_for_replies` is a coroutine function that returns when no reply needs the processor."""
        self._lull = wait_for_replies
        self._last_query: tuple[int, Vectors] | None = None
        """The last query's hash and vectors. One turn searches messages, documents and goals with the same text."""
        self.embedder = embedder
        self.scale = Scale()
        self._db = db
        self._jobs = jobs
        self._clock = clock
        self._checking = asyncio.Lock()
        self._checked: tuple[float, int] | None = None
        """The time of the last check of the embedder, and its number of dimensions."""

    async def check(self) -> None:
        """Check that the embedder is the one that made the stored vectors, and if not, queue embedding them again.

        Raise `CoterieError` if the embedder is unavailable.
        """
        async with self._checking:
            if self._checked and (not self.embedder.is_remote or self._clock() < self._checked[0] + _TRUSTED_SECONDS):
                return
            questions, answers = zip(*probes(), strict=True)
            asked = await self.embedder.embed(questions, query=True)
            vectors = await self.embedder.embed(answers)
            if asked.shape != vectors.shape:
                raise CoterieError("The embedder's vectors are not all of one length.")
            self.scale = _scale(asked, vectors)
            [(name, stored)] = await self._db.all("SELECT embedder, probes FROM indexing")
            changed = name not in (None, self.embedder.name) or (
                stored is not None and not _is_same_model(stored, vectors)
            )
            if changed or stored is None:
                async with self._db.transaction() as tx:
                    await store.set_embedder(tx, self.embedder.name, vectors.tobytes())
                    if changed:
                        await self.start_again(tx)
            if changed:
                log.warning(
                    "The embedder has changed (%s), so memory is being embedded again. Keyword recall goes on.",
                    f"from {name} to {self.embedder.name}"
                    if name != self.embedder.name
                    else f"{name} gives other vectors",
                )
            self._checked = self._clock(), vectors.shape[1]

    async def start_again(self, tx: Transaction) -> None:
        """Queue every memory to be embedded again."""
        await store.restart_embedding(tx)
        for kind in (EMBEDDING, FEEDING):
            await queue(tx, self._jobs, kind)

    async def embed(self, texts: list[str], *, query: bool = False) -> Vectors:
        """Return one vector for each text, after checking the embedder. Set `query` for a search query."""
        await self.check()
        key = hash((self._checked, *texts))
        if query and self._last_query and self._last_query[0] == key:
            return self._last_query[1]
        vectors = await self.embedder.embed(texts, query=query)
        self._last_query = (key, vectors) if query else self._last_query
        if self._checked and vectors.shape[1] != self._checked[1]:
            self._checked = None
            await self.check()
        return vectors

    async def step(self, job: Job) -> None:
        """Embed the next batch of memories."""
        if await self._db.value("SELECT (SELECT max(id) FROM memories) - embedded < ? FROM indexing", (_BATCH,)):
            await asyncio.sleep(GATHER_SECONDS)
        cursor = await self._db.value("SELECT embedded FROM indexing")
        rows = await self._db.all(
            "SELECT id, speaker, text, kind FROM memories WHERE id > ? AND NOT ephemeral ORDER BY id LIMIT ?",
            (cursor, _BATCH),
        )
        if len(rows) == _BATCH or any(row["kind"] == "passage" for row in rows):  # a book or a history takes long
            await self._lull()
        try:
            vectors = await self.embed([_text_to_embed(row["speaker"], row["text"]) for row in rows]) if rows else ()
        except CoterieError as error:
            raise Postpone(RETRY_SECONDS) from error
        async with self._db.transaction() as tx:
            if cursor == await tx.value("SELECT embedded FROM indexing") and rows:  # unless it was restarted meanwhile
                by_id = {row["id"]: vector.tobytes() for row, vector in zip(rows, vectors, strict=True)}
                await store.add_vectors(tx, self.embedder.name, by_id)
                await queue(tx, self._jobs, FEEDING)
            # Decided inside the transaction: a memory stored meanwhile has queued no job of its own.
            if await tx.one(
                "SELECT 1 FROM memories WHERE id > (SELECT embedded FROM indexing) AND NOT ephemeral LIMIT 1"
            ):
                await self._jobs.advance(tx, job, 0, 0)
            else:
                await self._jobs.finish(tx, job)


def _text_to_embed(speaker: str, text: str) -> str:
    """Return the text to embed for a memory, prefixed with its speaker unless it already begins with that name."""
    return f"{speaker}: {text}" if speaker and not text.startswith((f"{speaker} ", f"{speaker}\n")) else text


def _is_same_model(stored: bytes, vectors: Vectors) -> bool:
    """Return True if the stored probe vectors are close enough to the new ones to come from the same model."""
    old = np.frombuffer(stored, "<f4")
    return old.size == vectors.size and float(old @ vectors.ravel()) / len(vectors) >= _SAME_MODEL
