"""The pool of configured models, which decides which one serves a request, when, and what to try if it fails."""

import asyncio
import hashlib
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from config.models import LoraSettings, ModelSettings, Sampling
from config.schema import Settings
from config.secrets import secret_values
from engine.chat.agents import ModelChoice
from engine.models.budget import Budget
from engine.models.limits import ReadingSpeed, reply_tokens
from engine.models.request import LoadPolicy, Model, ModelError, OnUsage, Output, Request, Usage
from engine.models.submodels import SubModels
from engine.work.clock import Clock
from engine.work.metrics import Metrics
from engine.work.priority_lock import Interrupted, Priority, PriorityLock
from engine.work.progress import Report, ignore_progress

log = logging.getLogger(__name__)

_SERVER_SLOTS = 4
_COOLDOWN_SECONDS = 60
_LULL_SECONDS = 60
_REPLIES_COUNTED = 100

T = TypeVar("T")
MakeModel = Callable[[str, ModelSettings, Path, Budget], Model]


def make_model(key: str, settings: ModelSettings, home: Path, budget: Budget) -> Model:
    """Return a local or a remote model, as the settings say. Nothing is loaded yet."""
    # Imported here: the openai package alone takes most of a second, and `recall` needs neither.
    if settings.is_local:
        from engine.models.local.backend import LocalModel

        return LocalModel(key, settings, home, budget)
    from engine.models.remote.backend import RemoteModel

    return RemoteModel(key, settings, home)


@dataclass(eq=False)
class Route:
    """One way to reach a model: on this machine, or on one of its servers."""

    key: str
    settings: ModelSettings
    gate: PriorityLock
    make: Callable[[str, ModelSettings], Model]
    failure: tuple[float, str] | None = None
    """The time and message of its last outage. It is cleared when the route works again."""
    down_since: float | None = None
    """The time of its first outage since it last worked."""
    usage: deque[Usage] = field(default_factory=lambda: deque(maxlen=_REPLIES_COUNTED))
    """The token usage of its latest replies."""
    last_prefill: tuple[str | None, int] = (None, 0)
    """The cache key of a prompt that was prefilled while someone waited, and its cached tokens before that."""

    reading_speed: ReadingSpeed = field(default_factory=ReadingSpeed)

    @cached_property
    def model(self) -> Model:
        return self.make(self.key, self.settings)


@dataclass(frozen=True)
class Lease:
    """A loaded model, and the right to use it now."""

    route: Route
    settings: ModelSettings
    """The model's settings, with the context window that it really has."""
    priority: Priority
    lora: LoraSettings | None
    sampling: Sampling
    usage: list[Usage] = field(default_factory=list)
    """The token usage of the replies that were written with it."""

    @property
    def model(self) -> Model:
        return self.route.model

    def _with_settings(self, request: Request) -> Request:
        """Return the request with this lease's priority, LoRA, sampling and limit on length."""
        cap = min(request.max_tokens or self.settings.reply_tokens, self.settings.reply_tokens)
        return replace(request, priority=self.priority, lora=self.lora, sampling=self.sampling, max_tokens=cap)

    async def prefill(self, request: Request) -> float:
        """Prefill the request's prompt, and return the share of the cache that it takes."""
        start, reported = time.monotonic(), list[Usage]()

        def note(usage: Usage) -> None:
            reported.append(usage)
            if self.priority == Priority.REPLY:
                self.route.last_prefill = request.cache_key, usage.cached or 0

        share = await self.model.prefill(self._with_settings(request), note)
        for usage in reported:
            self.route.reading_speed.measure(request, usage, time.monotonic() - start)
        return share

    async def stream(self, request: Request, on_usage: OnUsage) -> AsyncGenerator[Output]:
        """Yield the model's output so far. Only `Meter` calls this, so that all generation is counted."""
        start, first_output = time.monotonic(), 0.0

        def note(usage: Usage) -> None:
            self.route.reading_speed.measure(request, usage, (first_output or time.monotonic()) - start)
            if request.cache_key:
                (key, cached), self.route.last_prefill = self.route.last_prefill, (None, 0)
                self.route.usage.append(replace(usage, cached=cached) if key == request.cache_key else usage)
                self.usage.append(self.route.usage[-1])
            on_usage(usage)

        async with aclosing(self.model.stream(self._with_settings(request), note)) as outputs:
            async for output in outputs:
                first_output = first_output or time.monotonic()
                yield output


