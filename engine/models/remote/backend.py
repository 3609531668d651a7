"""One model on one OpenAI-compatible server."""

import asyncio
import logging
import math
import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2
import openai

from config.errors import LOG_TEXT, CoterieError
from config.models import LoraSettings, ModelSettings
from engine.chat.markers import defuse
from engine.models.counting import Counts, estimate
from engine.models.extras import as_model_error
from engine.models.limits import server_window
from engine.models.remote.capabilities import Capabilities, capabilities_path, load_capabilities, save_capabilities
from engine.models.remote.chunks import Streamed
from engine.models.remote.detection import Server, detect_server
from engine.models.remote.failures import FILTERED, broke_off, explain, never_connected
from engine.models.remote.refusals import adapt, complaint_of
from engine.models.remote.wire import ignored_fields, lora_name, request_body, wants_reasoning
from engine.models.request import LoadPolicy, ModelError, OnUsage, Output, Request, ToolsRefused
from engine.work.child import Child
from engine.work.progress import Report

log = logging.getLogger(__name__)

# Allowances for what the server's template may add: SmolLM3's and Llama 3's headers, and each turn's markers.
_TEMPLATE_TOKENS = 48
_TOKENS_PER_MESSAGE = 10
_DETECTION_SECONDS = 60
_FIRST_REASONING_TOKENS = 4096
_REASONING_GROWTH = 4
_WIDEN = {
    "Ollama": "set OLLAMA_CONTEXT_LENGTH on the server",
    "llama-server": "raise its --ctx-size, which its slots share",
    "vLLM": "raise its --max-model-len",
    "LM Studio": "load the model with a longer context",
    "KoboldCpp": "raise its --contextsize",
}


class _Inconclusive(Exception):
    """The server was too slow or failed, so it is unknown whether it supports the request."""


