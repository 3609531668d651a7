"""Changing a config's text without losing its comments or showing its secrets, and finding a key's line in it."""

import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from config.errors import CoterieError
from config.redaction import LEFT_OUT, without_secrets

_SECRET_WORD = r"[\w-]*(?:key|token|secret|auth|pass|sig)[\w-]*"
_IN_ADDRESS = re.compile(rf"""(?i)(?<=://)[^\s/"']+(?=@)|(?<=[?&]){_SECRET_WORD}=[^\s&"']+""")
_IN_ARGUMENTS = re.compile(rf"(?i)(?:^|\s)(?:-{_SECRET_WORD}\s|{_SECRET_WORD}[=:])")
_MAY_HOLD_SECRETS = re.compile(r"\b(?:env|headers|command)\b")
_PLACEHOLDER = "{secret}"


def parsed(config: str) -> tomlkit.TOMLDocument:
    """Return a config for editing. Raise `CoterieError` if it is not valid TOML."""
    try:
        return tomlkit.parse(config)
    except TOMLKitError:
        raise CoterieError("coterie.toml is not valid TOML. Mend it first, under Settings.") from None


def _table_at(document: tomlkit.TOMLDocument, path: Sequence[str]) -> Any:
    """Return the table at a path such as ("models", "main"), which is added if need be."""
    table: Any = document
    for depth, name in enumerate(path, start=1):
        table = table.setdefault(name, tomlkit.table(is_super_table=depth < len(path)))
    return table


def with_table(config: str, path: Sequence[str], values: Mapping[str, Any]) -> str:
    """Return the config with a table holding just these values. Comments stay."""
    document, table = parsed(config), tomlkit.table()
    table.update({key: value for key, value in values.items() if value is not None})
    # Comments go last: a commented [table], once switched on, would take the keys below it.
    for key, item in _table_at(document, path).value.body:
        if key is None:
            table.add(item)
    _table_at(document, path[:-1])[path[-1]] = table
    return tomlkit.dumps(document)


def with_values(config: str, table: Sequence[str], values: Mapping[str, Any]) -> str:
    """Return the config with these values set in a table, which is added if need be. None removes a key."""
    document = parsed(config)
    with suppress(ValueError, AttributeError, TOMLKitError):
        holder = _table_at(document, table)
        for key, value in values.items():
            if value is None:
                holder.pop(key, None)
            else:
                is_long = isinstance(value, str) and "\n" in value
                holder[key] = tomlkit.string(value, multiline=True) if is_long else value
        if tomllib.loads(text := tomlkit.dumps(document)) == document.unwrap():
            return text
    raise CoterieError(
        f"That cannot be added to {table[0] if table else 'the file'} as it is written. Give each its own [table]."
    )


def _mask_tools(document: tomlkit.TOMLDocument) -> None:
    """Mask the variables and headers of servers and endpoints, and the arguments that are named like secrets."""
    for group in (document.get("mcp"), document.get("endpoints")):
        for tool in (one for one in (group.values() if isinstance(group, dict) else ()) if isinstance(one, dict)):
            for own in (one for one in (tool.get("env"), tool.get("headers")) if isinstance(one, dict)):
                own.update({key: LEFT_OUT for key in own if _PLACEHOLDER not in str(own[key])})
            command = tool["command"] if isinstance(tool.get("command"), list) else []
            for number, (before, word) in enumerate(pairwise(["", *map(str, command)])):
                if _PLACEHOLDER not in word and (
                    _IN_ARGUMENTS.search(word) or re.fullmatch(f"(?i)-{_SECRET_WORD}", before)
                ):
                    command[number] = LEFT_OUT


def _with_tables(config: str) -> Iterator[tuple[str, str]]:
    """Yield each line, after the header of the table that it is in."""
    header = ""
    for line in config.split("\n"):
        header = line.partition("]")[0].strip("[ \t") if line.lstrip().startswith("[") else header
        yield header, line


def masked(config: str) -> str:
    """Return the config with `LEFT_OUT` in place of secrets, and of the other values that often are secrets."""
    text, is_valid = _IN_ADDRESS.sub(LEFT_OUT, without_secrets(config)[0]), False
    with suppress(TOMLKitError):
        _mask_tools(document := tomlkit.parse(text))
        text, is_valid = tomlkit.dumps(document), True
    lines = []
    for header, line in _with_tables(text):
        # What a parser has not vouched for is masked to the end of its line.
        is_unread = not is_valid or line.lstrip().startswith("#")
        is_risky = is_unread and "=" in line and _MAY_HOLD_SECRETS.search(f"{header} {line}")
        lines.append(f'{line.partition("=")[0]}= "{LEFT_OUT}"' if is_risky else line)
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
