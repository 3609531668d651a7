"""Following the homeserver: invitations, room state and timelines, each event handled once."""

import json
import logging
from functools import partial
from typing import Any

import nio

from bot.matrix.account import ask, exchange_keys
from bot.matrix.gateway import MATRIX, MatrixGateway
from bot.matrix.history import history_page
from bot.matrix.late_keys import LateKeys
from bot.matrix.reader import Reader
from bot.matrix.rooms import Room
from bot.wiring import App
from config.schema import MatrixSettings
from engine.chat.gateway import Refused, Unreachable, load_state, save_state
from engine.chat.matrix_events import as_message, field
from engine.chat.threads import move_threads, open_thread

log = logging.getLogger(__name__)

_FILTER = {"room": {"timeline": {"limit": 50}, "ephemeral": {"types": ["m.typing"]}}, "presence": {"types": []}}


class Sync:
    """Syncs the main account with the homeserver, updates the rooms' state, and passes events to the reader."""

    def __init__(self, client: Any, gateway: MatrixGateway, settings: MatrixSettings, app: App) -> None:
        self._client = client
        self._gateway = gateway
        self._settings = settings
        self._db = app.db
        self._clock = app.clock
        self._prefiller = app.prefiller
        self._reader = Reader(client, gateway, settings, app)
        self._catch_ups = app.importers.catch_ups
        self._catch_ups.histories[MATRIX] = partial(history_page, self._reader)
        self._key = f"matrix {settings.user_id}"

    async def step(self) -> None:
        """Sync once and handle the events. The sync token is saved last, so a crash repeats messages but loses none."""
        saved = await load_state(self._db, self._key)
        kept = json.loads(saved) if saved else {"since": None, "rooms": {}, "invitations": {}}
        fresh = not self._gateway.online
        # nio goes by its own token where given none, and skips a response that it has seen.
        self._client.next_batch = ""
        # Full state at first: nio forgets its rooms, and would take an encrypted one for plain.
        response = await ask(self._client.sync(0 if fresh else 30_000, _FILTER, kept["since"], full_state=fresh))
        await exchange_keys(self._client)
        late = LateKeys(kept.get("held", []))
        invitations = kept["invitations"]
        # Successors last, so that their predecessors' state is known by then.
        for room_id, info in sorted(response.rooms.join.items(), key=lambda item: _has_predecessor(item[1])):
            room = self._gateway.rooms.get(room_id)
            if fresh or not room:
                # Start afresh: a failed sync may have left the state ahead of the events that now come again.
                saved_flags = kept["rooms"].get(room_id, (False, False))
                dm, restricted = (room.meant_as_dm, room.ever_restricted) if room else saved_flags
                room = Room(room_id, self._settings.user_id, dm, restricted, self._gateway.account_ids)
            await self._follow(room, info, kept["since"], late)
            if kept["since"] and room_id not in kept["rooms"]:
                await self._offer_catch_up(room, info.timeline)
            typists = (user for event in info.ephemeral for user in getattr(event, "users", ()))
            if any(self._reader.accepts(room, user) for user in typists):
                await self._prefiller.typing(self._gateway.place(room))
            for event in info.timeline.events:  # an upgrade invites nobody, but an open successor can be joined
                if isinstance(event, nio.RoomUpgradeEvent) and self._reader.is_person(event.sender):
                    invitations[event.replacement_room] = event.sender
        await late.retry(
            self._client, self._gateway.rooms, self._clock(), self._reader.read, self._reader.report_unreadable
        )
        for room_id in response.rooms.leave:
            self._gateway.rooms.pop(room_id, None)
        invitations |= {
            room_id: event.sender
            for room_id, info in response.rooms.invite.items()
            for event in info.invite_state
            if isinstance(event, nio.InviteMemberEvent)
            and (event.state_key, event.membership) == (self._settings.user_id, "invite")
        }
        await self._answer_invitations(invitations)
        # These two facts cannot be read off a room's present state.
        rooms = {room.id: (room.meant_as_dm, room.ever_restricted) for room in self._gateway.rooms.values()}
        state = json.dumps(
            {"since": response.next_batch, "rooms": rooms, "invitations": invitations, "held": late.saved()}
        )
        if state != saved:
            await save_state(self._db, self._key, state)

    async def _offer_catch_up(self, room: Room, timeline: Any) -> None:
        """Have an agent offer to read the past of a room that has just been joined, if it may have one."""
        has_past = timeline.limited or any(as_message(event.source) for event in timeline.events)
        is_served = not self._settings.allowed_rooms or room.id in self._settings.allowed_rooms
        if has_past and is_served and not room.partner:
            async with self._db.transaction() as tx:
                await self._catch_ups.queue_offer(tx, await open_thread(tx, self._gateway.place(room)))

    async def _answer_invitations(self, invitations: dict[str, str]) -> None:
        """Accept or decline each invitation, and remove it. One that has to wait is kept for the next sync."""
        for room_id, inviter in list(invitations.items()):
            try:
                if self._reader.is_person(inviter):
                    await ask(self._client.join(room_id))
                    log.info("Joined %s, invited by %s.", room_id, inviter)
                else:
                    await ask(self._client.room_leave(room_id))
                    log.info("Declined an invitation from %s, who is not in matrix.allowed_users.", inviter)
            except Unreachable as error:
                log.warning("The invitation to %s has to wait: %s", room_id, error)
                continue
            except Refused as error:
                log.warning("The invitation to %s could not be answered: %s", room_id, error)
            del invitations[room_id]

    async def _follow(self, room: Room, info: Any, since: str | None, late: LateKeys) -> None:
        """Update a room's state from a sync, and handle its new events, including any in a gap."""
        for event in info.state:
            room.apply(event.source)
        # A message belongs to the room as it was when it was sent, so the state is wound back past any gap.
        # That is done on a copy: turns that run meanwhile must see the room as it is now.
        then = room.copy()
        for event in info.timeline.events:
            room.apply(event.source)
        counts = (info.summary.joined_member_count, info.summary.invited_member_count) if info.summary else (0, 0)
        if room.incomplete or room.lacks_state(*counts):
            await self._complete(room, then)
        self._gateway.rooms[room.id] = room
        old = self._gateway.rooms.get(room.predecessor or "")
        if old and old.successor == room.id:  # only when both links agree: anyone can claim a predecessor
            room.meant_as_dm = then.meant_as_dm = room.meant_as_dm or old.meant_as_dm
            room.ever_restricted |= old.ever_restricted
            async with self._db.transaction() as tx:
                await move_threads(tx, MATRIX, room.me, old.id, room.id)
        missed = await self._missed(room, info.timeline, since) if info.timeline.limited and since else []
        for event in reversed(missed):
            then.undo(event.source)
        for event in [*missed, *info.timeline.events]:
            then.apply(event.source)
            if not since:  # the very first sync holds only the past
                continue
            if isinstance(event, nio.RedactionEvent):
                late.drop(then, event.redacts)
            if not isinstance(event, nio.MegolmEvent):
                await self._reader.read(then, event)
            elif self._reader.accepts(then, event.sender):
                late.hold(then, event, self._clock())
        room.ever_restricted |= then.ever_restricted
        room.meant_as_dm |= then.meant_as_dm

    async def _complete(self, room: Room, then: Room) -> None:
        """Fetch the state that the sync has left out, and give it to the room as it is now and as it was."""
        room.incomplete = then.incomplete = True
        try:
            state = await ask(self._client.room_get_state(room.id))
        except Refused as error:
            log.warning("Who reads %s is unknown, so it shares no memory with other rooms: %s", room.id, error)
            return
        for event in state.events:
            if not room.knows(event):  # a change to anything that is known comes with a later sync
                room.apply(event)
                then.apply(event)
        room.incomplete = then.incomplete = room.lacks_state(0, 0)

    async def _missed(self, room: Room, timeline: Any, since: str) -> list[Any]:
        """Return the events between the last sync and this one's timeline, oldest first.

        It pages forwards: some servers stop at `to` only if it is exactly an event's token, which `since` seldom is, so
        paging backwards would run through the room's whole history.
        """
        events: list[Any] = []
        later = {event.source.get("event_id") for event in timeline.events}
        start, asked = since, set()
        while start and start not in asked:  # a page can be empty and still have more after it
            asked.add(start)
            try:
                page = await ask(
                    self._client.room_messages(room.id, start, timeline.prev_batch, nio.MessageDirection.front, 200)
                )
            except Refused as error:
                log.warning("Some of what was missed in %s could not be read: %s", room.id, error)
                break
            for event in page.chunk:
                if event.source.get("event_id") in later:  # the server has gone past `to`
                    return events
                events.append(event)
            start = page.end
        return events


def _has_predecessor(info: Any) -> bool:
    return any(field(event.source, "content", "predecessor") for event in (*info.state, *info.timeline.events))
