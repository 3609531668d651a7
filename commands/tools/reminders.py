"""One's own reminders and calendar."""

import asyncio

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.files import give_file, take_file
from commands.framework.formatting import at_most
from config.errors import counted
from engine.chat.threads import Place
from engine.language.en.reminder_requests import subject
from engine.services.base import viewer_now
from engine.services.reminders import add_reminder, cancel_reminder, import_events, list_reminders
from engine.tools.builtin.reminders.calendar import read_calendar
from engine.tools.builtin.reminders.exporting import write_calendar
from engine.tools.builtin.reminders.store import MOST_A_PERSON
from engine.tools.builtin.reminders.tools import agenda
from engine.tools.builtin.reminders.when import find_when
from engine.tools.tool import brief

HEADING = "Tools"
ORDER = 72

_LISTED = 25


async def _where_to_ring(context: Context) -> Place:
    """Return the person's DM for a command that nobody else saw, which must not ring in front of everyone."""
    if not context.incoming.unseen:
        return context.thread.place
    return await context.dm("Nobody else saw that, so it would ring in a DM, and none could be opened.")


@command("remind", Option("text", "text", required=False, max_length=700))
async def remind(context: Context, text: str = "") -> Reply:
    """Set a reminder, as in "Friday at 9 call Jo" or "every Monday at 8 bins", or with no text list yours. "cancel"
    and an id or a word takes one back. A slash command's rings in your DMs."""
    engine, viewer = context.engine, context.viewer
    now, (word, _, rest) = await viewer_now(engine, viewer), text.strip().partition(" ")
    if word.lower() == "cancel":
        one = await cancel_reminder(engine, viewer, rest)
        return Reply(f"Cancelled the reminder for {one.when(now)}: {one.text}")
    if word.lower() in ("", "list"):
        lines = await asyncio.to_thread(agenda, await list_reminders(engine, viewer), rest, now)
        return Reply("\n".join(at_most(_LISTED, lines)) or "You have no reminders here.")
    assert now.tzinfo
    schedule, rest = find_when(text, now)
    place, due = await _where_to_ring(context), schedule.rings_after(now.tzinfo, now.timestamp() - 1) or 0
    one = await add_reminder(engine, viewer, subject(rest), schedule, due, place)
    where = ", in your DMs" * (place.platform_id != context.thread.place.platform_id)
    return Reply(f"Set for {one.when(now)}{where}: {one.text} (m{one.id})")


@command("calendar import", Option("file", "path"), upload="An iCalendar (.ics) file", slow="Reading the calendar.")
async def calendar_import(context: Context, file: str = "") -> Reply:
    """Make reminders of the coming events in an iCalendar file. Importing it again updates them, and removes those
    that it no longer has."""
    engine, upload = context.engine, await take_file(context, file)
    calendar = await asyncio.to_thread(read_calendar, upload.data, await viewer_now(engine, context.viewer))
    place, unread = await _where_to_ring(context), calendar.unread
    done, removed = await import_events(engine, context.viewer, calendar, upload.name, place)
    where = "here" if place.platform_id == context.thread.place.platform_id else "in your DMs"
    names = f": {brief('; '.join(done.removed), 300)}" * bool(done.removed)
    lines = [f"Imported {counted(done.count, 'coming event')}, to ring {where}."]
    lines += [f"Removed {removed} that the calendar no longer has{names}."] * bool(removed)
    lines += [f"The last {done.over_limit} are over your limit of {MOST_A_PERSON}."] * bool(done.over_limit)
    lines += [calendar.notice] * bool(calendar.notice)
    lines += [f"{len(unread)} could not be read: {brief('; '.join(unread), 600)}"] * bool(unread)
    return Reply(" ".join(lines))


@command("calendar export", Option("file", "path", required=False), personal=True)
async def calendar_export(context: Context, file: str = "") -> Reply:
    """Give all your reminders as an iCalendar file."""
    if not (own := await list_reminders(context.engine, context.personal_viewer)):
        return Reply("You have no reminders.")
    data = await asyncio.to_thread(write_calendar, own, await viewer_now(context.engine, context.viewer))
    return await give_file(context, file or "reminders.ics", data)
