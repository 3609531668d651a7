"""Handing Discord's messages to the engine."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import discord

from bot.discord.content import files_of, proxied_reply, text_of
from bot.discord.gateway import DiscordGateway
from bot.discord.places import DISCORD, DMS, ask, place_of
from bot.discord.roles import AgentRoles
from bot.wiring import App
from engine.chat.gateway import Attachment, Incoming, Refused
from engine.chat.messages import copies_of, was_seen
from engine.chat.profiles import zone_of_author
from engine.chat.threads import Place, threads_of

SPEECH = (discord.MessageType.default, discord.MessageType.reply)


@dataclass(frozen=True)
class Reader:
    """Passes Discord's messages, edits, deletions and typing to the engine."""

    client: Any
    gateway: DiscordGateway
    roles: AgentRoles
    app: App

    def _own_ids(self, guild: Any) -> set[int]:
        return {self.client.user.id, *([guild.self_role.id] if guild and guild.self_role else [])}

    async def incoming(self, place: Place, message: Any) -> Incoming:
        """Return a message as the engine takes it, without fetching anything that it refers to."""
        own, agent_roles = self._own_ids(message.guild), self.roles.names()
        # From the text alone: the mention list also holds whoever is replied to.
        mentioned = {*message.raw_mentions, *message.raw_role_mentions}
        zone = await zone_of_author(self.app.db, DISCORD, str(message.author.id), self.app.settings.zone)
        text = text_of(message, own, agent_roles, zone)
        text, reply_to = proxied_reply(text) if message.webhook_id else (text, None)
        return Incoming(
            place,
            self.gateway.author(message.author, message.webhook_id),
            str(message.id),
            text,
            min(message.created_at.timestamp(), self.app.clock()),
            reply_to=reply_to,
            mentions_us=bool(mentioned & own),
            mentions_others=bool(mentioned - own - agent_roles.keys()),
            attachments=files_of(message),
        )

    async def _complete(self, message: Any) -> None:
        """Fetch the message's channel if only its id is known, which does not say what kind of place it is."""
        if isinstance(message.channel, discord.PartialMessageable) and message.guild:
            message.channel = await ask(self.client.fetch_channel(message.channel.id))

    async def message(self, message: Any) -> None:
        """Pass a new message to the inbox, after any message that it replies to or that started its thread."""
        await self._complete(message)
        place = place_of(message.channel, message.author.display_name)
        if message.type not in SPEECH or await self.gateway.poster.is_ours(place, message):
            return
        if not await self.gateway.serves(message.channel, message.author):
            return
        roles_unknown = message.guild and not (message.author.bot or isinstance(message.author, discord.Member))
        if roles_unknown and message.content.startswith("/"):  # a command that is read from history
            message.author = await self.gateway.member(message.guild, message.author.id) or message.author
        incoming = await self.incoming(place, message)
        if place.parent and message.id != message.channel.id:  # a forum post's first message has the post's id
            incoming = replace(incoming, starter=str(message.channel.id))
            await self._fetch_starter(place, message.channel)
        if message.type == discord.MessageType.reply and message.reference:
            target = await _replied_to(message)
            files = files_of(target) if target else ()

            async def replied_attachment() -> Attachment | None:
                return files[0] if files else None

            incoming = replace(
                incoming, reply_to=str(message.reference.message_id), replied_attachment=replied_attachment
            )
            if target:
                await self._as_context(place, target)
        await self.app.inbox.receive(incoming)

    async def _fetch_starter(self, place: Place, thread: Any) -> None:
        """Store the message that a thread was opened on, if it is not known yet.

        That message has the same id as the thread, and is in the parent channel.
        """
        if await was_seen(self.app.db, place, str(thread.id)):
            return
        home = thread if isinstance(thread.parent, discord.ForumChannel) else thread.parent
        with suppress(Refused):  # the thread was not opened on a message
            if home and not await copies_of(self.app.db, DISCORD, str(thread.id)):
                await self._as_context(place, await ask(home.fetch_message(thread.id)))

    async def _as_context(self, place: Place, message: Any) -> None:
        if not await self.gateway.poster.is_ours(place, message):
            await self.app.inbox.receive(replace(await self.incoming(place, message), context_only=True))

    async def edited(self, message: Any) -> None:
        """Update the stored copy of an edited message, and tell the inbox if its author made the edit."""
        await self._complete(message)
        incoming = await self.incoming(place_of(message.channel), message)
        if any(file.is_voice for file in incoming.attachments):  # it cannot be edited, and this lacks its words
            return
        await self.app.revisions.edit(DISCORD, incoming.platform_id, incoming.author.platform_id, incoming.whole_text)
        if message.edited_at:  # pins and link previews arrive as edits too
            time = min(message.edited_at.timestamp(), self.app.clock())
            await self.app.inbox.receive_edit(replace(incoming, time=time))

    async def deleted(self, message_id: int) -> None:
        """Forget a deleted message, unless Coterie deleted it itself."""
        if message_id not in self.gateway.poster.deleted:
            await self.app.revisions.delete(DISCORD, str(message_id))

    async def typing(self, channel_id: int, guild_id: int | None) -> None:
        """Tell the prefiller that someone is typing in a served channel or a known DM."""
        if guild_id is None:  # only a DM that is known: a stranger's typing must cost nothing
            for thread in await threads_of(self.app.db, DISCORD, DMS, [str(channel_id)]):
                self.app.prefiller.hint(thread.id)
        elif (channel := self.client.get_channel(channel_id)) and self.gateway.serves_channel(channel):
            await self.app.prefiller.typing(place_of(channel))


async def _replied_to(message: Any) -> Any:
    """Return the message that this one replies to, or None if it is gone. Discord does not always include it."""
    target = message.reference.resolved
    if target is None and message.reference.message_id:
        with suppress(Refused):
            target = await ask(message.channel.fetch_message(message.reference.message_id))
    return target if isinstance(target, discord.Message) else None
