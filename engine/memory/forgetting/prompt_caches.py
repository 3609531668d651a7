"""Removing forgotten memories from the local models' cached prompts, in memory and on disk."""

import asyncio
import logging
from collections.abc import Collection
from pathlib import Path

from engine.language.terms import is_content_word, terms
from engine.memory.memories import all_exist
from engine.models import cache_files
from engine.models.pool import Pool
from engine.storage.database import Database
from engine.storage.home import PROMPT_CACHE

log = logging.getLogger(__name__)


class PromptCaches:
    """Clears cached prompts when memories are forgotten. A file goes if its header names one that is gone."""

    def __init__(self, db: Database, pool: Pool, home: Path) -> None:
        self._db = db
        self._pool = pool
        self._folder = home / PROMPT_CACHE
        self._clearing: set[asyncio.Task[None]] = set()

    def forget(self, memory_ids: Collection[int], texts: list[str] | None) -> None:
        """Start clearing what shows these memories, given their texts. Without the texts, all in memory is cleared."""
        distinctive = texts and [
            text for text in texts if len(found := terms(text)) > 1 or any(map(is_content_word, found))
        ]
        self._start(distinctive, memory_ids)

    def forget_conversations(self) -> None:
        """Start clearing every conversation, since a prompt also has words that are no memory's, such as names."""
        self._start(None, (), every_conversation=True)

    def _start(self, texts: list[str] | None, ids: Collection[int], *, every_conversation: bool = False) -> None:
        async def clear() -> None:
            await self._remove(every_conversation)  # at once, since a busy model may take minutes to answer
            await self._pool.forget(texts, ids)
            await self._remove(every_conversation)  # what it has written meanwhile

        task = asyncio.create_task(clear())
        self._clearing.add(task)
        task.add_done_callback(self._clearing.discard)

    async def _remove(self, every_conversation: bool = False) -> None:
        """Remove the files that show a memory which no longer exists.

        That need not be one that was just forgotten: a summary of it may have been replaced since the file was written.
        """
        if not self._folder.exists():
            return
        kept = {
            path
            for path, header in (await asyncio.to_thread(cache_files.headers, self._folder)).items()
            if not header.sources or (not every_conversation and await all_exist(self._db, header.sources))
        }
        try:
            await asyncio.to_thread(cache_files.remove_others, self._folder, kept)
        except OSError as error:
            log.warning("Forgotten text may remain in %s (%s). Delete that folder.", self._folder, error.strerror)

    async def sweep(self) -> None:
        """Remove the files that forgetting has not reached, as after a kill, and those over the limits."""
        if self._folder.exists():
            await self._remove()
            await asyncio.to_thread(cache_files.trim, self._folder, self._pool.budget.disk_limit)

    async def aclose(self) -> None:
        """Wait for the clearing that has begun, or a model would write forgotten text to disk as it is unloaded."""
        await asyncio.gather(*self._clearing, return_exceptions=True)
