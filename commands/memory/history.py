"""Bringing in what was said before: a channel's earlier messages, or a person's own export."""

import re
from datetime import date, datetime, time
from pathlib import Path
from typing import get_args

from dateutil.relativedelta import relativedelta

from commands.framework import import_reports
from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.files import attachments
from commands.framework.formatting import at_most, day
from config.errors import CoterieError, counted
from engine.chat.rights import Rank
from engine.importers.file_imports import Staged
from engine.language.timestamps import AmbiguousDates, DateOrder
from engine.services import imports
from engine.services.base import viewer_now
from engine.work.progress import ignore_progress

HEADING = "History"
ORDER = 65

_LISTED = 20
_PERIOD = re.compile(r"(?:(?:the )?(?:last|past) )?(\d{1,4})? ?(h|d|w|m|y)(?:ours?|ays?|eeks?|o|onths?|ears?|rs?)?")
_UNITS = {"h": "hours", "d": "days", "w": "weeks", "m": "months", "y": "years"}


def _beginning(period: str, now: datetime) -> float:
    """Return the time at which a period such as "6 months" or "2025-01-31" begins, or 0 for all time."""
    text = " ".join(period.lower().split()).removeprefix("since ")
    try:
        if text in ("", "all"):
            return 0
        if found := _PERIOD.fullmatch(text):
            return max((now - relativedelta(**{_UNITS[found[2]]: int(found[1] or 1)})).timestamp(), 0)  # type: ignore[arg-type]
        if (start := datetime.combine(date.fromisoformat(text), time(), now.tzinfo)) <= now:
            return start.timestamp()
    except (ValueError, OverflowError):
        pass
    raise CoterieError('PERIOD must be such as "30 days", "6 months", "2 years", "all", or a past date as 2025-01-31.')


@command("catchup", Option("period", "text", required=False, max_length=40), rank=Rank.MODERATOR)
async def catchup(context: Context, period: str = "") -> Confirmation:
    """Have the agents read this channel's earlier messages and threads. PERIOD is such as "6 months" or a date, and
    by default all of it. The channel is told, and nothing is answered."""
    imports.require_history(context.engine, context.viewer)
    now, retention = await viewer_now(context.engine, context.viewer), context.thread.channel.retention_days
    asked = _beginning(period, now)
    since = max(asked, now.timestamp() - retention * 86400 if retention else 0)
    words = f"back to {day(since, await context.zone())}" if since else "back to the first"

    async def proceed(confirmed: Context) -> Reply:
        entry = await imports.catch_up(confirmed.engine, confirmed.viewer, since, now.timestamp(), words)
        return Reply(f"This is import {entry.id}. {context.prefix}imports shows it, and can stop or undo it.")

    limit = f" Messages are kept here for only {counted(retention, 'day')}." * (since > asked)
    return Confirmation(
        f"Read and remember the earlier messages here and in public threads, {words}?{limit} "
        "Everyone here will be told.",
        proceed,
    )


async def _stage(context: Context, path: str, dates: DateOrder | None) -> Staged:
    if not context.thread.place.private:
        raise CoterieError("An export is private, so send it in a DM. The operator can import one into a channel.")
    if context.gateway.on_host and path:
        return await imports.stage_file(
            context.engine, context.viewer, Path(context.path(path)), dates, ignore_progress
        )
    for file in await attachments(context):
        return await imports.stage_upload(context.engine, context.viewer, file, dates)
    how = "Give the export's path" if context.gateway.on_host else "Upload the export with this command, or reply to it"
    raise CoterieError(f"{how}.")


def _pairs(text: str) -> list[str]:
    """Return the OLD=NEW pairs in a text, which has commas between them or quotes around each."""
    text = re.sub(r"(?i)(?:^|(?<=\s))(?:--as\s|as:)", "", text.translate({0x201C: '"', 0x201D: '"'})).strip()
    return re.findall(r'"([^"]+)"', text) if text.startswith('"') else [one for one in text.split(",") if one.strip()]


@command(
    "import",
    Option("dates", "word", required=False, choices=get_args(DateOrder), marker="dates:"),
    Option("only", "word", required=False, max_length=200, marker="only:"),
    Option("file", "path", required=False),
    Option("names", "text", required=False),
    slow="Reading the export. This can take a while.",
    upload="A chat export, zipped or not",
)
async def import_(
    context: Context, dates: DateOrder | None = None, only: str = "", file: str = "", names: str = ""
) -> Reply | Confirmation:
    """In a DM, have the agents remember your own export of WhatsApp, ChatGPT or the like. It stays in this DM, and
    you see what it holds first. NAMES says who is who, as in "Sam Smith=me, Seraphina=Ada"."""
    engine, wishes = context.engine, imports.Wishes(names=_pairs(names), only=[only] * bool(only))
    try:
        staged = await _stage(context, file, dates)
    except AmbiguousDates as error:
        raise error.advising("Add dates:{} or dates:{}.") from None

    async def discard() -> None:
        staged.path.unlink(missing_ok=True)

    async def proceed(confirmed: Context) -> Reply:
        entry, _ = await imports.start(engine, confirmed.viewer, staged, wishes)
        return Reply(f"This is import {entry.id}. {context.prefix}imports undo {entry.id} takes it back.")

    try:
        preview = await imports.preview(engine, context.viewer, staged, wishes)
    except BaseException:
        await discard()
        raise
    lines = import_reports.preview_lines(preview, await context.zone(), engine.settings.reflection.daily_tokens)
    lines += import_reports.gaps(preview.outline, is_upload=True)
    if not preview.counts["added"]:
        await discard()
        return Reply("\n".join([*lines, "There is nothing new to import."]))
    lines += import_reports.advice(preview.outline, f"{context.prefix}import ", context.prefix)
    return Confirmation("\n".join([*lines, "Import it?"]), proceed, discard)


@command(
    "imports",
    Option("what", "word", required=False, choices=("list", "stop", "undo")),
    Option("number", "word", required=False, max_length=20),
    rank=Rank.MODERATOR,
)
async def list_imports(context: Context, what: str = "list", number: str = "") -> Reply | Confirmation:
    """List the imports here, stop one that is running, or undo one with all that was derived from it."""
    engine, zone = context.engine, await context.zone()
    if what == "list":
        found = reversed(await imports.list_imports(engine, context.viewer))
        lines = [f"- {import_reports.import_line(one, zone)}" for one in found]
        return Reply("\n".join(at_most(_LISTED, lines)) or "Nothing has been imported here.")
    if what == "stop":
        await imports.stop(engine, context.viewer, number)
        return Reply("It is stopped. What it has read stays.")

    async def proceed(confirmed: Context) -> Reply:
        entry = await imports.undo(engine, confirmed.viewer, number)
        return Reply(f"Import {entry.id} is being forgotten. {context.prefix}imports shows when that is done.")

    entry = await imports.find_import(engine, context.viewer, number)
    return Confirmation(f"{import_reports.import_line(entry, zone)}\nForget that, and all that came of it?", proceed)
