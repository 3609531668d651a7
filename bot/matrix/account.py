"""Signing in once, and calling the homeserver."""

import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiohttp
import nio

from config.errors import CoterieError
from config.schema import MatrixSettings
from engine.chat.gateway import Refused, Unreachable


class Rejected(Unreachable):
    """The homeserver no longer accepts the token."""


async def ask(call: Awaitable[Any]) -> Any:
    """The response to one nio call. nio returns a server's refusals; here they are raised."""
    try:
        response = await call
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unreachable(f"the homeserver cannot be reached ({type(error).__name__})") from None
    except (nio.LocalProtocolError, nio.EncryptionError) as error:
        raise Refused(str(error)) from None
    if not isinstance(response, nio.ErrorResponse):
        return response
    status = response.transport_response.status if response.transport_response else 500
    reason = f"{response.status_code or f'HTTP {status}'}: {response.message}"
    if status == 401:
        raise Rejected(reason)
    if status == 429 or status >= 500:
        raise Unreachable(reason, (response.retry_after_ms or 3000) / 1000)
    raise Refused(reason)


@asynccontextmanager
async def signed_in(settings: MatrixSettings, home: Path) -> AsyncIterator[Any]:
    """A nio client. Token, device and key store stay together in the home: logins are tightly rate-limited."""
    folder = home / "matrix" / hashlib.sha256(settings.user_id.encode()).hexdigest()[:16]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / "login.json"
    login = json.loads(path.read_text("utf-8")) if path.exists() else {"pickle_key": secrets.token_hex(32)}
    # nio would retry for ever inside a call; the outbox and the sync loop decide that instead.
    config = nio.AsyncClientConfig(pickle_key=login["pickle_key"], max_timeouts=0, max_limit_exceeded=0)
    client = nio.AsyncClient(settings.homeserver, settings.user_id, store_path=str(folder), config=config)
    try:
        _save(path, login)  # the key is on disk before any store is written with it
        login |= await _credentials(client, settings, login)
        _save(path, login)
        if not client.olm:
            client.restore_login(settings.user_id, login["device_id"], login["access_token"])
        yield client
    finally:
        await client.close()


def _save(path: Path, login: dict[str, str]) -> None:
    fresh = path.with_suffix(".new")
    fresh.touch(mode=0o600)
    fresh.write_text(json.dumps(login), "utf-8")
    fresh.replace(path)


async def _credentials(client: Any, settings: MatrixSettings, login: dict[str, str]) -> dict[str, str]:
    given = settings.secret("access_token")
    if given and not (given.isascii() and given.isprintable()):
        raise CoterieError("matrix.access_token holds a character that no token has. Copy it again.")
    # A kept token goes only to the server that issued it.
    kept = login.get("access_token") if login.get("homeserver") == settings.homeserver else None
    try:
        if token := given or kept:
            client.access_token = token
            try:
                me = await ask(client.whoami())
            except Rejected:
                if given:
                    raise CoterieError("The homeserver rejected matrix.access_token. Get a new one.") from None
                client.access_token = ""
        if not client.access_token:
            me = await ask(client.login(_password(settings), device_name="Coterie"))
    except Refused as error:
        key = "password and user_id" if "M_FORBIDDEN" in str(error) else "homeserver"
        raise CoterieError(f"Signing in to Matrix failed ({error}). Check matrix.{key}.") from None
    if me.user_id != settings.user_id or not me.device_id:
        raise CoterieError(f"That Matrix login is not a device of {settings.user_id}. Check matrix.user_id.")
    return {"homeserver": settings.homeserver, "device_id": me.device_id, "access_token": client.access_token}


def _password(settings: MatrixSettings) -> str:
    if password := settings.secret("password"):
        return password
    raise CoterieError("The Matrix login has ended. Set matrix.password or matrix.access_token to sign in again.")
