"""The kinds of value that settings take, and the base of every table."""

import ipaddress
import json
import os
import re
from functools import cache
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from config.errors import CoterieError, nearest

RESERVED_NAMES = ("all", "any", "others", "everyone", "here", "room")


def _url(value: str) -> str:
    try:
        parts = urlsplit(value)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", value):
        raise ValueError('must be a web address that starts with http:// or https://, as in "http://host:8080"')
    return value.rstrip("/")


@cache
def zone_names() -> frozenset[str]:
    """Return the names of all time zones. Listing them opens hundreds of files, so it is done once."""
    return frozenset(available_timezones())


def check_zone(value: str) -> str:
    """Return the time zone's name if it is valid. Otherwise raise `ValueError` with a suggestion."""
    zones = zone_names()
    if value in zones:
        return value
    cities = {zone.rpartition("/")[2]: zone for zone in sorted(zones)}
    example = nearest(value, zones) or cities.get(nearest(value, cities) or "", "Europe/Paris")
    raise ValueError(f'"{value}" is not a time zone. Use a name such as "{example}"')


def _matrix_id(value: str) -> str:
    if not re.fullmatch(r"@[^\s:]+:\S+", value):
        raise ValueError(f'"{value}" is not a Matrix id. Write it in full, as in "@sam:example.org"')
    return value


def _network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value, strict=False))
    except ValueError:
        raise ValueError(f'"{value}" is no address or network. Write one as "192.168.1.20" or "10.1.0.0/16"') from None


def _json(value: object) -> object:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, nan or inf. Put the value in quotes") from None
    return value


def check_agent_name(value: str) -> str:
    """Return the name with its spaces tidied. Raise `ValueError` if an agent may not have it."""
    name = " ".join(value.split())
    if not 0 < len(name) <= 40 or not name.isprintable() or not re.search(r"\w", name):
        raise ValueError("a name needs 1 to 40 printable characters, with a letter or digit among them")
    if re.search(r"[@:<>`\[\]]", name):
        raise ValueError("a name cannot hold any of @ : < > ` [ ]")
    if name.casefold() in RESERVED_NAMES:
        raise ValueError(f'"{name}" cannot be a name, because @{name.casefold()} has a meaning of its own')
    return name


Json = Annotated[Any, AfterValidator(_json)]
TimeZone = Annotated[str, AfterValidator(check_zone)]
Url = Annotated[str, AfterValidator(_url)]
Network = Annotated[str, AfterValidator(_network)]
MatrixId = Annotated[str, AfterValidator(_matrix_id)]
DiscordId = Annotated[int, BeforeValidator(lambda id: int(id) if isinstance(id, str) and id.isdecimal() else id)]
Text = Annotated[str, Field(min_length=1)]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def _sendable(key: str, secret: str) -> str:
    if key.endswith("api_key") and not (secret.isascii() and secret.isprintable()):
        raise CoterieError(f"The {key} holds a character that no key has. Copy it again.")
    return secret


class Table(BaseModel):
    """The base class of every table in coterie.toml. It is strict and frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, strict=True, use_attribute_docstrings=True, str_strip_whitespace=True
    )

    def secret(self, key: str) -> str | None:
        """Return the secret in the environment variable that KEY_env names, or else the one set as KEY, or None."""
        if variable := getattr(self, f"{key}_env"):
            if value := os.environ.get(variable, "").strip():
                return _sendable(key, value)
            # The name is left out: people paste the secret itself here by mistake.
            raise CoterieError(f"The environment variable that {key}_env names in coterie.toml is not set.")
        written: SecretStr | None = getattr(self, key)
        return _sendable(key, written.get_secret_value()) if written else None
