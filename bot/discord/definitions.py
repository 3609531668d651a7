"""Slash commands, made from the declarations in `commands/`."""

import hashlib
import json
import textwrap
from typing import Any

from bot.discord.places import ask
from commands.framework.declare import Command, Option
from commands.framework.registry import BY_NAME
from engine.chat.gateway import load_state, save_state
from engine.storage.database import Database

UPLOAD = "upload"
_SUBCOMMAND, _STRING, _ATTACHMENT = 1, 3, 11
_IN_SERVERS_AND_DMS = [0, 1]


def _option(option: Option) -> dict[str, Any]:
    about = {"agent": "An agent's name", "channels": "One or more #channels"}.get(option.kind, f"The {option.name}")
    definition = {"type": _STRING, "name": option.name, "description": about, "required": option.required}
    if option.choices:
        return definition | {"choices": [{"name": choice, "value": choice} for choice in option.choices]}
    return definition | {"max_length": min(option.max_length, 6000), "autocomplete": option.kind == "agent"}


def _definition(name: str, command: Command) -> dict[str, Any]:
    required_first = sorted(command.options, key=lambda option: not option.required)  # as Discord requires
    options = [_option(option) for option in required_first if option.kind != "path"]
    if command.upload:
        options.append({"type": _ATTACHMENT, "name": UPLOAD, "description": command.upload, "required": False})
    description = textwrap.shorten(command.summary, 100, placeholder="…")
    return {"name": name.split()[-1], "description": description, "options": options}


def definitions() -> list[dict[str, Any]]:
    """Return every slash command in the form that Discord's API takes.

    None has default permissions: those apply to a whole group, and would hide commands from the operator too.
    """
    top: dict[str, dict[str, Any]] = {}
    for name, command in BY_NAME.items():
        group, _, word = name.partition(" ")
        if word:
            top.setdefault(group, {"name": group, "description": f"{group.title()} commands", "options": []})
            top[group]["options"].append(_definition(name, command) | {"type": _SUBCOMMAND})
        else:
            top[group] = _definition(name, command)
    return [definition | {"type": 1, "contexts": _IN_SERVERS_AND_DMS} for definition in top.values()]


async def register(client: Any, db: Database) -> None:
    """Send the slash commands to Discord, but only if they have changed: it allows 200 creations a day."""
    key, wanted = f"discord {client.application_id} commands", definitions()
    digest = hashlib.sha256(json.dumps(wanted).encode()).hexdigest()
    if await load_state(db, key) != digest:
        await ask(client.http.bulk_upsert_global_commands(client.application_id, wanted))
        await save_state(db, key, digest)
