"""Checking requests against Discord's published OpenAPI description, where a copy is at hand."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from tests.support.command_line import ROOT

PATH = ROOT.parent / "shared" / "discord" / "openapi.json"


@cache
def _spec():
    spec = json.loads(PATH.read_text("utf-8"))
    fixed_first = sorted(spec["paths"], key=lambda path: path.count("{"))
    return spec, [(re.compile(re.sub(r"\{\w+\}", "[^/]+", path)), spec["paths"][path]) for path in fixed_first]


def _as_sent(value, key=""):
    """Discord takes an id as a number too, which is how discord.py sends some; the description has only text."""
    if isinstance(value, dict):
        return {name: _as_sent(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_sent(item, key) for item in value]
    if key == "permissions" and isinstance(value, str):  # and the reverse
        return int(value)
    return str(value) if key in ("id", "recipient_id") and isinstance(value, int) else value


def fault(method, path, query, body):
    """What is wrong with this request, or None."""
    if not PATH.exists():
        return None
    spec, routes = _spec()
    operation = next((item.get(method.lower()) for pattern, item in routes if pattern.fullmatch(path)), None)
    if not operation:
        return f"{method} {path} is not in the API"
    known = {parameter["name"] for parameter in operation.get("parameters", ())}
    if unknown := set(query) - known:
        return f"{method} {path} takes no {unknown}"
    if body is None or "requestBody" not in operation:
        return None
    schema = operation["requestBody"]["content"]["application/json"]["schema"] | {"components": spec["components"]}
    error = best_match(Draft202012Validator(schema).iter_errors(_as_sent(body)))
    return error and f"{method} {path}: {error.json_path}: {error.message[:300]}"
