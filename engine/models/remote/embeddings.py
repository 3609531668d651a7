"""An embedder on an OpenAI-compatible server."""

import asyncio
import logging

import httpx2
import numpy as np
import openai

from config.errors import CoterieError
from config.models import EmbedderSettings
from engine.models.counting import estimate
from engine.models.vectors import Charge, Vectors
from engine.work.progress import Report

log = logging.getLogger(__name__)

_MAX_CHARACTERS = 2000
_LEAST_CHARACTERS = 100
_NOTHING = "."
_BACKGROUND_SHARE = 0.5  # of the daily cap, so that embedding a whole home again leaves room for replies
_SECONDS = 120
_QUERY_SECONDS = 10  # a reply is waiting


class RemoteEmbeddings:
    """An embedding `Backend` on a server. It shortens texts that are refused, and counts paid tokens."""

    def __init__(self, settings: EmbedderSettings, charge: Charge) -> None:
        self._settings = settings
        self._charge = charge
        # Always a key of our own: without one the client would send OPENAI_API_KEY to this server.
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=settings.secret("api_key") or "none",
            max_retries=1,
            timeout=httpx2.Timeout(_SECONDS, connect=2),
        )

    async def load(self, report: Report) -> None:
        """Do nothing, since the server loads the model."""

    async def embed(self, texts: list[str], query: bool) -> Vectors:
        texts = [text[:_MAX_CHARACTERS] or _NOTHING for text in texts]
        try:
            return await self._paid(texts, query)
        except (openai.OpenAIError, httpx2.HTTPError, TimeoutError, ValueError, TypeError, AttributeError) as error:
            status = getattr(error, "status_code", None)
            log.debug("The embedder: %s (HTTP %s)", type(error).__name__, status)  # its message may quote the text
            if status not in (400, 413, 422, 500) or texts == [_NOTHING]:
                raise CoterieError(_explain(error, status)) from None
        # Servers refuse a text beyond their window, each in its own way. One must not block all that follow it.
        if len(texts) > 1:
            return np.vstack([await self.embed([text], query) for text in texts])
        [text] = texts
        return await self.embed([text[: len(text) // 2] if len(text) > _LEAST_CHARACTERS else _NOTHING], query)

    async def _paid(self, texts: list[str], query: bool) -> Vectors:
        if not self._settings.is_paid:
            return await self._ask(texts, query)
        tokens = sum(map(estimate, texts))
        await self._charge(tokens, 1 if query else _BACKGROUND_SHARE)
        try:
            return await self._ask(texts, query)
        except (openai.APIStatusError, openai.APIConnectionError):
            await self._charge(-tokens, 1)
            raise

    async def _ask(self, texts: list[str], query: bool) -> Vectors:
        async with asyncio.timeout(_QUERY_SECONDS if query else _SECONDS):
            answer = await self._client.embeddings.create(
                model=self._settings.model or "", input=texts, encoding_format="float"
            )
        vectors = np.array([row.embedding for row in sorted(answer.data, key=lambda row: row.index or 0)], np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise ValueError
        return vectors

    async def aclose(self) -> None:
        await self._client.close()


def _explain(error: Exception, status: int | None) -> str:
    if isinstance(error, TimeoutError | openai.APIConnectionError):
        return "The embedding server does not answer. Check that it is running at embedder.base_url."
    if status in (401, 403):
        return "The embedding server rejected the key. Check embedder.api_key or api_key_env."
    if status in (402, 429):
        return "The embedding server is over its rate limit or quota."
    detail = f" (HTTP {status})" if status else ""
    return f"The embedding server gave no vectors{detail}. Check embedder.model, and base_url (/v1)."
