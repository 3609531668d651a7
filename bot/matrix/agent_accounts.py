"""Agents' own Matrix accounts. They only send messages: the main account does all the reading."""

import asyncio
from typing import Any

from bot.matrix.account import ask, exchange_keys
from engine.chat.gateway import Unreachable

_FILTER = {"room": {"timeline": {"limit": 1}, "ephemeral": {"types": []}}, "presence": {"types": []}}
_JOIN_SECONDS = 10


class AgentAccount:
    """The Matrix account of one agent."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._synced = asyncio.Condition()
        self._left: set[str] = set()

    async def step(self) -> None:
        """Sync once. The account syncs only to learn each room's members and keys."""
        response = await ask(self.client.sync(30_000 if self.client.next_batch else 0, _FILTER))
        await exchange_keys(self.client)
        self._left = (self._left | set(response.rooms.leave)) - set(response.rooms.join)
        async with self._synced:
            self._synced.notify_all()

    async def enter(self, main: Any, room_id: str, membership: str | None) -> None:
        """Join a room, invited by the main account, and wait until it is synced. Raise `Refused` if not allowed."""
        if membership != "join":
            if membership != "invite":
                await ask(main.room_invite(room_id, self.client.user_id))
            await ask(self.client.join(room_id))
        try:  # before it has seen the room's state, nio could not tell that it is encrypted
            async with asyncio.timeout(_JOIN_SECONDS), self._synced:
                await self._synced.wait_for(lambda: room_id in self.client.rooms and room_id not in self._left)
        except TimeoutError:
            raise Unreachable(f"{self.client.user_id} has not seen that room yet") from None
