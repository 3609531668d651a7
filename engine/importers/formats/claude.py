"""Claude's conversations.json. Newer exports hold every branch of a conversation, and the newest one is read."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from engine.importers.export_files import ExportFile
from engine.importers.records import Chat, Format, ReadOptions, Record, Said, Speaker, each, joined

_SPEAKERS = {"human": Speaker("human", "User", role="owner"), "assistant": Speaker("assistant", "Claude", role="bot")}


def _kept_branch(conversation: dict[str, Any]) -> list[Any]:
    messages = conversation["chat_messages"]
    by_id = {one["uuid"]: one for one in messages if isinstance(one, dict) and "uuid" in one}
    if not any(one.get("parent_message_uuid") in by_id for one in by_id.values()):
        return list(messages)
    parents, branch = {one.get("parent_message_uuid") for one in by_id.values()}, {}
    if (id := conversation.get("current_leaf_message_uuid")) not in by_id:
        id = max(by_id, key=lambda id: (id not in parents, by_id[id].get("created_at") or ""))
    while id in by_id and id not in branch:
        branch[id] = by_id[id]
        id = by_id[id].get("parent_message_uuid")
    return list(reversed(branch.values()))


def _text(message: dict[str, Any]) -> str:
    # The message's own `text` may also hold reasoning, and notices in place of tool calls.
    if not (blocks := message.get("content")):
        return str(message.get("text") or "")
    return joined(*(block.get("text") for block in blocks if block.get("type") in ("text", "voice_note")))


def _conversation(options: ReadOptions, conversation: dict[str, Any]) -> Iterator[Record]:
    chat, time = Chat(conversation["uuid"], conversation.get("name") or "Untitled"), 0.0

    def convert(message: dict[str, Any]) -> Iterator[Record]:
        nonlocal time
        time = max(options.time(message.get("created_at") or conversation["created_at"]), time + 0.001)
        files = [one.get("file_name") or "" for key in ("attachments", "files") for one in message.get(key) or ()]
        speaker = _SPEAKERS[message["sender"]]
        yield Said(chat, speaker, message["uuid"], time, _text(message), files=tuple(dict.fromkeys(files)))

    return each(_kept_branch(conversation), f'"{chat.name[:40]}", message', convert)


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    conversations = file.items("item" if file.head.startswith("[") else "")
    return each(conversations, "conversation", partial(_conversation, options))


FORMAT = Format("claude", "Claude", lambda file: file.json_paths & {"item.chat_messages", "chat_messages"}, _read)
