"""Element's JSON export of one Matrix room, which is a list of the room's events."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from engine.chat.matrix_events import AGENT_MARK, as_message, field, reply_target, spoken_text, thread_root
from engine.chat.threads import Place
from engine.importers.export_files import ExportFile
from engine.importers.records import NOTICE, Chat, Format, ReadOptions, Record, Said, Skipped, Speaker, each

_MATRIX = "matrix"
_FILES = ("m.file", "m.image", "m.video", "m.audio")


def _edit_in(event: Any) -> tuple[tuple[str, str], Any] | None:
    """If the event is an edit, return the sender and the id of the message that it may change, and the new content."""
    if field(event, "content", "m.relates_to", "rel_type") != "m.replace":
        return None
    target = str(field(event, "content", "m.relates_to", "event_id"))
    return (str(event.get("sender")), target), field(event, "content", "m.new_content")


def _read(file: ExportFile, options: ReadOptions) -> Iterator[Record]:
    title, names, edits = str(next(file.items("room_name"))), dict[str, str](), dict[tuple[str, str], Any]()
    for event in file.items("messages.item"):
        if field(event, "type") == "m.room.member" and (name := field(event, "content", "displayname")):
            names[str(event.get("state_key"))] = str(name)
        edits.update(filter(None, [_edit_in(field(event, "unsigned", "m.relations", "m.replace")), _edit_in(event)]))

    @cache
    def chat(room: str | None, root: str | None) -> Chat:
        if not room:
            return Chat(title, title)
        place = Place(_MATRIX, "", f"{room} {root}" if root else room, title, parent=room if root else None)
        return Chat(place.platform_id, title, place=place)

    def convert(event: dict[str, Any]) -> Iterator[Record]:
        sender, id, content = event["sender"], event["event_id"], event.get("content") or {}
        if _edit_in(event):
            return
        if content.get("msgtype") == "m.bad.encrypted" or (event["type"] == "m.room.encrypted" and content):
            yield Skipped("encrypted")
            return
        if not (original := as_message(event)) or field(event, "unsigned", "redacted_because"):
            yield NOTICE
            return
        body = new if isinstance(new := edits.get((sender, id)), dict) else original
        name = names.get(sender) or sender[1:].partition(":")[0]
        yield Said(
            chat(event.get("room_id"), thread_root(original)),
            Speaker(sender, name, _MATRIX, "bot" if AGENT_MARK in original else "person"),
            id, event["origin_server_ts"] / 1000, spoken_text(body) or "", reply_target(original),
            (str(body.get("filename") or body.get("body") or ""),) * (body.get("msgtype") in _FILES),
        )  # fmt: skip

    yield from each(file.items("messages.item"), "event", convert)


FORMAT = Format("element", "Element", lambda file: {"room_name", "messages"} <= file.json_paths, _read)
