"""Searching memory, reading one memory, putting it right, and trying recall."""

import math
from dataclasses import replace
from datetime import date, datetime, time, timedelta

from aiohttp import web

from bot.web.rendering import LAYER_NAMES
from bot.web.visit import Routes, Visit
from commands.memory.forgetting import describe
from config.errors import CoterieError
from engine.memory.browsing import END, Cursor, Filters
from engine.memory.visibility import Viewer
from engine.services import facts, forgetting
from engine.services.browsing import NotFound, browse, detail, one_memory, visible_threads
from engine.services.explaining import explain_recall, explain_reply
from engine.services.people import list_people

routes = Routes()

_PEOPLE_OFFERED = 200
_REASONS = {
    "words nearby": "its words, and those around it", "own words": "its own words alone",
    "share of the query": "how many of the query's words it has", "phrases": "whole phrases",
    "place by words": "its rank by words", "meaning": "its meaning",
    "meaning nearby": "the meaning of the talk around it",
    "place by meaning": "its rank by meaning", "like all others": "how much it stands out",
    "best match nearby": "a good match beside it", "answers a match": "it answers a matching question",
    "behind a neighbour": "a better neighbour", "person": "the person asked about",
    "people nearby": "the people around it",
    "days": "the date asked about", "time asked for": "a time, which was asked for", "length": "its length",
    "ends in a question": "whether it asks or tells", "about its writer": "whether it is about its writer",
    "has a name": "whether it has a name", "has a time": "whether it has a time",
}  # fmt: skip


def cursor(visit: Visit) -> Cursor:
    """Return where the page begins that the address asks for."""
    if not (text := visit.text("before")):
        return END
    try:
        position, _, id = text.partition("_")
        if math.isfinite(float(position)) and 0 <= int(id) < 2**63:
            return float(position), int(id)
    except ValueError:
        pass
    raise NotFound


def _midnight(visit: Visit, name: str, days_later: int = 0) -> float:
    try:
        return datetime.combine(
            date.fromisoformat(visit.text(name)) + timedelta(days_later), time(), visit.zone
        ).timestamp()
    except (ValueError, OverflowError):
        raise CoterieError(f'Write the date "{name}" as 2026-03-04.') from None


def _filters(visit: Visit) -> Filters:
    if (layer := visit.text("layer")) and layer not in LAYER_NAMES:
        raise NotFound
    ids = [visit.number(name) or None for name in ("person", "agent", "thread")]
    filters = Filters(ids[0], ids[1], ids[2], layer or None, before=cursor(visit))
    if visit.text("from"):
        filters = replace(filters, since=_midnight(visit, "from"))
    if visit.text("to"):
        filters = replace(filters, before=min(filters.before, (_midnight(visit, "to", 1), 0)))
    return filters


@routes.get("/memory", members=True)
async def search(visit: Visit) -> web.Response:
    """List the memories that match the filters."""
    app, viewer, page, error = visit.app, visit.viewer, None, ""
    try:
        page = await browse(app, viewer, _filters(visit), visit.text("q", 300))
    except NotFound:
        raise
    except CoterieError as refusal:
        error = str(refusal)
    people = await list_people(app, viewer)
    offered = [one for n, one in enumerate(people) if n < _PEOPLE_OFFERED or one.id == visit.number("person")]
    threads = await visible_threads(app, viewer)
    return visit.page("memories", page=page, error=error, people=offered, threads=threads, layers=LAYER_NAMES)


@routes.get("/memory/recall", members=True)
async def recall(visit: Visit) -> web.Response:
    """Run a recall as an agent would in a thread."""
    results = None
    if query := visit.text("q", 1000):
        results = await explain_recall(visit.app, await visit.viewer_in(visit.number("thread")), visit.agent(), query)
    threads = await visible_threads(visit.app, visit.viewer) if visit.is_owner else [visit.viewer.thread]
    return visit.page("recall", results=results, threads=threads, reasons=_REASONS)


@routes.get("/memory/{memory}", members=True)
async def show(visit: Visit) -> web.Response:
    """Show a memory, where it came from and what came of it."""
    app, viewer, id = visit.app, visit.viewer, visit.number("memory")
    return visit.page("memory", one=await detail(app, viewer, id), reply=await explain_reply(app, viewer, id))


async def _where_it_is(visit: Visit) -> Viewer:
    """Return the viewer in the memory's own thread, so that a correction is known wherever the mistake was."""
    return await visit.viewer_in((await one_memory(visit.app, visit.viewer, visit.number("memory"))).memory.thread_id)


@routes.post("/memory/{memory}/correct", members=True)
async def correct(visit: Visit) -> web.Response:
    """Mark a fact as wrong, and store what is true instead."""
    viewer, text = await _where_it_is(visit), visit.text("correction", 300)
    old, new_id = await facts.correct(visit.app, viewer, visit.number("memory"), text)
    where = " That is known in your DM only." * (old.thread_id != viewer.thread.id)
    return visit.done(f"/memory/{new_id or old.id}", f"Corrected.{where}" if new_id else "Marked as wrong.")


@routes.post("/memory/{memory}/{action:pin|unpin}", members=True)
async def pin(visit: Visit) -> web.Response:
    """Have a fact in every prompt, or no longer."""
    is_pinned = visit.text("action") == "pin"
    memory, _ = await facts.pin(visit.app, await _where_it_is(visit), visit.number("memory"), is_pinned=is_pinned)
    return visit.done(f"/memory/{memory.id}", "The agents will always keep it in mind." if is_pinned else "Unpinned.")


@routes.get("/memory/{memory}/forget", members=True)
async def preview_forgetting(visit: Visit) -> web.Response:
    """Show what would be forgotten with a memory."""
    app, viewer, id = visit.app, visit.viewer, visit.number("memory")
    shown, others = await forgetting.going_with(app, viewer, id)
    return visit.page("forget", quote=await one_memory(app, viewer, id), shown=shown, others=others)


@routes.post("/memory/{memory}/forget", members=True)
async def forget(visit: Visit) -> web.Response:
    """Forget a memory, with all that came of it."""
    await forgetting.going_with(visit.app, visit.viewer, id := visit.number("memory"))  # refuses what is not theirs
    outcome = await forgetting.forget(visit.app, visit.viewer, [id])
    return visit.done("/memory", f"Forgotten: {describe(outcome.forgotten)}.")
