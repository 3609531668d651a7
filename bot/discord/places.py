"""Discord's channels as places, and calls to Discord with their failures sorted."""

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
    """discord.py has by then waited out rate limits and retried what it can."""
    try:
        return await call
    except discord.HTTPException as error:
        reason = f"Discord answered {error.status} (code {error.code}): {error.text[:200]}"
        raise (Unreachable(reason) if error.status in (401, 429) or error.status >= 500 else Refused(reason)) from error
    except (aiohttp.ClientError, OSError, discord.RateLimited) as error:
        # Not its text, which would hold a webhook's address and so its token.
        raise Unreachable(f"Discord cannot be reached ({type(error).__name__})") from None


def code_of(refusal: Refused) -> int:
    return int(getattr(refusal.__cause__, "code", 0))


def place_of(channel: Any, partner: str = "someone") -> Place:
    if not getattr(channel, "guild", None):
        return Place(DISCORD, DMS, str(channel.id), f"{partner}'s DM", private=True)
    if isinstance(channel, discord.Thread):
        # Marked in the id, because an archived thread is in no cache when its memories are wanted.
        platform_id = f"{channel.id}{_PRIVATE if channel.is_private() else ''}"
        return Place(DISCORD, str(channel.guild.id), platform_id, channel.name, parent=str(channel.parent_id))
    return Place(DISCORD, str(channel.guild.id), str(channel.id), f"#{channel.name}")


def channel_id(place: Place) -> int:
    return int(place.platform_id.removesuffix(_PRIVATE))


def thread_ids(thread_id: int) -> tuple[str, str]:
    """The platform ids that a thread may have, where it is not known whether it was private."""
    return str(thread_id), f"{thread_id}{_PRIVATE}"


def is_private_thread(place: Place) -> bool:
    return place.platform_id.endswith(_PRIVATE)


def server_of(guild: Any) -> Server:
    return Server(guild.id, {role.id: role.permissions.value for role in guild.roles if not _ours(guild, role.id)})


def access_of(channel: Any) -> Access:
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
