"""Managing the child processes that parse files."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from engine.documents.chunking import Passage, size
from engine.language.terms import terms
from engine.work.child import Caps, Child

CAPS = Caps(call_seconds=300, cancel_seconds=0.2, memory_bytes=4 * 2**30, nice=15)
"""The limits on a parser process. One call returns one batch of passages."""
_AT_ONCE = 3

Transcribe = Callable[[str], Awaitable[str]]
"""A function that transcribes up to 30 seconds of audio, given as 16-bit samples in base 64."""


class Parsers:
    """A pool of parser processes."""

    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._idle: list[Child] = []

    @asynccontextmanager
    async def one(self) -> AsyncIterator[Child]:
        """Lend out a parser process. It is reused, since a repository has thousands of files, unless it fails."""
        async with self._slots:
            child = self._idle.pop() if self._idle else Child("Reading it", "engine.documents.worker:Worker", caps=CAPS)
            try:
                yield child
                await child.call("close")
            except BaseException:
                await child.aclose()
                raise
            self._idle.append(child)

    async def rest(self) -> None:
        """Stop the idle processes, which frees their memory and any file contents that are left in it."""
        while self._idle:
            await self._idle.pop().aclose()


def loose_passage(text: str, place: str, page: int = 0) -> Passage:
    """Return a passage for text that a model produced, such as a transcript or a description of a picture."""
    return Passage(text, "", "", place, page, 0, 0, "", " ".join(terms(text)))


async def batches(child: Child, kind: str, transcribe: Transcribe, after: int = -1) -> AsyncIterator[dict[str, Any]]:
    """Yield the open file's passages in batches, each with the parser's progress.

    Audio segments that start at or before the second `after` are not transcribed.
    """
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