class Pool:
    """Hands out leases on the configured models by priority, and falls back to other routes when one fails."""

    def __init__(self, settings: Settings, home: Path, clock: Clock, make: MakeModel = make_model) -> None:
        self.settings = settings.models
        self.loras = settings.loras
        self.metrics = Metrics()
        self.budget = Budget(settings.pool, clock)
        self._clock = clock
        # One lock for all local models: two at once on the same cores are slower than one after the other.
        self._here = PriorityLock()
        self._servers: dict[str, PriorityLock] = {}
        self.sub_models = SubModels(settings.pool, home, self.budget, self._here)
        self._make = lambda key, model: make(key, model, home, self.budget)
        self.routes: dict[str, list[Route]] = {}
        self._routed: dict[str, object] = {}
        self._retired: list[Route] = []
        self.reconfigure()

    def reconfigure(self) -> None:
        """Make routes for the models whose settings or keys are new. Work on an old route goes on to its end.

        An old route's model is unloaded like any other that is idle.
        """
        wanted: dict[str, object] = {key: (model, secret_values(model)) for key, model in self.settings.items()}
        for key in [key for key in self.routes if self._routed[key] != wanted.get(key)]:
            self._retired += self.routes.pop(key)
        in_use = {route.gate for routes in self.routes.values() for route in routes}
        kept = {host: gate for host, gate in self._servers.items() if gate in in_use}
        self._routed, self._servers = wanted, _server_gates(self.settings.values()) | kept
        self.routes = {key: self.routes.get(key) or self._routes(key, model) for key, model in self.settings.items()}

    def _routes(self, key: str, model: ModelSettings) -> list[Route]:
        copies = {url: model.model_copy(update={"base_url": [url], "paid": model.is_paid}) for url in model.base_url}
        remote = [Route(key, copy, self._servers[_host(url)], self._make) for url, copy in copies.items()]
        return remote or [Route(key, model, self._here, self._make)]

    def ahead(self, key: str) -> int:
        """Return how many replies a new one would wait for on this model's least busy route."""
        return min(route.gate.ahead for route in self.routes[key])

    def is_busy(self, *priorities: Priority) -> bool:
        """Return True if an unpaid model has work of these priorities running or waiting."""
        gates = {route.gate for routes in self.routes.values() for route in routes if not route.settings.is_paid}
        return any(gate.count(priority) for gate in gates for priority in priorities)

    async def wait_for_replies(self) -> None:
        """Wait until no unpaid model is writing a reply, but for no longer than a minute."""
        for _ in range(_LULL_SECONDS * 10):
            if not self.is_busy(Priority.REPLY):
                return
            await asyncio.sleep(0.1)

    async def prepare(self, key: str, report: Report, lora: str | None = None) -> None:
        """Download, convert and check a model, and a LoRA if one is named, without loading them."""
        await self._ranked(key, "")[0].model.prepare(report, self.loras[lora] if lora else None)

    def is_cooling_down(self, route: Route) -> bool:
        """Return True if the route has had an outage in the last minute, and so is tried last."""
        return route.failure is not None and self._clock() < route.failure[0] + _COOLDOWN_SECONDS

    def outage_seconds(self, choice: ModelChoice) -> float:
        """Return how long the route of this choice that worked last has been down."""
        return self._clock() - max((route.down_since or 0 for route in self.plan(choice)), default=0)

    def _ranked(self, key: str, affinity: str) -> list[Route]:
        """Return a model's routes, best first.

        A conversation stays on one server, which has its prefix cached, unless that is down or busier than another.
        """
        return sorted(
            self.routes[key],
            key=lambda route: (
                self.is_cooling_down(route),
                route.gate.ahead,
                hashlib.sha256(f"{route.settings.base_url}{affinity}".encode()).digest(),
            ),
        )

    def plan(self, choice: ModelChoice, affinity: str = "") -> list[Route]:
        """Return the routes to try, in order. One that has just failed is last, so nobody waits for its timeout."""
        keys = dict.fromkeys(key for key in (choice.model, choice.fallback) if key)
        return sorted((route for key in keys for route in self._ranked(key, affinity)), key=self.is_cooling_down)

    @asynccontextmanager
    async def lease(
        self, route: Route, choice: ModelChoice, priority: Priority, claim: LoadPolicy = LoadPolicy.WAIT
    ) -> AsyncIterator[Lease]:
        """Wait for the route's turn, load its model, and yield a lease. Raises `Interrupted` for more urgent work.

        Take the lease before building a prompt, so that the prompt does not go stale during the wait.
        """
        lora = (choice.trained or self.loras.get(choice.lora or "")) if route.key == choice.model else None
        try:
            await route.model.prepare(ignore_progress, lora)  # before the lock: a download must hold up nobody else
            async with route.gate.enter(priority), route.model.loaded(claim) as window:
                limits = {"context_tokens": window, "reply_tokens": reply_tokens(route.settings, window)}
                yield Lease(route, route.settings.model_copy(update=limits), priority, lora, choice.sampling)
        except ModelError as error:
            if error.outage:
                # An earlier outage may have ended while nothing was asked.
                if not route.failure or self._clock() - route.failure[0] > route.settings.outage_seconds:
                    route.down_since = self._clock()
                route.failure = self._clock(), str(error)
            raise

    async def use(
        self, choice: ModelChoice, priority: Priority, work: Callable[[Lease], Awaitable[T]], affinity: str = ""
    ) -> T:
        """Run `work` on the first route that serves it. After an interruption it runs again, when its turn comes."""
        errors: dict[str, ModelError] = {}
        routes = self.plan(choice, affinity)
        while routes:
            route = routes[0]
            try:
                async with self.lease(route, choice, priority) as lease:
                    result = await work(lease)
            except Interrupted:
                continue
            except ModelError as error:
                errors.setdefault(route.key, error)
                # An error that the request itself caused would happen on the same model's other servers too.
                routes = [other for other in routes[1:] if error.outage or other.key != route.key]
                if routes:
                    log.warning("Trying models.%s, since models.%s failed: %s", routes[0].key, route.key, error)
            else:
                route.failure = route.down_since = None
                return result
        if len(errors) > 1:
            message = f"{errors[choice.model]} The fallback failed too. {errors[choice.fallback or '']}"
            raise ModelError(message, is_transient=any(error.is_transient for error in errors.values()))
        raise errors[choice.model]

    async def preload(self, choice: ModelChoice, affinity: str = "") -> None:
        """Load a model ahead of a turn. Errors are ignored, since the turn will report them."""
        with suppress(ModelError):
            async with self.plan(choice, affinity)[0].model.loaded(LoadPolicy.EVICT):
                pass

    @property
    def _created_models(self) -> list[Model]:
        routes = [*self._retired, *(route for routes in self.routes.values() for route in routes)]
        return [route.model for route in routes if "model" in vars(route)]

    async def forget(self, texts: Sequence[str] | None, memory_ids: Collection[int] = ()) -> None:
        """Remove these memories' texts from every model's cached prompts in memory, or with None, clear those."""
        for model in self._created_models:
            with suppress(ModelError):  # it has crashed, and its cache with it
                await model.forget(texts, memory_ids)

    async def aclose(self) -> None:
        """Close all models and sub-models."""
        for model in self._created_models:
            await model.aclose()
        await self.sub_models.aclose()


def _host(url: str) -> str:
    return urlsplit(url).netloc.lower().replace("localhost", "127.0.0.1")


def _server_gates(models: Collection[ModelSettings]) -> dict[str, PriorityLock]:
    users: dict[str, list[ModelSettings]] = {}
    for model in models:
        for url in model.base_url:
            users.setdefault(_host(url), []).append(model)
    return {
        host: PriorityLock(
            min((model.concurrency for model in models if model.concurrency), default=_SERVER_SLOTS),
            one_machine=not any(model.is_paid for model in models),
        )
        for host, models in users.items()
    }
