"""The terminal as a gateway: one open server of channels, and a DM for each name."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from config.errors import CoterieError
from engine.chat.gateway import Post, Unreachable
from engine.chat.people import Author
from engine.chat.terminal import TERMINAL, channel, dm
from engine.chat.threads import Place, threads_of
from engine.storage.database import Reader


@dataclass(frozen=True)
class Seat:
    """The person at the keyboard, their channel and their working folder."""

    name: str
    channel: str | None
    """The channel's name, or None for the person's DM."""
    folder: str = field(default_factory=os.getcwd)

    @property
    def place(self) -> Place:
        return dm(self.name) if self.channel is None else channel(self.channel)


@dataclass(frozen=True)
class Shown:
    """Something for the terminal to display, such as a post, a draft or a typing indicator."""

    kind: Literal["typing", "draft", "idle", "post", "edit"]
    speaker: str | None
    text: str = ""
    file: str = ""
    """The name under which a posted file has been written to the gateway's folder."""


class TerminalGateway:
    """The `Gateway` for the terminal. A place can be reached only while someone is watching it."""

    command_prefix = "/"
    on_host = True

    def __init__(self, db: Reader, on_reach: Callable[[], None], folder: Path) -> None:
        """Posted files are written to `folder`. `on_reach` is called whenever someone starts watching a place."""
        self.folder = folder
        self.uploads: dict[str, Path] = {}
        """The files that came with messages from the dashboard, by address. Each is deleted once it is read."""
        self._db = db
        self._on_reach = on_reach
        self._watchers: list[tuple[str, Callable[[Shown], None]]] = []

    @contextmanager
    def watching(self, place: Place, show: Callable[[Shown], None]) -> Iterator[None]:
        """Pass everything that is displayed in the place to `show`, until the block ends."""
        watcher = place.platform_id, show
        self._watchers.append(watcher)
        self._on_reach()
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def _show(self, place: Place, shown: Shown) -> None:
        for watched, show in self._watchers:
            if watched == place.platform_id:
                show(shown)

    def reaches(self, place: Place) -> bool:
        return any(watched == place.platform_id for watched, _ in self._watchers)

    async def channels(self, server: str) -> list[Place]:
        return [thread.place for thread in await threads_of(self._db, TERMINAL, server) if not thread.place.private]

    def moderates(self, place: Place, platform_id: str) -> bool:
        return True

    async def private_place(self, place: Place, author: Author) -> Place:
        return place

    async def visible_places(self, place: Place) -> Collection[str]:
        return [open_place.platform_id for open_place in await self.channels(TERMINAL)]

    async def download(self, address: str, most_bytes: int) -> bytes:
        if not (path := self.uploads.pop(address, None)):
            raise CoterieError("That file is no longer here. Send it again.")
        try:
            if path.stat().st_size > most_bytes:
                raise CoterieError(f"It is over {most_bytes // 10**6} MB.")
            return await asyncio.to_thread(path.read_bytes)
        finally:
            path.unlink(missing_ok=True)

    def link(self, place: Place, platform_id: str) -> None:
        return None

    def fits(self, post: Post) -> bool:
        return True

    @asynccontextmanager
    async def typing(self, place: Place, speaker: str) -> AsyncIterator[None]:
        self._show(place, Shown("typing", speaker))
        try:
            yield
        finally:
            self._show(place, Shown("idle", speaker))

    def draft(self, place: Place, post: Post) -> None:
        self._show(place, Shown("draft", post.speaker, post.text))

    async def send(self, place: Place, post: Post, transaction_id: str) -> str:
        if not self.reaches(place):
            raise Unreachable("nobody is at that terminal", retry_seconds=0)
        text, written = post.text, ""
        if post.file:
            from engine.documents.files import write_file  # which a `coterie health` need not wait for

            path = self.folder / f"{transaction_id[:8]}-{Path(post.text).name}"
            try:
                await asyncio.to_thread(write_file, path, post.file)
                text, written = f"Wrote {path}.", path.name
            except CoterieError as error:
                text = f"{post.text}: {error}"
        self._show(place, Shown("post", post.speaker, text, written))
        return transaction_id

    async def edit(self, place: Place, platform_id: str, post: Post, transaction_id: str) -> None:
        self._show(place, Shown("edit", post.speaker, post.text))

    async def delete(self, place: Place, platform_id: str, transaction_id: str) -> None:
        """Do nothing, since printed text cannot be taken back."""
