"""The API as a gateway. Each person has a few DMs, and can be reached only during a request."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager

from config.errors import CoterieError
from engine.chat.gateway import Post, Unreachable
from engine.chat.people import Author
from engine.chat.threads import Place

API = "api"
_CONVERSATIONS = 32
"""A further one takes over the oldest thread. What was said there stays in memory."""

Heard = tuple[Place, Post, bool]
"""With whether it is only a draft."""


def places_of(person: str) -> list[Place]:
    return [
        Place(API, API, f"{person} {number}", f"{person}'s API chat", private=True) for number in range(_CONVERSATIONS)
    ]


def _person(place: Place) -> str:
    return place.platform_id.rpartition(" ")[0]


class ApiGateway:
    command_prefix = "/"
    on_host = False

    def __init__(self) -> None:
        self._listeners: dict[str, asyncio.Queue[Heard | None]] = {}
        self.files: dict[str, bytes] = {}
        """Those of the requests that are open."""

    @contextmanager
    def listening(self, person: str) -> Iterator[asyncio.Queue[Heard | None]]:
        self._listeners[person] = asyncio.Queue()
        try:
            yield self._listeners[person]
        finally:
            del self._listeners[person]

    def reaches(self, place: Place) -> bool:
        return _person(place) in self._listeners

    async def channels(self, server: str) -> list[Place]:
        return []

    def moderates(self, place: Place, platform_id: str) -> bool:
        return False

    async def private_place(self, place: Place, author: Author) -> Place:
        return place

    async def audible(self, place: Place) -> Collection[str]:
        return [own.platform_id for own in places_of(_person(place))]

    async def download(self, address: str, most_bytes: int) -> bytes:
        if address not in self.files or len(self.files[address]) > most_bytes:
            raise CoterieError("It is too large, or its request is over. Send it again.")
        return self.files[address]

    def link(self, place: Place, platform_id: str) -> None:
        return None

    def fits(self, post: Post) -> bool:
        return True

    @asynccontextmanager
    async def typing(self, place: Place, speaker: str) -> AsyncIterator[None]:
        yield

    def draft(self, place: Place, post: Post) -> None:
        if self.reaches(place):
            self._listeners[_person(place)].put_nowait((place, post, True))

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        if not self.reaches(place):
            raise Unreachable("no request is open", retry_seconds=0)
        self._listeners[_person(place)].put_nowait((place, post, False))
        return transaction_id

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        if post.key.startswith("reading:"):  # its outcome takes the place of its progress
            await self.send(place, post, transaction_id)

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        """A client keeps what it has been sent."""
