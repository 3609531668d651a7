"""Making a person's reminders match a calendar file, which they may have imported before."""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from engine.chat.people import Person
from engine.storage.database import Transaction
from engine.tools.builtin.reminders.calendar import Calendar
from engine.tools.builtin.reminders.exporting import own_uid
from engine.tools.builtin.reminders.store import MOST_A_PERSON, Origin, Reminder, Reminders, reminders_of_unscoped


@dataclass(frozen=True)
class Imported:
    """The outcome of importing a calendar: how many events were set, left out and removed."""

    count: int
    over_limit: int
    removed: list[str]
    """The texts of the events that the calendar had last time, and has no longer."""


async def import_calendar(
    tx: Transaction, reminders: Reminders, calendar: Calendar, file_name: str, thread_id: int, person: Person
) -> Imported:
    """Set a reminder for each coming event, in place of those from an earlier version of the calendar."""
    # A browser saves the second download as "work (1).ics".
    origin = Origin(uuid.uuid4().hex, calendar.name, re.sub(r"[ _]?\(\d+\)", "", file_name.casefold()))
    own = await reminders_of_unscoped(tx, person.id)
    earlier = _from_same_calendar(own, calendar, origin)
    gone = [one for one in earlier if not _is_in(one, calendar)]
    # An event that can no longer be read keeps its reminder.
    updated = [one for one in own if _keys(one, by_text=one in earlier) & calendar.read]
    await reminders.cancel(tx, [one.id for one in (*gone, *updated)])
    # An invitation changes an event, which still belongs to the calendar that it came from.
    origins = {one.uid: one.origin for one in updated if one.origin and calendar.is_invitation}
    taken = calendar.events[: max(MOST_A_PERSON - len(own) + len(gone) + len(updated), 0)]
    for event in taken:
        await reminders.add(
            tx, thread_id, person, event.text, event.schedule, event.due, uid=event.uid,
            origin=origins.get(event.uid, origin),
        )  # fmt: skip
    # Those that were kept now belong to this import.
    await reminders.set_origin(tx, [one.id for one in earlier], origin)
    return Imported(len(taken), len(calendar.events) - len(taken), list(dict.fromkeys(one.text for one in gone)))


def _keys(reminder: Reminder, *, by_text: bool) -> set[str]:
    """Return the keys under which a calendar may hold this reminder. Text is the key of an event with no UID."""
    return {reminder.uid or reminder.text * by_text, own_uid(reminder)}


def _is_in(reminder: Reminder, calendar: Calendar) -> bool:
    return bool(_keys(reminder, by_text=True) & calendar.keys)


def _from_same_calendar(own: Sequence[Reminder], calendar: Calendar, origin: Origin) -> list[Reminder]:
    """Return the reminders that came from earlier versions of this calendar."""
    imports: dict[Origin, list[Reminder]] = {}
    for one in own:
        if one.origin and not calendar.is_invitation:
            imports.setdefault(one.origin, []).append(one)
    return [one for old, made in imports.items() if _is_same(old, made, origin, calendar) for one in made]


def _is_same(old: Origin, made: Sequence[Reminder], new: Origin, calendar: Calendar) -> bool:
    """Return True if `calendar` is the one that the reminders in `made` came from.

    Few files have an id, and no one sign is enough: many are called "Calendar" or basic.ics, and two calendars can
    share an event.
    """
    if old.calendar != new.calendar:
        return False
    events = {one.uid or one.text: _is_in(one, calendar) for one in made}
    shared, same_file = sum(events.values()), old.file == new.file
    if new.calendar:
        return same_file or shared > 0
    return shared * 2 >= len(events) or (same_file and (shared > 0 or not calendar.keys))
