"""The back end for any OpenAI-compatible server."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from config.errors import CoterieError
from config.schema import ModelSettings
from config.shipped import prompts
from engine.chat.markers import defuse
from engine.models.counting import estimate
from engine.models.request import ModelError, OnUsage, Request
from engine.work.child import Child
from engine.work.progress import Report

log = logging.getLogger(__name__)

# What a template we cannot see may add: SmolLM3's and Llama 3's headers, and each turn's markers.
_TEMPLATE_TOKENS = 48
_TOKENS_PER_MESSAGE = 10
_COUNTS_KEPT = 4096


class RemoteModel:
    def __init__(self, key: str, settings: ModelSettings, home: Path) -> None:
        assert settings.base_url
        self._key = key
        self._settings = settings
        self._root = settings.base_url.removesuffix("/v1")
        try:
            self._secret = settings.secret("api_key")
        except CoterieError as error:
            raise ModelError(f"models.{key}: {error}") from None
        if self._secret and not (self._secret.isascii() and self._secret.isprintable()):
            raise ModelError(f"models.{key}: the API key holds a character that no key has. Copy it again.")
        # Always a key of our own: without one the client would send OPENAI_API_KEY to this server.
        self._client = openai.AsyncOpenAI(
            base_url=settings.base_url,
            api_key=self._secret or "none",
            max_retries=1,
            timeout=httpx2.Timeout(settings.timeout_seconds, connect=5),
        )
        self._quick = self._client.with_options(max_retries=0, timeout=5)
        self._tokenizer = None
        if settings.tokenizer:
            arguments = {"source": settings.tokenizer, "home": str(home)}
            self._tokenizer = Child("The tokenizer", "engine.models.counting:Worker", arguments)
        self._server_counts: bool | None = None
        self._counts: dict[str, int] = {}

    async def prepare(self, report: Report) -> None:
        if self._tokenizer:
            try:
                await self._tokenizer.work("load", report)
            except CoterieError as error:
                raise ModelError(f"models.{self._key}.tokenizer: {error}") from None

    async def count(self, texts: Sequence[str]) -> list[int]:
        texts = [defuse(text) for text in texts]
        if self._tokenizer:
            return list(await self._tokenizer.call("count", texts=texts))
        try:
            if await self._has_tokenizer():
                return [await self._count_on_server(text) for text in texts]
        except (openai.APIStatusError, LookupError, TypeError, ValueError, AttributeError):
            self._server_counts = False
        except openai.APIError:
            pass  # it is down, and the request that follows will say so
        return [estimate(text) for text in texts]

    async def count_request(self, request: Request) -> int:
        counts = await self.count([message.text for message in request.messages])
        return sum(counts) + _TEMPLATE_TOKENS + _TOKENS_PER_MESSAGE * len(counts)

    async def _has_tokenizer(self) -> bool:
        """llama-server and vLLM offer /tokenize, and name themselves in their model list."""
        if self._server_counts is None:
            models = (await self._quick.get("/models", cast_to=httpx2.Response)).json()["data"]
            self._server_counts = any(model.get("owned_by") in ("llamacpp", "vllm") for model in models)
        return self._server_counts

    async def _count_on_server(self, text: str) -> int:
        if text not in self._counts:
            body = {
                "model": self._settings.model,
                "content": text,
                "prompt": text,
                "add_special_tokens": False,
            }
            response = await self._quick.post(f"{self._root}/tokenize", cast_to=httpx2.Response, body=body)
            if len(self._counts) >= _COUNTS_KEPT:
                del self._counts[next(iter(self._counts))]
            self._counts[text] = len(response.json()["tokens"])
        return self._counts[text]

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[str]:
        # The client's own timeout is per read, which a server that only sends pings outlives.
        deadline = asyncio.get_running_loop().time() + self._settings.timeout_seconds
        try:
            async with aclosing(self._pieces(request, on_usage)) as pieces:
                while True:
                    async with asyncio.timeout_at(deadline):
                        piece = await anext(pieces, None)
                    if piece is None:
                        return
                    yield piece
        except (openai.OpenAIError, httpx2.HTTPError, TimeoutError, ValueError) as error:
            detail = str(error).replace(self._secret, "***") if self._secret else str(error)
            log.info("models.%s: %s: %.300s", self._key, type(error).__name__, detail)
            refused = isinstance(error, openai.APIStatusError) or isinstance(error.__cause__, httpx2.ConnectError)
            raise ModelError(self._explain(error), refused=refused) from None

    async def _pieces(self, request: Request, on_usage: OnUsage | None) -> AsyncGenerator[str]:
        settings = self._settings
        at_openai = urlsplit(self._root).hostname == "api.openai.com"
        length = settings.length_parameter or ("max_completion_tokens" if at_openai else "max_tokens")
        options = {
            length: settings.reply_tokens,
            "temperature": settings.temperature,
            "top_p": settings.top_p,
        }
        chunks = await self._client.chat.completions.create(
            model=settings.model,
            messages=_wire(request),
            stream=True,
            stream_options={"include_usage": True} if settings.is_paid else openai.omit,
            extra_body={key: value for key, value in options.items() if value is not None} | settings.extra_body,
        )
        finished = False
        async with chunks:
            async for chunk in chunks:
                if on_usage and chunk.usage and chunk.usage.total_tokens:
                    on_usage(chunk.usage.total_tokens)
                for choice in chunk.choices or ():
                    finished = finished or bool(choice.finish_reason)
                    if choice.delta and (text := _text(choice.delta.content)):
                        yield text
        if not finished:  # the client raises nothing when a stream just stops
            raise ModelError("The model server broke off before the reply was finished.")

    def _explain(self, error: Exception) -> str:
        """In our own words: a server's may quote the prompt or the key."""
        key, status = f"models.{self._key}", getattr(error, "status_code", None)
        if isinstance(error, TimeoutError | openai.APITimeoutError):
            return f"The model server took too long. If it is just slow, raise {key}.timeout_seconds."
        if isinstance(error, openai.APIConnectionError):
            return f"The model server cannot be reached. Check that it is running at {key}.base_url."
        if status in (401, 403):
            return f"The model server rejected the key. Check {key}.api_key or api_key_env."
        if status == 404:
            return f"The model server has no such model or path. Check {key}.model, and base_url (/v1)."
        if status in (402, 429):
            return "The model server is over its rate limit or quota."
        if status == 400 and "context" in str(error).lower():
            return f"The prompt is too long for the model server. Lower {key}.context_tokens."
        return f"The model server failed{f' (HTTP {status})' if status else ''}. The log has its reason."

    async def aclose(self) -> None:
        await self._client.close()
        if self._tokenizer:
            await self._tokenizer.aclose()


def _wire(request: Request) -> list[Any]:
    # Defused whole, since a marker could be put together from the ends of two parts.
    messages = [{"role": message.role, "content": defuse(message.text)} for message in request.messages]
    if request.opening:  # few servers can continue a message, so it is asked for
        messages[-1]["content"] += "\n" + defuse(prompts()["opening"].format(text=request.opening))
    return messages


def _text(content: object) -> str:
    """Mistral's reasoning models send a list of parts, of which only the text is the answer."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
