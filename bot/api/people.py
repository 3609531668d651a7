"""Who an API request is from: the holder of its key, or the user whom a trusted client names."""

import hmac
import logging
from typing import Any
from urllib.parse import quote, unquote

import jwt
from aiohttp import web

from bot.api.wire import ApiError, Completion
from config.errors import CoterieError
from config.schema import ApiKey, ApiSettings
from config.text import storable
from engine.chat.people import Author, plain_name

log = logging.getLogger(__name__)

_LEAST_KEY = 16
_LONGEST_ID = 255
_CLOCK_SKEW_SECONDS = 60
_HEADERS = {"header": "X-OpenWebUI-User-Id", "jwt": "X-OpenWebUI-User-Jwt"}
_NAME_HEADER = "X-OpenWebUI-User-Name"


class People:
    """Checks a request's key, and works out which person it is from."""

    def __init__(self, settings: ApiSettings) -> None:
        """Raises `CoterieError` for a key whose settings would let one person pass for another."""
        self._settings = settings.keys
        self._names: dict[bytes, str] = {}
        self._warned: set[str] = set()
        for name, key in settings.keys.items():
            if len(secret := key.secret("key") or "") < _LEAST_KEY or secret.encode() in self._names:
                raise CoterieError(f"api.keys.{name} needs a key of its own, of {_LEAST_KEY} characters or more.")
            self._names[secret.encode()] = name
            if (key.users_from == "jwt") != bool(key.secret("jwt_secret")):
                raise CoterieError(f'api.keys.{name} needs both users_from = "jwt" and jwt_secret, or neither.')
            if key.users_from and key.operator:
                raise CoterieError(f"api.keys.{name}.operator would hold for all its users. List them in operators.")
            if key.users_from and any(other.startswith(f"{name}:") for other in settings.keys):
                raise CoterieError(f'No key can have a name that begins with "{name}:", as that key\'s users do.')

    def key_name(self, request: web.Request) -> str:
        """Return the name of the request's key. Raises `ApiError` if it has none that is known."""
        given = request.headers.get("Authorization", "").partition(" ")[2].strip().encode(errors="replace")
        for secret, name in self._names.items():
            if hmac.compare_digest(secret, given):
                return name
        raise ApiError(401, "Send one of the keys under [api.keys], as a bearer token.", "invalid_api_key")

    def author(self, name: str, request: web.Request, asked: Completion) -> Author:
        """Return the person behind a request. Raises `ApiError` if one with a shared key names nobody."""
        key = self._settings[name]
        if not key.users_from:
            if name not in self._warned and any(header in request.headers for header in _HEADERS.values()):
                self._warned.add(name)
                log.warning("All users of api.keys.%s share one memory. Set its users_from to part them.", name)
            return Author(name, key.name or name[:1].upper() + name[1:], key.operator)
        user_id, shown = _forwarded(key, request, asked)
        if not (isinstance(user_id, str) and user_id.strip() and user_id.isprintable() and len(user_id) <= _LONGEST_ID):
            raise _unnamed(key)
        if "{{" in user_id:  # a placeholder that the client has not filled in is the same for everyone
            raise _unnamed(key)
        # With the key's name, so that no client can speak for another's users, or for the holder of a key.
        platform_id = f"{name}:{quote(user_id, safe='@')}"
        return Author(platform_id, plain_name(storable(str(shown or key.name or ""))), user_id in key.operators)


def _forwarded(key: ApiKey, request: web.Request, asked: Completion) -> tuple[Any, Any]:
    """The user's id and name, from the one source that the key is set to trust."""
    if key.users_from == "body":
        user = asked.safety_identifier or asked.user
        return (user.get("id"), user.get("name")) if isinstance(user, dict) else (user, None)
    values = request.headers.getall(_header(key), [])
    if len(values) != 1:
        raise _unnamed(key)
    if key.users_from == "header":
        return values[0], unquote(request.headers.get(_NAME_HEADER, ""))
    try:
        claims = jwt.decode(
            values[0], key.secret("jwt_secret") or "", ["HS256"], {"require": ["exp", "sub"]},
            leeway=_CLOCK_SKEW_SECONDS,
        )  # fmt: skip
    except (jwt.PyJWTError, UnicodeError):
        message = f"{_header(key)} has expired, or is not signed with this key's jwt_secret."
        raise ApiError(401, message, "invalid_user") from None
    return claims["sub"], claims.get("name")


def _header(key: ApiKey) -> str:
    return key.user_header or _HEADERS[key.users_from or "header"]


def _unnamed(key: ApiKey) -> ApiError:
    message = "This key is shared, so each request must name its user in "
    if key.users_from == "body":
        return ApiError(400, f"{message}the field user.", "missing_user")
    cure = (
        "In Open WebUI, set ENABLE_FORWARD_USER_INFO_HEADERS=true. If it has a FORWARD_USER_INFO_HEADER_JWT_SECRET, "
        'this key needs users_from = "jwt" and the same jwt_secret.'
    )
    return ApiError(400, f"{message}one {_header(key)} header. {cure}", "missing_user")
