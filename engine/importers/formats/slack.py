"""Slack's workspace export: a folder for each channel with a file for each day, and lists of users and channels."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from config.errors import CoterieError
from engine.chat import terminal
from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, Format, ReadOptions, Record, Said, Speaker, each, joined, quoted

_SLACK = "slack"
_SPEECH = (None, "bot_message", "me_message", "thread_broadcast", "reply_broadcast", "file_share", "file_comment")
_LISTS = "channels.json", "groups.json", "mpims.json", "dms.json"
_MARKUP = re.compile(r"<([@#!]?)([^<>|]*)(?:\|([^<>]*))?>")


class _Workspace(NamedTuple):
    speakers: dict[str, Speaker]
    chats: dict[str, Chat]
    """By the name of the folder, and by id."""


def _speaker(user: dict[str, Any]) -> Speaker:
    profile = user.get("profile") or {}
    name = profile.get("display_name") or profile.get("real_name") or user.get("real_name") or user.get("name")
    is_bot = user.get("is_bot") or user["id"] == "USLACKBOT"
    return Speaker(user["id"], name or user["id"], _SLACK, "bot" if is_bot else "person")


@lru_cache(1)
def _workspace(users: ExportFile | None, *lists: ExportFile | None) -> _Workspace:
    speakers = {user["id"]: _speaker(user) for user in (users.json if users else ())}
    chats: dict[str, Chat] = {}
    for file in filter(None, lists):
        for entry in file.json:
            id, is_open = entry["id"], file.path.name == _LISTS[0] and not entry.get("is_private")
            members = " and ".join(speakers[one].name for one in entry.get("members") or () if one in speakers)
            name = f"#{entry['name']}" if entry.get("name") else members or id
            chat = Chat(id, name, not is_open, id, terminal.channel(name) if is_open else None)
            chats |= {id: chat, entry.get("name") or id: chat}
    return _Workspace(speakers, chats)


def _plain(text: str | None, workspace: _Workspace) -> str:
    def written(found: re.Match[str]) -> str:
        kind, target, label = found.groups()
        if not kind:
            return f"{label} ({target})" if label and label not in target else target.removeprefix("mailto:")
        if kind == "!":
            return label or f"@{target}"
        known = (workspace.speakers if kind == "@" else workspace.chats).get(target)
        return kind + (known.name if known else label or target).lstrip("#")

    return _MARKUP.sub(written, text or "").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    root, folder = file.path.parent.parent, file.path.parent.name
    users = file.others.get(root / "users.json") or file.others.get(root / "org_users.json")
    if not users:
        raise CoterieError("This is a part of a Slack export. Import the whole archive or folder, with its users.json.")
    workspace = _workspace(users, *(file.others.get(root / name) for name in _LISTS))
    chat = workspace.chats.get(folder) or Chat(folder, folder, id_prefix=folder)

    def convert(message: dict[str, Any]) -> Iterator[Record]:
        if message.get("subtype") not in _SPEECH:
            yield NOTICE
            return
        if id := message.get("user") or (message.get("comment") or {}).get("user"):
            speaker = workspace.speakers.get(id) or _speaker({"id": id, "profile": message.get("user_profile")})
        else:
            speaker = Speaker(id := message.get("bot_id") or "bot", message.get("username") or id, _SLACK, "bot")
        shown = [one.get("text") or one.get("fallback") for one in message.get("attachments") or ()]
        files = message.get("files") or [*filter(None, [message.get("file")])]
        thread = message.get("thread_ts")
        yield Said(
            chat, speaker, message["ts"], float(message["ts"]),
            joined(_plain(message.get("text"), workspace), quoted(*(_plain(one, workspace) for one in shown))),
            thread if thread != message["ts"] else None, tuple(one.get("name") or "" for one in files),
        )  # fmt: skip

    yield from each(file.items("item"), "message", convert)


def _recognises(file: ExportFile) -> object:
    return re.fullmatch(r"\d{4}-\d\d-\d\d\.json", file.path.name) and file.head.startswith("[")


FORMAT = Format(_SLACK, "Slack", _recognises, _read)
