"""Signing in once, and calling the homeserver."""

import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import nio

from config.errors import CoterieError
from config.schema import MatrixLogin
from engine.chat.gateway import Refused, Unreachable


class Rejected(Unreachable):
    """The homeserver no longer accepts the token."""


async def ask(call: Awaitable[Any]) -> Any:
    """Await a nio call and return its response. Raise `Refused` or `Unreachable` for the errors that nio returns."""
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


async def call(client: Any, method: str, path: str, body: object = None) -> Any:
    """Call a client API endpoint that nio lacks, and return its JSON."""
    headers = {"Authorization": f"Bearer {client.access_token}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body)
    try:
        async with await client.send(method, f"/_matrix/client/{path}", data, headers) as response:
            answer = await response.json(content_type=None)
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        raise Unreachable(f"the homeserver cannot be reached ({type(error).__name__})") from None
    check_status(response)
    return answer


def check_status(response: aiohttp.ClientResponse) -> None:
    """Raise `Unreachable` for a rate limit or a server error, and `Refused` for any other HTTP error."""
    if not response.ok:
        raise (Unreachable if response.status == 429 or response.status >= 500 else Refused)(f"HTTP {response.status}")


async def edits_of(client: Any, room_id: str, event_id: str, sender: str) -> list[str]:
    """Return the ids of the sender's edits of an event, newest first."""
    path = f"v1/rooms/{quote(room_id, safe='')}/relations/{quote(event_id, safe='')}/m.replace?limit=100"
    return [edit["event_id"] for edit in (await call(client, "GET", path))["chunk"] if edit["sender"] == sender]


async def exchange_keys(client: Any) -> None:
    """Upload, query and claim any encryption keys that are due, and send waiting to-device messages."""
    with suppress(Refused):
        if client.should_upload_keys:
            await ask(client.keys_upload())
        if client.should_query_keys:
            await ask(client.keys_query())
        if client.should_claim_keys:
            await ask(client.keys_claim(client.get_users_for_key_claiming()))
        await ask(client.send_to_device_messages())


@asynccontextmanager
async def signed_in(
    homeserver: str, settings: MatrixLogin, home: Path, key: str
) -> AsyncIterator[tuple[Any, list[str]]]:
    """Yield a signed-in nio client and the seeds of its two cross-signing keys.

    `key` is the login's config key. The token, device and key store are kept together in the home, because logins have
    a tight rate limit.
    """
    folder = home / "matrix" / hashlib.sha256(settings.user_id.encode()).hexdigest()[:16]
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / "login.json"
    login = {name: secrets.token_hex(32) for name in ("pickle_key", "master_seed", "signing_seed")}
    login |= json.loads(path.read_text("utf-8")) if path.exists() else {}
    # nio would retry for ever inside a call; the outbox and the sync loop decide that instead.
    config = nio.AsyncClientConfig(pickle_key=login["pickle_key"], max_timeouts=0, max_limit_exceeded=0)
    client = nio.AsyncClient(homeserver, settings.user_id, store_path=str(folder), config=config)
    try:
        _save(path, login)  # the key is on disk before any store is written with it
        login |= await _credentials(client, homeserver, settings, key, login)
        _save(path, login)
        if not client.olm:
            client.restore_login(settings.user_id, login["device_id"], login["access_token"])
        yield client, [login["master_seed"], login["signing_seed"]]
    finally:
        await client.close()


def _save(path: Path, login: dict[str, str]) -> None:
    fresh = path.with_suffix(".new")
    fresh.touch(mode=0o600)
    fresh.write_text(json.dumps(login), "utf-8")
    fresh.replace(path)


async def _credentials(
    client: Any, homeserver: str, settings: MatrixLogin, key: str, login: dict[str, str]
) -> dict[str, str]:
    """Return a working login, using the configured token, or else the saved token, or else the password."""
    given = settings.secret("access_token")
    if given and not (given.isascii() and given.isprintable()):
        raise CoterieError(f"{key}.access_token holds a character that no token has. Copy it again.")
    # A kept token goes only to the server that issued it.
    kept = login.get("access_token") if login.get("homeserver") == homeserver else None
    try:
        if token := given or kept:
            client.access_token = token
            try:
                me = await ask(client.whoami())
            except Rejected:
                if given:
                    raise CoterieError(f"The homeserver rejected {key}.access_token. Get a new one.") from None
                client.access_token = ""
        if not client.access_token:
            me = await ask(client.login(_password(settings, key), device_name="Coterie"))
    except Refused as error:
        suspect = f"{key}.password and user_id" if "M_FORBIDDEN" in str(error) else "matrix.homeserver"
        raise CoterieError(f"Signing in to Matrix failed ({error}). Check {suspect}.") from None
    if me.user_id != settings.user_id or not me.device_id:
        raise CoterieError(f"That Matrix login is not a device of {settings.user_id}. Check {key}.user_id.")
    return {"homeserver": homeserver, "device_id": me.device_id, "access_token": client.access_token}


def _password(settings: MatrixLogin, key: str) -> str:
    if password := settings.secret("password"):
        return password
    raise CoterieError(f"The Matrix login has ended. Set {key}.password or {key}.access_token to sign in again.")


async def check_login(homeserver: str, settings: MatrixLogin, home: Path, key: str) -> None:
    """Raise `CoterieError` if signing in fails.

    The login is saved, so `run` does not use up another of the few that a homeserver allows.
    """
    try:
        async with signed_in(homeserver, settings, home, key):
            pass
    except Unreachable as error:
        raise CoterieError(f"Signing in to Matrix failed: {error}. Check matrix.homeserver.") from None
