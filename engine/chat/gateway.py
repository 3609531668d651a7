"""What the engine needs from a platform, and what a platform hands to the engine."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from config.errors import CoterieError
from engine.chat.people import Author
from engine.chat.threads import Place
from engine.storage.database import Database, Reader

ATTACHED = re.compile(r"(?m)^> \(attached: (.*)\)$")
"""An `Attachment.note`."""


@dataclass(frozen=True)
class File:
    name: str
    data: bytes


@dataclass(frozen=True)
class Attachment:
    name: str
    address: str
    """What its gateway's `download` takes, also after a restart."""
    size: int = 0
    """As the platform states it."""
    is_voice: bool = False

    @property
    def note(self) -> str:
        return f"> (attached: {' '.join(self.name.split())[:100]})"


@dataclass(frozen=True)
class Incoming:
    place: Place
    author: Author
    platform_id: str
    text: str
    time: float
    reply_to: str | None = None
    mentions_us: bool = False
    """It names the account that all agents share, rather than one of them."""
    mentions_others: bool = False
    expects_answer: bool = False
    """Nobody else is there to answer, as at a terminal."""
    context_only: bool = False
    """It is handed in because another message refers to it, and gets no answer."""
    starter: str | None = None
    """The platform id of the message that its platform thread was opened on."""
    unseen: bool = False
    """Nobody else sees it or its answer, as with a private slash command."""
    addressee: int | None = None
    """The one agent that is to answer, whoever the text names."""
    folder: str = ""
    """At a terminal: where its relative paths begin."""
    attachments: tuple[Attachment, ...] = ()
    replied_attachment: Callable[[], Awaitable[Attachment | None]] | None = None

    @property
    def whole_text(self) -> str:
        """As it is stored: with a quoted line for each file, so that agents know of it."""
        return "\n".join(filter(None, [self.text, *(file.note for file in self.attachments)]))


@dataclass(frozen=True)
class Post:
    key: str
    text: str
    speaker: str | None
    """An agent's name, or None for a notice from Coterie itself."""
    reply_to: str | None = None
    avatar: bytes | None = None
    file: bytes | None = None
    """If there is one, `text` is its name."""
    agent_key: str | None = None
    maybe_sent: bool = False
    """An earlier try had no known outcome. A platform without transaction ids has to check its history."""
    ping: str | None = None
    """The platform id of the one person whom it is to notify."""


class Unreachable(Exception):
    """The platform may take this later. Whether it already has is unknown."""

    def __init__(self, reason: str, retry_seconds: float = 3) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds


class Unfetched(CoterieError):
    """A download failed for a reason that may pass."""


class Refused(Exception):
    """The platform will never take this."""


class Gateway(Protocol):
    command_prefix: str
    on_host: bool
    """People type at the machine itself: nobody else sees their commands, and its files are theirs."""

    async def channels(self, server: str) -> Sequence[Place]:
        """The server's shared places."""

    def moderates(self, place: Place, platform_id: str) -> bool:
        """Whether the platform's own permissions let that person manage the place."""

    async def private_place(self, place: Place, author: Author) -> Place:
        """Where an answer reaches that person alone. A DM is opened if need be."""

    def reaches(self, place: Place) -> bool:
        """Whether this process is connected to that place now. Work for it waits until it is."""

    async def audible(self, place: Place) -> Collection[str]:
        """The platform ids, on the same server (for a DM, on any), of the places that all readers here can read.

        When unsure, leave a place out.
        """

    async def download(self, address: str, most_bytes: int) -> bytes:
        """An attachment. Raises `CoterieError` if it is gone or larger than that, and `Unfetched` in an outage."""

    def link(self, place: Place, platform_id: str) -> str | None:
        """A web address that opens that message."""

    def fits(self, post: Post) -> bool:
        """Whether the platform takes this as one message."""

    def typing(self, place: Place, speaker: str) -> AbstractAsyncContextManager[None]:
        """Shows, while it is open, that an answer is coming. Never raises."""

    def draft(self, place: Place, post: Post) -> None:
        """The reply so far; an empty one withdraws it. A gateway may skip any of these."""

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        """Return the platform id. The same transaction id must never post twice."""

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None: ...

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None: ...


async def load_state(db: Reader, key: str) -> str | None:
    value: str | None = await db.value("SELECT value FROM gateway_state WHERE key = ?", (key,))
    return value


async def save_state(db: Database, key: str, value: str) -> None:
    async with db.transaction() as tx:
        await tx.run("INSERT OR REPLACE INTO gateway_state VALUES (?, ?)", (key, value))
