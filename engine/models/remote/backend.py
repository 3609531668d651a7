"""One model on one OpenAI-compatible server."""

import asyncio
import dataclasses
import json
import logging
import math
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import openai

from config.errors import LOG_TEXT, CoterieError
from config.models import LoraSettings, ModelSettings
from engine.chat.markers import defuse
from engine.models.counting import Counts, estimate
from engine.models.extras import as_model_error
from engine.models.remote.survey import Server, survey
from engine.models.remote.wire import Quirks, lora_name, request_body
from engine.models.request import Claim, ModelError, OnUsage, Request, ToolsRefused, Usage
from engine.work.child import Child
from engine.work.progress import Report

log = logging.getLogger(__name__)

# What a template we cannot see may add: SmolLM3's and Llama 3's headers, and each turn's markers.
_TEMPLATE_TOKENS = 48
_TOKENS_PER_MESSAGE = 10
_SURVEY_SECONDS = 60
_LEAST_WINDOW = 256
_WIDEN = {
    "Ollama": "set OLLAMA_CONTEXT_LENGTH on the server",
    "llama-server": "raise its --ctx-size, which its slots share",
    "vLLM": "raise its --max-model-len",
    "LM Studio": "load the model with a longer context",
}


class _Unsure(Exception):
    """The server was too slow or failed, which says nothing about what it offers."""


