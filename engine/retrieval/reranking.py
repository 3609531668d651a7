"""Reordering the best results with a cross-encoder."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace

from engine.models.request import ModelError
from engine.models.submodels import SubModels
from engine.retrieval.ranking import Recalled
from engine.work.clock import Clock

log = logging.getLogger(__name__)

_DEPTH = 12  # twice as many cost twice the wait, and put hardly more of the right ones in a prompt
_WEIGHT = 0.25
_CHARACTERS = 600
_RETRY_SECONDS = 600


class Reranker:
    """Applies the reranker model when it is available, and leaves the order unchanged when it is not."""

    def __init__(self, sub_models: SubModels, clock: Clock) -> None:
        self._sub_models = sub_models
        self._clock = clock
        self._loading: asyncio.Task[None] | None = None
        self._failed: float | None = None

    def _fail(self, error: ModelError) -> None:
        if self._failed is None:
            log.warning("Recall goes on without its reranker. %s", error)
        self._failed = self._clock()

    async def _load(self) -> None:
        try:
            await self._sub_models.load_reranker()
        except ModelError as error:
            self._fail(error)

    async def rerank(self, query: str, ranked: Sequence[Recalled], *, wait: bool) -> list[Recalled]:
        """Return the results with the best ones reordered.

        If the model is not loaded and `wait` is false, start loading it for next time and keep the order.
        """
        if len(ranked) < 2 or (self._failed and self._clock() < self._failed + _RETRY_SECONDS):
            return list(ranked)
        if not self._sub_models.is_loaded("reranker"):
            if not self._loading or self._loading.done():
                self._loading = asyncio.create_task(self._load())
            if wait:
                await asyncio.shield(self._loading)
            if not self._sub_models.is_loaded("reranker"):
                return list(ranked)
        best = ranked[:_DEPTH]
        passages = [f"{found.memory.speaker}: {found.memory.text[:_CHARACTERS]}" for found in best]
        try:
            logits = await self._sub_models.rerank(query[-_CHARACTERS:], passages)
        except ModelError as error:
            self._fail(error)
            return list(ranked)
        # Add to the ranking's score, which accounts for speakers, days and neighbours. The rest stay below these.
        rescored = [
            replace(one, score=one.score + _WEIGHT * (logit - min(logits)))
            for one, logit in zip(best, logits, strict=True)
        ]
        return [*sorted(rescored, key=lambda found: -found.score), *ranked[_DEPTH:]]

    async def aclose(self) -> None:
        """Cancel the loading of the model, if it is under way."""
        if self._loading:
            self._loading.cancel()
            await asyncio.wait([self._loading])
