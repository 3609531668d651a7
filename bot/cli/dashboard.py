"""The requests of `coterie web`."""

import asyncio
from dataclasses import dataclass

from bot.requests import Emit, Result
from bot.serving import DASHBOARD
from bot.wiring import App
from config.errors import CoterieError
from engine.chat import terminal
from engine.chat.logins import LINK_SECONDS
from engine.services.logins import new_link

_LOOK_SECONDS = 0.05


@dataclass(frozen=True)
class OpenDashboard:
    """The request to serve the dashboard, if it is not served yet, and to log the operator in."""

    name: str

    async def run(self, app: App, emit: Emit) -> None:
        """Emit a one-time link."""
        services = app.services
        services.dashboard_attempts += bool(services.failures.pop(DASHBOARD, None))
        services.is_dashboard_wanted = True
        services.changed.set()
        while not app.logins.address:
            if failure := services.failures.get(DASHBOARD):
                raise CoterieError(failure)
            await asyncio.sleep(_LOOK_SECONDS)
        link = await new_link(app, terminal.person(self.name), terminal.dm(self.name))
        emit(
            Result(
                f"Open the dashboard with this link. It works once, for {LINK_SECONDS // 60} minutes.\n{link}",
                {"link": link},
            )
        )


@dataclass(frozen=True)
class RevokeLogins:
    """The request to log everyone out of the dashboard."""

    async def run(self, app: App, emit: Emit) -> None:
        """End every session and link."""
        await app.logins.revoke()
        emit(Result("Everyone is logged out of the dashboard.", {}))
