"""From a Discord message to Coterie's text."""

import re
from collections.abc import Mapping
from typing import Any

from bot.discord.places import ask
from config.errors import CoterieError
from config.text import storable
from engine.chat.gateway import Attachment, Refused, Unfetched, Unreachable
from engine.chat.markers import BREAK


def _embed_lines(embed: Any) -> list[str]:
    fields = [f"{field.name}: {field.value}" for field in embed.fields]
    return [line for line in (embed.author.name, embed.title, embed.description, *fields, embed.footer.text) if line]


def text_of(message: Any, own_ids: set[int], agent_roles: Mapping[int, str]) -> str:
    """Embeds and forwards follow as quotations, in which a name calls nobody and a command does not run."""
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

    quoted = [line for embed in message.embeds for line in _embed_lines(embed)]
    if message.id == message.channel.id:  # it opens a forum post, whose title is often the question itself
        quoted.append(f"Title: {message.channel.name}")
    for forward in message.message_snapshots:
        quoted += ["Forwarded:", forward.content, *(line for embed in forward.embeds for line in _embed_lines(embed))]
    lines = [message.content, *(f"> {line}" for line in "\n".join(quoted).splitlines() if line)]
    text = re.sub(r"<(@!?|@&|#)(\d{1,20})>", name, "\n".join(lines))
    return storable(re.sub(r"<a?(:\w+:)\d+>", r"\1", text)).strip() or message.content[:100]


def proxied_reply(text: str) -> tuple[str, str | None]:
    """A webhook cannot reply, so proxy bots quote the target with a link. Gives the text without that, and its id."""
    link = re.search(r"(?im)^> \W*reply(?:ing)? to.*?discord(?:app)?\.com/channels/\d+/\d+/(\d+)", text)
    own = re.sub(r"(?m)^> .*\n?", "", text).strip()
    return (own, link[1]) if link and own else (text, None)


def attachments_of(files: list[Any]) -> tuple[Attachment, ...]:
    return tuple(
        Attachment(storable(file.filename), f"{file.size} {file.url}", file.size, file.is_voice_message())
        for file in files
    )


async def download(client: Any, address: str, most_bytes: int) -> bytes:
    size, _, url = address.partition(" ")
    if int(size) > most_bytes:
        raise CoterieError(f"It is over the limit of {most_bytes // 10**6} MB.")
    try:
        return bytes(await ask(client.http.get_from_cdn(url)))
    except Unreachable:
        raise Unfetched("Discord could not be reached to fetch it. Upload it again.") from None
    except Refused:  # its address expires
        raise CoterieError("It could not be fetched from Discord. Upload it again.") from None
