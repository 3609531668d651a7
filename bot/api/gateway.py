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

PostEvent = tuple[Place, Post, bool]
"""With whether it is only a draft."""


def places_of(person: str) -> list[Place]:
    """Return the DMs in which one API user's conversations are kept."""
    return [
        Place(API, API, f"{person} {number}", f"{person}'s API chat", private=True) for number in range(_CONVERSATIONS)
    ]


def _person(place: Place) -> str:
    return place.platform_id.rpartition(" ")[0]


class ApiGateway:
    """The `Gateway` for API clients. What is posted goes to the person's open request."""

    command_prefix = "/"
    on_host = False

    def __init__(self) -> None:
        self._listeners: dict[str, asyncio.Queue[PostEvent | None]] = {}
        self.files: dict[str, bytes] = {}
        """Those of the requests that are open."""

    @contextmanager
    def listening(self, person: str) -> Iterator[asyncio.Queue[PostEvent | None]]:
        """Yield a queue that gets everything posted to the person while their request is open."""
        self._listeners[person] = asyncio.Queue()
        try:
            yield self._listeners[person]
        finally:
            del self._listeners[person]

    def reaches(self, place: Place) -> bool:
        """Return True if the place's person has a request open."""
        return _person(place) in self._listeners

    async def channels(self, server: str) -> list[Place]:
        """Return nothing, since the API has no shared channels."""
        return []

    def moderates(self, place: Place, platform_id: str) -> bool:
        """Return False, since there is no shared channel to moderate."""
        return False

    async def private_place(self, place: Place, author: Author) -> Place:
        """Return the place itself, which is a DM already."""
        return place

    async def visible_places(self, place: Place) -> Collection[str]:
        """Return the ids of all the same person's conversations."""
        return [own.platform_id for own in places_of(_person(place))]

    async def download(self, address: str, most_bytes: int) -> bytes:
        """Return a file that came with a request that is still open."""
        if address not in self.files or len(self.files[address]) > most_bytes:
            raise CoterieError("It is too large, or its request is over. Send it again.")
        return self.files[address]

    def link(self, place: Place, platform_id: str) -> None:
        """Return None, since the API's messages have no address."""

    def fits(self, post: Post) -> bool:
        """Return True, since an answer can have any length."""
        return True

    @asynccontextmanager
    async def typing(self, place: Place, speaker: str) -> AsyncIterator[None]:
        """Do nothing, since the API cannot show that an agent is typing."""
        yield

    def draft(self, place: Place, post: Post) -> None:
        """Pass an unfinished reply to the open request, if there is one."""
        if self.reaches(place):
            self._listeners[_person(place)].put_nowait((place, post, True))

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        """Pass a post to the open request. Raises `Unreachable` if there is none."""
        if not self.reaches(place):
            raise Unreachable("no request is open", retry_seconds=0)
        self._listeners[_person(place)].put_nowait((place, post, False))
        return transaction_id

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        """Send the outcome of reading a file as a new post. Other edits cannot reach a client."""
        if post.key.startswith("reading:"):  # its outcome takes the place of its progress
            await self.send(place, post, transaction_id)

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        """Do nothing, since a client keeps what it has been sent."""
