"""The interface between the engine and a chat platform, and the messages that pass through it."""

import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from config.errors import CoterieError
from engine.chat.people import Author
from engine.chat.threads import Place
from engine.storage.database import Database, Reader

ATTACHED = re.compile(r"(?m)^> \(attached: (.*)\)$")
"""Matches an `attachment_note`, and captures the file's name."""


def attachment_note(name: str) -> str:
    """Return the line that stands for a file in a stored message."""
    return f"> (attached: {' '.join(name.split())[:100]})"


@dataclass(frozen=True)
class File:
    """A file's name and content."""

    name: str
    data: bytes


@dataclass(frozen=True)
class Attachment:
    """A file attached to a message, which has not been downloaded yet."""

    name: str
    address: str
    """The value to pass to its gateway's `download`. It stays valid after a restart."""
    size: int = 0
    """The size in bytes, as the platform states it."""
    is_voice: bool = False

    @property
    def note(self) -> str:
        """The line that stands for this file in the stored message."""
        return attachment_note(self.name)


@dataclass(frozen=True)
class Incoming:
    """A message that a gateway has received from its platform."""

    place: Place
    author: Author
    platform_id: str
    text: str
    time: float
    reply_to: str | None = None
    mentions_us: bool = False
    """True if it mentions the bot account that all agents share, rather than one agent."""
    mentions_others: bool = False
    expects_answer: bool = False
    """True if nobody but the agents is there to answer, as at a terminal."""
    context_only: bool = False
    """True if it is passed in only because another message refers to it. It gets no answer."""
    starter: str | None = None
    """The platform id of the message that its platform thread was opened on."""
    unseen: bool = False
    """True if nobody else sees it or its answer, as with a private slash command."""
    addressee: int | None = None
    """The id of the one agent that must answer, whoever the text names."""
    is_reaction: bool = False
    """True for a command that a reaction stands for. There is then no message to reply to."""
    folder: str = ""
    """The folder that relative paths start from, for a message typed at a terminal."""
    attachments: tuple[Attachment, ...] = ()
    replied_attachment: Callable[[], Awaitable[Attachment | None]] | None = None

    @property
    def whole_text(self) -> str:
        """The text as it is stored, with a quoted line for each attachment so that agents know of it."""
        return "\n".join(filter(None, [self.text, *(file.note for file in self.attachments)]))


@dataclass(frozen=True)
class HistoryPage:
    """Some of a channel's earlier messages, which may be from its threads."""

    messages: Sequence[Incoming]
    """The newest first."""
    cursor: str | None
    """Where the next page begins, or None after the last. It stays valid after a restart."""
    encrypted: int = 0
    """How many messages could not be read for want of their keys."""
    unserved: int = 0
    """How many are from people whom the settings do not let Coterie hear."""


History = Callable[[Place, str, float], Awaitable[HistoryPage]]
"""Returns the page of a place's history at a cursor, which is empty for the newest. It stops at the given time."""


@dataclass(frozen=True)
class Post:
    """A message or file for a gateway to send."""

    key: str
    text: str
    speaker: str | None
    """An agent's name, or None for a notice from Coterie itself."""
    reply_to: str | None = None
    avatar: bytes | None = None
    file: bytes | None = None
    """The content of a file to send. If it is set, `text` is the file's name."""
    agent_key: str | None = None
    maybe_sent: bool = False
    """True if an earlier try may have succeeded. A gateway without transaction ids must then check the history."""
    ping: str | None = None
    """The platform id of the one person whom it is to notify."""


class Unreachable(Exception):
    """The platform is unavailable, so try again later. The request may or may not have taken effect."""

    def __init__(self, reason: str, retry_seconds: float = 3) -> None:
        super().__init__(reason)
        self.retry_seconds = retry_seconds


class TemporaryDownloadError(CoterieError):
    """A download failed for a reason that may be temporary."""


class Refused(Exception):
    """The platform has rejected the request for good, so retrying will not help."""


@runtime_checkable
class KnowsMembers(Protocol):
    """A gateway that can check a person's standing when they have not just written, as the dashboard needs."""

    async def recognise(self, platform_id: str, name: str) -> Author | None:
        """Return the person as they stand now, or None if Coterie no longer serves them."""


class Gateway(Protocol):
    """A connection to one platform, such as Discord or Matrix."""

    command_prefix: str
    on_host: bool
    """True if people type at the host machine itself, so their commands are private and its files are theirs."""

    async def channels(self, server: str) -> Sequence[Place]:
        """Return the server's shared places, without DMs."""

    def moderates(self, place: Place, platform_id: str) -> bool:
        """Return True if the platform's own permissions let that person manage the place."""

    async def private_place(self, place: Place, author: Author) -> Place:
        """Return a place where only that person sees an answer, opening a DM if necessary."""

    def reaches(self, place: Place) -> bool:
        """Return True if this process is connected to that place now. Work for the place waits until it is."""

    async def visible_places(self, place: Place) -> Collection[str]:
        """Return the platform ids of the places that are visible here: those that all readers here can read.

        They are on the same server, or for a DM, on any server. When unsure, leave a place out.
        """

    async def download(self, address: str, most_bytes: int) -> bytes:
        """Return an attachment's content.

        Raises `CoterieError` if it is gone or larger than `most_bytes`, and `TemporaryDownloadError` in an outage.
        """

    def link(self, place: Place, platform_id: str) -> str | None:
        """Return a web address that opens that message, or None if there is none."""

    def fits(self, post: Post) -> bool:
        """Return True if the platform accepts the post as a single message."""

    def typing(self, place: Place, speaker: str) -> AbstractAsyncContextManager[None]:
        """Return a context manager that shows a typing indicator while it is open. It never raises."""

    def draft(self, place: Place, post: Post) -> None:
        """Show the reply so far, or remove the draft if the text is empty. A gateway may skip any draft."""

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        """Send a post and return its platform id. The same transaction id must never post twice."""

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        """Replace the content of a message that was sent earlier."""

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        """Delete a message that was sent earlier."""


async def load_state(db: Reader, key: str) -> str | None:
    """Return the value that a gateway has saved under this key, or None."""
    value: str | None = await db.value("SELECT value FROM gateway_state WHERE key = ?", (key,))
    return value


async def save_state(db: Database, key: str, value: str) -> None:
    """Store a value that a gateway needs after a restart."""
    async with db.transaction() as tx:
        await tx.run("INSERT OR REPLACE INTO gateway_state VALUES (?, ?)", (key, value))
