"""Telegram Desktop's JSON, of one chat or of a whole account."""

from collections.abc import Iterator
from typing import Any

import ijson

from engine.chat import terminal
from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, Format, ReadOptions, Record, Said, Speaker, each, joined, quoted

_TELEGRAM = "telegram"
_CHATS = "", "chats.list.item.", "left_chats.list.item."
_OWNER = "personal_information.user_id"
_ONE_TO_ONE = ("personal_chat", "bot_chat")


def _plain(text: Any) -> str:
    """Return the words of a text that may be split into formatted parts, or nested in blocks."""
    if isinstance(text, list):
        return "".join(map(_plain, text))
    if not isinstance(text, dict):
        return text or ""
    if "text" not in text:
        return "".join(f"{_plain(inner)}\n" for inner in text.values() if isinstance(inner, list | dict))
    return _plain(text["text"]) + (f" ({text['href']})" if text.get("href") else "")


def _text(message: dict[str, Any]) -> str:
    text = _plain(message.get("text") or message.get("rich_message")).strip()
    if "forwarded_from" in message and text:
        return quoted(f"Forwarded from {message['forwarded_from'] or 'someone'}:", text)
    if poll := message.get("poll"):
        return quoted(f"Poll: {_plain(poll['question'])}", *(f"- {_plain(one['text'])}" for one in poll["answers"]))
    return joined(text, message.get("sticker_emoji"))


def _files(message: dict[str, Any]) -> tuple[str, ...]:
    if message.get("media_type") == "sticker" or not (path := message.get("photo") or message.get("file")):
        return ("",) * ("location_information" in message or "contact_information" in message)
    return (message.get("file_name") or ("" if path.startswith("(") else path.rpartition("/")[2]),)


def _messages(file: ExportFile) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield each message, with the name, type and id of its chat and the owner's id. These come before it."""
    header: dict[str, Any] = {}
    builder, inside = None, ""
    fields = {f"{chat}{name}": name for chat in _CHATS for name in ("name", "type", "id")} | {_OWNER: "owner"}
    starts = {f"{chat}messages.item" for chat in _CHATS}
    for path, event, value in file.events():
        if not builder and path in starts:
            builder, inside = ijson.ObjectBuilder(), path
        if builder:
            builder.event(event, value)
            if path == inside and not event.startswith(("start", "map_key")):
                yield header, builder.value
                builder = None
        elif path in fields:
            header[fields[path]] = value
        elif event == "start_map" and f"{path}." in _CHATS:
            header = {"owner": header.get("owner")}


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    chats: dict[str, Chat] = {}

    def convert(entry: tuple[dict[str, Any], Any]) -> Iterator[Record]:
        header, message = entry
        if message["type"] != "message":
            yield NOTICE
            return
        id, kind = str(header["id"]), str(header.get("type"))
        if id not in chats:
            name, is_open = header.get("name") or kind.replace("_", " "), kind.startswith("public_")
            chats[id] = Chat(id, name, not is_open, id, terminal.channel(name) if is_open else None)
        sender = str(message.get("from_id", id)).removeprefix("user")
        # A chat between two has the id of the other one.
        is_owner = (
            sender == str(header.get("owner")) or kind == "saved_messages" or (kind in _ONE_TO_ONE and sender != id)
        )
        name = message.get("from") or "Deleted account"
        speaker = Speaker(sender, name, _TELEGRAM, "owner" if is_owner else "bot" if kind == "bot_chat" else "person")
        target = None if "reply_to_peer_id" in message else message.get("reply_to_message_id")
        yield Said(
            chats[id], speaker,
            str(message["id"]), float(message.get("date_unixtime") or options.time(message["date"])),
            _text(message), target and str(target), _files(message),
        )  # fmt: skip

    yield from each(_messages(file), "message", convert)


def _recognises(file: ExportFile) -> object:
    paths = file.json_paths
    is_account = "about" in paths and paths & {"personal_information", "chats", "left_chats", "contacts"}
    return is_account or {"chats.list.item.type"} <= paths or {"type", "id", "messages"} <= paths


FORMAT = Format(_TELEGRAM, "Telegram", _recognises, _read)
