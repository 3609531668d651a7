"""Convert Discord's channels to places and permissions, and its errors to `Refused` or `Unreachable`."""

from collections.abc import Awaitable
from typing import Any, TypeVar

import aiohttp
import discord

from bot.discord.audience import Access, Overwrite, Server
from engine.chat.gateway import Refused, Unreachable
from engine.chat.threads import Place

DISCORD = "discord"
DMS = "dm"
"""The server that DMs count as."""
_PRIVATE = " private"

T = TypeVar("T")


async def ask(call: Awaitable[T]) -> T:
    """Await a discord.py call.

    Raise `Unreachable` if trying later may work, and `Refused` otherwise. By then, discord.py has already waited out
    rate limits and retried what it can.
    """
    try:
        return await call
    except discord.HTTPException as error:
        reason = f"Discord answered {error.status} (code {error.code}): {error.text[:200]}"
        raise (Unreachable(reason) if error.status in (401, 429) or error.status >= 500 else Refused(reason)) from error
    except (aiohttp.ClientError, OSError, discord.RateLimited) as error:
        # Not its text, which would hold a webhook's address and so its token.
        raise Unreachable(f"Discord cannot be reached ({type(error).__name__})") from None


def code_of(refusal: Refused) -> int:
    """Return Discord's error code for a refusal, or 0 if it has none."""
    return int(getattr(refusal.__cause__, "code", 0))


def place_of(channel: Any, partner: str = "someone") -> Place:
    """Return the place for a channel, thread or DM. `partner` is the name of the person in a DM."""
    if not getattr(channel, "guild", None):
        return Place(DISCORD, DMS, str(channel.id), f"{partner}'s DM", private=True)
    if isinstance(channel, discord.Thread):
        # Marked in the id, because an archived thread is in no cache when its memories are wanted.
        platform_id = f"{channel.id}{_PRIVATE if channel.is_private() else ''}"
        return Place(DISCORD, str(channel.guild.id), platform_id, channel.name, parent=str(channel.parent_id))
    return Place(DISCORD, str(channel.guild.id), str(channel.id), f"#{channel.name}")


def channel_id(place: Place) -> int:
    """Return the Discord id of a place's channel, thread or DM."""
    return int(place.platform_id.removesuffix(_PRIVATE))


def thread_ids(thread_id: int) -> tuple[str, str]:
    """Return both platform ids that a thread may have: the one if it is public, and the one if it is private."""
    return str(thread_id), f"{thread_id}{_PRIVATE}"


def is_private_thread(place: Place) -> bool:
    """Return True if the place is a private thread."""
    return place.platform_id.endswith(_PRIVATE)


def server_of(guild: Any) -> Server:
    """Return a server's roles and their permissions, leaving out the bot's own role."""
    return Server(guild.id, {role.id: role.permissions.value for role in guild.roles if not _ours(guild, role.id)})


def access_of(channel: Any) -> Access:
    """Return a channel's permission overwrites, leaving out those for the bot."""
    roles: dict[int, Overwrite] = {}
    members: dict[int, Overwrite] = {}
    for target, overwrite in channel.overwrites.items():
        if not _ours(channel.guild, target.id):
            allow, deny = overwrite.pair()
            is_role = isinstance(target, discord.Role) or getattr(target, "type", None) is discord.Role
            (roles if is_role else members)[target.id] = allow.value, deny.value
    voice = isinstance(channel, discord.VoiceChannel | discord.StageChannel)
    return Access(roles, members, voice, adult=bool(getattr(channel, "nsfw", False)))


def _ours(guild: Any, target_id: int) -> bool:
    return target_id == guild.me.id or (guild.self_role is not None and target_id == guild.self_role.id)
