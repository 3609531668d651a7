"""The requests of the subcommands that work on memory."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bot.requests import Emit, Result, thread_at
from bot.terminal.gateway import channel, person
from bot.wiring import Services
from config.errors import CoterieError, counted
from config.text import storable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.cognition import backlog
from engine.cognition.reports import made_since, newest_memory
from engine.memory.history import read_history, store_history
from engine.memory.indexing import collection_name
from engine.memory.memories import source_names
from engine.memory.placing import find_target
from engine.memory.question import Query
from engine.memory.queues import EMBEDDING, FEEDING, KEYWORDS
from engine.memory.scope import make_scope
from engine.work.progress import Progress

log = logging.getLogger(__name__)


async def catch_up_index(services: Services, emit: Emit) -> bool:
    """False if the embedder or the index is missing. Each has logged why, and its job stays queued."""
    memory, jobs, whole, shown = services.memory, services.jobs, True, None
    try:
        await memory.embedding.embedder.prepare(emit)
        await memory.embedding.check()
        if any(job.due > services.clock() for job in await jobs.queued(EMBEDDING)):
            await jobs.hurry(EMBEDDING)
    except CoterieError:
        whole = False
    while True:
        changed = jobs.next_change()
        queued = await jobs.queued(KEYWORDS, FEEDING, *([EMBEDDING] if whole else []))
        if all(job.due > services.clock() for job in queued):
            break
        embedded, fed, newest = await memory.indexing.progress()
        shown = embedded + fed if shown is None else min(shown, embedded + fed)
        if embedded + fed > shown:  # only once there turns out to be work
            emit(Progress("Indexing", embedded + fed - shown, 2 * newest - shown))
        await changed.wait()
    tally = await jobs.tally()
    return whole and not queued and not any((kind, True) in tally for kind in (KEYWORDS, EMBEDDING, FEEDING))


@dataclass(frozen=True)
class Import:
    path: Path
    to: str | None = None

    async def run(self, services: Services, emit: Emit) -> None:
        zone, now, target = services.settings.zone, services.clock(), None
        if self.to is not None:
            nearby = [channel(self.to)] if self.to.startswith("#") else []
            async with services.db.transaction() as tx:
                target = await find_target(tx, services.settings, self.to, channel("general"), nearby)
        lines = await asyncio.to_thread(read_history, self.path, zone, now, channel, person)
        outcome = await store_history(services.db, services.jobs, lines, now, emit, target)
        await catch_up_index(services, emit)
        if outcome.changed:
            log.warning(
                "%d of the ids were already stored with another text, which was kept. "
                "If these are new messages, give them ids of their own.",
                outcome.changed,
            )
        text = f"Imported {outcome.added} message{'' if outcome.added == 1 else 's'}"
        text += f", known {target.name}" if target else ""
        text += f"; {outcome.known} already stored" if outcome.known else ""
        text += f"; {outcome.empty} without text skipped" if outcome.empty else ""
        text += f"; {outcome.unwanted} left out as forgotten, expired or opted out" if outcome.unwanted else ""
        emit(Result(text + ".", vars(outcome)))


@dataclass(frozen=True)
class Search:
    """What the first agent of a terminal channel would recall there."""

    channel: str
    query: str
    limit: int

    async def run(self, services: Services, emit: Emit) -> None:
        await catch_up_index(services, emit)
        thread, zone = await thread_at(services, channel(self.channel)), services.settings.zone
        if not (agent := next(iter(services.roster.cast(thread)), None)):
            raise CoterieError(f"No agent is in {thread.place.name}, so nothing is recalled there.")
        scope = await make_scope(services.db, services.roster, services.terminal, thread, agent)
        query = Query(
            storable(self.query[:MAX_MESSAGE_CHARACTERS]),
            datetime.fromtimestamp(services.clock(), zone),
            is_search=True,
        )
        found = await services.memory.recall.search(scope, query, self.limit)
        results = [
            {
                "text": memory.text,
                "layer": memory.layer,
                "sources": await source_names(services.db, memory),
                "speaker": memory.speaker,
                "time": datetime.fromtimestamp(memory.time, zone).isoformat(timespec="seconds"),
            }
            for memory in (one.memory for one in found)
        ]
        lines = [f"{r['time'][:10]}  {r['speaker'] or r['layer']}: {r['text']}" for r in results]
        emit(Result("\n".join(lines or ["Nothing found."]) + "\n", {"results": results}))


@dataclass(frozen=True)
class Reindex:
    """Fill the configured index anew from the record."""

    embed: bool = False

    async def run(self, services: Services, emit: Emit) -> None:
        memory = services.memory
        await memory.indexing.rebuild()
        if self.embed:
            async with services.db.transaction() as tx:
                await memory.embedding.start_again(tx)
        await services.jobs.hurry(FEEDING)
        if not await catch_up_index(services, emit):
            raise CoterieError("The index is not complete. Nothing is lost: it is filled once that is mended.")
        where = (
            "the embedded index" if memory.indexing.is_in_home else f"Weaviate, as {await collection_name(services.db)}"
        )
        count = await services.db.value("SELECT total(size) FROM shelves")
        emit(Result(f"Indexed {counted(int(count), 'memory')} in {where}.", {"memories": int(count)}))


@dataclass(frozen=True)
class Reflect:
    """Do all pending background work now."""

    async def run(self, services: Services, emit: Emit) -> None:
        reflection, before = services.reflection, await newest_memory(services.db)
        await services.memory.expiry.sweep()
        await catch_up_index(services, emit)
        await reflection.now(None, emit)
        await services.memory.scrubbing.now()
        indexed = await catch_up_index(services, emit)
        made = await made_since(services.db, before, None)
        made = made and f" New: {made}."
        if waiting := await backlog.waiting(services.db):
            raise CoterieError(f"Reflection has to wait, and nothing is lost. {reflection.holding(waiting)}{made}")
        if failed := await backlog.failed(services.db):
            raise CoterieError(f"Set aside after three tries: {counted(len(failed), 'job')}. {failed[-1].reason}{made}")
        if not indexed:
            raise CoterieError(f"Indexing has to wait until that is mended. The rest is done.{made}")
        emit(Result(f"All background work is done.{made}", {}))
