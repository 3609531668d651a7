"""Convert a Discord message to Coterie's text and attachments."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from typing import Any

import discord

from bot.discord.places import ask
from config.errors import CoterieError, counted
from config.text import storable
from engine.chat.gateway import Attachment, Refused, TemporaryDownloadError, Unreachable
from engine.chat.markers import BREAK
from engine.context.dates import day

_TIMESTAMP = re.compile(r"(?s)```.*?```|`[^`\n]+`|<t:(?P<seconds>-?\d{1,17})(?::(?P<style>[a-zA-Z]))?>")


def _embed_lines(embed: Any) -> list[str]:
    fields = [f"{field.name}: {field.value}" for field in embed.fields]
    return [line for line in (embed.author.name, embed.title, embed.description, *fields, embed.footer.text) if line]


def _component_lines(component: Any) -> list[str]:
    """Return the text that a component and its children show. A Components V2 message has no other text."""
    if isinstance(component, discord.TextDisplay):
        return [component.content]
    if isinstance(component, discord.Button):
        return [f"(button: {' '.join(filter(None, [component.label, component.url]))})"] if component.label else []
    if isinstance(component, discord.SelectMenu):
        choices = [component.placeholder, *(option.label for option in component.options)]
        return [f"(menu: {', '.join(filter(None, choices))})"] if any(choices) else []
    if isinstance(component, discord.FileComponent):
        return [f"(file: {component.name})"] if component.name else []
    if isinstance(component, discord.ThumbnailComponent | discord.MediaGalleryItem):
        return [f"(picture: {component.description})"] if component.description else []
    inner = [
        *getattr(component, "children", ()),
        *getattr(component, "items", ()),
        getattr(component, "accessory", None),
    ]
    return [line for child in inner if child for line in _component_lines(child)]


def _poll_lines(poll: Any) -> list[str]:
    # Discord sends no update for a vote, so a count is true only once the poll has ended.
    votes = [f" ({counted(answer.vote_count, 'vote')})" * poll.is_finalised() for answer in poll.answers]
    answers = [f"- {answer.text or answer.emoji}{count}" for answer, count in zip(poll.answers, votes, strict=True)]
    return [f"Poll: {poll.question}", *answers]


def _shown_lines(message: Any) -> list[str]:
    """Return the text of the embeds, components, poll and stickers of a message or a forwarded copy."""
    poll, components = getattr(message, "poll", None), getattr(message, "components", ())  # either can be unset
    return [
        *(line for embed in message.embeds for line in _embed_lines(embed)),
        *(line for component in components for line in _component_lines(component)),
        *(_poll_lines(poll) if poll else ()),
        *(f"(sticker: {sticker.name})" for sticker in message.stickers),
    ]


def with_dates(text: str, zone: tzinfo) -> str:
    """Return the text with each Discord timestamp outside code written out as a date in `zone`."""

    def written(stamp: re.Match[str]) -> str:
        if stamp["seconds"] is None:
            return stamp[0]
        try:
            moment = datetime.fromtimestamp(int(stamp["seconds"]), zone)
        except (OverflowError, OSError, ValueError):
            return stamp[0]
        return day(moment) if stamp["style"] in ("d", "D") else f"{day(moment)} at {moment:%H:%M %Z}"

    return _TIMESTAMP.sub(written, text)


def text_of(message: Any, own_ids: set[int], agent_roles: Mapping[int, str], zone: tzinfo) -> str:
    """Return a message as plain text, with mentions written as names.

    All but the author's own words is quoted, so that a name in it addresses no agent and a command does not run.
    """
    guild = message.guild
    people = {user.id: user.display_name for user in message.mentions}

    def name(mention: re.Match[str]) -> str:
        kind, target = mention[1], int(mention[2])
        if target in own_ids:
            return ""
        if kind == "#":
            return f"#{getattr(guild and guild.get_channel_or_thread(target), 'name', 'channel')}"
        if target in agent_roles:
            return f"@{agent_roles[target]}"
        other = getattr(guild and guild.get_role(target), "name", "role") if kind == "@&" else people.get(target)
        return f"@{BREAK}{other or 'someone'}"  # a person or role called Ada is not the agent

    quoted = _shown_lines(message)
    if message.id == message.channel.id:  # it opens a forum post, whose title is often the question itself
        quoted.append(f"Title: {message.channel.name}")
    for forward in message.message_snapshots:
        quoted += ["Forwarded:", forward.content, *_shown_lines(forward)]
    lines = [message.content, *(f"> {line}" for line in "\n".join(quoted).splitlines() if line)]
    text = re.sub(r"<(@!?|@&|#)(\d{1,20})>", name, with_dates("\n".join(lines), zone))
    return storable(re.sub(r"<a?(:\w+:)\d+>", r"\1", text)).strip() or message.content[:100]


def proxied_reply(text: str) -> tuple[str, str | None]:
    """Return a proxy bot's text without its reply quotation, and the id of the message replied to, if any.

    A webhook cannot reply, so proxy bots quote the target with a link instead.
    """
    link = re.search(r"(?im)^> \W*reply(?:ing)? to.*?discord(?:app)?\.com/channels/\d+/\d+/(\d+)", text)
    own = re.sub(r"(?m)^> .*\n?", "", text).strip()
    return (own, link[1]) if link and own else (text, None)


def attachments_of(files: list[Any]) -> tuple[Attachment, ...]:
    """Convert Discord's files to attachments, each with an address that `download` accepts."""
    return tuple(
        Attachment(storable(file.filename), f"{file.size} {file.url}", file.size, file.is_voice_message())
        for file in files
    )


def files_of(message: Any) -> tuple[Attachment, ...]:
    """Return a message's files and those that it forwards.

    A forwarded voice message counts as an ordinary file, because it is not the sender speaking.
    """
    forwarded = attachments_of([file for forward in message.message_snapshots for file in forward.attachments])
    return (*attachments_of(message.attachments), *(replace(file, is_voice=False) for file in forwarded))


async def download(client: Any, address: str, most_bytes: int) -> bytes:
    """Return an attachment's bytes. Raise `CoterieError` if it is too large or cannot be fetched."""
    size, _, url = address.partition(" ")
    if int(size) > most_bytes:
        raise CoterieError(f"It is over the limit of {most_bytes // 10**6} MB.")
    try:
        return bytes(await ask(client.http.get_from_cdn(url)))
    except Unreachable:
        raise TemporaryDownloadError("Discord could not be reached to fetch it. Upload it again.") from None
    except Refused:  # its address expires
        raise CoterieError("It could not be fetched from Discord. Upload it again.") from None
