"""Made-up talk: Zipf-distributed words, and vectors in clusters within clusters."""

import itertools
from collections.abc import Sequence

import numpy as np

from bot.wiring import App
from engine.chat.people import Person
from engine.chat.threads import Thread
from engine.memory.keywords import stored_terms
from engine.memory.queues import FEEDING, queue
from engine.memory.scope import partition
from engine.models.embedder import Embedder, Span
from engine.models.vectors import Vectors
from engine.work.progress import Report

DIMENSIONS = 384
_VOCABULARY = 50_000
_TOPICS, _SUBJECTS = 100, 3000
_SHARES = np.sqrt(np.array([0.1, 0.25, 0.2, 0.45], np.float32))
"""Of a vector's variance: what all have in common, the topic, the subject within it, and its own."""
_QUERY_WORDS = 5
_CHUNK = 10_000
_START, _SECONDS_APART = 1.6e9, 60


def _unit(vectors: np.ndarray) -> Vectors:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True), np.float32)


class Corpus:
    def __init__(self, capacity: int) -> None:
        self._chance = chance = np.random.default_rng(0)
        syllables = ["".join(pair) for pair in itertools.product("bdfgklmnprtvz", "aeiou")]
        names = itertools.chain.from_iterable(itertools.product(syllables, repeat=count) for count in (2, 3))
        self._words = np.array(["".join(name) for name in itertools.islice(names, _VOCABULARY)])
        self._zipf = np.cumsum(1 / np.arange(1, _VOCABULARY + 1))
        common, topics, subjects = (self._noise(count) for count in (1, _TOPICS, _SUBJECTS))
        self._centres = (
            _SHARES[0] * common + _SHARES[1] * topics[chance.integers(_TOPICS, size=_SUBJECTS)] + _SHARES[2] * subjects
        )
        self._vectors = np.empty((capacity, DIMENSIONS), np.float32)
        self.texts: list[str] = []
        """Memory n is at n - 1, here and in `vectors`."""

    def _noise(self, count: int) -> Vectors:
        return _unit(self._chance.standard_normal((count, DIMENSIONS), np.float32))

    @property
    def vectors(self) -> Vectors:
        return self._vectors[: len(self.texts)]

    async def grow(self, app: App, threads: Sequence[Thread], people: Sequence[Person], total: int) -> None:
        """Straight into the record, with vectors: embedding a million would take hours."""
        while count := min(total - len(self.texts), _CHUNK):
            first, lengths = len(self.texts) + 1, self._chance.integers(4, 25, count)
            words = self._words[np.searchsorted(self._zipf, self._chance.random(lengths.sum()) * self._zipf[-1])]
            self.texts += [" ".join(some) for some in np.split(words, np.cumsum(lengths)[:-1])]
            centres = self._centres[self._chance.integers(_SUBJECTS, size=count)]
            self.vectors[-count:] = _unit(centres + _SHARES[3] * self._noise(count))
            rows = []
            for id, speaker in enumerate(self._chance.integers(len(people), size=count), first):
                thread, person, text = threads[id // 20 % len(threads)], people[speaker], self.texts[id - 1]
                terms = stored_terms(text, person.name, person.id, partition(thread.id))
                rows.append((id, thread.id, person.id, person.name, text, _START + id * _SECONDS_APART, terms))
            async with app.db.transaction() as tx:
                await tx.run_many(
                    """INSERT INTO messages (id, platform_id, thread_id, person_id, speaker, text, time, position)
                       VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?6)""",
                    [row[:-1] for row in rows],
                )
                await tx.run_many(
                    """INSERT INTO memories
                       (id, message_id, layer, thread_id, author_id, speaker, text, time, position, terms)
                       VALUES (?1, ?1, 'episodic', ?2, ?3, ?4, ?5, ?6, ?6, ?7)""",
                    rows,
                )
                await tx.run_many(
                    "INSERT INTO vectors VALUES (?, '', ?)",
                    [(row[0], self._vectors[row[0] - 1].tobytes()) for row in rows],
                )
                await tx.run("UPDATE indexing SET embedded = ?", (len(self.texts),))
                await queue(tx, app.jobs, FEEDING)

    def queries(self, ids: range, count: int) -> dict[str, Vectors]:
        """Each has some words of one memory, and a vector about as near to it as a question is to its answer."""
        found = {}
        for id in self._chance.choice(ids, count, replace=False):
            words = self._chance.permutation(self.texts[id - 1].split())[:_QUERY_WORDS]
            found[" ".join(words)] = _unit(self._vectors[id - 1] + self._noise(1)[0])
        return found


class Substituting:
    """Takes the real embedder's time over a made-up query, and then gives that query's made-up vector."""

    def __init__(self, real: Embedder) -> None:
        self.real = real
        self.name, self.is_remote, self.english_only = real.name, real.is_remote, real.english_only
        self.known: dict[str, Vectors] = {}

    async def prepare(self, report: Report) -> None:
        await self.real.prepare(report)

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        vectors = await self.real.embed(texts, query=query)
        return np.stack([self.known.get(text, vector) for text, vector in zip(texts, vectors, strict=True)])

    async def match(self, query: str, spans: Sequence[Span], texts: Sequence[str]) -> list[float] | None:
        return await self.real.match(query, spans, texts)

    async def aclose(self) -> None:
        await self.real.aclose()
