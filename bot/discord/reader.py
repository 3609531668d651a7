"""Handing Discord's messages to the engine, live and after downtime."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import discord

from bot.discord.content import attachments_of, text_of
from bot.discord.drafts import CURSOR
from bot.discord.gateway import DiscordGateway
from bot.discord.places import DISCORD, ask, channel_id, place_of
from bot.discord.roles import AgentRoles
from bot.wiring import Services
from engine.chat.gateway import Attachment, Incoming, Refused, load_state, save_state
from engine.chat.messages import copies_of, latest_messages
from engine.chat.threads import BEGINNING, Place, Thread, threads_of

_SPEECH = (discord.MessageType.default, discord.MessageType.reply)
_OVERLAP = 60_000 << 22  # a minute, as an id: events of different channels do not come strictly in order
_PAGE = 100


@dataclass(frozen=True)
class Reader:
    client: Any
    gateway: DiscordGateway
    roles: AgentRoles
    services: Services

    def _own_ids(self, guild: Any) -> set[int]:
        return {self.client.user.id, *([guild.self_role.id] if guild and guild.self_role else [])}

    def _incoming(self, place: Place, message: Any) -> Incoming:
        own, agent_roles = self._own_ids(message.guild), self.roles.names()
        # From the text alone: the mention list also holds whoever is replied to.
        mentioned = {*message.raw_mentions, *message.raw_role_mentions}
        return Incoming(
            place,
            self.gateway.author(message.author, message.webhook_id),
            str(message.id),
            text_of(message, own, agent_roles),
            min(message.created_at.timestamp(), self.services.clock()),
            mentions_us=bool(mentioned & own),
            mentions_others=bool(mentioned - own - agent_roles.keys()),
            attachments=attachments_of(message.attachments),
        )

    async def message(self, message: Any) -> None:
        place = place_of(message.channel, message.author.display_name)
        if message.type not in _SPEECH or await self.gateway.poster.is_ours(place, message):
            return
        if not await self.gateway.serves(message.channel, message.author):
            return
        incoming = self._incoming(place, message)
        if place.parent and message.id != message.channel.id:  # a forum post's first message has the post's id
            incoming = replace(incoming, starter=str(message.channel.id))
            await self._fetch_starter(place, message.channel)
        if message.type == discord.MessageType.reply and message.reference:
            target = message.reference.resolved
            files = attachments_of(getattr(target, "attachments", []))

            async def replied_attachment() -> Attachment | None:
                return files[0] if files else None

            incoming = replace(
                incoming, reply_to=str(message.reference.message_id), replied_attachment=replied_attachment
            )
            if isinstance(target, discord.Message):
                await self._as_context(place, target)
        await self.services.inbox.receive(incoming)

    async def _fetch_starter(self, place: Place, thread: Any) -> None:
        """A thread shares the id of the message that it was opened on, which lives in the parent channel."""
        if await threads_of(self.services.db, DISCORD, place.server, [place.platform_id]):
            return
        home = thread if isinstance(thread.parent, discord.ForumChannel) else thread.parent
        with suppress(Refused):  # it was opened on nothing
            if home and not await copies_of(self.services.db, DISCORD, str(thread.id)):
                await self._as_context(place, await ask(home.fetch_message(thread.id)))

    async def _as_context(self, place: Place, message: Any) -> None:
        if not await self.gateway.poster.is_ours(place, message):
            await self.services.inbox.receive(replace(self._incoming(place, message), context_only=True))

    async def edited(self, message: Any) -> None:
        incoming = self._incoming(place_of(message.channel), message)
        await self.services.revisions.edit(
            DISCORD, incoming.platform_id, incoming.author.platform_id, incoming.whole_text
        )

    async def deleted(self, message_id: int) -> None:
        if message_id not in self.gateway.poster.deleted:
            await self.services.revisions.delete(DISCORD, str(message_id))

    @property
    def _key(self) -> str:
        return f"discord {self.client.user.id} read up to"

    async def mark(self, message_id: int) -> None:
        """Note that everything up to about this id has been handled. Never further back than the first start."""
        if message_id - _OVERLAP > int(await load_state(self.services.db, self._key) or 0) + _OVERLAP:
            await save_state(self.services.db, self._key, str(message_id - _OVERLAP))

    async def catch_up(self) -> None:
        """A fresh session replays nothing, so what was missed is read from each channel's history."""
        now = discord.utils.time_snowflake(datetime.fromtimestamp(self.services.clock(), UTC))
        if not (since := await load_state(self.services.db, self._key)):
            await save_state(self.services.db, self._key, since := str(now))
        known = {channel_id(thread.place): thread for thread in await threads_of(self.services.db, DISCORD, None)}
        for channel in await self._channels(known):
            with suppress(Refused):
                if thread := known.get(channel.id):
                    await self._recheck(thread, channel, int(since))
                after = int(since)
                latest = getattr(channel, "last_message_id", now) or 0  # discord.py keeps none for a DM
                while latest > after and (page := await ask(_history(channel, after=after))):
                    for message in page:
                        await self.message(message)
                    after = page[-1].id
        await self.mark(now)

    async def _channels(self, known: dict[int, Thread]) -> list[Any]:
        channels = [
            channel
            for guild in self.gateway.guilds()
            for channel in (*guild.text_channels, *guild.voice_channels, *guild.threads)
            if self.gateway.serves_channel(channel) and channel.permissions_for(guild.me).read_message_history
        ]
        for dm_id in (number for number, thread in known.items() if thread.place.private):  # bots cannot list DMs
            with suppress(Refused):
                channels.append(await ask(self.client.fetch_channel(dm_id)))
        return channels

    async def _recheck(self, thread: Thread, channel: Any, since: int) -> None:
        """Edits and deletions made meanwhile show only by fetching again. So does a draft that a kill left behind."""
        fetched: dict[int, Any] = {}
        oldest = channel_id(thread.place) + 1
        while len(page := await ask(_history(channel, before=min(fetched, default=None)))) == _PAGE:
            fetched |= {message.id: message for message in page}
            if sum(message_id <= since for message_id in fetched) >= _PAGE:
                oldest = min(fetched)
                break
        fetched |= {message.id: message for message in page}
        for message in fetched.values():
            if not await self.gateway.poster.is_ours(thread.place, message):
                if message.edited_at:
                    await self.edited(message)
            elif message.content.endswith(CURSOR) and not self.gateway.drafts.is_live(message.id):
                await self.gateway.poster.delete(thread.place, message.id)
        for stored in await latest_messages(self.services.db, thread.id, len(fetched) + _PAGE, BEGINNING):
            if stored.platform_id and oldest <= int(stored.platform_id) and int(stored.platform_id) not in fetched:
                await self.services.revisions.delete(DISCORD, stored.platform_id)


async def _history(channel: Any, **bounds: int | None) -> list[Any]:
    """A page: the one `after` an id, oldest first, or else the newest `before` one."""
    marks = {side: discord.Object(message_id) for side, message_id in bounds.items() if message_id}
    return [message async for message in channel.history(limit=_PAGE, **marks)]
