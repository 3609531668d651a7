"""DiscordChatExporter's JSON: one file for each channel or thread."""

import re
from collections.abc import Iterator
from typing import Any

from engine.chat.markers import BREAK
from engine.chat.threads import Place
from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, Format, ReadOptions, Record, Said, Speaker, each, joined, quoted

_DISCORD = "discord"
_SPEECH = ("Default", "Reply", "0", "19")
_WEBHOOK_TAG = "0000"


def _chat(guild: dict[str, Any], channel: dict[str, Any]) -> Chat:
    id, kind, name = str(int(channel["id"])), str(channel.get("type")), channel["name"]
    if kind.startswith("Direct") or not int(guild["id"]):
        return Chat(id, name)
    # The same places as the gateway makes. A thread's category is its channel.
    if kind.endswith("Thread"):
        own = f"{id} private" if kind == "GuildPrivateThread" else id
        place = Place(_DISCORD, str(int(guild["id"])), own, name, parent=str(int(channel["categoryId"])))
    else:
        place = Place(_DISCORD, str(int(guild["id"])), id, f"#{name}")
    return Chat(id, place.name, is_private=kind == "GuildPrivateThread", place=place)


def _name(user: dict[str, Any]) -> str:
    return str(user.get("nickname") or user["name"])


def _shown(message: dict[str, Any]) -> list[str | None]:
    """Return the text of a message's embeds and stickers."""
    lines = []
    for embed in message.get("embeds") or ():
        fields = [f"{field['name']}: {field['value']}" for field in embed.get("fields") or ()]
        lines += [embed.get("title"), embed.get("description"), *fields]
    return [*lines, *(f"(sticker: {sticker['name']})" for sticker in message.get("stickers") or ())]


def _text(message: dict[str, Any]) -> str:
    forwarded = message.get("forwardedMessage")
    inner = ["Forwarded:", forwarded.get("content"), *_shown(forwarded)] if forwarded else []
    names = {str(user["id"]): _name(user) for user in message.get("mentions") or ()}
    # Mentions are written out already, unless it was exported with Markdown off.
    text = re.sub(r"<@!?(\d+)>", lambda found: f"@{BREAK}{names.get(found[1], 'someone')}", message["content"] or "")
    return joined(re.sub(r"<a?(:\w+:)\d+>", r"\1", text), quoted(*_shown(message), *inner))


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    chat = _chat(next(file.items("guild")), next(file.items("channel")))

    def convert(message: dict[str, Any]) -> Iterator[Record]:
        if str(message.get("type", "Default")) not in _SPEECH:
            yield NOTICE
            return
        author, id = message["author"], str(int(message["author"]["id"]))
        if is_bot := author.get("isBot"):  # all of a webhook's characters share its id
            id += f":{author['name']}" * (author.get("discriminator") == _WEBHOOK_TAG)
        target = (message.get("reference") or {}).get("messageId") if message.get("type") in ("Reply", "19") else None
        files = [*(message.get("attachments") or ()), *(message.get("forwardedMessage") or {}).get("attachments", ())]
        yield Said(
            chat, Speaker(id, _name(author), _DISCORD, "bot" if is_bot else "person"), str(int(message["id"])),
            options.time(message["timestamp"]), _text(message), target and str(target),
            tuple(one.get("fileName") or "" for one in files),
        )  # fmt: skip

    yield from each(file.items("messages.item"), "message", convert)


FORMAT = Format(_DISCORD, "DiscordChatExporter", lambda file: {"guild.id", "channel.id"} <= file.json_paths, _read)
