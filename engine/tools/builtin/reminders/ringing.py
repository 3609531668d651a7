"""The job that posts reminders. It calls no model, so reminders arrive even while the model is down."""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.chat.profiles import profiles, zone_of
from engine.chat.threads import get_thread
from engine.context.dates import duration
from engine.memory.layers.announcements import record_announcement
from engine.storage.database import Transaction
from engine.tools.builtin.reminders.schedule import spoken
from engine.tools.builtin.reminders.store import SPENT, Reminder, Reminders
from engine.work.jobs import Job

_LATE_SECONDS = 120


@dataclass(frozen=True)
class Ringing:
    """Posts reminders when they are due."""

    reminders: Reminders
    roster: Roster
    outbox: Outbox

    async def ring(self, job: Job) -> None:
        """Post each reminder that is due in the job's thread, and queue the job again for the next one."""
        reminders, db = self.reminders, self.reminders.db
        now, thread = reminders.clock(), await get_thread(db, job.ids["thread"])
        for one in await reminders.due_in(thread.id, now):
            zone, is_spent = await zone_of(db, one.person_id, reminders.zone), one.schedule.rule == SPENT
            # However many times have been missed, the next is after now.
            due = None if is_spent else await asyncio.to_thread(one.schedule.rings_after, zone, now)
            async with db.transaction() as tx:
                if is_spent:
                    await reminders.cancel(tx, [one.id])
                elif await reminders.advance(tx, one, due) and thread.channel.on:
                    await self._post(tx, one, datetime.fromtimestamp(now, zone))
        async with db.transaction() as tx:
            await reminders.arm(tx, thread.id)

    async def _post(self, tx: Transaction, one: Reminder, now: datetime) -> None:
        [person, *_] = await profiles(tx, one.person_id)
        late, note = now.timestamp() - one.due, ""
        meant = spoken(datetime.fromtimestamp(one.due + one.schedule.lead, now.tzinfo), now)
        if late > _LATE_SECONDS:
            note = f" (This is {duration(late)} late. It was for {meant}.)"
        elif one.schedule.lead:
            note = f" ({meant})"
        text, agent = f"⏰ {person.name}, a reminder: {one.text}{note}", self.roster.get(one.agent_id)
        # Not derived from the reminder, which is deleted a day after its last ring.
        line = await record_announcement(
            tx, self.reminders.jobs, one.thread_id, text, now.timestamp(),
            agent=agent, person_id=person.id, sources=[("recalled", one.id)],
        )  # fmt: skip
        key = f"reminder:{one.id}:{one.due:.0f}"
        await self.outbox.put(tx, one.thread_id, key, text, agent=agent, message_id=line.id, ping=person.platform_id)
