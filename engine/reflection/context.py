"""Provides what every reflection job needs: the database, the queue, and a model within a budget."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple

from config.models import ModelSettings, Sampling
from config.schema import ReflectionSettings
from engine.chat.agents import ModelChoice, Roster
from engine.chat.threads import Thread, get_thread
from engine.context.prompt import wording
from engine.context.subcontext import Data, Examples, Parts, SubContext
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import Memory, all_exist
from engine.models.counting import estimate
from engine.models.request import ModelError
from engine.models.usage import Meter
from engine.reflection.classifiers import Classifiers
from engine.reflection.store import spend_tokens
from engine.storage.database import Database, Reader, Transaction
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs, Postpone
from engine.work.priority_lock import Priority
from engine.work.progress import Report, ignore_progress

LANES = "reflect:"
"""The prefix of every reflection lane's name."""
_PAID_SHARE = 0.5
"""The rest of a paid cap is kept for replies."""
_EXACT = Sampling(temperature=0)
_COPYING = Sampling(temperature=0, repeat_penalty=1)
"""A fact repeats the words of its quote, which a penalty would push it away from."""
_MOST_READ_TOKENS = 1100
_LEAST_READ_TOKENS = 150
_ROLE_AND_ANSWER_TOKENS = 1100


class Instructions(NamedTuple):
    """A system prompt, and the examples that follow it."""

    role: Parts
    examples: Examples = ()

    @property
    def tokens(self) -> int:
        """Their estimated length."""
        return estimate("".join([*(part.text for part in self.role), *map("".join, self.examples)]))


class LaneBlocked(Exception):
    """The job's whole lane must wait, through no fault of the job. The text is suitable for posting in a chat."""

    def __init__(self, reason: str, *, until_asked: bool = False) -> None:
        super().__init__(reason)
        self.until_asked = until_asked


@dataclass(frozen=True)
class ReflectionContext:
    """Gives a reflection job the record, the queue, and a model to ask within the day's budget."""

    db: Database
    jobs: Jobs
    roster: Roster
    meter: Meter
    forgetting: Forgetting
    classifiers: Classifiers
    settings: ReflectionSettings
    clock: Clock
    zone: tzinfo

    async def queue(self, tx: Transaction, kind: str, thread_id: int, **ids: int) -> None:
        """Queue a reflection job of this kind for a thread, in the thread's lane."""
        key = f"{kind}:{thread_id}:{':'.join(map(str, ids.values()))}"
        await self.jobs.add(tx, kind, key, lane=await self.lane(tx, thread_id), ids={"thread": thread_id, **ids})

    async def lane(self, db: Reader, thread_id: int) -> str:
        """Return the lane for a thread's reflection jobs.

        There is one for each model and paid cap, so that a lane takes only one place in its model's queue, and only
        that model or cap can hold it up.
        """
        thread = await get_thread(db, thread_id)
        key = self.model_for(thread)
        return LANES + key + f":{thread.place.realm}" * self.meter.pool.settings[key].is_paid

    async def thread_of(self, job: Job) -> Thread:
        """Return the thread that a job is about."""
        return await get_thread(self.db, job.ids["thread"])

    def model_for(self, thread: Thread) -> str:
        """Return the key of the model that reflects on a thread.

        By default it is one that sees the thread anyway, so that no text is sent anywhere new.
        """
        keys = [agent.model for agent in self.roster.cast(thread)] or [self.roster.default_model]
        return self.settings.model or min(keys, key=lambda key: self.meter.pool.settings[key].is_paid)

    def model_settings(self, thread: Thread) -> ModelSettings:
        """Return the settings of the model that reflects on a thread."""
        return self.meter.pool.settings[self.model_for(thread)]

    async def may_show(self, thread: Thread, memory: Memory) -> bool:
        """Return True if the thread's model may be sent a memory, because it reflects on that memory's thread too."""
        return self.model_for(thread) == self.model_for(await get_thread(self.db, memory.thread_id))

    def chunk_tokens(self, thread: Thread) -> int:
        """Return how many estimated tokens of input to put in one prompt. Given more, a small model misses things."""
        window = self.model_settings(thread).context_tokens
        return max(min(window - _ROLE_AND_ANSWER_TOKENS, _MOST_READ_TOKENS), _LEAST_READ_TOKENS)

    async def prepare(self, thread: Thread, report: Report = ignore_progress) -> None:
        """Make the thread's model ready, downloading it if necessary. Raise `LaneBlocked` if that fails."""
        try:
            await self.meter.pool.prepare(self.model_for(thread), report)
        except ModelError as error:
            raise LaneBlocked(str(error)) from None

    async def ask(
        self, thread: Thread, role: str | Instructions, task: Parts, shape: type[Data], max_tokens: int
    ) -> Data:
        """Ask the thread's model for an answer in `shape`, and count the tokens against the day's budget.

        `role` may be the name of a system prompt. Raise `LaneBlocked` if the budget is used up or the model is
        unavailable, and `ModelError` if this input may be the cause.
        """
        key, pool = self.model_for(thread), self.meter.pool
        paid = pool.settings[key].is_paid
        await self.prepare(thread)
        told = Instructions(wording(role)) if isinstance(role, str) else role
        # An unpaid model's system prompt stays in its cache, and would count many times over.
        tokens = told.tokens * paid + estimate("".join(part.text for part in task)) + max_tokens
        await self._check_budget(thread, tokens, paid)
        await self._spend(tokens)
        # Some hosted models refuse any temperature but their own.
        choice = ModelChoice(key, sampling=Sampling() if paid else _COPYING if pool.settings[key].is_local else _EXACT)
        sub_context = SubContext(self.meter, choice, thread, told.role, Priority.BACKGROUND, examples=told.examples)
        try:
            answer = await sub_context.data(task, shape, shown=True, max_tokens=max_tokens)
        except ModelError as error:
            if error.refused:
                await self._spend(-tokens)
            if error.refused and error.outage and error.status != 500:  # a 500 can be one prompt's doing
                raise LaneBlocked(str(error), until_asked=error.status in (401, 403)) from None
            raise
        await self._spend(estimate(answer.model_dump_json()) - max_tokens)
        return answer

    async def tokens_today(self) -> int:
        """Return the number of tokens that reflection has used today."""
        return int(await self.db.value("SELECT tokens * (day = ?) FROM reflection", (self.meter.today,)))

    async def _check_budget(self, thread: Thread, tokens: int, paid: bool) -> None:
        meter = self.meter
        if 0 < self.settings.daily_tokens < await self.tokens_today() + tokens:
            raise LaneBlocked(f"reflection.daily_tokens is used up until {meter.reset}.")
        allowances = await meter.allowances(thread) if paid else ()
        if any(0 < allowance.cap * _PAID_SHARE < allowance.used + tokens for allowance in allowances):
            raise LaneBlocked(f"The rest of today's paid tokens is kept for replies, until {meter.reset}.")

    async def _spend(self, tokens: int) -> None:
        async with self.db.transaction() as tx:
            await spend_tokens(tx, self.meter.today, tokens)


async def require_not_forgotten(tx: Transaction, read: Collection[Memory]) -> None:
    """Restart the job if any of these memories was forgotten while the model was working on them."""
    if not await all_exist(tx, {memory.id for memory in read}):
        raise Postpone(0)
