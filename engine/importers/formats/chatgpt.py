"""ChatGPT's conversations.json. Each conversation is a tree of messages, of which one branch was kept."""

import re
from collections.abc import Iterator
from typing import Any

from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, Format, ReadOptions, Record, Said, Speaker, each, joined

_SPEAKERS = {"user": Speaker("user", "User", role="owner"), "assistant": Speaker("assistant", "ChatGPT", role="bot")}
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]*", *"([^"]*)"[^\ue201]*\ue201')
_CITATION = re.compile("\ue200[^\ue201]*\ue201|[\ue203\ue204\ue206]|【[^【】]*†[^【】]*】")


def _kept_branch(conversation: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the ids and messages from the root to the one that was last shown, or else to the newest."""
    nodes, branch = conversation["mapping"], {}
    if (id := conversation.get("current_node")) not in nodes:
        id = max(reversed(nodes), key=lambda id: (nodes[id].get("message") or {}).get("create_time") or 0, default=None)
    while id in nodes and id not in branch:
        branch[id] = nodes[id].get("message")
        id = nodes[id].get("parent")
    return [(str(id), message) for id, message in reversed(branch.items()) if message]


def _is_shown(message: dict[str, Any]) -> bool:
    """Return False for instructions, reasoning, tool calls and their results."""
    return (
        message["author"]["role"] in _SPEAKERS
        and message.get("recipient", "all") in ("all", None)
        and message["content"].get("content_type") in ("text", "multimodal_text")
        and not (message.get("metadata") or {}).get("is_visually_hidden_from_conversation")
    )


def _conversation(conversation: dict[str, Any]) -> Iterator[Record]:
    title, time = conversation.get("title") or "Untitled", conversation.get("create_time") or 0
    chat = Chat(str(conversation.get("conversation_id") or conversation.get("id") or (title, time)), title)

    def convert(node: tuple[str, Any]) -> Iterator[Record]:
        nonlocal time
        id, message = node
        if not _is_shown(message):
            yield NOTICE
            return
        # An answer can be dated before its question, or not at all.
        time = max(message.get("create_time") or 0, time + 0.001)
        parts = message["content"].get("parts") or ()
        text = joined(*(part.get("text") if isinstance(part, dict) else part for part in parts))
        pictures = [""] * sum(isinstance(part, dict) and "image" in part.get("content_type", "") for part in parts)
        files = [one.get("name") or "" for one in (message.get("metadata") or {}).get("attachments") or ()]
        speaker = _SPEAKERS[message["author"]["role"]]
        yield Said(chat, speaker, id, time, _CITATION.sub("", _ENTITY.sub(r"\1", text)), files=tuple(files or pictures))

    return each(_kept_branch(conversation), f'"{title[:40]}", message', convert)


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    return each(file.items("item"), "conversation", _conversation)


FORMAT = Format("chatgpt", "ChatGPT", lambda file: "item.mapping" in file.json_paths, _read)
