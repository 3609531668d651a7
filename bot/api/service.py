"""The HTTP routes, for as long as `coterie run` lasts."""

import asyncio
import ipaddress
import json
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any
from weakref import WeakValueDictionary

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from bot.api.exchange import Client
from bot.api.gateway import API, ApiGateway, places_of
from bot.api.people import People
from bot.api.unremembered import SUFFIX, answer_alone, is_client_task
from bot.api.wire import Answer, ApiError, parse
from bot.health import faults, metrics
from bot.wiring import App
from config.errors import CoterieError, suggestion
from config.schema import ApiSettings
from engine.chat.agents import Agent
from engine.chat.people import Author, fold
from engine.chat.rate_limit import RateLimiter
from engine.storage.database import DiskFull
from engine.work.tasks import running

log = logging.getLogger(__name__)

_BODY_BYTES = 30 * 10**6
_PING_SECONDS = 10
_TASKS_A_MESSAGE = 4
"""A client may ask for a title, tags, follow-ups and search words with one message."""


@web.middleware
async def _as_openai(request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
    try:
        return await handler(request)
    except web.HTTPException as error:
        failure = ApiError(error.status, f"{error.reason}. The routes are /v1/models and /v1/chat/completions.")
    except Exception as error:
        failure = _failure(error)
    return web.json_response(failure.body, status=failure.status)


def _failure(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, DiskFull):
        return ApiError(507, f"{error.strerror}.")
    log.error("An API request failed.", exc_info=error)
    return ApiError(500, "That failed unexpectedly. The log has the details.")


class _Routes:
    """The handlers of the HTTP routes."""

    def __init__(self, app: App, settings: ApiSettings, gateway: ApiGateway) -> None:
        self._app, self._gateway, self._people, self._is_local = app, gateway, People(settings), False
        limits = app.settings.limits
        self._rate_limiter = RateLimiter(
            app.clock, lambda: {span: most * _TASKS_A_MESSAGE for span, most in limits.requests.items()}
        )
        self._clients = WeakValueDictionary[str, Client]()
        with suppress(ValueError):
            self._is_local = settings.host == "localhost" or ipaddress.ip_address(settings.host).is_loopback

    def _client(self, author: Author) -> Client:
        """Requests of one person that are open at the same time share a `Client`, and so wait for each other."""
        if not (client := self._clients.get(author.platform_id)):
            client = self._clients[author.platform_id] = Client(self._app, author, self._gateway)
        return client

    def _agent(self, name: str) -> Agent:
        agents, name = self._app.roster.available(places_of("")[0]), name.removesuffix(SUFFIX)
        if agent := next((one for one in agents if fold(name) in (fold(one.key), fold(one.name))), None):
            return agent
        hint = suggestion(name, [one.key for one in agents])
        raise ApiError(404, f"No agent is called {name[:40]}. {hint}", "model_not_found")

    async def models(self, request: web.Request) -> web.Response:
        """List the agents, or one of them, as OpenAI lists models."""
        self._people.key_name(request)
        name = request.match_info.get("name")
        agents = [self._agent(name)] if name else self._app.roster.available(places_of("")[0])
        listed = [
            {"id": one.key + suffix, "name": one.name + label, "object": "model", "created": 0, "owned_by": "coterie"}
            for suffix, label in (("", ""), (SUFFIX, " (no memory)"))
            for one in agents
            if not name or name.endswith(SUFFIX) == bool(suffix)
        ]
        return web.json_response(listed[0] if name else {"object": "list", "data": listed})

    async def complete(self, request: web.Request) -> web.StreamResponse:
        """Answer a chat completion, whole or as a stream."""
        key_name = self._people.key_name(request)
        asked = await asyncio.to_thread(parse, await request.read())
        author, answer = self._people.author(key_name, request, asked), Answer(asked, int(self._app.clock()))
        if asked.model.endswith(SUFFIX) or is_client_task(asked):
            if not author.operator and (too_fast := self._rate_limiter.take(hash(author.platform_id))):
                raise ApiError(429, f"That is too many requests. Try again in {too_fast.seconds} seconds.")
            answering = answer_alone(self._app, author, self._agent(asked.model), answer)
        else:
            answering = self._client(author).answer(self._agent(asked.model), answer)
        async with aclosing(answering) as pieces:
            if asked.stream:
                return await _stream(request, answer, pieces)
            return web.json_response(answer.whole("".join([piece async for piece in pieces])))

    async def health(self, request: web.Request) -> web.Response:
        """Answer 200 if people can be answered, or else 503 with the faults."""
        found = await faults(self._app)
        return web.json_response(
            {"status": "failing" if found else "ok", "faults": found}, status=503 if found else 200
        )

    async def metrics(self, request: web.Request) -> web.Response:
        """Answer with Prometheus metrics. It takes a key unless the API listens on loopback alone."""
        if not self._is_local:
            self._people.key_name(request)
        return web.Response(body=await metrics(self._app), headers={"Content-Type": CONTENT_TYPE_LATEST})


async def _stream(request: web.Request, answer: Answer, pieces: AsyncGenerator[str]) -> web.StreamResponse:
    """It begins with the first words, so that an early failure has a status. A slow model gets it begun by a ping."""
    response, text = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}), ""

    async def send(*events: dict[str, Any], raw: str = "") -> None:
        if not response.prepared:
            await response.prepare(request)
            events = answer.chunk(role="assistant", content=""), *events
        await response.write(("".join(f"data: {json.dumps(one)}\n\n" for one in events) + raw).encode())

    async def ping() -> None:
        with suppress(ConnectionError):
            while True:
                await asyncio.sleep(_PING_SECONDS)
                await send(raw=": waiting\n\n")

    with suppress(ConnectionError):
        try:
            async with running(ping()):
                async for piece in pieces:
                    text += piece
                    await send(answer.chunk(content=piece))
            await send(*answer.ending(text), raw="data: [DONE]\n\n")
        except Exception as error:
            if not response.prepared or isinstance(error, ConnectionError):
                raise
            await send(_failure(error).body)
    return response


async def serve_api(app: App, settings: ApiSettings, prepare: Callable[[], Awaitable[None]]) -> None:
    """Serve the API until cancelled. `prepare` is awaited once the port is open."""
    routes = _Routes(app, settings, gateway := ApiGateway())
    app.gateways[API] = gateway
    server = web.Application(middlewares=[_as_openai], client_max_size=_BODY_BYTES)
    server.add_routes([web.get("/v1/models", routes.models), web.get("/v1/models/{name}", routes.models)])
    server.add_routes([web.post("/v1/chat/completions", routes.complete)])
    server.add_routes([web.get("/health", routes.health), web.get("/metrics", routes.metrics)])
    runner = web.AppRunner(server, access_log=None, handler_cancellation=True, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.host, settings.port).start()
        except OSError as error:
            raise CoterieError(f"The API cannot listen ({error.strerror}). Change api.host or api.port.") from None
        await prepare()
        log.info("The API is at http://%s:%d/v1.", settings.host, settings.port)
        await asyncio.Future()
    finally:
        await runner.cleanup()
