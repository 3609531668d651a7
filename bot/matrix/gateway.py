"""Matrix as the engine sees it: places, their audiences, and sending."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import nio

from bot.matrix import content, media
from bot.matrix.account import ask
from bot.matrix.rooms import Room
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.threads import Place
from engine.storage.database import Database
from engine.work.tasks import running

MATRIX = "matrix"
_TYPING_SECONDS = 30


class MatrixGateway:
    command_prefix = "!"  # clients take a leading slash as a command of their own
    on_host = False

    def __init__(self, client: Any, db: Database) -> None:
        self._client = client
        self._db = db
        self.rooms: dict[str, Room] = {}
        self.online = False
        """The rooms' state is current. While it is not, nothing is sent and no other room is heard."""

    def place(self, room: Room) -> Place:
        # A DM is a thread of the room and the person. If a third joins, talk goes on in another thread,
        # and what the two said stays out of it.
        if partner := room.partner:
            return Place(MATRIX, room.me, f"{room.id} {partner}", f"{partner}'s DM", private=True)
        return Place(MATRIX, room.me, room.id, room.name or room.id)

    def _room(self, place: Place) -> Room:
        room = self.rooms.get(_room_id(place))
        if not room or room.my_membership != "join":
            raise Refused("the account is no longer in that room")
        if place.private and self.place(room).platform_id != place.platform_id:
            raise Refused("that room is no longer a DM")
        return room

    def reaches(self, place: Place) -> bool:
        return self.online and place.server == self._client.user_id

    async def channels(self, server: str) -> list[Place]:
        return [self.place(room) for room in self.rooms.values() if room.my_membership == "join" and not room.partner]

    def moderates(self, place: Place, platform_id: str) -> bool:
        room = self.rooms.get(_room_id(place))
        return room is not None and room.moderated_by(platform_id)

    async def audible(self, place: Place) -> Collection[str]:
        here = self.rooms.get(_room_id(place))
        if not self.online or not here:
            return ()
        sources = [room for room in self.rooms.values() if room.my_membership == "join"]
        heard = [room.id for room in sources if here.may_hear(room)]
        if here.partner:
            heard += [self.place(room).platform_id for room in sources if room.partner == here.partner]
        return heard

    def fits(self, post: Post) -> bool:
        return content.fits(post)

    @asynccontextmanager
    async def typing(self, place: Place, speaker: str) -> AsyncIterator[None]:
        async def renew() -> None:
            while True:
                await self._set_typing(place, True)
                await asyncio.sleep(_TYPING_SECONDS * 2 / 3)

        try:
            async with running(renew()):
                yield
        finally:
            await self._set_typing(place, False)

    async def _set_typing(self, place: Place, state: bool) -> None:
        with suppress(Refused, Unreachable, TimeoutError):
            async with asyncio.timeout(3):
                await ask(self._client.room_typing(_room_id(place), state, _TYPING_SECONDS * 1000))

    def draft(self, place: Place, post: Post) -> None:
        """Not shown: edits share one small rate limit with every room's messages."""

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        if post.file:
            body = await media.file_content(self._client, self._room(place).id, post.text, post.file)
        else:
            body = content.message_content(post, await self._avatar(post))
        return await self._send(place, body, transaction_id)

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        await self._send(place, content.edit_content(post, platform_id, await self._avatar(post)), transaction_id)

    async def _avatar(self, post: Post) -> str | None:
        return await media.avatar_url(self._client, self._db, post.avatar) if post.avatar else None

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        room_id = _room_id(place)
        # Edits stay readable when their target is redacted, so they go first.
        for edit in [*await self._edits(room_id, platform_id), platform_id]:
            await ask(self._client.room_redact(room_id, edit, tx_id=f"{transaction_id}-{edit[-12:]}"))

    async def _edits(self, room_id: str, event_id: str) -> list[str]:
        # Through _send, because nio's own call for this has no way to return a refusal.
        method, path = nio.Api.room_get_event_relations(
            self._client.access_token, room_id, event_id, nio.api.RelationshipType.replacement, limit=100
        )
        found = await ask(
            self._client._send(nio.responses.RoomEventRelationsResponse, method, path, response_data=(room_id, event_id))
        )
        return [event.event_id for event in found.events if event.sender == self._client.user_id]

    async def _send(self, place: Place, body: dict[str, Any], transaction_id: str) -> str:
        sending = self._client.room_send(
            self._room(place).id, "m.room.message", body, tx_id=transaction_id, ignore_unverified_devices=True
        )
        return str((await ask(sending)).event_id)


def _room_id(place: Place) -> str:
    return place.platform_id.partition(" ")[0]
