"""Setting, listing and cancelling a person's own reminders, when asked in plain words."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from itertools import islice

from config.errors import CoterieError, listed
from engine.chat.people import Person
from engine.language.en import tool_cues
from engine.language.en.reminder_requests import REMINDER_TERMS, last_request, qualifies_a_time, subject
from engine.language.en.times import read_days
from engine.language.terms import terms
from engine.tools.builtin.origins import ties
from engine.tools.builtin.reminders.schedule import Schedule, spoken
from engine.tools.builtin.reminders.store import Reminder, Reminders, reminders_of
from engine.tools.builtin.reminders.when import find_when, read_when
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters

_LISTED = 15


def _schedule(asked: str, when: str, said_at: datetime) -> Schedule:
    """Return the schedule for a request, from the person's own words if possible, or else from `when`.

    A model may drop a part of the time, or work out a wrong date.
    """
    if when.strip() and when.casefold().strip(" .") in asked.casefold():
        try:
            return find_when(asked[:2000], said_at, when)[0]
        except CoterieError:
            if qualifies_a_time(asked):
                raise
    elif request := last_request(asked[:2000]):
        with suppress(CoterieError):
            return find_when(request, said_at)[0]
    return read_when(when, said_at)


def meant(words: str, reminders: Sequence[Reminder]) -> Reminder:
    """Return the one reminder that has this id or contains all these words, or raise `CoterieError`."""
    wanted = set(terms(words)) - REMINDER_TERMS
    best = [one for one in reminders if words.strip().lower().removeprefix("m") == str(one.id)]
    best = best or [one for one in reminders if wanted <= set(terms(one.text))]
    if not best:
        raise CoterieError(f"You have no reminder here about {brief(words) or 'that'}.")
    if best[1:]:
        raise CoterieError(f"That fits {listed([f'm{one.id} ({brief(one.text, 30)})' for one in best[:4]], 'and')}.")
    return best[0]


def agenda(reminders: Sequence[Reminder], asked: str, now: datetime) -> list[str]:
    """Return a line for each reminder on the days that were asked about, or else for each one's next time."""
    assert now.tzinfo
    if not (spans := [span for span in read_days(asked, now.date())[0] if span.last >= now.date()]):
        return [f"- m{one.id} {one.when(now)}: {one.text}" for one in reminders]
    start, end = (datetime.combine(day, time(), now.tzinfo) for day in (spans[0].first, spans[0].last + timedelta(1)))
    after = max(start.timestamp() - 1, now.timestamp())
    times = [(at, one) for one in reminders for at in islice(one.schedule.times(now.tzinfo, after), 7) if at < end]
    return [f"- m{one.id} {spoken(at, now)}: {one.text}" for at, one in sorted(times, key=lambda entry: entry[0])]


@dataclass(frozen=True)
class ReminderTools:
    """The tools with which an agent manages a person's reminders."""

    reminders: Reminders

    async def _set(self, context: ToolContext, when: str, what: str) -> Result:
        assert context.now.tzinfo
        schedule = _schedule(context.text, when[:200], datetime.fromtimestamp(context.said.time, context.now.tzinfo))
        due = schedule.rings_after(context.now.tzinfo, context.said.time - 1) or context.said.time
        async with self.reminders.db.transaction() as tx:
            one = await self.reminders.add(
                tx, context.thread.id, Person(context.person_id, context.said.speaker), subject(what), schedule, due,
                agent_id=context.agent.id, ties=await ties(tx, context),
            )  # fmt: skip
        time = one.when(context.now)
        return Result(
            f"It is set for {time}.", f"set a reminder for {time}: {brief(one.text)} (m{one.id})", value=one.id
        )

    async def _read(self, context: ToolContext) -> Result:
        own = await reminders_of(self.reminders.db, context.person_id, context.scope)
        lines = (await asyncio.to_thread(agenda, own, context.text, context.now))[:_LISTED]
        context.drawn_on.update(int(line.split()[1][1:]) for line in lines)
        text = re.sub(r"(?m)^- m\d+", "-", "\n".join(lines)) or "There is nothing on it."
        return Result(text, f"looked at {context.said.speaker}'s calendar.")

    async def _cancel(self, context: ToolContext, what: str) -> Result:
        async with self.reminders.db.transaction() as tx:
            one = meant(what, await reminders_of(tx, context.person_id, context.scope))
            await self.reminders.cancel(tx, [one.id])
        return Result("It is cancelled.", f"cancelled the reminder for {one.when(context.now)}: {brief(one.text)}")

    def tools(self) -> list[Tool]:
        """Return the tools that set, list and cancel reminders."""
        return [
            Tool(
                "set_reminder",
                "Set a reminder or a timer for a time to come, once or repeating.",
                parameters({"when": "The words of time as they were said, in English.", "what": "What it is about."}),
                self._set,
                cue=tool_cues.SET_REMINDER,
                likes=("remind me tomorrow at nine",),
                examples=[
                    ("ping me each Sunday at 4 to feed the bees", {"when": "each Sunday at 4", "what": "feed the bees"})
                ],
            ),
            Tool(
                "read_calendar",
                "List the person's reminders and appointments.",
                parameters({}),
                self._read,
                cue=tool_cues.READ_CALENDAR,
                likes=("what is on my calendar this week?",),
                examples=[("am I busy on Sunday?", {})],
            ),
            Tool(
                "cancel_reminder",
                "Cancel one of the person's reminders.",
                parameters({"what": "What it is about, or its id."}),
                self._cancel,
                cue=tool_cues.CANCEL_REMINDER,
                likes=("cancel that reminder",),
                examples=[("stop reminding me about the bees", {"what": "bees"})],
            ),
        ]
