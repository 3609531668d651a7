"""Startup checks that warn the operator about the bot's setup on Discord."""

import logging
from typing import Any

import discord

from bot.discord.gateway import DiscordGateway
from bot.discord.posting import REFUSED_NAME
from config.errors import listed
from config.schema import DiscordSettings
from engine.chat.agents import Roster
from engine.chat.threads import Place

log = logging.getLogger(__name__)

_NEEDED = (
    "view_channel", "send_messages", "send_messages_in_threads", "read_message_history",
    "embed_links", "attach_files", "add_reactions", "manage_webhooks",
)  # fmt: skip


def needed_permissions(settings: DiscordSettings) -> tuple[str, ...]:
    """Return the names of the Discord permissions that the bot needs with these settings."""
    return (*_NEEDED, "manage_roles") if settings.agent_roles else _NEEDED


def invite_url(application_id: int, settings: DiscordSettings) -> str:
    """Return the URL that invites the bot to a server with the permissions that it needs."""
    permissions = discord.Permissions(**dict.fromkeys(needed_permissions(settings), True))
    return str(discord.utils.oauth_url(application_id, permissions=permissions))


def report_gaps(client: Any, gateway: DiscordGateway, settings: DiscordSettings, roster: Roster) -> None:
    """Log a warning for each server that is not served, missing permission, and agent name that Discord refuses."""
    for guild in client.guilds:
        if guild.id not in settings.allowed_servers:
            log.warning("%s is not served. To serve it, add %d to discord.allowed_servers.", guild.name, guild.id)
    for guild in gateway.guilds():
        lacking: dict[str, list[str]] = {}
        for channel in filter(gateway.serves_channel, (*guild.text_channels, *guild.forums)):
            rights = channel.permissions_for(guild.me)
            for name in needed_permissions(settings) if rights.view_channel else ():
                if not getattr(rights, name):
                    lacking.setdefault(name.replace("_", " ").title(), []).append(f"#{channel.name}")
        for permission, channels in lacking.items():
            log.warning(
                "In %s the bot lacks %s (%s). Grant it under Server Settings > Roles, or in the channel's permissions.",
                guild.name, permission, listed(channels[:5], "and"),
            )  # fmt: skip
        for agent in roster.available(Place("discord", str(guild.id), "", "")):
            if REFUSED_NAME.search(agent.name):
                log.warning("Discord refuses the name %s, so that agent posts as the bot. Rename it.", agent.name)
