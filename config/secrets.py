"""Read and write the home's secrets.env, and find the secrets in the settings."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from config.errors import CoterieError
from config.fields import Table
from config.text import HOME_CHARSET, decode

SECRETS_NAME = "secrets.env"
_UNESCAPED = re.compile(r"""(?:export\s+)?(\w+)\s*=\s*(["'])((?:(?!\2\s*#\s|\2\s+#).)*)\2""")
"""A value in quotes with no comment after it. Version 0.1 wrote these with no escapes, whatever they held."""


def _lines(home: Path) -> list[str]:
    path = home / SECRETS_NAME
    return decode(path.read_bytes(), str(path), HOME_CHARSET).splitlines() if path.exists() else []


def _parse_line(line: str) -> dict[str, str]:
    """Return the line's one secret, or none for a comment. Raise `ValueError` if it is neither."""
    if "\0" in line:
        raise ValueError
    # A backslash stays a backslash, as in a Windows path or a password. NUL stands in for it, or dotenv would unescape.
    for binding in parse_stream(StringIO(line.replace("\\", "\0"))):
        if (whole := _UNESCAPED.fullmatch(line.strip())) and whole[2] in whole[3]:
            return {whole[1]: whole[3]}
        if binding.error or (binding.key and (binding.value is None or not binding.key.isidentifier())):
            raise ValueError
        if binding.key:
            return {binding.key: (binding.value or "").replace("\0", "\\")}
    return {}


def read_secrets(home: Path) -> dict[str, str]:
    """Return the secrets in the home's file, by name. Raise `CoterieError` for a malformed line."""
    found: dict[str, str] = {}
    for number, line in enumerate(_lines(home), 1):
        try:
            found |= _parse_line(line)
        except ValueError:  # the line is never quoted: it is likely to be a secret
            raise CoterieError(f"{home / SECRETS_NAME}, line {number}: write it as NAME=value.") from None
    return found


def load_secrets(home: Path) -> None:
    """Copy the home's secrets into the environment, except for variables that already have a value."""
    os.environ.update({name: value for name, value in read_secrets(home).items() if not os.environ.get(name)})


def write_privately(path: Path, text: str) -> None:
    """Write a file atomically, so that only its owner can read it."""
    fresh = path.with_name(f"{path.name}.new")
    fresh.touch(mode=0o600)
    fresh.write_text(text, "utf-8")
    fresh.replace(path)


def add_secrets(home: Path, secrets: Mapping[str, str]) -> None:
    """Set these secrets in the home's file, and keep its other lines and comments as they are."""
    kept = [line for line in _lines(home) if not _parse_line(line).keys() & secrets.keys()]
    added = [_line_for(name, value) for name, value in secrets.items()]
    write_privately(home / SECRETS_NAME, "".join(f"{line}\n" for line in (*kept, *added)))


def _line_for(name: str, value: str) -> str:
    """Return a line that reads back as exactly this value."""
    for quote in "'\"" if '"' in value else "\"'":
        with suppress(ValueError):
            if len((line := f"{name}={quote}{value}{quote}").splitlines()) == 1 and _parse_line(line) == {name: value}:
                return line
    raise CoterieError(f"{SECRETS_NAME} cannot hold the value of {name}. Set it as an environment variable.")


def secret_keys(table: Table, path: str = "") -> Iterator[tuple[str, Table, str]]:
    """Yield the full name, table and key of each secret that is set, at any depth."""
    for name, value in table:
        if f"{name}_env" in type(table).model_fields and (value or getattr(table, f"{name}_env")):
            yield f"{path}{name}", table, name
        inner = {f"{name}.{key}": one for key, one in value.items()} if isinstance(value, dict) else {name: value}
        for key, one in inner.items():
            yield from secret_keys(one, f"{path}{key}.") if isinstance(one, Table) else ()


def secret_values(table: Table) -> set[str]:
    """Return the values of all the secrets that are set, at any depth."""
    found = set()
    for _, own, key in secret_keys(table):
        with suppress(CoterieError):
            found.add(own.secret(key) or "")
    return found - {""}
