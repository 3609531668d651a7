"""Taking the secrets out of a config's text, for a backup. The config need not be valid."""

import re
from collections.abc import Callable, Iterator, MutableMapping
from functools import cache
from typing import Any

import tomlkit
from pydantic import ValidationError
from tomlkit.exceptions import TOMLKitError

from config.errors import nearest
from config.fields import Table
from config.loader import table_of
from config.schema import Settings
from config.secrets import secret_keys

LEFT_OUT = "LEFT-OUT"
_STRING = r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|"(?:\\.|[^"\\\n])*"|'[^'\n]*'"""
_COMMENTED_SETTING = re.compile(rf"""(?<![\w-])["']?([\w-]+)["']?\s*=\s*({_STRING})""")
_SETTING_KEY = re.compile(r"""(?m)(?:^[^\w\n]*|[{,.#]\s*["']?)([\w-]+)["']?(?:[^\S\n]*[=:]|[^\S\n]+(?=["'“]|\S+$))""")
_LOOSE_VALUE = re.compile(r"""[^\S\n]*(?s:"{3}.*?"{3}|'{3}.*?'{3})|\s*.*""")

IsSecret = Callable[[str, str], bool]
"""Tells from a key and its value whether the value is a secret."""


def without_secrets(config: str) -> tuple[str, int]:
    """Return the text of a config with `LEFT_OUT` in place of each secret, and how many secrets those were."""
    try:
        document = tomlkit.parse(config)
    except TOMLKitError:
        return _replace_in_broken_text(config)
    try:
        settings = Settings.model_validate(document.unwrap())
    except ValidationError:
        count = _replace_in_table(document, _may_be_secret)
    else:
        written = {key for _, table, key in secret_keys(settings) if getattr(table, key)}
        count = _replace_in_table(document, lambda key, _: key in written)
    return _replace_in_comments(tomlkit.dumps(document), count)


def _setting_names(table: type[Table]) -> Iterator[str]:
    for name, field in table.model_fields.items():
        yield name
        if inner := table_of(field.annotation):
            yield from _setting_names(inner)


@cache
def _known_keys() -> frozenset[str]:
    return frozenset(_setting_names(Settings))


def _may_be_secret(key: str, value: str) -> bool:
    """Return True if a key, perhaps misspelt, takes a secret, or has one where a variable's name belongs."""
    meant = nearest(key, _known_keys()) or ""
    if meant.endswith("_env"):
        return not re.fullmatch(r"[A-Z_][A-Z0-9_]*", value.partition("#")[0].strip("\"'“” \t"))
    is_unknown = key not in _known_keys()
    return f"{meant}_env" in _known_keys() or (
        is_unknown and bool(re.search(r"(?i)(?:key|token|secret|pass\w*)$", key))
    )


def _replace_in_table(table: MutableMapping[str, Any], is_secret: IsSecret) -> int:
    count = 0
    for key, value in list(table.items()):
        items = value if isinstance(value, list) else [value]
        if tables := [item for item in items if isinstance(item, MutableMapping)]:
            count += sum(_replace_in_table(inner, is_secret) for inner in tables)
        elif is_secret(key, str(value)):
            table[key] = LEFT_OUT
            count += 1
    return count


def _replace_in_comments(config: str, count: int) -> tuple[str, int]:
    """Replace the secrets in settings that are commented out, such as last month's token, and add to the count."""

    def replaced(setting: re.Match[str]) -> str:
        nonlocal count
        if f"{setting[1]}_env" not in _known_keys() or LEFT_OUT in setting[2]:
            return setting[0]
        count += 1
        return f'{setting[0].removesuffix(setting[2])}"{LEFT_OUT}"'

    return re.sub("#.*", lambda comment: _COMMENTED_SETTING.sub(replaced, comment[0]), config), count


def _replace_in_broken_text(config: str) -> tuple[str, int]:
    """Replace the rest of the line after each secret's key, in invalid TOML, whose quotes cannot be trusted."""
    kept, position = [], 0
    for key in _SETTING_KEY.finditer(config):
        value = _LOOSE_VALUE.match(config, key.end())
        if value and key.start() >= position and _may_be_secret(key[1], value[0]):
            kept.append(f'{config[position : key.end()]} "{LEFT_OUT}"')
            position = value.end()
    return "".join([*kept, config[position:]]), len(kept)
