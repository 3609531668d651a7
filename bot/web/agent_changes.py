"""Where the owner's changes to agents are stored: in coterie.toml, so that they serve every server."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from bot.wiring import App
from config.editing import with_values
from config.errors import CoterieError
from config.fields import check_agent_name
from engine.chat.agents import Agent
from engine.chat.people import fold


def _free_name(app: App, name: str, renamed: Agent | None = None) -> str:
    if renamed and renamed.made_in:
        return app.roster.free_name(name, renamed.made_in, renamed)
    try:
        name = check_agent_name(name)
    except ValueError as error:
        raise CoterieError(f"That name will not do: {error}.") from None
    if any(fold(rival.name) == fold(name) and rival != renamed for rival in app.roster.everyone):
        raise CoterieError(f"There is already an agent called {name}. Give this one another name.")
    return name


async def add_agent(app: App, fields: Mapping[str, Any]) -> Agent:
    """Add an agent to the config, and return it."""
    name, taken = _free_name(app, fields["name"]), await app.roster.keys_ever_used()
    stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "agent"
    # An earlier agent's key would bring its memories with it.
    key = next(key for n in itertools.count(1) if (key := stem + f"-{n}" * (n > 1)) not in taken)
    values = {field: value for field, value in fields.items() if value not in ("", []) or field == "persona"}
    await app.reloader.save(with_values(app.reloader.text(), ("agents", key), values | {"name": name}))
    return next(agent for agent in app.roster.everyone if agent.key == key)


async def change_agent(app: App, agent: Agent, fields: Mapping[str, Any]) -> None:
    """Store the fields that have changed. An agent that was made in chat stays with its server, outside the config."""
    fields = {**fields, "name": _free_name(app, fields["name"], agent)}
    present = vars(agent) | {"tools": [*agent.tools]}
    changes = {field: value for field, value in fields.items() if value != present[field]}
    if agent.made_in:  # checked as if it were in the config, where its name might be another server's
        app.reloader.checked(with_values(app.reloader.text(), ("agents", agent.key), fields | {"name": agent.key}))
        await app.roster.edit(agent, changes)
    else:
        # The model and the LoRA are checked as a pair, and either may have been set in chat.
        changes |= {field: fields[field] for field in ("model", "lora")} if changes.keys() & {"model", "lora"} else {}
        await app.reloader.save(with_values(app.reloader.text(), ("agents", agent.key), changes))
        await app.roster.edit(agent, dict.fromkeys(changes))  # an edit from chat would hide the file's value
