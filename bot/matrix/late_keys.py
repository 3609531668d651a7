"""Encrypted messages that came before their key. They are held, across restarts too, until it arrives."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import nio

from bot.matrix.rooms import Room

PATIENCE_SECONDS = 45
_KEPT_SECONDS = 24 * 3600
_MOST_KEPT = 200


@dataclass
class _Held:
    """An encrypted event that is waiting for its key. It is stored as JSON."""

    room_id: str
    partner: str | None
    since: float
    source: dict[str, Any] = field(repr=False)
    reported: bool = False


class LateKeys:
    """Holds encrypted messages until their keys arrive."""

    def __init__(self, saved: list[dict[str, Any]]) -> None:
        self._held = [_Held(**entry) for entry in saved]

    def saved(self) -> list[dict[str, Any]]:
        """Return the newest held messages as JSON data, which the constructor accepts."""
        return [asdict(held) for held in self._held[-_MOST_KEPT:]]

    def hold(self, room: Room, event: Any, now: float) -> None:
        """Keep an event that cannot be decrypted yet."""
        self._held.append(_Held(room.id, room.partner, now, event.source))

    def drop(self, room: Room, event_id: str) -> None:
        """Stop holding an event."""
        self._held = [held for held in self._held if (held.room_id, held.source.get("event_id")) != (room.id, event_id)]

    async def retry(
        self,
        client: Any,
        rooms: Mapping[str, Room],
        now: float,
        read: Callable[[Room, Any], Awaitable[None]],
        report: Callable[[Room, Any], Awaitable[None]],
    ) -> None:
        """Try to decrypt each held event and pass it to `read`.

        Call `report` once for an event whose key is overdue, and drop it after a day.
        """
        for held in list(self._held):
            room, event, decrypted = rooms.get(held.room_id), nio.Event.parse_event(held.source), None
            # What was said in a DM is dropped rather than filed under the group that the room has become.
            if room and room.partner == held.partner and now - held.since < _KEPT_SECONDS:
                event.room_id = room.id
                with suppress(nio.EncryptionError):
                    decrypted = client.decrypt_event(event)
                if not decrypted:
                    if now - held.since > PATIENCE_SECONDS and not held.reported:
                        await report(room, event)
                        held.reported = True
                    continue
                await read(room, decrypted)
            self._held.remove(held)
