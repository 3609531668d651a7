"""Serving the dashboard."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from aiohttp import web

from bot.web import access
from bot.web.pages import agents, chat, home, imports, library, memory, people, settings, setup, upkeep
from bot.web.tasks import Tasks
from bot.wiring import App
from config.errors import CoterieError

log = logging.getLogger(__name__)

_PARTS = home, setup, chat, memory, people, agents, library, imports, settings, upkeep


@asynccontextmanager
async def dashboard(app: App, port: int) -> AsyncIterator[None]:
    """Serve the dashboard on a port, or with 0 on any that is free, until the block ends."""
    own = app.settings.dashboard
    async with aclosing(Tasks()) as tasks:
        server, gate = web.Application(), access.Gate(app, tasks)
        server.middlewares.append(gate.guard)
        server.on_response_prepare.append(access.add_headers)
        server.router.add_static("/static", Path(__file__).with_name("static"))
        server.add_routes([web.get("/login", gate.login_page), web.post("/login", gate.log_in)])
        for route in (route for part in _PARTS for route in part.routes.all):
            server.router.add_route(route.method, route.path, gate.handler(route))
        runner = web.AppRunner(server, access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, own.host, port).start()
            except OSError as error:
                raise CoterieError(f"The dashboard cannot listen ({error.strerror}). Change dashboard.port.") from None
            host = "127.0.0.1" if own.host in ("0.0.0.0", "::") else f"[{own.host}]" if ":" in own.host else own.host
            app.logins.address = own.url or f"http://{host}:{runner.addresses[0][1]}"
            yield
        finally:
            app.logins.address = ""
            await runner.cleanup()


async def serve_dashboard(app: App) -> None:
    """Serve the dashboard until cancelled."""
    async with dashboard(app, app.settings.dashboard.port):
        log.info("The dashboard is at %s.", app.logins.address)
        await asyncio.Future()
