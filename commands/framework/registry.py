"""Finds the commands. Every module in a folder of `commands/` is searched, so a new file needs no other edit.

A module that declares commands sets `HEADING`, under which the reference page lists them. It may set `ORDER`, its place
in help and on that page. A heading stands where its first module does, and modules with no `ORDER` come last.
"""

import math
from importlib import import_module
from pkgutil import walk_packages

import commands
from commands.framework.declare import Command


def discover() -> dict[str, list[Command]]:
    """Import the modules of commands, and return their commands by heading."""
    names = [found.name for found in walk_packages(commands.__path__, "commands.")]
    modules = [import_module(name) for name in names if not name.startswith("commands.framework")]
    groups: dict[str, list[Command]] = {}
    taken: set[str] = set()
    for module in sorted(modules, key=lambda module: getattr(module, "ORDER", math.inf)):
        for value in vars(module).values():
            if isinstance(value, Command) and value.handler.__module__ == module.__name__:
                if taken.intersection(value.names):
                    raise ValueError(f"{module.__name__} declares {value.name}, but another command has that name.")
                taken.update(value.names)
                groups.setdefault(module.HEADING, []).append(value)
    return groups


GROUPS = discover()
COMMANDS = tuple(command for group in GROUPS.values() for command in group)
BY_NAME = {name: command for command in COMMANDS for name in command.names}
"""Each command under its name and under each of its aliases."""
