"""Prefills the predictable part of each agent's next prompt while nobody is waiting."""

import asyncio
import logging
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise

from config.errors import CoterieError
from engine.chat.agents import Agent, ModelChoice
from engine.chat.messages import Message, latest_messages, threads_with_replies
from engine.chat.people import Person
from engine.chat.threads import BEGINNING, Place, Thread, get_thread, open_thread, threads_of
from engine.context.budgets import budgets_for
from engine.context.prompt import cache_key
from engine.forum.reading import reading_prefix
from engine.forum.rounds import turn_lane
from engine.forum.turn_contexts import TurnContexts
from engine.memory.layers.derived import newest_derived_id
from engine.models.pool import Pool, Route
from engine.models.request import LoadPolicy
from engine.work.jobs import Jobs, Postpone
from engine.work.priority_lock import Interrupted, Priority

log = logging.getLogger(__name__)

_LIVE_MESSAGES = 20
"""After this many messages with no agent's among them, people are talking among themselves."""
_MOST_AGENTS = 6
_MOST_THREADS = 8
_IN_USE_SECONDS = 7 * 86_400
_SETTLE_SECONDS = 0.25  # for the last reply to be posted, and so that a flood of messages is not slowed


def likely_speakers(thread: Thread, cast: Sequence[Agent], recent: Sequence[Message]) -> list[Agent]:
    """Return the agents likely to speak next, likeliest first.

    First comes whoever followed the last speaker the previous time, and then those who spoke most recently.
    """
    order = [message.agent_id for message in recent if message.agent_id]
    if not thread.channel.on or (len(recent) >= _LIVE_MESSAGES and not order):
        return []
    followers = [later for earlier, later in pairwise(order) if earlier == order[-1]]
    likelihood = {agent_id: number for number, agent_id in enumerate([*order, *followers[-1:]])}
    unmuted = [agent for agent in cast if agent.id not in thread.channel.muted]
    return sorted(unmuted, key=lambda agent: -likelihood.get(agent.id, -1))[:_MOST_AGENTS]


class Prefiller:
    """Prefills prompts in the background for threads that have changed.

    This work is not stored as jobs, because nothing but time is lost by skipping it.
    """

    def __init__(self, contexts: TurnContexts, pool: Pool, jobs: Jobs, *, on: bool) -> None:
        self._contexts = contexts
        self._db = contexts.db
        self._pool = pool
        self._jobs = jobs
        self._on = on
        self._wanted: list[int] = []
        self._wants_models = False
        self._asked = asyncio.Event()
        self.idle = asyncio.Event()
        self._newest_derived: int | None = None

    def hint(self, thread_id: int) -> None:
        """Ask for a thread to be prefilled, because it has changed or is about to."""
        if self._on:
            self._wanted = [*(other for other in self._wanted if other != thread_id), thread_id][-_MOST_THREADS:]
            self._asked.set()
            self.idle.clear()

    def hint_start(self) -> None:
        """Ask for the agents' local models to be loaded, as far as they fit, since the first message may come soon."""
        if self._on:
            self._wants_models = True
            self._asked.set()
            self.idle.clear()

    async def typing(self, place: Place) -> None:
        """Ask for a prefill where someone is typing, creating the thread if this will be its first message."""
        if known := await threads_of(self._db, place.gateway, place.server, [place.platform_id]):
            self.hint(known[0].id)
        elif self._on:
            async with self._db.transaction() as tx:
                thread = await open_thread(tx, place)
            self.hint(thread.id)

    async def refresh(self) -> None:
        """Ask for a prefill of the threads in use, if reflection has finished changing what their prompts begin with.

        Call it at intervals. The first call only takes note, since the gateways cannot yet say who may read what.
        """
        if not self._on or self._pool.is_busy(Priority.BACKGROUND):
            return
        newest = await newest_derived_id(self._db, self._newest_derived or 0)
        if self._newest_derived not in (None, newest):
            since = self._contexts.clock() - _IN_USE_SECONDS
            for thread_id in reversed(await threads_with_replies(self._db, since, _MOST_THREADS)):
                if (await get_thread(self._db, thread_id)).place.gateway in self._contexts.gateways:
                    self.hint(thread_id)
        self._newest_derived = newest

    async def serve(self) -> None:
        """Prefill the hinted threads, newest hint first, until cancelled."""
        while True:
            if not (self._wanted or self._wants_models):
                self._asked.clear()
                self.idle.set()
                await self._asked.wait()
            await asyncio.sleep(_SETTLE_SECONDS)
            thread_id = self._wanted.pop() if self._wanted else None
            try:
                await (self._prefill_thread(thread_id) if thread_id else self._load_models())
            except Interrupted:
                if thread_id and thread_id not in self._wanted:
                    self._wanted.insert(0, thread_id)
            except Exception:
                log.exception("Reading ahead failed.")

    async def _load_models(self) -> None:
        self._wants_models = False
        for key in dict.fromkeys(agent.model for agent in self._contexts.roster.everyone):
            if (route := self._pool.plan(ModelChoice(key))[0]).settings.is_local:
                await self._prepare_model(route)

    async def _prefill_thread(self, thread_id: int) -> None:
        """Prefill the prompts of a thread's likely speakers, as far as each model's cache has room."""
        thread = await get_thread(self._db, thread_id)
        recent = await latest_messages(self._db, thread_id, _LIVE_MESSAGES, BEGINNING)
        person = next((Person(m.person_id, m.speaker) for m in reversed(recent) if m.person_id), Person(0, "User"))
        shares: dict[Route, list[float]] = {}
        for agent in likely_speakers(thread, self._contexts.roster.cast(thread), recent):
            if await self._jobs.queued(turn_lane(thread_id)):
                return  # those turns will change it all, and hint again
            route = self._pool.plan(agent.choice, cache_key(thread, agent))[0]
            taken = shares.setdefault(route, [])
            # One more than the cache holds would push out the likeliest, and each hint would prefill them all.
            if route.settings.is_paid or self._pool.is_cooling_down(route) or sum(taken) + max(taken, default=0) > 1:
                continue
            try:
                if route.settings.is_local:
                    taken.append(await self._prefill_agent(route, thread, agent, person))
                elif len(shares) == 1:  # a server has a budget of its own, which a second guess might overrun
                    await self._pool.preload(agent.choice, cache_key(thread, agent))
            except (CoterieError, Postpone) as error:  # a real turn will say so
                log.debug("Nothing is read ahead for %s: %s", agent.name, error)
        for route in [route for route, taken in shares.items() if taken]:
            await self._prepare_model(route)

    async def _prepare_model(self, route: Route) -> None:
        """Load a model if it fits, and prefill the examples with which it answers from memory, if it does."""
        try:
            async with self._pool.lease(route, ModelChoice(route.key), Priority.PREFILL, LoadPolicy.SPARE) as lease:
                if budgets_for(lease.settings, self._contexts.memory, None).reads_first:
                    now = datetime.fromtimestamp(self._contexts.clock(), self._contexts.zone)
                    await lease.prefill(reading_prefix(now))
        except CoterieError as error:
            log.debug("models.%s is not prepared ahead: %s", route.key, error)

    async def _prefill_agent(self, route: Route, thread: Thread, agent: Agent, person: Person) -> float:
        """Prefill one agent's prompt, and return the share of the model's cache that it takes."""
        choice = await self._contexts.choice(thread, agent)
        async with self._pool.lease(route, choice, Priority.PREFILL, LoadPolicy.SPARE) as lease:
            context = await self._contexts.make(lease, await get_thread(self._db, thread.id), agent, person)
            return await lease.prefill((await self._contexts.prompt(context)).request)
