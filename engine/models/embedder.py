"""Text to vectors, with a small ONNX model in a child process."""

import asyncio
import base64
import logging
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from config.errors import CoterieError
from engine.work.child import Child
from engine.work.clock import Clock
from engine.work.progress import Report, unheard

log = logging.getLogger(__name__)

Vectors = NDArray[np.float32]

RETRY_SECONDS = 60


class Embedder(Protocol):
    name: str

    async def prepare(self, report: Report) -> None: ...

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text. Raises `CoterieError` while the model cannot be had."""

    async def aclose(self) -> None: ...


class OnnxEmbedder:
    name = "Xenova/all-MiniLM-L6-v2"

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._child = Child("The embedder", "engine.models.embed_worker:Worker", {"repository": self.name})
        self._preparing = asyncio.Lock()
        self._failure: tuple[float, CoterieError] | None = None

    async def prepare(self, report: Report) -> None:
        async with self._preparing:
            # Without this pause, an unreachable hub would hold up every single turn.
            if self._failure and self._clock() < self._failure[0] + RETRY_SECONDS:
                raise self._failure[1].with_traceback(None)
            try:
                await self._child.work("load", report)
            except CoterieError as error:
                if not self._failure:
                    log.warning("Recall uses keywords alone until the embedder loads. %s", error)
                self._failure = self._clock(), error
                raise
            self._failure = None

    async def embed(self, texts: Sequence[str]) -> Vectors:
        await self.prepare(unheard)
        packed = await self._child.call("embed", texts=list(texts))
        return np.frombuffer(base64.b64decode(packed), "<f4").reshape(len(texts), -1)

    async def aclose(self) -> None:
        await self._child.aclose()
