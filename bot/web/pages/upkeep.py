"""Training, failed jobs, backups, the checks of `coterie doctor`, and who is logged in."""

import asyncio
import os
import tempfile
from pathlib import Path

from aiohttp import web

from bot.cli.doctor import Doctor
from bot.cli.maintenance import Backup
from bot.requests import Result, perform
from bot.web.visit import Routes, Visit, download_headers
from config.errors import CoterieError
from engine.chat.people import get_person
from engine.services import training
from engine.services.browsing import conversations
from engine.training.planning import Plan
from engine.work.progress import Report

routes = Routes()

_HERE, _TRAINING = "/settings/upkeep", "/settings/training"
_CHUNK_BYTES = 2**20
_TRAININGS_LISTED = 20


@routes.get(_HERE)
async def upkeep(visit: Visit) -> web.Response:
    """Show failed jobs and open sessions."""
    app = visit.app
    sessions = [(one, (await get_person(app.db, one.person_id)).name) for one in await app.logins.sessions()]
    return visit.page("upkeep", failures=await app.jobs.failures(), sessions=sessions)


@routes.post("/settings/retry")
async def retry(visit: Visit) -> web.Response:
    """Queue the failed jobs of one kind again."""
    await visit.app.jobs.retry(visit.text("kind"))
    return visit.done(_HERE, "They are queued again.")


@routes.post("/settings/sessions/{session}/revoke")
async def revoke(visit: Visit) -> web.Response:
    """End a session."""
    await visit.app.logins.revoke(session_id=visit.number("session"))
    return visit.done(_HERE, "That browser is logged out.")


@routes.post("/settings/doctor")
async def doctor(visit: Visit) -> web.Response:
    """Run every check."""

    async def check(report: Report) -> str:
        lines = []
        try:
            async for event in perform(visit.app, Doctor()):
                lines += [event.text] if isinstance(event, Result) else []
        except CoterieError as error:
            raise CoterieError("\n".join([*lines, str(error)])) from None
        return "\n".join(lines)

    return visit.done(visit.tasks.start("Checking everything", "/", check))


@routes.post("/settings/backup")
async def backup(visit: Visit) -> web.StreamResponse:
    """Write a backup to a private temporary folder, send it, and delete it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"coterie-{visit.app.meter.today}.zip")
        await Backup(path).run(visit.app, lambda event: None)
        response = web.StreamResponse(headers=download_headers(path.name))
        with await asyncio.to_thread(path.open, "rb") as file:
            response.content_length = os.fstat(file.fileno()).st_size
            await response.prepare(visit.request)
            while chunk := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                await response.write(chunk)
    return response


@routes.get(_TRAINING)
async def trainings(visit: Visit) -> web.Response:
    """List the trainings, with the form for a new one."""
    app, rows = visit.app, []
    for one in (await training.list_trainings(app, visit.viewer))[:_TRAININGS_LISTED]:
        name = agent.name if (agent := app.roster.get(one.agent_id)) else "A deleted agent"
        ended = f"{name}'s LoRA v{one.version}: {one.state}. {one.verdict}"
        rows.append((one, app.training.runner.status(one) if one.state == "queued" else ended))
    threads = await conversations(app, visit.viewer)
    return visit.page("training", trainings=rows, threads=threads, plan=None)


@routes.post(_TRAINING)
async def plan(visit: Visit) -> web.Response:
    """Work out what a training would learn from, and how long it would take."""
    viewer, agent, source = await visit.viewer_in(visit.number("thread")), visit.agent(), visit.text("source", 1000)

    async def work(report: Report) -> Plan:
        return (await training.plan_training(visit.app, viewer, agent, source))[0]

    return visit.done(visit.tasks.start(f"Planning {agent.name}'s training", _TRAINING, work, shows_result=True))


@routes.post(_TRAINING + "/cancel")
async def cancel(visit: Visit) -> web.Response:
    """Cancel an agent's training."""
    await training.cancel_training(visit.app, visit.viewer, visit.agent())
    return visit.done(_TRAINING, "The training is cancelled.")


@routes.get(_TRAINING + "/{task}")
async def show_plan(visit: Visit) -> web.Response:
    """Show a plan, for confirming."""
    return visit.page("training", plan=visit.tasks.result(visit.text("task"), Plan))


@routes.post(_TRAINING + "/{task}")
async def start(visit: Visit) -> web.Response:
    """Start the training that was planned."""
    planned = visit.tasks.result(visit.text("task"), Plan)
    del visit.tasks.known[visit.text("task")]
    await training.start_training(visit.app, visit.viewer, planned)
    return visit.done(_TRAINING, "The training has begun.")
