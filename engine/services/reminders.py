"""The viewer's own reminders."""

from dataclasses import replace

from engine.chat.threads import Place, open_thread
from engine.memory.visibility import Viewer
from engine.services.base import Engine, viewer_scope
from engine.tools.builtin.reminders.calendar import Calendar
from engine.tools.builtin.reminders.importing import Imported, import_calendar
from engine.tools.builtin.reminders.schedule import Schedule
from engine.tools.builtin.reminders.store import Reminder, reminders_of, reminders_of_unscoped
from engine.tools.builtin.reminders.tools import meant


async def list_reminders(engine: Engine, viewer: Viewer) -> list[Reminder]:
    """Return the viewer's reminders, the soonest first. Where others would see them, it is only those in scope."""
    if viewer.is_private:
        return await reminders_of_unscoped(engine.db, viewer.person.id)
    return await reminders_of(engine.db, viewer.person.id, await viewer_scope(engine, viewer))


async def add_reminder(
    engine: Engine, viewer: Viewer, text: str, schedule: Schedule, due: float, ring_in: Place
) -> Reminder:
    """Set a reminder that first rings at `due`, in the viewer's thread or their DM, and return it."""
    async with engine.db.transaction() as tx:
        thread = await open_thread(tx, ring_in)
        return await engine.tools.reminders.add(tx, thread.id, viewer.person, text, schedule, due)


async def cancel_reminder(engine: Engine, viewer: Viewer, words: str) -> Reminder:
    """Cancel the one reminder of the viewer's that has this id or these words, and return it."""
    reminder = meant(words, await list_reminders(engine, viewer))
    async with engine.db.transaction() as tx:
        await engine.tools.reminders.cancel(tx, [reminder.id])
    return reminder


async def import_events(
    engine: Engine, viewer: Viewer, calendar: Calendar, file_name: str, ring_in: Place
) -> tuple[Imported, int]:
    """Make reminders of a calendar's events. Return the outcome, and how many of its earlier events were removed."""
    async with engine.db.transaction() as tx:
        thread = await open_thread(tx, ring_in)
        done = await import_calendar(tx, engine.tools.reminders, calendar, file_name, thread.id, viewer.person)
    # They may have been imported in a DM, so their names are not for a channel to see.
    return done if viewer.is_private else replace(done, removed=[]), len(done.removed)