class RemoteModel:
    """A `Model` on an OpenAI-compatible server. It learns what the server refuses, and adapts its requests."""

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
        self._known_path = capabilities_path(home, settings)
        self._known = load_capabilities(self._known_path)
        self._suspects_reasoning = False
        self._server = Server()
        self._detected_at: float | None = None
        self._detecting = asyncio.Lock()

    async def prepare(self, report: Report, lora: LoraSettings | None = None) -> None:
        if self._tokenizer:
            with as_model_error(f"models.{self._key}.tokenizer"):
                await self._tokenizer.work("load", report)
        if lora:
            try:
                lora_name(lora, await self._detect())
            except ModelError:
                self._detected_at = None  # it may just have been restarted with this one
                lora_name(lora, await self._detect())

    @asynccontextmanager
    async def loaded(self, claim: LoadPolicy = LoadPolicy.WAIT) -> AsyncIterator[int]:
        server = await self._detect()
        reasons = self._settings.reasoning or server.always_reasons or self._known.reasoning_tokens
        # Reasoning has to fit into the server's window too, beside the prompt and the answer.
        real = server.window and server.window - min(self._settings.reasoning_tokens, server.window // 4) * bool(
            reasons
        )
        yield server_window(self._settings, real)

    async def _detect(self) -> Server:
        """Return what kind of server this is. It is asked again after a minute, as a restart can change its window."""
        async with self._detecting:
            lasts = math.inf if self._settings.is_paid and self._server.kind == "other" else _DETECTION_SECONDS
            if self._detected_at is None or time.monotonic() - self._detected_at > lasts:
                server = self._server  # one slow or failed answer does not make it another kind of server
                with self._explained(), suppress(_Inconclusive):
                    server = await detect_server(await self._json("/models"), self._at_root, self._settings)
                window = server_window(self._settings, server.window)
                if window < self._settings.context_tokens and server.window != self._server.window:
                    log.warning(
                        "models.%s.context_tokens is %d, but %s serves %d, so prompts keep to that. For more, %s.",
                        self._key, self._settings.context_tokens, server.kind, server.window, _WIDEN[server.kind],
                    )  # fmt: skip
                self._server, self._detected_at = server, time.monotonic()
            return self._server

    async def _at_root(self, path: str, body: object = None) -> Any:
        return await self._json(self._root + path, body)

    async def _json(self, path: str, body: object = None) -> Any:
        """Get a path, or post `body` to it, and return the JSON. Return None if the server does not support it."""
        # A post may have to load the model. And with nothing to fall back on, a busy server is waited for.
        patient = body is not None or (self._server.kind == "other" and path.startswith(self._root))
        client = self._client if patient else self._quick
        try:
            async with asyncio.timeout(self._settings.timeout_seconds):
                if body is None:
                    return (await client.get(path, cast_to=httpx2.Response)).json()
                return (await client.post(path, cast_to=httpx2.Response, body=body)).json()
        except openai.APIError as error:
            if never_connected(error):
                raise
            if getattr(error, "status_code", 500) in range(400, 429):
                return None
            raise _Inconclusive from None
        except ValueError:
            return None

    async def count(self, texts: Sequence[str]) -> list[int]:
        return await self._counts.of(texts, self._count_uncached)

    async def _count_uncached(self, texts: list[str]) -> list[int]:
        texts = [defuse(text) for text in texts]
        if self._tokenizer:
            with as_model_error(f"models.{self._key}.tokenizer"):
                return list(await self._tokenizer.call("count", texts=texts))
        if (await self._detect()).kind in ("llama-server", "vLLM"):
            with self._explained(), suppress(LookupError, TypeError, _Inconclusive):
                return [await self._count_on_server(text) for text in texts]
        return [estimate(text) for text in texts]

    async def _count_on_server(self, text: str) -> int:
        body = {"model": self._settings.model, "content": text, "prompt": text, "add_special_tokens": False}
        return len((await self._at_root("/tokenize", body))["tokens"])

    async def count_request(self, request: Request) -> int:
        counts = await self.count([message.text for message in request.messages])
        return sum(counts) + estimate(request.tools) + _TEMPLATE_TOKENS + _TOKENS_PER_MESSAGE * len(counts)

    async def prefill(self, request: Request, on_usage: OnUsage | None = None) -> float:
        """Do nothing. A server manages its own cache, and a prefill could evict what it was about to use."""
        return 1

    def reasoning_tokens(self, request: Request) -> int:
        known, settings = self._known, self._settings
        is_expected = self._server.always_reasons or self._suspects_reasoning or wants_reasoning(request, settings)
        return min(max(known.reasoning_tokens, _FIRST_REASONING_TOKENS * is_expected), settings.reasoning_tokens)

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        if request.tools and not self._known.native_tools:
            raise ToolsRefused("The model server has no tool calls.", refused=True)
        # The client's own timeout is per read, which a server that only sends pings outlives.
        deadline = asyncio.get_running_loop().time() + self._settings.timeout_seconds
        with self._explained(request):
            async with aclosing(self._outputs(request, on_usage)) as outputs:
                while True:
                    async with asyncio.timeout_at(deadline):
                        output = await anext(outputs, None)
                    if output is None:
                        return
                    yield output

    async def _open(self, request: Request) -> Any:
        """Post the request, retrying without each feature that is refused. Remember the refusals only if it works."""
        server = await self._detect()
        before = known = self._known
        is_too_long = False
        if server.kind == "vLLM" and server.window and request.reasoning_tokens:  # it refuses a cap past its window
            room = server.window - await self.count_request(request) - (request.max_tokens or 0)
            request = replace(request, reasoning_tokens=max(min(request.reasoning_tokens, room), 0))
        while True:
            body = request_body(request, self._settings, server, known)
            extra = {name: value for name, value in body.items() if name not in ("model", "messages")}
            try:
                chunks = await self._client.chat.completions.create(
                    model=body["model"], messages=body["messages"], stream=True, extra_body=extra
                )
            except openai.APIStatusError as error:  # llama-server answers a template's complaint with 500
                complaint = complaint_of(error)
                adapted = adapt(known, error.status_code, complaint, body, request, self._settings)
                is_too_long = is_too_long or "context" in complaint
                if request_body(request, self._settings, server, adapted) != body:
                    known = adapted
                    continue
                if request.tools and error.status_code in (400, 404, 422, 500) and "tool" in complaint:
                    self._learn(native_tools=False)
                    raise ToolsRefused("The model server has no tool calls.", refused=True) from None
                raise
            learned = {name: value for name, value in known if value != getattr(before, name)}
            if is_too_long:  # for this prompt only
                learned.pop("most_tokens", None)
            ignored = self._known.ignored_fields | ignored_fields(request, self._settings, server)
            self._learn(**learned, ignored_fields=ignored)
            return chunks

    async def _outputs(self, request: Request, on_usage: OnUsage | None) -> AsyncGenerator[Output]:
        streamed, shown = Streamed(request, self._known.prompt_opens), ""
        async with await self._open(request) as chunks:
            async for chunk in chunks:
                streamed.add(chunk)
                if (output := streamed.so_far()).has_ended:
                    break
                if output.text != shown and not request.tools:
                    shown = output.text
                    yield output
        if on_usage and streamed.usage:
            on_usage(streamed.usage)
        output = streamed.result()
        if streamed.broke_off and not output.has_ended:
            raise broke_off(self._settings, has_answered=self._known.has_answered)
        if streamed.was_filtered:
            raise ModelError(FILTERED)
        if (
            self._suspects_reasoning
            and output.cut_off
            and not output.reasoning
            and estimate(output.text) > request.reasoning_tokens / 2 > 0
        ):
            output = Output(reasoning=output.text, cut_off=True)  # no first reply in a chat is that long
        self._learn_from(streamed, output)
        yield output

    def _learn_from(self, streamed: Streamed, output: Output) -> None:
        known, request, is_empty = self._known, streamed.request, not output.text.strip()
        is_silenced = is_empty and self._server.kind == "Ollama" and bool(request.grammar)
        has_reasoned = bool(output.reasoning or streamed.hidden_reasoning_tokens) or (is_empty and output.cut_off)
        allowance = known.reasoning_tokens
        if (has_reasoned or is_silenced) and not wants_reasoning(request, self._settings):
            allowance = max(allowance, _FIRST_REASONING_TOKENS)
        if has_reasoned and is_empty and output.cut_off and request.reasoning_tokens:
            allowance = max(allowance, request.reasoning_tokens * _REASONING_GROWTH)
        # Where a template opens the reasoning, only its end shows that. So a first answer that is cut off may be
        # nothing but reasoning, and is asked for once more, with room to end.
        self._suspects_reasoning = (
            output.cut_off and not known.has_answered and (is_empty or not request.reasoning_tokens)
        )
        self._learn(
            has_answered=known.has_answered or not self._suspects_reasoning,
            reasoning_tokens=min(allowance, self._settings.reasoning_tokens),
            prompt_opens=output.prompt_opened or known.prompt_opens,
            json_in_reasoning=known.json_in_reasoning or streamed.is_json_in_reasoning,
            cut_off=known.cut_off + output.cut_off,
        )

    def _learn(self, **changes: Any) -> None:
        """Save changes to the known capabilities, and log each new one once for the operator."""
        before, self._known = self._known, self._known.model_copy(update=changes)
        if self._known == before:
            return
        save_capabilities(self._known_path, self._known)
        for phrase in [phrase for phrase in self._known.describe() if phrase not in before.describe()]:
            level = logging.WARNING if phrase.startswith(("refuses", "does not apply")) else logging.INFO
            log.log(level, "models.%s: %s.", self._key, phrase)

    def capabilities(self) -> list[str]:
        return [self._server.kind] * (self._server.kind != "other") + self._known.describe()

    def relearn(self) -> None:
        self._known, self._detected_at = Capabilities(), None

    @contextmanager
    def _explained(self, request: Request | None = None) -> Iterator[None]:
        """Log a client error in the block, with secrets and prompt words masked, and raise it as a `ModelError`."""
        try:
            yield
        except (openai.OpenAIError, httpx2.HTTPError, TimeoutError, ValueError) as error:
            detail = str(error).replace(self._secret, "***") if self._secret else str(error)
            if request and not os.environ.get(LOG_TEXT):  # a server may quote the prompt
                said = {word for message in request.messages for word in re.findall(r"\w{3,}", message.text)}
                detail = re.sub(r"\w+", lambda word: "…" if word[0] in said else word[0], detail[:300])
            log.info("models.%s: %s: %.300s", self._key, type(error).__name__, detail)
            self._detected_at = None
            raise explain(error, self._key, self._settings, has_answered=self._known.has_answered) from None

    async def forget(self, texts: Sequence[str] | None, memory_ids: Collection[int] = ()) -> None:
        """Do nothing, since Coterie cannot change a server's cache."""

    async def aclose(self) -> None:
        await self._client.close()
        if self._tokenizer:
            await self._tokenizer.aclose()
