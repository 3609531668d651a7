"""Reminders in the record, and the job that rings them. No model is called, so one comes even while that is down."""

import asyncio
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from config.errors import CoterieError
from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.chat.people import Person
from engine.chat.profiles import linked_ids, profiles, zone_of
from engine.chat.threads import get_thread
from engine.context.dates import duration
from engine.memory.forgetting import Forgetting
from engine.memory.memories import AMONG_IDS, Sources, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Database, Reader, Transaction
from engine.tools.reminders.schedule import Schedule, spoken, wall
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Job, Jobs

RING = "ring"
MOST_A_PERSON = 500
TEXT_CHARACTERS = 500
_LATE_SECONDS = 120
_SPENT = "spent"
"""The rule of one that has rung for the last time. It is kept for a day, while its post may still be waiting."""


@dataclass(frozen=True)
class Reminder:
    id: int
    thread_id: int
    person_id: int
    text: str
    agent_id: int | None
    uid: str
    due: float
    schedule: Schedule

    def when(self, now: datetime) -> str:
        return spoken(datetime.fromtimestamp(self.due + self.schedule.lead, now.tzinfo), now) + self.schedule.repeats


async def _where(db: Reader, condition: str, values: Mapping[str, object]) -> list[Reminder]:
    rows = await db.all(
        f"""SELECT id, thread_id, author_id, text, agent_id, uid, due, start, zone, rule, skipped, lead
            FROM reminders CROSS JOIN memories ON id = memory_id WHERE {condition} ORDER BY due, id""",
        values,
    )
    found = []
    for *own, start, zone, rule, skipped, lead in rows:
        schedule = Schedule(datetime.fromisoformat(start), zone, rule, tuple(json.loads(skipped)), lead)
        found.append(Reminder(*own, schedule=schedule))  # type: ignore[misc]
    return found


async def reminders_of(db: Reader, person_id: int, scope: Scope | None) -> list[Reminder]:
    """The soonest first. Without a scope only for that person alone."""
    condition = f"author_id {AMONG_IDS} AND rule != '{_SPENT}' {f'AND {IN_SCOPE}' if scope else ''}"
    return await _where(
        db, condition, {**(scope.parameters if scope else {}), **with_ids(await linked_ids(db, person_id))}
    )


@dataclass(frozen=True)
class Reminders:
    db: Database
    jobs: Jobs
    roster: Roster
    outbox: Outbox
    forgetting: Forgetting
    clock: Clock
    zone: tzinfo

    async def add(
        self,
        tx: Transaction,
        thread_id: int,
        person: Person,
        text: str,
        schedule: Schedule,
        due: float,
        *,
        agent_id: int | None = None,
        uid: str = "",
        ties: Sources = (),
    ) -> Reminder:
        """The same one twice, as when two agents are asked, is set once."""
        if len(text := " ".join(text.split())) > TEXT_CHARACTERS:
            raise CoterieError(f"A reminder can have {TEXT_CHARACTERS} characters.")
        mine = f"author_id = :person AND rule != '{_SPENT}'"
        values = {"person": person.id, "thread": thread_id, "text": text, "due": due, "rule": schedule.rule}
        same = "thread_id = :thread AND lower(text) = lower(:text) AND abs(due - :due) < 1 AND rule = :rule"
        if known := await _where(tx, f"{mine} AND {same}", values):
            return known[0]
        sql = f"SELECT count(*) FROM reminders CROSS JOIN memories ON id = memory_id WHERE {mine}"
        if await tx.value(sql, values) >= MOST_A_PERSON:
            raise CoterieError(f"One person can have {MOST_A_PERSON} reminders.")
        own_id = await add_memory(
            tx, self.jobs, "self", thread_id, person.name, text, self.clock(), author_id=person.id, kind="reminder",
            sources=ties,
        )  # fmt: skip
        await tx.run(
            "INSERT INTO reminders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (own_id, agent_id, schedule.start.isoformat(), schedule.zone, schedule.rule, json.dumps(schedule.skipped),
             schedule.lead, uid, due),
        )  # fmt: skip
        await self._arm(tx, thread_id)
        return Reminder(own_id, thread_id, person.id, text, agent_id, uid, due, schedule)

    async def cancel(self, tx: Transaction, ids: Collection[int]) -> None:
        await self.forgetting.forget(tx, ids, echoes=False, remake=False)

    async def _arm(self, tx: Transaction, thread_id: int) -> None:
        """A thread has one job, due with its next reminder."""
        sql = "SELECT min(due) FROM reminders CROSS JOIN memories ON id = memory_id WHERE thread_id = ?"
        key, due = f"{RING}:{thread_id}", await tx.value(sql, (thread_id,))
        await tx.run("DELETE FROM jobs WHERE key = ?", (key,))
        if due is not None:
            await self.jobs.add(tx, RING, key, lane=key, ids={"thread": thread_id}, due=due)

    async def move(self, tx: Transaction, person_id: int) -> None:
        """After a change of time zone, "at 9" is at 9 in the new one. One that is over by that rings now."""
        zone = await zone_of(tx, person_id, self.zone)
        for one in await reminders_of(tx, person_id, None):
            if not one.schedule.zone and one.due > self.clock():
                due = one.schedule.rings_after(zone, self.clock()) or self.clock()
                await tx.run("UPDATE reminders SET due = ? WHERE memory_id = ?", (due, one.id))
                await self._arm(tx, one.thread_id)

    async def ring(self, job: Job) -> None:
        now, thread = self.clock(), await get_thread(self.db, job.ids["thread"])
        for one in await _where(self.db, "thread_id = :thread AND due <= :now", {"thread": thread.id, "now": now}):
            zone, is_spent = await zone_of(self.db, one.person_id, self.zone), one.schedule.rule == _SPENT
            # However many times have been missed, the next is after now.
            due = None if is_spent else await asyncio.to_thread(one.schedule.rings_after, zone, now)
            async with self.db.transaction() as tx:
                if is_spent:
                    await self.cancel(tx, [one.id])
                elif await self._advance(tx, one, due) and thread.channel.on:
                    await self._post(tx, one, datetime.fromtimestamp(now, zone))
        async with self.db.transaction() as tx:
            await self._arm(tx, thread.id)

    async def _advance(self, tx: Transaction, one: Reminder, due: float | None) -> bool:
        schedule = one.schedule if due else replace(one.schedule, rule=_SPENT)
        if due and not one.uid and "FREQ=MINUTELY" in schedule.rule:  # or each time would count from the first again
            schedule = replace(schedule, start=wall(datetime.fromtimestamp(due, UTC)))
        return bool(
            await tx.one(
                "UPDATE reminders SET due = ?, rule = ?, start = ? WHERE memory_id = ? AND due = ? RETURNING 1",
                (due or self.clock() + DAY_SECONDS, schedule.rule, schedule.start.isoformat(), one.id, one.due),
            )
        )

    async def _post(self, tx: Transaction, one: Reminder, now: datetime) -> None:
        [person, *_] = await profiles(tx, one.person_id)
        late, note = now.timestamp() - one.due, ""
        meant = spoken(datetime.fromtimestamp(one.due + one.schedule.lead, now.tzinfo), now)
        if late > _LATE_SECONDS:
            note = f" (This is {duration(late)} late. It was for {meant}.)"
        elif one.schedule.lead:
            note = f" ({meant})"
        await self.outbox.put(
            tx, one.thread_id, f"reminder:{one.id}:{one.due:.0f}", f"⏰ {person.name}, a reminder: {one.text}{note}",
            agent=self.roster.get(one.agent_id), ping=person.platform_id,
        )  # fmt: skip
