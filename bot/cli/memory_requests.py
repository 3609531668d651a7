"""The requests of the subcommands that work on memory."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from bot.requests import Emit, Result, thread_at
from bot.terminal.gateway import TERMINAL, channel, person
from bot.wiring import Services
from commands.framework.parsing import take_agent
from config.errors import CoterieError, counted
from config.text import storable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.people import identify
from engine.chat.threads import open_thread
from engine.documents.folders import files_at
from engine.documents.store import Found, passages_among
from engine.documents.uploads import UploadBatch, open_reading
from engine.importers.jsonl import read_history
from engine.importers.store import store_history
from engine.memory.index.indexing import collection_name
from engine.memory.memories import source_names
from engine.memory.queues import EMBEDDING, FEEDING, KEYWORDS
from engine.memory.scope import make_scope
from engine.memory.shared_knowledge import DOCUMENTS_ANNEX, Target, find_target
from engine.reflection import backlog
from engine.reflection.reports import made_since, newest_memory
from engine.retrieval.query import Query
from engine.storage.database import Transaction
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


async def _target(tx: Transaction, services: Services, to: str | None) -> Target | None:
    if to is None:
        return None
    return await find_target(tx, services.settings, to, channel("general"), [channel(to)] if to.startswith("#") else [])


@dataclass(frozen=True)
class Import:
    path: Path
    to: str | None = None

    async def run(self, services: Services, emit: Emit) -> None:
        zone, now = services.settings.zone, services.clock()
        async with services.db.transaction() as tx:
            target = await _target(tx, services, self.to)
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
class Read:
    """The same as an upload in a terminal channel."""

    sources: tuple[str, ...]
    """Absolute paths, and web addresses."""
    name: str
    channel: str
    agent: str | None = None
    to: str | None = None

    async def run(self, services: Services, emit: Emit) -> None:
        here = await thread_at(services, channel(self.channel))
        agent = take_agent(self.agent, services.roster.available(here.place))[0] if self.agent else None
        files = await asyncio.to_thread(files_at, self.sources)
        with suppress(CoterieError):  # logged, and keywords work without it
            await services.memory.embedding.embedder.prepare(emit)
        async with services.db.transaction() as tx:
            target = await _target(tx, services, self.to)
            thread = await open_thread(tx, target.annex(DOCUMENTS_ANNEX)) if target else here
            reader = await identify(tx, TERMINAL, person(self.name))
            wanted = UploadBatch(
                0, reader.id, here.id, None, agent.id if agent else None, False, True, "silent", services.clock()
            )
            coming = services.upload_jobs.expect(
                await open_reading(tx, services.jobs, wanted, files, [thread.id]), emit
            )
        outcome = await coming
        await catch_up_index(services, emit)
        if outcome.failed:
            raise CoterieError(outcome.text)
        emit(Result(outcome.text, {}))


def _place(passage: Found) -> dict[str, Any]:
    return {"sources": [passage.citation], "speaker": passage.citation, "file": passage.name, "place": passage.place}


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
        found = await services.memory.recall.everything(scope, query, self.limit)
        passages = await passages_among(services.db, scope, [one.memory.id for one in found])
        cited = {one.memory.id: one for one in passages if one.document_id}
        results = [
            {
                "text": memory.text,
                "layer": memory.layer,
                "sources": await source_names(services.db, memory),
                "speaker": memory.speaker,
                "time": datetime.fromtimestamp(memory.time, zone).isoformat(timespec="seconds"),
            }
            | (_place(cited[memory.id]) if memory.id in cited else {})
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
        count = await services.db.value("SELECT total(size) FROM partitions")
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
