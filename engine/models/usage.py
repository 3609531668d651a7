"""The daily token caps of paid models. Every generation passes through `Meter.stream`."""

import logging
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta, tzinfo
from statistics import fmean

from config.schema import LimitSettings
from engine.chat.outbox import Outbox
from engine.chat.threads import Thread
from engine.models.counting import estimate
from engine.models.daily_use import DailyUse
from engine.models.pool import Lease, Pool, Route
from engine.models.request import ModelError, Output, Request, Usage
from engine.storage.database import Database, Reader, Transaction
from engine.work.clock import Clock

log = logging.getLogger(__name__)

_WARNING_SHARE = 0.8


@dataclass(frozen=True)
class Allowance:
    """One daily cap on paid tokens, and how much of it has been used."""

    whose: str
    used: int
    cap: int
    """The most tokens for a day. 0 means no cap."""


def reply_cost(routes: Sequence[Route]) -> str:
    """Describe the mean cost of a model's latest replies, in tokens and at its prices. Return "" if there are none."""
    if not (replies := [usage for route in routes for usage in route.usage]):
        return ""
    settings = routes[0].settings
    read, written = fmean(one.prompt for one in replies), fmean(one.written or 0 for one in replies)
    cost = f"{read:,.0f} prompt tokens and {written:,.0f} written ones (the mean of the last {len(replies)})"
    if settings.input_price is None or settings.output_price is None:
        return cost
    price = (read * settings.input_price + written * settings.output_price) / 1e6
    return f"{cost}, which is {price:.4f} at its prices"


@dataclass(frozen=True)
class Meter:
    """Makes model calls, counting paid tokens against the daily caps."""

    _db: Database
    pool: Pool
    _outbox: Outbox
    limits: LimitSettings
    _clock: Clock
    _zone: tzinfo
    daily_use: DailyUse

    def now(self) -> datetime:
        """Return the installation's local time, by which the caps' days are counted."""
        return datetime.fromtimestamp(self._clock(), self._zone)

    @property
    def today(self) -> str:
        return self.now().date().isoformat()

    @property
    def reset(self) -> str:
        """The time at which the caps next reset, as text for a message."""
        midnight = datetime.combine(self.now().date() + timedelta(days=1), time(), self._zone)
        return f"{midnight:%H:%M %Z} on {midnight.day} {midnight:%B}"

    async def allowances(self, thread: Thread) -> tuple[Allowance, Allowance]:
        """Return today's allowances for the thread's server and for the whole installation."""
        return await self._allowances(self._db, thread, self.today)

    async def _allowances(self, db: Reader, thread: Thread, day: str) -> tuple[Allowance, Allowance]:
        used = {row[0]: row[1] for row in await db.all("SELECT server, tokens FROM usage WHERE day = ?", (day,))}
        return (
            Allowance("This server", used.get(thread.place.realm, 0), self.limits.server_daily_tokens),
            Allowance("This installation", sum(used.values()), self.limits.daily_tokens),
        )

    async def complete(self, lease: Lease, thread: Thread, request: Request) -> Output:
        """Return the model's whole output. The caller has to look at whether it was cut off."""
        output = Output()
        async with aclosing(self.stream(lease, thread, request)) as outputs:
            async for output in outputs:  # noqa: B007 - the last one is the result
                pass
        return output

    async def stream(self, lease: Lease, thread: Thread, request: Request) -> AsyncGenerator[Output]:
        """Yield the output so far. If reasoning left no room for the answer, it is asked for again with more."""
        output, allowed = Output(), -1
        try:
            while (output.cut_off or not output.text) and allowed < (allowed := lease.model.reasoning_tokens(request)):
                attempt = self._metered(lease, thread, replace(request, reasoning_tokens=allowed))
                async with aclosing(attempt) as outputs:
                    async for output in outputs:
                        yield output
        finally:
            for what in output.dropped:
                log.info("Dropped from the output of models.%s: %s.", lease.route.key, what)

    async def _metered(self, lease: Lease, thread: Thread, request: Request) -> AsyncGenerator[Output]:
        settings, day = lease.settings, self.today
        reported: list[Usage] = []
        prompt = await lease.model.count_request(request) if settings.is_paid else 0
        # The most that it can cost is reserved first, so that neither parallel turns nor a crash get past a cap.
        reserved = prompt + settings.reply_tokens + request.reasoning_tokens if settings.is_paid else 0
        if reserved:
            await self._reserve(thread, day, reserved)
        output = Output()
        try:
            async with aclosing(lease.stream(request, reported.append)) as outputs:
                async for output in outputs:
                    yield output
        except ModelError as error:
            if error.refused:
                reported.append(Usage(0, written=0))
            raise
        finally:
            usage = reported[-1] if reported else Usage(prompt)
            written = estimate(output.reasoning + output.text) if usage.written is None else usage.written
            read = usage.prompt if reported else prompt or sum(estimate(one.text) for one in request.messages)
            for kind, count in (("prompt", read), ("cached", usage.cached or 0), ("written", written)):
                self.pool.metrics.tokens.labels(lease.route.key, kind).inc(max(count, 0))
            self.daily_use.count(day, lease.route.key, max(read, 0), written)
            if reserved:
                await self._settle(thread, day, usage.prompt + written - reserved)

    async def charge(self, tokens: int, share: float) -> None:
        """Count paid tokens that belong to no server, as for embedding. A negative number refunds them.

        Raises `ModelError` if the day's total would exceed that `share` of the installation's cap.
        """
        async with self._db.transaction() as tx:
            used = await tx.value("SELECT total(tokens) FROM usage WHERE day = ?", (self.today,))
            if tokens > 0 and 0 < self.limits.daily_tokens * share < used + tokens:
                raise ModelError(f"Its share of the paid tokens for today is used up. They reset at {self.reset}.")
            await self._add(tx, "", self.today, tokens)

    async def count_made(self, kind: str) -> int:
        """Count one more picture or recording for today, and return how many of that kind there have been."""
        sql = "INSERT INTO made VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        async with self._db.transaction() as tx:
            return int(await tx.value(sql, (self.today, kind)))

    async def _reserve(self, thread: Thread, day: str, tokens: int) -> None:
        async with self._db.transaction() as tx:
            for allowance in await self._allowances(tx, thread, day):
                if allowance.cap and allowance.used + tokens > allowance.cap:
                    raise ModelError(
                        f"{allowance.whose} has too little left of its {allowance.cap:,} paid tokens for today. "
                        f"They reset at {self.reset}; the operator can raise the cap."
                    )
            await self._add(tx, thread.place.realm, day, tokens)

    async def _settle(self, thread: Thread, day: str, difference: int) -> None:
        """Correct the reserved tokens by the real cost, and post a warning if a cap is nearly used up."""
        async with self._db.transaction() as tx:
            await self._add(tx, thread.place.realm, day, difference)
            for allowance in await self._allowances(tx, thread, day):
                if allowance.cap and allowance.used >= allowance.cap * _WARNING_SHARE:
                    warning = (
                        f"{allowance.whose} has used {_WARNING_SHARE:.0%} of its {allowance.cap:,} paid tokens for "
                        f"today. They reset at {self.reset}."
                    )
                    await self._outbox.put(tx, thread.id, f"cap:{day}:{thread.place.realm}:{allowance.whose}", warning)

    async def _add(self, tx: Transaction, realm: str, day: str, tokens: int) -> None:
        await tx.run(
            "INSERT INTO usage VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET tokens = tokens + excluded.tokens",
            (day, realm, tokens),
        )
