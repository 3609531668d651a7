"""Importing a chat export, after a preview, and undoing an import."""

from typing import get_args

from aiohttp import web

from bot.web.visit import Routes, Visit
from commands.framework import import_reports
from config.errors import CoterieError
from engine.importers.file_imports import Staged
from engine.importers.reports import outcome_text
from engine.language.timestamps import AmbiguousDates, DateOrder
from engine.services import imports
from engine.services.browsing import conversations
from engine.work.progress import Report

routes = Routes()

_HERE = "/library/imports"
_SPEAKERS_OFFERED = 12


@routes.get(_HERE, members=True)
async def listing(visit: Visit) -> web.Response:
    """List the imports."""
    found = reversed(await imports.list_imports(visit.app, visit.viewer))
    lines = [(one, import_reports.import_line(one, visit.zone).partition(": ")[2]) for one in found]
    return visit.page("imports", imports=lines, orders=get_args(DateOrder))


@routes.post(_HERE, files=True)
async def upload(visit: Visit) -> web.Response:
    """Read an export, without storing anything yet."""
    name, path = await visit.upload()
    dates = next((order for order in get_args(DateOrder) if order == visit.text("dates")), None)

    async def stage(report: Report) -> Staged:
        try:
            return await imports.stage_file(visit.app, visit.viewer, path, dates, report, name)
        except AmbiguousDates as error:
            raise error.advising("Under Dates, choose {} or {}.") from None
        finally:
            path.unlink(missing_ok=True)

    return visit.done(visit.tasks.start(f"Reading {name}", _HERE, stage, shows_result=True))


def _staged(visit: Visit) -> Staged:
    staged: Staged = visit.tasks.result(visit.text("task"), Staged)
    if not staged.path.exists():
        raise CoterieError("That is done already, or was too long ago. Upload the file again.")
    return staged


def _speakers(staged: Staged) -> list[int]:
    """Return the numbers of those who wrote most."""
    counts: dict[int, int] = {}
    for _, speaker, count, *_ in staged.manifest.tallies:
        counts[speaker] = counts.get(speaker, 0) + count
    return sorted(counts, key=lambda number: -counts[number])[:_SPEAKERS_OFFERED]


async def _wishes(visit: Visit, staged: Staged) -> imports.Wishes:
    chosen = {staged.manifest.speakers[number].id: visit.text(f"as{number}") for number in _speakers(staged)}
    into = (await visit.viewer_in(visit.number("thread"))).thread if visit.number("thread") else None
    only = ["*"] * bool(visit.text("private"))
    names = [f"{id}={new}" for id, new in chosen.items() if new]
    return imports.Wishes(into, None, names, only, visit.viewer.person.name)


@routes.get(_HERE + "/{task}")
async def preview(visit: Visit) -> web.Response:
    """Show what importing would do, with the choices that change it."""
    app, staged, lines, error = visit.app, _staged(visit), [], ""
    try:
        found = await imports.preview(app, visit.viewer, staged, await _wishes(visit, staged))
        lines = import_reports.preview_lines(found, visit.zone, app.settings.reflection.daily_tokens)
        lines += import_reports.gaps(found.outline)
    except CoterieError as refusal:
        error = str(refusal)
    threads = await conversations(app, visit.viewer)
    return visit.page("import", staged=staged, lines=lines, error=error, speakers=_speakers(staged), threads=threads)


@routes.post(_HERE + "/{task}")
async def start(visit: Visit) -> web.Response:
    """Store an export as it was previewed."""
    staged = _staged(visit)
    entry, outline = await imports.start(visit.app, visit.viewer, staged, await _wishes(visit, staged))

    async def follow(report: Report) -> str:
        done = await imports.finished(visit.app, entry, report)
        return outcome_text(done, f" into {import_reports.destination(outline)}")

    return visit.done(visit.tasks.start(f"Importing {staged.name}", _HERE, follow))


@routes.post(_HERE + "/{number}/undo", members=True)
async def undo(visit: Visit) -> web.Response:
    """Begin to forget what an import has brought."""
    await imports.undo(visit.app, visit.viewer, visit.text("number"))
    return visit.done(_HERE, "The import is being undone.")
