"""Where secrets come from, and keeping them out of what is written down."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from config.errors import CoterieError
from config.fields import Table
from config.text import decode

SECRETS_NAME = "secrets.env"
LEFT_OUT = "LEFT-OUT"
_LINE = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)\s*=\s*(?:\"(.*)\"|'(.*)'|(.*))")


def read_secrets(home: Path) -> dict[str, str]:
    if not (path := home / SECRETS_NAME).exists():
        return {}
    found = {}
    for number, line in enumerate(map(str.strip, decode(path.read_bytes(), str(path)).splitlines()), 1):
        if line and not line.startswith("#"):
            if not (parts := _LINE.fullmatch(line)) or "\0" in line:  # never quoted: it is likely to be a secret
                raise CoterieError(f"{path}, line {number}: write it as NAME=value.")
            found[parts[1]] = parts[parts.lastindex or 4]
    return found


def load_secrets(home: Path) -> None:
    """A variable that is set already wins."""
    os.environ.update({name: value for name, value in read_secrets(home).items() if not os.environ.get(name)})


def write_privately(path: Path, text: str) -> None:
    """Whole or not at all."""
    fresh = path.with_name(f"{path.name}.new")
    fresh.touch(mode=0o600)
    fresh.write_text(text, "utf-8")
    fresh.replace(path)


def add_secrets(home: Path, secrets: Mapping[str, str]) -> None:
    lines = [f'{name}="{value}"\n' for name, value in {**read_secrets(home), **secrets}.items()]
    write_privately(home / SECRETS_NAME, "".join(lines))


def secret_keys(table: Table, path: str = "") -> Iterator[tuple[str, Table, str]]:
    """Each secret that is set, at any depth: its full name, its table and its key."""
    for name, value in table:
        if f"{name}_env" in type(table).model_fields and (value or getattr(table, f"{name}_env")):
            yield f"{path}{name}", table, name
        inner = {f"{name}.{key}": one for key, one in value.items()} if isinstance(value, dict) else {name: value}
        for key, one in inner.items():
            yield from secret_keys(one, f"{path}{key}.") if isinstance(one, Table) else ()


def secret_values(table: Table) -> set[str]:
    found = set()
    for _, own, key in secret_keys(table):
        with suppress(CoterieError):
            found.add(own.secret(key) or "")
    return found - {""}


def without_secrets(config: str, settings: Table) -> tuple[str, int]:
    """A config's text without the secrets that are written in it, and how many those were."""
    keys = "|".join({key for _, own, key in secret_keys(settings) if getattr(own, key)}) or "(?!)"
    string = r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
    return re.subn(rf"""((?<![\w-])["']?(?:{keys})["']?\s*=\s*)(?:{string})""", rf'\1"{LEFT_OUT}"', config)
