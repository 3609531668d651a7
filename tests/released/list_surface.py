"""Lists what a release offers: its subcommands, chat commands, settings, routes and metrics."""

import json
import tomllib
from typing import get_origin

import click
from prometheus_client.parser import text_string_to_metric_families

from bot.cli.main import coterie
from commands.framework.registry import COMMANDS
from config.loader import table_of
from config.schema import Settings


def _parameter(parameter):
    kind = "flag" if getattr(parameter, "is_flag", False) else parameter.type.name.split()[0]
    listed = {"flags": parameter.opts} if isinstance(parameter, click.Option) else {"argument": parameter.name}
    listed |= {"kind": kind, "required": parameter.required, "many": parameter.multiple or parameter.nargs == -1}
    return listed | ({"choices": list(parameter.type.choices)} if kind == "choice" else {})


def _chat_command(command):
    fields = "name", "kind", "required", "choices", "marker"
    options = [{field: getattr(option, field) for field in fields} for option in command.options]
    return {"who": command.rank.name.lower(), "options": options}


def _settings(table, written, path=""):
    """Yield the name of each setting, and whether one of the `written` tables sets it."""
    for key, field in table.model_fields.items():
        values = [one[key] for one in written if key in one]
        if not (inner := table_of(field.annotation)):
            yield path + key, bool(values)
        elif get_origin(field.annotation) is dict:
            yield from _settings(inner, [one for named in values for one in named.values()], f"{path}{key}.NAME.")
        else:
            yield from _settings(inner, values, f"{path}{key}.")


def list_surface(every_setting, app, metrics):
    """Return the list as plain data, given a config that sets everything, the HTTP app and the text of /metrics."""
    settings = dict(_settings(Settings, [tomllib.loads(every_setting)]))
    assert all(settings.values()), f"settings.toml lacks {[key for key, is_set in settings.items() if not is_set]}"
    return {
        "subcommands": {name: [*map(_parameter, one.params)] for name, one in coterie.commands.items()},
        "chat_commands": {command.name: _chat_command(command) for command in COMMANDS},
        "settings": [*settings],
        "routes": [f"{one.method} {one.resource.canonical}" for one in app.router.routes() if one.method != "HEAD"],
        "metrics": {
            family.name: {"type": family.type, "labels": sorted({key for one in family.samples for key in one.labels})}
            for family in text_string_to_metric_families(metrics)
            if family.name.startswith("coterie_") and not family.name.endswith("_created")
        },
    }


def as_json(surface):
    """Write the list with one item on each line, so that two releases' lists are easy to compare."""

    def section(items):
        if isinstance(items, dict):
            return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(one)}" for key, one in items.items()) + "\n}"
        return json.dumps(items, indent=2)

    return "{" + ",\n".join(f"{json.dumps(name)}: {section(items)}" for name, items in surface.items()) + "}\n"
