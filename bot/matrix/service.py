"""Keeping the Matrix gateway connected for as long as `coterie run` lasts."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import TypeVar

from bot.matrix.account import Rejected, signed_in
from bot.matrix.gateway import MATRIX, MatrixGateway
from bot.matrix.sync import Sync
from bot.wiring import Services
from config.errors import CoterieError
from config.schema import MatrixSettings
from engine.chat.gateway import Refused, Unreachable

log = logging.getLogger(__name__)

T = TypeVar("T")


async def _persist(attempt: Callable[[], Awaitable[T]]) -> T:
    pause = 1.0
    while True:
        try:
            return await attempt()
        except Rejected:
            raise CoterieError(
                "The homeserver no longer accepts Coterie's login. Start it again to sign in with "
                "matrix.password, or set a new matrix.access_token."
            ) from None
        except (Unreachable, Refused) as error:
            wait = max(pause, error.retry_seconds if isinstance(error, Unreachable) else 0)
            log.warning("Matrix: %s. Trying again in %.0f s.", error, wait)
            await asyncio.sleep(wait)
            pause = min(pause * 2, 30)


async def serve_matrix(services: Services, settings: MatrixSettings, prepare: Callable[[], Awaitable[None]]) -> None:
    """`prepare` runs after signing in, so that a wrong password is not found out after a long download."""
    async with AsyncExitStack() as stack:
        client = await _persist(lambda: stack.enter_async_context(signed_in(settings, services.home)))
        await prepare()
        gateway = services.gateways[MATRIX] = MatrixGateway(client, services.db)
        sync = Sync(client, gateway, settings, services.db, services.clock, services.inbox.receive)

        async def step() -> None:
            try:
                await sync.step()
            except BaseException:
                gateway.online = False
                raise

        try:
            while True:
                await _persist(step)
                if not gateway.online:
                    gateway.online = True
                    services.jobs.wake()
                    log.info("Connected to Matrix as %s. Invite it to a room.", settings.user_id)
        finally:
            await services.jobs.stop()  # while the client that they send through is still open
