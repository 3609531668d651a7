"""The first page: what is connected, loaded, queued and failing, and how much is used."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from aiohttp import web

from bot.health import LEAST_DISK_BYTES, is_connected
from bot.serving import GATEWAYS
from bot.web.pictures import columns
from bot.web.visit import Routes, Visit
from bot.wiring import App
from config.errors import counted, listed
from engine.memory.browsing import Filters
from engine.memory.queues import EXPIRY
from engine.services.browsing import NotFound, browse
from engine.study.due import DUE
from engine.tools.builtin.reminders.store import RING
from engine.work.progress import size

routes = Routes()

_DAYS = 30
_JOBS = {"turn": "Replies", "deliver": "Posts", "index": "Embedding", "feed": "Indexing", "train": "Training"}


class Fault(NamedTuple):
    """Something that is failing, with its cure and the page for that."""

    what: str
    cure: str
    address: str


async def _faults(app: App) -> list[Fault]:
    reloader, found = app.reloader, []
    if reloader.fault:
        found.append(Fault(reloader.fault, "The earlier settings are still in use. Mend the file", "/settings/file"))
    if reloader.waiting:
        found.append(Fault(f"{listed(reloader.waiting, 'and')} changed.", "Restart Coterie to apply that", ""))
    found += [
        Fault(why, "Check its settings", f"/settings?table={name}") for name, why in app.services.failures.items()
    ]
    for key, own in app.pool.routes.items():
        failures = [route.failure[1] for route in own if route.failure]
        found += [
            Fault(why, "Start its server, or change the model", f"/settings?table=models&name={key}")
            for why in failures
        ]
    if failure := app.memory.indexing.failure:
        found.append(Fault(str(failure), "Keywords still work. Check the index", "/settings?table=memory"))
    if shutil.disk_usage(app.home).free < LEAST_DISK_BYTES:
        found.append(Fault("The disk is full.", "Free some space", ""))
    if failed := sum(count for _, count, _ in await app.jobs.failures()):
        found.append(Fault(f"{counted(failed, 'job')} failed three times.", "See why, and retry", "/settings/upkeep"))
    return found


def _connection(app: App, name: str) -> str:
    if not getattr(app.settings, name) or name in app.services.failures:
        return "failed" if name in app.services.failures else "not set up"
    return "connected" if is_connected(app, name) or (name == "api" and name in app.gateways) else "connecting"


def _model_state(app: App, key: str) -> str:
    if all(route.failure for route in app.pool.routes[key]):
        return "failed"
    if not app.pool.settings[key].is_local:
        return "on a server"
    loaded = [one for one in app.pool.budget.residents if one.name == f"models.{key}" and one.is_loaded]
    return f"loaded, {size(loaded[0].process_bytes)}" if loaded else "not loaded"


async def _use(app: App) -> dict[str, object]:
    days = [(app.meter.now().date() - timedelta(back)).isoformat() for back in reversed(range(_DAYS))]
    tokens, calls, costs = Counter[str](), 0, dict[str, float]()
    for use in await app.meter.daily_use.since(days[0]):
        tokens[use.day] += use.prompt + use.written
        calls += use.calls
        if (model := app.pool.settings.get(use.model)) and (model.input_price or model.output_price):
            cost = (use.prompt * (model.input_price or 0) + use.written * (model.output_price or 0)) / 1e6
            costs[use.day] = costs.get(use.day, 0) + cost
    charts: dict[str, Mapping[str, float]] = {"Tokens a day": tokens, "Cost a day": costs}
    drawn = {name: await asyncio.to_thread(columns, days, own) for name, own in charts.items() if any(own.values())}
    return {"charts": drawn, "days": _DAYS, "tokens": tokens.total(), "calls": calls, "cost": sum(costs.values())}


@routes.get("/", members=True)
async def home(visit: Visit) -> web.Response:
    """Show the owner how Coterie is doing. Anyone else begins with what is remembered."""
    if not visit.is_owner:
        return visit.done("/memory")
    app, queued = visit.app, Counter[str]()
    for (kind, is_set_aside), count in (await app.jobs.tally()).items():
        if not is_set_aside and kind not in (DUE, EXPIRY, RING):
            queued[_JOBS.get(kind, kind.capitalize())] += count
    embedded, _, newest = await app.memory.indexing.progress()
    return visit.page(
        "home",
        is_new=not (await browse(app, visit.viewer, Filters(layer="episodic"))).quotes,
        faults=await _faults(app),
        connections={name: _connection(app, name) for name in GATEWAYS},
        models=[(key, model.model, _model_state(app, key)) for key, model in app.pool.settings.items()],
        queued=queued,
        embedded=embedded / newest if newest else 1,
        use=await _use(app),
    )


@routes.get("/tasks/{task}")
async def task(visit: Visit) -> web.Response:
    """Show how far a task has got, or its outcome."""
    if not (found := visit.tasks.known.get(visit.text("task"))):
        raise NotFound
    if found.shows_result and not (found.is_running or found.error):
        return visit.done(f"{found.back}/{found.id}")
    return visit.page("task", task=found)


@routes.post("/logout", members=True)
async def logout(visit: Visit) -> web.Response:
    """End this session."""
    await visit.app.logins.revoke(session_id=visit.session.id)
    return visit.done("/login")
