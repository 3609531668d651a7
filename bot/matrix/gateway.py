"""The engine's interface to Matrix: its places, who can read them, and sending to them."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from bot.matrix import content, media
from bot.matrix.account import ask, call, edits_of
from bot.matrix.agent_accounts import AgentAccount
from bot.matrix.rooms import Room
from config.schema import MatrixSettings
from engine.chat.gateway import Post, Refused, Unreachable
from engine.chat.people import Author
from engine.chat.threads import Place, threads_of
from engine.storage.database import Database
from engine.work.tasks import running

MATRIX = "matrix"
_TYPING_SECONDS = 30


def listed_user(user_id: str, patterns: list[str]) -> bool:
    """Return True if the patterns include the user, by full id or as `@*:homeserver`."""
    return user_id in patterns or f"@*:{user_id.partition(':')[2]}" in patterns


class MatrixGateway:
    """The `Gateway` for Matrix."""

    command_prefix = "!"  # clients take a leading slash as a command of their own
    on_host = False

    def __init__(
        self, client: Any, accounts: Mapping[str, AgentAccount], db: Database, settings: MatrixSettings
    ) -> None:
        self._client = client
        self._settings = settings
        self._db = db
        self.accounts = accounts
        self.account_ids = frozenset(account.client.user_id for account in accounts.values())
        self.rooms: dict[str, Room] = {}
        self._created: set[str] = set()
        self.online = False
        """True while the rooms' state is current. Otherwise nothing is sent and no other room is visible."""

    async def recognise(self, platform_id: str, name: str) -> Author | None:
        """Return a user whom the settings allow."""
        is_operator = listed_user(platform_id, self._settings.operators)
        is_served = is_operator or listed_user(platform_id, self._settings.allowed_users)
        return Author(platform_id, name, is_operator) if is_served else None

    def place(self, room: Room, thread_root: str | None = None) -> Place:
        """Return the place for a room, or for the thread in it that starts at `thread_root`."""
        # A DM's id has both the room and the person. If a third person joins, the room becomes another thread,
        # and what the two said stays out of it.
        if partner := room.partner:
            whole = Place(MATRIX, room.me, f"{room.id} {partner}", f"{partner}'s DM", private=True)
        else:
            whole = Place(MATRIX, room.me, room.id, room.name or room.id)
        if not thread_root:
            return whole
        return replace(whole, platform_id=f"{whole.platform_id} {thread_root}", parent=whole.platform_id)

    def room_of(self, place: Place) -> Room:
        """Return a place's room. Raise `Refused` if the account has left it, or it is no longer that DM."""
        room = self.rooms.get(_room_id(place))
        if not room or room.my_membership != "join":
            raise Refused("the account is no longer in that room")
        if place.private and self.place(room).platform_id != (place.parent or place.platform_id):
            raise Refused("that room is no longer a DM")
        return room

    def reaches(self, place: Place) -> bool:
        self._created -= {room.id for room in self.rooms.values() if room.id in self._created and room.partner}
        return self.online and place.server == self._client.user_id and _room_id(place) not in self._created

    async def private_place(self, place: Place, author: Author) -> Place:
        me, user = self._client.user_id, author.platform_id
        for room in self.rooms.values():
            if room.partner == user and room.my_membership == "join" and not room.successor:
                return self.place(room)
        encryption = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
        room_id = (
            await ask(self._client.room_create(is_direct=True, invite=[user], initial_state=[encryption]))
        ).room_id
        self._created.add(room_id)  # nothing is sent there until a sync has shown that it is encrypted
        await self._list_as_direct(user, room_id)
        return Place(MATRIX, me, f"{room_id} {user}", f"{user}'s DM", private=True)

    async def _list_as_direct(self, user: str, room_id: str) -> None:
        """Add the room to the account's list of DMs. That is only a hint for whoever opens the account in a client."""
        path, direct = f"v3/user/{quote(self._client.user_id, safe='')}/account_data/m.direct", {}
        with suppress(Refused, Unreachable):
            with suppress(Refused):  # there is no list until the first is written
                direct = await call(self._client, "GET", path)
            await call(self._client, "PUT", path, direct | {user: [*direct.get(user, []), room_id]})

    async def channels(self, server: str) -> list[Place]:
        return [self.place(room) for room in self.rooms.values() if room.my_membership == "join" and not room.partner]

    def moderates(self, place: Place, platform_id: str) -> bool:
        room = self.rooms.get(_room_id(place))
        return room is not None and room.moderated_by(platform_id)

    async def visible_places(self, place: Place) -> Collection[str]:
        here = self.rooms.get(_room_id(place))
        if not self.online or not here:
            return ()
        sources = [room for room in self.rooms.values() if room.my_membership == "join" and not room.hides_readers]
        if here.hides_readers:  # its threads have the same readers, whoever those are
            sources = [here]
        visible = {room.id for room in sources if room is here or here.can_see(room)}
        if here.partner:
            visible |= {self.place(room).platform_id for room in sources if room.partner == here.partner}
        threads = await threads_of(self._db, MATRIX, place.server)
        return [one.place.platform_id for one in threads if (one.place.parent or one.place.platform_id) in visible]

    async def download(self, address: str, most_bytes: int) -> bytes:
        return await media.download(self._client, address, most_bytes)

    def link(self, place: Place, platform_id: str) -> str:
        room, event = (quote(id, safe="") for id in (_room_id(place), platform_id))
        return f"https://matrix.to/#/{room}/{event}?via={quote(place.server.partition(':')[2], safe='')}"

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
        """Do nothing. Drafts are not shown, because edits share one small rate limit with every room's messages."""

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        room, client = self.room_of(place), self._client
        # Never in a DM, which a third account would turn into a group.
        if not place.private and (account := self.accounts.get(post.agent_key or "")):
            with suppress(Refused):  # it may not be invited here, so it speaks through the main account
                await account.enter(self._client, room.id, room.membership(account.client.user_id))
                client = account.client
        if post.file:
            body = await media.file_content(client, room.id, post.text, post.file)
        else:
            body = content.message_content(post, await self._avatar(post), own_account=client is not self._client)
        root = place.platform_id.rpartition(" ")[2] if place.parent else None
        return await self._send(client, place, body | content.relation(post.reply_to, root), transaction_id)

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        client = await self._sender_of(place, platform_id)
        body = content.edit_content(post, platform_id, await self._avatar(post), own_account=client is not self._client)
        await self._send(client, place, body, transaction_id)

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        client, room_id = await self._sender_of(place, platform_id), _room_id(place)
        edits = await edits_of(client, room_id, platform_id, client.user_id)
        for event_id in [*edits, platform_id]:  # edits stay readable when their target is redacted
            await ask(client.room_redact(room_id, event_id, tx_id=f"{transaction_id}-{event_id[-12:]}"))

    async def _sender_of(self, place: Place, event_id: str) -> Any:
        """Return the client of the account that sent the event."""
        if not self.accounts:
            return self._client
        sender = (await ask(self._client.room_get_event(_room_id(place), event_id))).event.sender
        return next((one.client for one in self.accounts.values() if one.client.user_id == sender), self._client)

    async def _avatar(self, post: Post) -> str | None:
        return await media.avatar_url(self._client, self._db, post.avatar) if post.avatar else None

    async def _send(self, client: Any, place: Place, body: dict[str, Any], transaction_id: str) -> str:
        room = self.room_of(place)
        if room.encrypted and not getattr(client.rooms.get(room.id), "encrypted", False):
            raise Unreachable("the room is encrypted, and nio does not know it yet")
        sending = client.room_send(
            room.id, "m.room.message", body, tx_id=transaction_id, ignore_unverified_devices=True
        )
        return str((await ask(sending)).event_id)


def _room_id(place: Place) -> str:
    return place.platform_id.partition(" ")[0]
