"""The forms for the tables of coterie.toml, which are made from its schema."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import tomlkit

from config.editing import masked
from config.errors import CoterieError
from config.fields import Table
from config.loader import table_of
from config.models import Sampling
from config.redaction import LEFT_OUT
from config.schema import Settings
from engine.services.browsing import NotFound

_LONG = "persona", "greeting"


class Field(NamedTuple):
    """One setting of a table."""

    key: str
    kind: str
    """A type of JSON Schema, or "secret" or "long"."""
    value: str
    """As it is typed, or empty if it is not set. For a secret, it only says whether there is one."""
    default: str
    choices: Sequence[str]
    help: str


def tables(config: str) -> list[tuple[str, ...]]:
    """Return the path of each table that has a form: the top of the file, the fixed tables and the named ones."""
    written, found = _parsed(config), list[tuple[str, ...]]([()])
    for name, field in Settings.model_fields.items():
        if table_of(field.annotation):
            named = written.get(name) if isinstance(written.get(name), dict) else {}
            found += [(name, key) for key in named or ()] if _is_named(name) else [(name,)]
    return found


def _parsed(config: str) -> dict[str, Any]:
    try:
        return tomllib.loads(masked(config))
    except tomllib.TOMLDecodeError:
        return {}


def _is_named(name: str) -> bool:
    return getattr(Settings.model_fields[name].annotation, "__origin__", None) is dict


def table_class(path: Sequence[str]) -> type[Table]:
    """Return the class of the table at that path."""
    field = Settings.model_fields.get(path[0]) if path else None
    if path and not (field and table_of(field.annotation) and len(path) == 1 + _is_named(path[0])):
        raise NotFound
    return (field and table_of(field.annotation)) or Settings


def _typed(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(str, value))
    return "" if value is None else value if isinstance(value, str) else tomlkit.item(value).as_string()


def plain(help: str | None) -> str:
    """Return a docstring without its Markdown."""
    return re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", help or "").replace("`", "")


def fields(config: str, path: Sequence[str]) -> list[Field]:
    """Return the settings of a table, other than the tables in it. Those for sampling come last."""
    table, found = table_class(path), []
    written = reduce(lambda outer, name: own if isinstance(own := outer.get(name), dict) else {}, path, _parsed(config))
    for key, schema in table.model_json_schema()["properties"].items():
        own = schema.get("anyOf", [schema])[0]
        if (kind := own.get("type", "object")) == "object":
            continue
        value = _typed(written.get(key))
        if f"{key}_env" in table.model_fields:
            kind, value = "secret", "set" * bool(value or written.get(f"{key}_env"))
        elif kind == "array" and own.get("items", {}).get("type") == "integer":
            kind = "integers"
        choices = ["true", "false"] if kind == "boolean" else own.get("enum", [])
        default, help = _typed(schema.get("default")), plain(table.model_fields[key].description)
        found.append(Field(key, "long" if key in _LONG else kind, value, default, choices, help))
    return sorted(found, key=lambda field: issubclass(table, Sampling) and field.key in Sampling.model_fields)


def _value(field: Field, text: str) -> Any:
    items = [line.strip() for line in text.splitlines() if line.strip()]
    try:
        match field.kind:
            case "boolean":
                return text == "true"
            case "integer":
                return int(text)
            case "number":
                return float(text)
            case "integers":
                return [int(item) for item in items]
            case "array":
                return items
    except ValueError:
        wanted = {"number": "a number, such as 0.5", "integers": "one whole number to a line"}
        raise CoterieError(f"{field.key}: must be {wanted.get(field.kind, 'a whole number')}.") from None
    return text


def changes(
    shown: Sequence[Field], typed: Mapping[str, str], path: Sequence[str]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the values that were changed in a form, and the new secrets by the names of their variables."""
    values: dict[str, Any] = {}
    secrets = {}
    for field in (field for field in shown if field.kind != "secret" and typed[field.key] != field.value.strip()):
        if LEFT_OUT in typed[field.key]:
            raise CoterieError(f"{field.key}: write its value in full, in place of {LEFT_OUT}.")
        values[field.key] = _value(field, typed[field.key]) if typed[field.key] else None
    for field in (field for field in shown if field.kind == "secret" and typed[field.key]):
        variable = re.sub(
            r"[^A-Z0-9]",
            lambda odd: f"_{ord(odd[0]):X}" if odd[0] != "_" else "_",
            "_".join(["coterie", *path, field.key]).upper(),
        )
        secrets[variable] = typed[field.key]
        values |= {field.key: None, f"{field.key}_env": variable}
    return values, secrets
