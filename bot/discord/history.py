"""Paging through the earlier messages of a channel and its threads."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import discord

from bot.discord.places import ask, channel_id, place_of
from bot.discord.reader import SPEECH, Reader
from commands.framework.parsing import command_text
from engine.chat.gateway import HistoryPage, Incoming, Refused
from engine.chat.threads import Place

PAGE = 100


async def fetch_page(channel: Any, **bounds: int | None) -> list[Any]:
    """Return one page of messages: those `after` an id, oldest first, or else the newest `before` an id."""
    marks = {side: discord.Object(message_id) for side, message_id in bounds.items() if message_id}
    return [message async for message in channel.history(limit=PAGE, **marks)]


async def _public_threads(channel: Any, since: float) -> list[int]:
    """Return the ids of a channel's threads that were open after `since`. A private one has readers of its own."""
    if not isinstance(channel, discord.TextChannel):
        return []
    found = [thread.id for thread in channel.threads if not thread.is_private()]
    async for thread in channel.archived_threads(limit=None):  # the latest first
        if thread.archive_timestamp.timestamp() < since:
            break
        found.append(thread.id)
    return list(dict.fromkeys(found))


async def _channel(reader: Reader, id: int) -> Any:
    channel = reader.client.get_channel(id) or await ask(reader.client.fetch_channel(id))
    if guild := getattr(channel, "guild", None):  # without the permission, Discord answers that there are no messages
        home = getattr(channel, "parent", channel)
        if not (home and home.permissions_for(guild.me).read_message_history):
            raise Refused("the bot lacks Read Message History here")
    return channel


async def _spoken(reader: Reader, place: Place, messages: list[Any]) -> list[Incoming]:
    """Return what others have said, without commands."""
    found = []
    for message in messages:
        if message.type in SPEECH and not await reader.gateway.poster.is_ours(place, message):
            incoming = await reader.incoming(place, message)
            if message.type == discord.MessageType.reply and message.reference:
                incoming = replace(incoming, reply_to=str(message.reference.message_id))
            found += [incoming] * (command_text(incoming.text, reader.gateway.command_prefix) is None)
    return found


async def history_page(reader: Reader, place: Place, cursor: str, since: float) -> HistoryPage:
    """Return a page of a place's history. The cursor is the last message's id, and the channels still to be read."""
    own = channel_id(place)
    before, (current, *later) = json.loads(cursor) if cursor else (None, [own])
    messages, spoken = [], []
    with suppress(*[Refused] * (current != own)):  # a thread may have been deleted meanwhile
        channel = await _channel(reader, current)
        messages = await ask(fetch_page(channel, before=before))
        spoken = await _spoken(reader, place if current == own else place_of(channel), messages)
    if len(messages) == PAGE and messages[-1].created_at.timestamp() >= since:
        return HistoryPage(spoken, json.dumps([messages[-1].id, [current, *later]]))
    later = await ask(_public_threads(channel, since)) if current == own else later
    return HistoryPage(spoken, json.dumps([None, later]) if later else None)
