"""One's own reminders and calendar."""

import asyncio
from datetime import datetime

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.files import give_file, take_file
from commands.memory.quoting import own_zone, scope_here
from config.errors import CoterieError, counted
from engine.chat.gateway import Refused, Unreachable
from engine.chat.threads import Thread, open_thread
from engine.tools.builtin.reminders.calendar import read_calendar
from engine.tools.builtin.reminders.exporting import write_calendar
from engine.tools.builtin.reminders.finding import find_when
from engine.tools.builtin.reminders.importing import import_calendar
from engine.tools.builtin.reminders.store import MOST_A_PERSON, reminders_of, reminders_of_unscoped
from engine.tools.builtin.reminders.tools import agenda, meant, subject
from engine.tools.tool import brief

_LISTED = 25


async def _now(context: Context) -> datetime:
    return datetime.fromtimestamp(context.engine.lines.clock(), await own_zone(context))


async def _where_to_ring(context: Context) -> Thread:
    """What was asked for unseen must not ring in front of everyone."""
    if not context.incoming.unseen:
        return context.thread
    try:
        place = await context.gateway.private_place(context.thread.place, context.incoming.author)
    except (Refused, Unreachable):
        raise CoterieError("Nobody else saw that, so it would ring in a DM, and none could be opened.") from None
    async with context.engine.db.transaction() as tx:
        return await open_thread(tx, place)


@command("remind", Option("text", "text", required=False, max_length=700))
async def remind(context: Context, text: str = "") -> Reply:
    """Set a reminder, as in "Friday at 9 call Jo" or "every Monday at 8 bins", or with no text list yours. "cancel"
    and an id or a word takes one back. A slash command's rings in your DMs."""
    engine, now = context.engine, await _now(context)
    word, _, rest = text.strip().partition(" ")
    if word.lower() in ("", "list", "cancel"):
        if context.is_alone:
            own = await reminders_of_unscoped(engine.db, context.person.id)
        else:
            own = await reminders_of(engine.db, context.person.id, await scope_here(context, None))
        if word.lower() == "cancel":
            one = meant(rest, own)
            async with engine.db.transaction() as tx:
                await engine.tools.reminders.cancel(tx, [one.id])
            return Reply(f"Cancelled the reminder for {one.when(now)}: {one.text}")
        lines = await asyncio.to_thread(agenda, own, rest, now)
        more = [f"And {len(lines) - _LISTED} more."] * (len(lines) > _LISTED)
        return Reply("\n".join([*lines[:_LISTED], *more]) or "You have no reminders here.")
    assert now.tzinfo
    schedule, rest = find_when(text, now)
    thread, due = await _where_to_ring(context), schedule.rings_after(now.tzinfo, now.timestamp() - 1) or 0
    async with engine.db.transaction() as tx:
        one = await engine.tools.reminders.add(tx, thread.id, context.person, subject(rest), schedule, due)
    where = ", in your DMs" * (thread.id != context.thread.id)
    return Reply(f"Set for {one.when(now)}{where}: {one.text} (m{one.id})")


@command("calendar import", Option("file", "path"), upload="An iCalendar (.ics) file", slow="Reading the calendar.")
async def calendar_import(context: Context, file: str = "") -> Reply:
    """Make reminders of the coming events in an iCalendar file. Importing it again updates them, and removes those
    that it no longer has."""
    engine, upload = context.engine, await take_file(context, file)
    calendar = await asyncio.to_thread(read_calendar, upload.data, await _now(context))
    thread = await _where_to_ring(context)
    async with engine.db.transaction() as tx:
        done = await import_calendar(tx, engine.tools.reminders, calendar, upload.name, thread.id, context.person)
    where, unread = "in your DMs" if thread.id != context.thread.id else "here", calendar.unread
    # They may have been imported in a DM, so their names are not for a channel to see.
    names = f": {brief('; '.join(done.removed), 300)}" * context.is_alone
    lines = [f"Imported {counted(done.count, 'coming event')}, to ring {where}."]
    lines += [f"Removed {len(done.removed)} that the calendar no longer has{names}."] * bool(done.removed)
    lines += [f"The last {done.over_limit} are over your limit of {MOST_A_PERSON}."] * bool(done.over_limit)
    lines += [calendar.notice] * bool(calendar.notice)
    lines += [f"{len(unread)} could not be read: {brief('; '.join(unread), 600)}"] * bool(unread)
    return Reply(" ".join(lines))


@command("calendar export", Option("file", "path", required=False), personal=True)
async def calendar_export(context: Context, file: str = "") -> Reply:
    """Give all your reminders as an iCalendar file."""
    if not (own := await reminders_of_unscoped(context.engine.db, context.person.id)):
        return Reply("You have no reminders.")
    return await give_file(
        context, file or "reminders.ics", await asyncio.to_thread(write_calendar, own, await _now(context))
    )
