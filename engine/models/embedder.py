"""Turning text into vectors, with an ONNX or sentence-transformers model in a child process, or on a server."""

import asyncio
import base64
import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from config.errors import CoterieError
from config.models import EmbedderSettings
from engine.models.extras import require_extra
from engine.models.vectors import Charge, Vectors
from engine.work.child import Child
from engine.work.clock import Clock
from engine.work.progress import Report, ignore_progress

log = logging.getLogger(__name__)

Span = tuple[int, int, float]
"""The start, end and weight of a word."""

RETRY_SECONDS = 60
DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_FILE = "onnx/model_quantized.onnx"
MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"


class Embedder(Protocol):
    """Turns texts into vectors for searching by meaning."""

    name: str
    is_remote: bool
    english_only: bool
    """True if the model knows only English, so that all texts in another language look alike to it."""

    async def prepare(self, report: Report) -> None:
        """Download and load the model if necessary."""

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        """Return a unit vector for each text. Raises `CoterieError` while the model is unavailable."""

    async def match(self, query: str, spans: Sequence[Span], texts: Sequence[str]) -> list[float] | None:
        """Score each text by comparing it with the query word by word. Return None if the model cannot do that."""

    async def aclose(self) -> None:
        """Release the model's process or connection."""


class Backend(Protocol):
    """One way of running an embedding model."""

    async def load(self, report: Report) -> None:
        """Make the model ready for use, if it is not already."""

    async def embed(self, texts: list[str], query: bool) -> Vectors:
        """Return a vector for each text, which need not be normalised."""

    async def aclose(self) -> None:
        """Release the model's process or connection."""


class _ChildBackend:
    def __init__(self, worker: str, **arguments: Any) -> None:
        self.child = Child("The embedder", worker, arguments)
        self._loaded = False

    async def load(self, report: Report) -> None:
        if not self.child.pid or not self._loaded:
            self._loaded = False
            await self.child.work("load", report)
            self._loaded = True

    async def embed(self, texts: list[str], query: bool) -> Vectors:
        packed = await self.child.call("embed", texts=texts, query=query)
        return np.frombuffer(base64.b64decode(packed), "<f4").reshape(len(texts), -1)

    async def aclose(self) -> None:
        await self.child.aclose()


class ConfiguredEmbedder:
    """The `Embedder` that the settings describe. After a failure, it fails at once for `RETRY_SECONDS`."""

    def __init__(self, settings: EmbedderSettings, home: Path, clock: Clock, charge: Charge) -> None:
        prefixes = settings.query_prefix + settings.passage_prefix
        model = settings.model or (MULTILINGUAL_MODEL if settings.backend == "multilingual" else DEFAULT_MODEL)
        self.name = model + (f" with {settings.passage_prefix!r}" if prefixes else "")
        self.is_remote = settings.backend == "openai"
        self.english_only = settings.backend == "default"
        self._settings = settings
        self._clock = clock
        self._backend = _backend(settings, home, charge)
        self._preparing = asyncio.Lock()
        self._failure: tuple[float, CoterieError] | None = None

    def _fail(self, error: CoterieError) -> None:
        if not self._failure:
            log.warning("Recall uses keywords alone until the embedder works. %s", error)
        self._failure = self._clock(), error

    async def prepare(self, report: Report) -> None:
        async with self._preparing:
            # Without this pause, an unreachable hub or server would hold up every single turn.
            if self._failure and self._clock() < self._failure[0] + RETRY_SECONDS:
                raise self._failure[1].with_traceback(None)
            try:
                await self._backend.load(report)
            except CoterieError as error:
                self._fail(error)
                raise

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> Vectors:
        await self.prepare(ignore_progress)
        prefix = self._settings.query_prefix if query else self._settings.passage_prefix
        try:
            vectors = await self._backend.embed([f"{prefix} {text}" if prefix else text for text in texts], query)
            if not np.isfinite(vectors).all():
                raise CoterieError("The embedder gave vectors that are not numbers.")
        except CoterieError as error:
            self._fail(error)
            raise
        self._failure = None
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12), "<f4")

    async def match(self, query: str, spans: Sequence[Span], texts: Sequence[str]) -> list[float] | None:
        if self._settings.backend != "default" or not isinstance(self._backend, _ChildBackend):
            return None
        await self.prepare(ignore_progress)
        return list(await self._backend.child.call("match", query=query, spans=spans, texts=texts))

    async def aclose(self) -> None:
        await self._backend.aclose()


def _backend(settings: EmbedderSettings, home: Path, charge: Charge) -> Backend:
    if settings.backend == "openai":
        from engine.models.remote.embeddings import RemoteEmbeddings

        return RemoteEmbeddings(settings, charge)
    if settings.backend == "sentence-transformers":
        require_extra("torch", "embedder")
        prompted = not (settings.query_prefix or settings.passage_prefix)
        return _ChildBackend(
            "engine.models.torch.embed_worker:Worker", name=settings.model, home=str(home), prompted=prompted
        )
    onnx = partial(_ChildBackend, "engine.models.embed_worker:Worker", home=str(home))
    if settings.backend == "multilingual":
        return onnx(name=settings.model or MULTILINGUAL_MODEL, file="onnx/model_quint8_avx2.onnx", pooling="first")
    return onnx(name=DEFAULT_MODEL, file=DEFAULT_FILE, pooling="mean")
