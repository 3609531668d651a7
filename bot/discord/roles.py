"""An empty, mentionable role for each agent, so that @Ada autocompletes. A webhook cannot be mentioned."""

import asyncio
import json
import logging
from typing import Any

import discord

from bot.discord.places import DISCORD, ask
from engine.chat.agents import Roster
from engine.chat.gateway import Refused, Unreachable, load_state, save_state
from engine.chat.threads import Place
from engine.storage.database import Database

log = logging.getLogger(__name__)


class AgentRoles:
    """Keeps a mentionable role for each agent on each server."""

    def __init__(self, db: Database, roster: Roster, enabled: bool) -> None:
        self._db = db
        self._roster = roster
        self._enabled = enabled
        self._agents: dict[int, int] = {}
        self._syncing = asyncio.Lock()

    def names(self) -> dict[int, str]:
        """Return the agents' names, by role id."""
        return {role: agent.name for role, agent_id in self._agents.items() if (agent := self._roster.get(agent_id))}

    async def sync(self, guild: Any) -> None:
        """Create, rename and delete a server's roles to match its agents. Only roles that we made are changed."""
        if not self._enabled:
            return
        async with self._syncing:
            key = f"discord {guild.id} roles"
            made = {int(agent): role for agent, role in json.loads(await load_state(self._db, key) or "{}").items()}
            agents = {agent.id: agent for agent in self._roster.available(Place(DISCORD, str(guild.id), "", ""))}
            try:
                roles = {role.id: role for role in await ask(guild.fetch_roles())}
                for agent_id in {*agents, *made} if guild.me.guild_permissions.manage_roles else ():
                    agent, role = agents.get(agent_id), roles.get(made.get(agent_id))
                    if agent and not role:
                        options = {"name": agent.name, "mentionable": True, "permissions": discord.Permissions.none()}
                        made[agent_id] = (await ask(guild.create_role(**options))).id
                        await save_state(self._db, key, json.dumps(made))
                    elif role and not agent:
                        await ask(role.delete())
                    elif role and agent and role.name != agent.name:
                        await ask(role.edit(name=agent.name))
            except (Refused, Unreachable) as error:
                log.warning("The agents' roles in %s are incomplete; names still work. %s", guild.name, error)
            self._agents |= {role: agent_id for agent_id, role in made.items()}
