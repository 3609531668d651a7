"""Changing a config's text without losing its comments or showing its secrets, and finding a key's line in it."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import tomlkit

from config.errors import CoterieError
from config.redaction import LEFT_OUT, without_secrets

_IN_ADDRESS = re.compile(r"""(?i)(?<=://)[^\s/@"']+(?=@)|(?<=[?&])[\w-]*(?:key|token|secret)=[^\s&"']+""")
_MAY_HOLD_SECRETS = ("env", "headers")
_PLACEHOLDER = "{secret}"
_QUOTED_VALUE = re.compile(r"""(=\s*)("(?:\\.|[^"\\\n])*"|'[^'\n]*')""")


def with_values(config: str, table: Sequence[str], values: Mapping[str, Any]) -> str:
    """Return the config with these values set in a table, which is added if need be. None removes a key."""
    document = tomlkit.parse(config)
    holder: Any = document
    for depth, name in enumerate(table, start=1):
        holder = holder.setdefault(name, tomlkit.table(is_super_table=depth < len(table)))
    for key, value in values.items():
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = tomlkit.string(value, multiline=True) if isinstance(value, str) and "\n" in value else value
    return tomlkit.dumps(document)


def _with_tables(config: str) -> Iterator[tuple[str, str]]:
    """Yield each line, after the header of the table that it is in."""
    header = ""
    for line in config.split("\n"):
        header = line.partition("]")[0].strip("[ \t") if line.lstrip().startswith("[") else header
        yield header, line


def masked(config: str) -> str:
    """Return the config with `LEFT_OUT` in place of secrets, and of addresses' passwords, headers and variables."""

    def mask(found: re.Match[str]) -> str:
        return found[0] if _PLACEHOLDER in found[2] else f'{found[1]}"{LEFT_OUT}"'

    lines = []
    for header, line in _with_tables(_IN_ADDRESS.sub(LEFT_OUT, without_secrets(config)[0])):
        names = header.split(".")[2:] + re.split(r"[\s.=]+", line.strip("# \t"))[:1]
        lines.append(_QUOTED_VALUE.sub(mask, line) if any(name in _MAY_HOLD_SECRETS for name in names) else line)
    return "\n".join(lines)


def unmasked(edited: str, config: str) -> str:
    """Return an edit of `masked(config)` with the original of each masked line that is still in its table."""
    shown, lines = [*_with_tables(masked(config))], config.split("\n")
    if len(shown) != len(lines):
        raise CoterieError("A secret in the file takes several lines. Put it on one, or in secrets.env.")
    originals: dict[tuple[str, str], list[str]] = {}
    for key, line in zip(shown, lines, strict=True):
        originals.setdefault(key, []).append(line)
    restored = []
    for number, (header, line) in enumerate(_with_tables(edited), start=1):
        if LEFT_OUT in line and not originals.get((header, line)):
            raise CoterieError(f"Line {number}: leave a line with {LEFT_OUT} as it was, or write its value in full.")
        restored.append(originals[header, line].pop(0) if LEFT_OUT in line else line)
    return "\n".join(restored)


def line_of(config: str, key: str) -> int | None:
    """Return the number of the line that sets a dotted key, or else that begins the nearest table above it."""
    lines, best, depth, begins = config.split("\n"), None, 0, 1
    for number in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):  # in the middle of a value of several lines
            document, names = tomllib.loads("\n".join(lines[:number]) + "\n"), key.split(".")
            for found in range(depth + 1, len(names) + 1):
                with suppress(KeyError, TypeError):
                    reduce(lambda table, name: table[name], names[:found], document)
                    best, depth = begins, found
            begins = number + 1
    return best


def with_lines(error: CoterieError, config: str, path: Path) -> CoterieError:
    """Return an error about a config with the line of each key that it names."""

    def located(fault: re.Match[str]) -> str:
        line = line_of(config, fault[1])
        return f"{path.name}{f', line {line}' * bool(line)}: {fault[1]}: "

    text = re.sub(rf"(?m)^{re.escape(str(path))}: ([^\s:]+): ", located, str(error))
    return CoterieError(text.replace(str(path), path.name))
