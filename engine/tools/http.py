"""Requests to addresses that the operator has chosen, which may therefore be private ones."""

import json
from collections.abc import Mapping
from typing import Any

from yarl import URL

from config.errors import CoterieError
from engine.tools.tool import Uncertain

_MOST_BYTES = 2 * 10**6


class BadStatus(CoterieError):
    """A server answered with an HTTP status outside the 200s."""

    def __init__(self, who: str, status: int, body: bytes) -> None:
        advice = {401: " Check its key.", 429: " It is over its rate limit."}.get(status, "")
        super().__init__(f"{who} answered with HTTP {status}.{advice}")
        self.status, self.body = status, body


async def send(
    who: str,
    method: str,
    url: str | URL,
    *,
    headers: Mapping[str, str] | None = None,
    body: Any = None,
    most_bytes: int = _MOST_BYTES,
) -> bytes:
    """Send a request and return the response's body.

    `who` names the server in errors. Redirects are not followed, since they could take a secret elsewhere, and errors
    never quote the URL, which may hold one.
    """
    import aiohttp  # slow to load, and most commands call no tool

    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=10)) as session,
            session.request(method, url, headers=headers, json=body, allow_redirects=False) as response,
        ):
            data = bytearray()
            while chunk := await response.content.read(2**16):
                if len(data := data + chunk) > most_bytes:
                    raise Uncertain(f"{who} answered with more than {most_bytes // 10**6} MB.")
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, ValueError):
        raise CoterieError(f"{who} cannot be reached.") from None
    except (aiohttp.ClientError, OSError):
        raise Uncertain(f"{who} broke off.") from None
    if response.status not in range(200, 300):
        raise BadStatus(who, response.status, bytes(data))
    return bytes(data)


def unreadable(who: str) -> CoterieError:
    """Make the error for an answer that is not what the service is documented to give."""
    return CoterieError(f"{who} gave an answer that cannot be read.")


def json_object(who: str, data: bytes) -> dict[str, Any]:
    """Parse a response as a JSON object, or raise `CoterieError`."""
    try:
        if isinstance(found := json.loads(data), dict):
            return found
    except (ValueError, RecursionError):
        pass
    raise unreadable(who)


async def get_json(who: str, url: str, **query: str | float) -> dict[str, Any]:
    """Send a GET request with these query parameters, and return its JSON object."""
    return json_object(who, await send(who, "GET", URL(url).update_query(query)))
