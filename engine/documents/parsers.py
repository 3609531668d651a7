"""The parsers' processes, as the parent sees them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from engine.documents.chunking import Passage, size
from engine.language.terms import terms
from engine.work.child import Caps, Child

CAPS = Caps(call_seconds=300, cancel_seconds=0.2, memory_bytes=4 * 2**30, nice=15)
"""A call is one batch of passages."""
_AT_ONCE = 3

Transcribe = Callable[[str], Awaitable[str]]
"""From up to 30 seconds of sound, as the parser gives it."""


class Parsers:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._idle: list[Child] = []

    @asynccontextmanager
    async def one(self) -> AsyncIterator[Child]:
        """It is kept for the next file, since a repository has thousands. After a failure it is not trusted again."""
        async with self._places:
            child = self._idle.pop() if self._idle else Child("Reading it", "engine.documents.worker:Worker", caps=CAPS)
            try:
                yield child
                await child.call("close")
            except BaseException:
                await child.aclose()
                raise
            self._idle.append(child)

    async def rest(self) -> None:
        """Gives back their memory, and what is left in it of the files."""
        while self._idle:
            await self._idle.pop().aclose()


def loose_passage(text: str, place: str, page: int = 0) -> Passage:
    """Of text that a model has made, rather than a parser."""
    return Passage(text, "", "", place, page, 0, 0, "", " ".join(terms(text)))


async def batches(child: Child, kind: str, transcribe: Transcribe, after: int = -1) -> AsyncIterator[dict[str, Any]]:
    """Each has passages, and says how far the file has been read. Sound up to the second `after` is passed over."""
    batch = {"over": False}
    while not batch["over"]:
        batch = await child.call("sound" if kind == "sound" else "more")
        yield batch | {"passages": await _passages(batch, transcribe, after)}


async def _passages(batch: dict[str, Any], transcribe: Transcribe, after: int) -> list[Passage]:
    if "passages" in batch:
        return [Passage(**fields) for fields in batch["passages"]]
    second, samples = batch["stretch"] or (after, "")
    text = (await transcribe(samples)).strip() if second > after else ""
    return [loose_passage(text, f"at {second // 60}:{second % 60:02}", second)] if size(text) else []
