"""Keeping the Matrix gateway connected for as long as `coterie run` lasts."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from bot.matrix.account import Rejected, exchange_keys, signed_in
from bot.matrix.agent_accounts import AgentAccount
from bot.matrix.cross_signing import cross_sign
from bot.matrix.gateway import MATRIX, MatrixGateway
from bot.matrix.sync import Sync
from bot.retry import retry_until_done
from bot.wiring import App
from config.errors import CoterieError
from config.schema import MatrixLogin, MatrixSettings
from engine.work.tasks import running

log = logging.getLogger(__name__)


async def _step(step: Callable[[], Awaitable[None]], key: str) -> None:
    try:
        await step()
    except Rejected:
        raise CoterieError(
            f"The homeserver no longer accepts Coterie's login. Start it again to sign in with {key}.password, "
            f"or set a new {key}.access_token."
        ) from None


async def _keep_in_step(step: Callable[[], Awaitable[None]], key: str) -> None:
    while True:
        await retry_until_done("Matrix", partial(_step, step, key))


async def serve_matrix(app: App, settings: MatrixSettings, prepare: Callable[[], Awaitable[None]]) -> None:
    """Sign in to Matrix and serve it until cancelled.

    `prepare` runs after signing in, so that a wrong password is reported before a long download.
    """
    async with AsyncExitStack() as stack:

        async def sign_in(login: MatrixLogin, key: str) -> Any:
            client, seeds = await stack.enter_async_context(signed_in(settings.homeserver, login, app.home, key))
            await exchange_keys(client)
            await cross_sign(client, *seeds)
            return client

        client = await retry_until_done("Matrix", partial(sign_in, settings, "matrix"))
        accounts = {}
        for agent_key, login in settings.accounts.items():
            key = f"matrix.accounts.{agent_key}"
            account = accounts[agent_key] = AgentAccount(await retry_until_done("Matrix", partial(sign_in, login, key)))
            await stack.enter_async_context(running(_keep_in_step(account.step, key)))
        await prepare()
        gateway = app.gateways[MATRIX] = MatrixGateway(client, accounts, app.db, settings)
        sync = Sync(client, gateway, settings, app)

        async def step() -> None:
            try:
                await sync.step()
            except BaseException:
                gateway.online = False
                raise
            if not gateway.online:
                log.info("Connected to Matrix as %s. Invite it to a room.", settings.user_id)
            gateway.online = True
            app.jobs.wake()

        stack.callback(setattr, gateway, "online", False)
        await _keep_in_step(step, "matrix")
