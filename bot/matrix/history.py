"""Paging through the earlier messages of a room, which its threads' messages are among."""

from contextlib import suppress
from dataclasses import replace

import nio

from bot.matrix.account import ask
from bot.matrix.reader import Reader
from bot.matrix.rooms import Event, Room
from commands.framework.parsing import command_text
from engine.chat.gateway import HistoryPage, Incoming
from engine.chat.matrix_events import as_message, field
from engine.chat.threads import Place

_PAGE = 100


def _latest_version(reader: Reader, room: Room, source: Event) -> Event | None:
    """Return an event with the content of its latest edit, which the server sends with it, or None without the key."""
    edit = field(source, "unsigned", "m.relations", "m.replace")
    if not isinstance(edit, dict) or edit.get("sender") != source["sender"]:
        return source
    if edit.get("type") == "m.room.encrypted":
        event, edit = nio.Event.parse_event(edit), None
        event.room_id = room.id
        with suppress(nio.EncryptionError):
            edit = reader.client.decrypt_event(event).source if isinstance(event, nio.MegolmEvent) else None
        if not edit:
            return None
    new = field(edit, "content", "m.new_content")
    if not isinstance(new, dict):
        return source
    return {**source, "content": new | {"m.relates_to": field(source, "content", "m.relates_to")}}


def _is_edit(source: Event) -> bool:
    return bool(field(source, "content", "m.relates_to", "rel_type") == "m.replace")


async def history_page(reader: Reader, place: Place, cursor: str, since: float) -> HistoryPage:
    """Return a page of a place's history. The cursor is the homeserver's token."""
    room = reader.gateway.room_of(place)
    page = await ask(reader.client.room_messages(room.id, cursor or None, None, nio.MessageDirection.back, _PAGE))
    spoken, encrypted, unserved = list[Incoming](), 0, 0
    events = [event for event in page.chunk if event.source.get("origin_server_ts", 0) / 1000 >= since]
    # Decrypting an event drops what the server has sent along with it, which has its latest edit.
    along = {raw.get("event_id"): raw.get("unsigned") for raw in (await page.transport_response.json())["chunk"]}
    for event in events:
        source = event.source | {"unsigned": along.get(event.source.get("event_id"))}
        is_locked = isinstance(event, nio.MegolmEvent)
        if _is_edit(source) or source.get("sender") in room.ours or not (is_locked or as_message(source)):
            continue
        if not reader.accepts(room, source["sender"]):
            unserved += 1
        elif is_locked or not (latest := _latest_version(reader, room, source)):
            encrypted += 1
        elif (incoming := reader.incoming(room, latest)) and (
            command_text(incoming.text, reader.gateway.command_prefix) is None
            and place.platform_id in (incoming.place.platform_id, incoming.place.parent)
        ):
            spoken.append(replace(incoming, replied_attachment=None))
    # A page can be empty and still have more after it, and a sender's server can give any date.
    is_over = not page.end or page.end == cursor or (page.chunk and not events)
    return HistoryPage(spoken, None if is_over else page.end, encrypted, unserved)