class RemoteModel:
    def __init__(self, key: str, settings: ModelSettings, home: Path) -> None:
        [base_url] = settings.base_url
        self._key = key
        self._settings = settings
        self._root = base_url.removesuffix("/v1")
        try:
            self._secret = settings.secret("api_key")
        except CoterieError as error:
            raise ModelError(f"models.{key}: {error}") from None
        # Always a key of our own: without one the client would send OPENAI_API_KEY to this server.
        self._client = openai.AsyncOpenAI(
            base_url=base_url,
            api_key=self._secret or "none",
            max_retries=1,
            timeout=httpx2.Timeout(settings.timeout_seconds, connect=5),
        )
        self._quick = self._client.with_options(timeout=5)
        self._tokenizer = None
        if settings.tokenizer:
            arguments = {"source": settings.tokenizer, "home": str(home)}
            self._tokenizer = Child("The tokenizer", "engine.models.counting:Worker", arguments)
        self._counts = Counts()
        self._quirks = Quirks()
        self._server = Server()
        self._surveyed: float | None = None
        self._surveying = asyncio.Lock()

    async def prepare(self, report: Report, lora: LoraSettings | None = None) -> None:
        if self._tokenizer:
            with as_model_error(f"models.{self._key}.tokenizer"):
                await self._tokenizer.work("load", report)
        if lora:
            try:
                lora_name(lora, await self._survey())
            except ModelError:
                self._surveyed = None  # it may just have been restarted with this one
                lora_name(lora, await self._survey())

    @asynccontextmanager
    async def loaded(self, claim: Claim = Claim.WAIT) -> AsyncIterator[int]:
        yield self._window(await self._survey())

    def _window(self, server: Server) -> int:
        return min(self._settings.context_tokens, max(server.window or self._settings.context_tokens, _LEAST_WINDOW))

    async def _survey(self) -> Server:
        """Again every minute that it is in use, since a server can be restarted with another window."""
        async with self._surveying:
            lasts = math.inf if self._settings.is_paid and self._server.kind == "other" else _SURVEY_SECONDS
            if self._surveyed is None or time.monotonic() - self._surveyed > lasts:
                server = self._server  # one slow or failed answer does not make it another kind of server
                with self._explained(), suppress(_Unsure):
                    server = await survey(await self._json("/models"), self._at_root, self._settings)
                if self._window(server) < self._settings.context_tokens and server.window != self._server.window:
                    log.warning(
                        "models.%s.context_tokens is %d, but %s serves %d, so prompts keep to that. For more, %s.",
                        self._key, self._settings.context_tokens, server.kind, server.window, _WIDEN[server.kind],
                    )  # fmt: skip
                self._server, self._surveyed = server, time.monotonic()
            return self._server

    async def _at_root(self, path: str, body: object = None) -> Any:
        return await self._json(self._root + path, body)

    async def _json(self, path: str, body: object = None) -> Any:
        """None where the server has no such thing to say."""
        # A post may have to load the model. And with nothing to fall back on, a busy server is waited for.
        patient = body is not None or (self._server.kind == "other" and path.startswith(self._root))
        client = self._client if patient else self._quick
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                if body is None:
                    return (await client.get(path, cast_to=httpx2.Response)).json()
                return (await client.post(path, cast_to=httpx2.Response, body=body)).json()
        except openai.APIError as error:
            if _never_connected(error):
                raise
            if getattr(error, "status_code", 500) in range(400, 429):
                return None
            raise _Unsure from None
        except ValueError:
            return None

    async def count(self, texts: Sequence[str]) -> list[int]:
        return await self._counts.of(texts, self._count_afresh)

    async def _count_afresh(self, texts: list[str]) -> list[int]:
        texts = [defuse(text) for text in texts]
        if self._tokenizer:
            with as_model_error(f"models.{self._key}.tokenizer"):
                return list(await self._tokenizer.call("count", texts=texts))
        if (await self._survey()).kind in ("llama-server", "vLLM"):
            with self._explained(), suppress(LookupError, TypeError, _Unsure):
                return [await self._count_on_server(text) for text in texts]
        return [estimate(text) for text in texts]

    async def _count_on_server(self, text: str) -> int:
        body = {"model": self._settings.model, "content": text, "prompt": text, "add_special_tokens": False}
        return len((await self._at_root("/tokenize", body))["tokens"])

    async def count_request(self, request: Request) -> int:
        counts = await self.count([message.text for message in request.messages])
        return sum(counts) + estimate(request.tools) + _TEMPLATE_TOKENS + _TOKENS_PER_MESSAGE * len(counts)

    async def read_ahead(self, request: Request, on_usage: OnUsage | None = None) -> float:
        """Nothing: a server's cache is its own, and a guess could push out what it was about to use."""
        return 1

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[str]:
        # The client's own timeout is per read, which a server that only sends pings outlives.
        deadline = asyncio.get_running_loop().time() + self._settings.timeout_seconds
        with self._explained(request):
            async with aclosing(self._pieces(request, on_usage)) as pieces:
                while True:
                    async with asyncio.timeout_at(deadline):
                        piece = await anext(pieces, None)
                    if piece is None:
                        return
                    yield piece

    async def _open(self, request: Request) -> Any:
        while True:
            body = request_body(request, self._settings, await self._survey(), self._quirks)
            try:
                return await self._client.chat.completions.create(
                    model=body.pop("model"), messages=body.pop("messages"), stream=True, extra_body=body
                )
            except openai.APIStatusError as error:  # llama-server answers a template's complaint with 500
                if request.tools and error.status_code in (400, 404, 422, 500) and "tool" in str(error).lower():
                    raise ToolsRefused("The model server has no tool calls.", refused=True) from None
                tried = dataclasses.replace(self._quirks)
                if error.status_code in (400, 422, 500):
                    self._quirks.learn(str(error), body, request)
                if self._quirks == tried:
                    raise

    async def _pieces(self, request: Request, on_usage: OnUsage | None) -> AsyncGenerator[str]:
        finished, usage, reasoning, call = False, None, "", _FirstCall()
        async with await self._open(request) as chunks:
            async for chunk in chunks:
                usage = chunk.usage if chunk.usage and chunk.usage.total_tokens else usage
                for choice in chunk.choices or ():
                    finished = finished or bool(choice.finish_reason)
                    reasoning += _reasoning(choice.delta)
                    call.add(choice.delta)
                    if choice.delta and not request.tools and (text := _text(choice.delta.content)):
                        if reasoning:  # as a local model writes it, so that it counts as the agent's thought
                            yield f"<think>{defuse(reasoning)}</think>"
                        reasoning = ""
                        yield text
        if on_usage and usage:
            prompt, cached = usage.prompt_tokens or 0, getattr(usage.prompt_tokens_details, "cached_tokens", None)
            on_usage(Usage(prompt, cached, usage.total_tokens - prompt))
        if not finished:  # the client raises nothing when a stream just stops
            raise ModelError("The model server broke off before the reply was finished.", outage=True)
        if request.tools:
            yield call.text

    @contextmanager
    def _explained(self, request: Request | None = None) -> Iterator[None]:
        try:
            yield
        except (openai.OpenAIError, httpx2.HTTPError, TimeoutError, ValueError) as error:
            detail = str(error).replace(self._secret, "***") if self._secret else str(error)
            if request and not os.environ.get(LOG_TEXT):  # a server may quote the prompt
                said = {word for message in request.messages for word in re.findall(r"\w{3,}", message.text)}
                detail = re.sub(r"\w+", lambda word: "…" if word[0] in said else word[0], detail[:300])
            log.info("models.%s: %s: %.300s", self._key, type(error).__name__, detail)
            self._surveyed = None
            status = getattr(error, "status_code", 0)
            refused, outage = bool(status) or _never_connected(error), status not in (400, 413, 422)
            raise ModelError(self._explain(error), refused=refused, outage=outage, status=status) from None

    def _explain(self, error: Exception) -> str:
        """In our own words: a server's may quote the prompt or the key."""
        key, status = f"models.{self._key}", getattr(error, "status_code", None)
        if isinstance(error, TimeoutError | openai.APITimeoutError) and not _never_connected(error):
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

    async def forget(self, texts: Sequence[str] | None) -> None:
        """A server's cache is out of reach."""

    async def aclose(self) -> None:
        await self._client.close()
        if self._tokenizer:
            await self._tokenizer.aclose()


@dataclasses.dataclass
class _FirstCall:
    """Of several at once, the others are asked for again in the next step."""

    name: str = ""
    arguments: str = ""
    content: str = ""
    is_over: bool = False

    def add(self, delta: Any) -> None:
        self.content += _text(delta and delta.content)
        for piece in (delta and delta.tool_calls) or ():
            name, given = getattr(piece.function, "name", None), getattr(piece.function, "arguments", None) or ""
            self.is_over = self.is_over or bool(piece.index) or bool(name and self.name and piece.id)
            if not self.is_over:
                self.name = name or self.name
                self.arguments += given if isinstance(given, str) else json.dumps(given)

    @property
    def text(self) -> str:
        """A server that cannot parse its model's call leaves it in the content."""
        whole = f'{{"name": {json.dumps(self.name)}, "arguments": {self.arguments.strip() or "{}"}}}'
        return whole if self.name else self.content


def _never_connected(error: Exception) -> bool:
    return isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)


def _reasoning(delta: object) -> str:
    """Servers differ in what they call it."""
    found = getattr(delta, "reasoning_content", None) or getattr(delta, "reasoning", None)
    return found if isinstance(found, str) else ""


def _text(content: object) -> str:
    """Mistral's reasoning models send a list of parts, of which only the text is the answer."""
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
