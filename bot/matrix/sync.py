"""Following the homeserver: invitations, room state and messages, each handled once."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import nio

from bot.matrix import content, media
from bot.matrix.account import ask
from bot.matrix.gateway import MatrixGateway
from bot.matrix.rooms import Event, Room
from config.schema import MatrixSettings
from config.text import storable
from engine.chat.gateway import Incoming, Refused, Unreachable, load_state, save_state
from engine.chat.people import Author
from engine.storage.database import Database
from engine.work.clock import Clock

log = logging.getLogger(__name__)

_LATE_SECONDS = 60 * 60
_FILTER = {"room": {"timeline": {"limit": 50}, "ephemeral": {"types": []}}, "presence": {"types": []}}


def listed_user(user_id: str, patterns: list[str]) -> bool:
    return user_id in patterns or f"@*:{user_id.partition(':')[2]}" in patterns


class Sync:
    def __init__(
        self,
        client: Any,
        gateway: MatrixGateway,
        settings: MatrixSettings,
        db: Database,
        clock: Clock,
        receive: Callable[[Incoming], Awaitable[None]],
    ) -> None:
        self._client = client
        self._gateway = gateway
        self._settings = settings
        self._db = db
        self._clock = clock
        self._receive = receive
        self._people = settings.allowed_users + settings.operators
        self._key = f"matrix {settings.user_id}"

    async def step(self) -> None:
        """One round. Its token is saved only after its messages, so a kill repeats them and loses none."""
        saved = await load_state(self._db, self._key)
        kept = json.loads(saved) if saved else {"since": None, "rooms": {}, "invitations": {}}
        fresh = not self._gateway.online
        # nio goes by its own token where given none, and skips a response that it has seen.
        self._client.next_batch = ""
        # Full state at first: nio forgets its rooms, and would take an encrypted one for plain.
        response = await ask(self._client.sync(0 if fresh else 30_000, _FILTER, kept["since"], full_state=fresh))
        await self._exchange_keys()
        for room_id, info in response.rooms.join.items():
            room = self._gateway.rooms.get(room_id)
            if fresh or not room:
                # From nothing, since a failed round may have left it ahead of the events that now come again.
                flags = (room.meant_as_dm, room.ever_restricted) if room else kept["rooms"].get(room_id, ())
                room = Room(room_id, self._settings.user_id, *flags)
            await self._follow(room, info, kept["since"])
        for room_id in response.rooms.leave:
            self._gateway.rooms.pop(room_id, None)
        invitations = kept["invitations"] | {
            room_id: event.sender
            for room_id, info in response.rooms.invite.items()
            for event in info.invite_state
            if isinstance(event, nio.InviteMemberEvent)
            and (event.state_key, event.membership) == (self._settings.user_id, "invite")
        }
        await self._answer_invitations(invitations)
        # These two facts cannot be read off a room's present state.
        rooms = {room.id: (room.meant_as_dm, room.ever_restricted) for room in self._gateway.rooms.values()}
        state = json.dumps({"since": response.next_batch, "rooms": rooms, "invitations": invitations})
        if state != saved:
            await save_state(self._db, self._key, state)

    async def _exchange_keys(self) -> None:
        client = self._client
        with suppress(Refused):
            if client.should_upload_keys:
                await ask(client.keys_upload())
            if client.should_query_keys:
                await ask(client.keys_query())
            if client.should_claim_keys:
                await ask(client.keys_claim(client.get_users_for_key_claiming()))
            await ask(client.send_to_device_messages())

    async def _answer_invitations(self, invitations: dict[str, str]) -> None:
        """Removes those that are settled. One that has to wait holds up no room, and is tried next round."""
        for room_id, inviter in list(invitations.items()):
            try:
                if listed_user(inviter, self._people):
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

    async def _follow(self, room: Room, info: Any, since: str | None) -> None:
        for event in info.state:
            room.apply(event.source)
        # A message belongs to the room as it was when it was sent, so the state is wound back past any gap.
        # That is done on a copy: turns that run meanwhile must see the room as it is now.
        then = room.copy()
        for event in info.timeline.events:
            room.apply(event.source)
        self._gateway.rooms[room.id] = room
        missed = await self._missed(room, info.timeline.prev_batch, since) if info.timeline.limited and since else []
        for event in reversed(missed):
            then.undo(event.source)
        for event in [*missed, *info.timeline.events]:
            then.apply(event.source)
            if since:  # the very first sync holds only the past
                await self._read(then, event)
        room.ever_restricted |= then.ever_restricted
        room.meant_as_dm |= then.meant_as_dm

    async def _missed(self, room: Room, start: str, since: str) -> list[Any]:
        """The events between the last sync and this one's timeline, oldest first."""
        events: list[Any] = []
        with suppress(Refused):
            while start:
                page = await ask(self._client.room_messages(room.id, start=start, end=since, limit=200))
                events += page.chunk
                start = page.end if page.chunk else ""
        return events[::-1]

    async def _read(self, room: Room, event: Any) -> None:
        source: Event = event.source
        sender = source.get("sender", "")
        # Clients send a DM's first message before its invitation can have been accepted.
        present = room.my_membership == "join" or (room.my_membership == "invite" and room.partner)
        if not present or sender == room.me or not listed_user(sender, self._people + self._settings.bots):
            return
        if isinstance(event, nio.MegolmEvent):
            log.warning("A message from %s in %s came without its key and cannot be read.", sender, room.id)
        body = source.get("content") if source.get("type") == "m.room.message" else None
        if not isinstance(body, dict) or content.field(body, "m.relates_to", "rel_type") == "m.replace":
            return
        if (text := content.spoken_text(body)) is None:
            return
        sent = source["origin_server_ts"] / 1000
        place, reply_to = self._gateway.place(room), content.reply_target(body)
        room.meant_as_dm |= place.private  # so that giving it a name later does not end it
        if mentions_us := content.mentions(body, room.me):
            text = content.without_pill(text, room.me, room.display_name(room.me))
        bot = listed_user(sender, self._settings.bots) or content.AGENT_MARK in body
        await self._receive(
            Incoming(
                place,
                Author(sender, room.display_name(sender), listed_user(sender, self._settings.operators), bot),
                source["event_id"],
                storable(text),
                min(max(sent, 0), self._clock()),  # another server's clock can say anything
                reply_to=reply_to,
                mentions_others=content.mentions_others(body, room.me),
                attachment=partial(media.attachment, self._client, room.id, body, reply_to),
                mentions_us=mentions_us,
                late=self._clock() - sent > _LATE_SECONDS,
            )
        )
