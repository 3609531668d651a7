"""The engine's interface to Discord: its places, who can read them, and sending to them."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import discord

from bot.discord.content import download
from bot.discord.drafts import Drafts
from bot.discord.markdown import for_discord
from bot.discord.places import DISCORD, access_of, ask, channel_id, is_private_thread, place_of, server_of
from bot.discord.posting import Poster, fits, prefixed
from bot.discord.visibility import Visibility
from config.schema import DiscordSettings
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.people import Author
from engine.chat.threads import Place, threads_of
from engine.storage.database import Database
from engine.work.tasks import running

_TYPING_SECONDS = 8


class DiscordGateway:
    """The `Gateway` for Discord."""

    command_prefix = "/"
    on_host = False

    def __init__(self, client: Any, settings: DiscordSettings, db: Database) -> None:
        self._client = client
        self._settings = settings
        self._db = db
        self._visibility = Visibility(client)
        self.poster = Poster(client, db)
        self.drafts = Drafts(self.poster)
        self._members: dict[tuple[int, int], Any] = {}
        self.online = False
        """True while cached permissions are current. Otherwise nothing is sent and no other channel is visible."""

    def guilds(self) -> list[Any]:
        """Return the allowed servers that are currently available."""
        guilds = (self._client.get_guild(guild_id) for guild_id in self._settings.allowed_servers)
        return [guild for guild in guilds if guild and not guild.unavailable]

    def serves_channel(self, channel: Any) -> bool:
        """Return True if the settings allow this server channel or thread."""
        allowed = self._settings.allowed_channels
        ids = (channel.id, getattr(channel, "parent_id", None))
        return channel.guild.id in self._settings.allowed_servers and (not allowed or any(id in allowed for id in ids))

    def _shares_memory(self, channel: Any) -> bool:
        """Return True if a channel may share memory with others: it is served, and its readers are known."""
        return self._visibility.shows_readers(channel) and self.serves_channel(channel)

    async def serves(self, channel: Any, user: Any) -> bool:
        """Return True if Coterie serves this channel or, for a DM, this user."""
        if getattr(channel, "guild", None):
            return self.serves_channel(channel)
        if not isinstance(channel, discord.DMChannel):  # a group DM, or a channel of a server that is not cached
            return False
        if user.id in (*self._settings.allowed_users, *self._settings.operators):
            return True
        return self._settings.member_dms and any([await self.member(guild, user.id) for guild in self.guilds()])

    async def recognise(self, platform_id: str, name: str) -> Author | None:
        """Return a user whose DMs are served, after fetching their present roles."""
        user_id, settings, is_member = int(platform_id), self._settings, False
        for guild in self.guilds():
            member = self._members[guild.id, user_id] = await self.member(guild, user_id)
            is_member |= bool(member)
        is_served = user_id in (*settings.allowed_users, *settings.operators) or (is_member and settings.member_dms)
        return Author(platform_id, name, user_id in settings.operators) if is_served else None

    def author(self, user: Any, webhook_id: int | None = None) -> Author:
        """Convert a Discord user to an `Author`, and remember a member's current roles."""
        if webhook_id:  # all of a webhook's characters share its id
            return Author(f"{webhook_id}:{user.name}", user.name, bot=True, proxy=True)
        if isinstance(user, discord.Member):  # each event brings its sender's roles as they are now
            self._members[user.guild.id, user.id] = user
        return Author(str(user.id), user.display_name, user.id in self._settings.operators, user.bot)

    async def member(self, guild: Any, user_id: int) -> Any:
        """Fetch a server's member, or return None. Without the members intent, cached roles would go out of date."""
        try:
            return await ask(guild.fetch_member(user_id))
        except Refused:
            return None

    def _parent(self, place: Place) -> Any:
        """Return the channel whose permissions apply in the place: a thread's parent, or the channel itself."""
        return self._client.get_channel(int(place.parent or channel_id(place)))

    def reaches(self, place: Place) -> bool:
        guild = None if place.private else self._client.get_guild(int(place.server))
        return self.online and not (guild and guild.unavailable)

    async def channels(self, server: str) -> list[Place]:
        guilds = [guild for guild in self.guilds() if str(guild.id) == server]
        found = [channel for guild in guilds for channel in (*guild.text_channels, *guild.threads)]
        shown = [channel for channel in found if self._visibility.shows_readers(getattr(channel, "parent", channel))]
        return [place_of(channel) for channel in shown if self.serves_channel(channel)]

    def moderates(self, place: Place, platform_id: str) -> bool:
        channel = None if place.private else self._parent(place)
        member = channel and platform_id.isdecimal() and self._members.get((channel.guild.id, int(platform_id)))
        if not channel or not member:
            return False
        rights = channel.permissions_for(member)
        return bool(
            rights.manage_threads if is_private_thread(place) else rights.manage_channels or rights.manage_messages
        )

    async def private_place(self, place: Place, author: Author) -> Place:
        if not author.platform_id.isdecimal():
            raise Refused("a proxied character has no DM")
        return place_of(await ask(self._client.create_dm(discord.Object(int(author.platform_id)))), author.name)

    async def visible_places(self, place: Place) -> Collection[str]:
        if not self.online:
            return ()
        try:
            open_channels = await (self._readable_in_dm(place) if place.private else self._readable_from(place))
        except (Refused, Unreachable):
            return ()
        threads = await threads_of(self._db, DISCORD, None if place.private else place.server)
        return [
            thread.place.platform_id
            for thread in threads
            if (thread.place.parent or thread.place.platform_id) in open_channels
            and not is_private_thread(thread.place)
        ]

    async def _readable_from(self, place: Place) -> set[str]:
        """Return the ids of the channels that are visible in a place on a server.

        A private thread's readers are a subset of its channel's, so using the channel's answer is safe.
        """
        if not self._visibility.shows_readers(here := self._parent(place)):
            return set()
        server, access = server_of(here.guild), access_of(here)
        visible = {here, *(other for other in here.guild.channels if server.can_see(access, access_of(other)))}
        return {str(channel.id) for channel in visible if self._shares_memory(channel)}

    async def _readable_in_dm(self, place: Place) -> set[str]:
        """Return the ids of the server channels that the DM's person can read, except age-restricted ones."""
        dm = self._client.get_channel(channel_id(place))
        partner = (dm and dm.recipient) or (await ask(self._client.fetch_channel(channel_id(place)))).recipient
        visible = set()
        for guild in self.guilds():
            if member := await self.member(guild, partner.id):
                for channel in filter(self._shares_memory, guild.channels):
                    rights, access = channel.permissions_for(member).value, access_of(channel)
                    if all(rights & bit for bit in access.needs) and not access.adult:  # bots cannot check ages
                        visible.add(str(channel.id))
        return visible

    async def download(self, address: str, most_bytes: int) -> bytes:
        return await download(self._client, address, most_bytes)

    def link(self, place: Place, platform_id: str) -> str:
        return (
            f"https://discord.com/channels/{'@me' if place.private else place.server}/{channel_id(place)}/{platform_id}"
        )

    def fits(self, post: Post) -> bool:
        # With the prefix, since a webhook can go missing. The first check saves rewriting a text that is far too long.
        return fits(post.text[::2]) and fits(prefixed(_rewritten(post)))

    @asynccontextmanager
    async def typing(self, place: Place, speaker: str) -> AsyncIterator[None]:
        async def renew() -> None:
            with suppress(Refused, Unreachable):
                while True:
                    await ask(self._client.http.send_typing(channel_id(place)))
                    await asyncio.sleep(_TYPING_SECONDS)

        async with running(renew()):
            yield

    def draft(self, place: Place, post: Post) -> None:
        self.drafts.show(place, post)

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        post = _rewritten(post)
        if post.maybe_sent:
            with suppress(Refused):  # without Read Message History there is no telling
                if earlier := await self.poster.unrecorded(place, post):
                    return str(earlier[0])
        if post.speaker and (message_id := await self.drafts.claim(place, post.speaker)):
            try:
                await self.poster.edit(place, message_id, post)
                return str(message_id)
            except (Refused, Unreachable) as failure:
                with suppress(Refused, Unreachable):
                    await self.poster.delete(place, message_id)
                if isinstance(failure, Unreachable):
                    raise
        return str(await self.poster.send(place, post))

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        await self.poster.edit(place, int(platform_id), _rewritten(post))

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        await self.poster.delete(place, int(platform_id))


def _rewritten(post: Post) -> Post:
    return post if post.file else replace(post, text=for_discord(post.text))
