"""Store reminders, each with the time at which it is next due."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.people import Person
from engine.chat.profiles import linked_ids, zone_of
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import AMONG_IDS, Sources, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Database, Reader, Transaction
from engine.tools.builtin.reminders.schedule import Schedule, spoken, wall
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Jobs

RING = "ring"
MOST_A_PERSON = 500
TEXT_CHARACTERS = 500
SPENT = "spent"
"""The rule of a reminder that has rung for the last time. It is kept for a day, as its post may still be queued."""
_PENDING = f"author_id {AMONG_IDS} AND rule != '{SPENT}'"


class Origin(NamedTuple):
    """The import of a calendar file that made a reminder."""

    id: str
    calendar: str
    """The name that the calendar gives itself, if any."""
    file: str


@dataclass(frozen=True)
class Reminder:
    """A stored reminder. Its id is that of its memory."""

    id: int
    thread_id: int
    person_id: int
    text: str
    agent_id: int | None
    uid: str
    due: float
    schedule: Schedule
    origin: Origin | None = None

    def when(self, now: datetime) -> str:
        """Describe the event's next time, and how it repeats."""
        return spoken(datetime.fromtimestamp(self.due + self.schedule.lead, now.tzinfo), now) + self.schedule.repeats


async def _where(db: Reader, condition: str, values: Mapping[str, object]) -> list[Reminder]:
    rows = await db.all(
        f"""SELECT id, thread_id, author_id, text, agent_id, uid, due, start, zone, rule, skipped, lead, origin
            FROM reminders CROSS JOIN memories ON id = memory_id WHERE {condition} ORDER BY due, id""",
        values,
    )
    found = []
    for *own, start, zone, rule, skipped, lead, origin in rows:
        schedule = Schedule(datetime.fromisoformat(start), zone, rule, tuple(json.loads(skipped)), lead)
        found.append(Reminder(*own, schedule=schedule, origin=origin and Origin(*json.loads(origin))))  # type: ignore[misc]
    return found


async def reminders_of(db: Reader, person_id: int, scope: Scope) -> list[Reminder]:
    """Return a person's reminders that are in scope, the soonest first."""
    return await _where(
        db, f"{_PENDING} AND {IN_SCOPE}", {**scope.parameters, **with_ids(await linked_ids(db, person_id))}
    )


async def reminders_of_unscoped(db: Reader, person_id: int) -> list[Reminder]:
    """Return all of a person's reminders, the soonest first. Show them to that person alone."""
    return await _where(db, _PENDING, with_ids(await linked_ids(db, person_id)))


@dataclass(frozen=True)
class Reminders:
    """Sets, moves and cancels reminders, and keeps each thread's job due with its next one."""

    db: Database
    jobs: Jobs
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
        origin: Origin | None = None,
        ties: Sources = (),
    ) -> Reminder:
        """Store and return a reminder. If the same one exists, as when two agents are asked, return that instead."""
        if len(text := " ".join(text.split())) > TEXT_CHARACTERS:
            raise CoterieError(f"A reminder can have {TEXT_CHARACTERS} characters.")
        mine = f"author_id = :person AND rule != '{SPENT}'"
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
            "INSERT INTO reminders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (own_id, agent_id, schedule.start.isoformat(), schedule.zone, schedule.rule, json.dumps(schedule.skipped),
             schedule.lead, uid, due, origin and json.dumps(origin)),
        )  # fmt: skip
        await self.arm(tx, thread_id)
        return Reminder(own_id, thread_id, person.id, text, agent_id, uid, due, schedule, origin)

    async def set_origin(self, tx: Transaction, ids: Collection[int], origin: Origin) -> None:
        """Record which calendar import these reminders belong to."""
        values = {"origin": json.dumps(origin), **with_ids(ids)}
        await tx.run(f"UPDATE reminders SET origin = :origin WHERE memory_id {AMONG_IDS}", values)

    async def cancel(self, tx: Transaction, ids: Collection[int]) -> None:
        """Delete these reminders."""
        await self.forgetting.forget(tx, ids, with_leaked_replies=False, remake=False)

    async def arm(self, tx: Transaction, thread_id: int) -> None:
        """Schedule the thread's single reminder job for the time of its next reminder."""
        sql = "SELECT min(due) FROM reminders CROSS JOIN memories ON id = memory_id WHERE thread_id = ?"
        key, due = f"{RING}:{thread_id}", await tx.value(sql, (thread_id,))
        await self.jobs.remove(tx, key)
        if due is not None:
            await self.jobs.add(tx, RING, key, lane=key, ids={"thread": thread_id}, due=due)

    async def move(self, tx: Transaction, person_id: int) -> None:
        """Move reminders to a person's new time zone, so that "at 9" is at 9 there. One that is past rings now."""
        zone = await zone_of(tx, person_id, self.zone)
        for one in await reminders_of_unscoped(tx, person_id):
            if not one.schedule.zone and one.due > self.clock():
                due = one.schedule.rings_after(zone, self.clock()) or self.clock()
                await tx.run("UPDATE reminders SET due = ? WHERE memory_id = ?", (due, one.id))
                await self.arm(tx, one.thread_id)

    async def due_in(self, thread_id: int, now: float) -> list[Reminder]:
        """Return the thread's reminders that are due by `now`, the earliest first."""
        return await _where(self.db, "thread_id = :thread AND due <= :now", {"thread": thread_id, "now": now})

    async def advance(self, tx: Transaction, one: Reminder, due: float | None) -> bool:
        """Move a reminder to its next time, or mark it as spent if `due` is None.

        Return False if it has been moved or cancelled meanwhile.
        """
        schedule = one.schedule if due else replace(one.schedule, rule=SPENT)
        is_typed = not (one.uid or one.origin)
        if due and is_typed and "FREQ=MINUTELY" in schedule.rule:  # or each time would count from the first again
            schedule = replace(schedule, start=wall(datetime.fromtimestamp(due, UTC)))
        return bool(
            await tx.one(
                "UPDATE reminders SET due = ?, rule = ?, start = ? WHERE memory_id = ? AND due = ? RETURNING 1",
                (due or self.clock() + DAY_SECONDS, schedule.rule, schedule.start.isoformat(), one.id, one.due),
            )
        )
