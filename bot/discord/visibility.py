"""Track whether Discord lets the bot see who can read a channel."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import discord

_OBFUSCATED = 1 << 17


class Visibility:
    """Tracks the channels that the bot cannot view, whose names and overwrites Discord replaces with fake ones."""

    def __init__(self, client: Any) -> None:
        self._hidden: set[int] = set()
        # discord.py 2.7 drops the flags of most channels, so they are read from each event before it is parsed.
        parsers = client._connection.parsers
        for event in ("GUILD_CREATE", "CHANNEL_CREATE", "CHANNEL_UPDATE"):
            parsers[event] = partial(self._note, parsers[event])

    def _note(self, parse: Callable[[Any], None], event: Mapping[str, Any]) -> None:
        for channel in event.get("channels", [event]):
            if (channel.get("flags") or 0) & _OBFUSCATED or "permission_overwrites" not in channel:
                self._hidden.add(int(channel["id"]))
            else:
                self._hidden.discard(int(channel["id"]))
        parse(event)

    def shows_readers(self, channel: Any) -> bool:
        """Return True if the cached permissions of `channel`, which may be None, are the real and current ones."""
        if not isinstance(channel, discord.abc.GuildChannel) or channel.id in self._hidden:
            return False
        guild = channel.guild
        return bool(not guild.unavailable and guild.me and channel.permissions_for(guild.me).view_channel)
