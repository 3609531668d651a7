"""The requests of the subcommands that work on memory."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from bot.requests import NO_THREAD, Emit, Result, named_channel, operator, thread_at
from bot.wiring import App
from commands.framework.parsing import take_agent
from config.errors import CoterieError, counted
from config.text import storable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.people import identify
from engine.chat.terminal import TERMINAL, channel, person
from engine.documents.folders import files_at
from engine.services.documents import read_until_searchable
from engine.services.maintenance import catch_up_index, reindex
from engine.services.memories import SearchResult, search
from engine.services.reflection import cost_of_reading_again, reflect_everywhere


@dataclass(frozen=True)
class Read:
    """The request to read files, as if they had been uploaded in a terminal channel."""

    sources: tuple[str, ...]
    """Absolute paths, and web addresses."""
    name: str
    channel: str
    agent: str | None = None
    to: str | None = None

    async def run(self, app: App, emit: Emit) -> None:
        """Read the files, wait until they are searchable, and emit the outcome."""
        here = await thread_at(app, channel(self.channel))
        agent = take_agent(self.agent, app.roster.available(here.place))[0] if self.agent else None
        files = await asyncio.to_thread(files_at, self.sources)
        async with app.db.transaction() as tx:
            reader = await identify(tx, TERMINAL, person(self.name))
        viewer = operator(app, here, reader, named_channel(self.to))
        emit(Result(await read_until_searchable(app, viewer, files, agent, self.to, emit), {}))


def _as_json(found: SearchResult, zone: tzinfo) -> dict[str, Any]:
    memory, time = found.memory, datetime.fromtimestamp(found.memory.time, zone).isoformat(timespec="seconds")
    row = {
        "text": memory.text,
        "layer": memory.layer,
        "sources": found.sources,
        "speaker": memory.speaker,
        "time": time,
    }
    if passage := found.passage:
        row |= {
            "sources": [passage.citation],
            "speaker": passage.citation,
            "file": passage.name,
            "place": passage.place,
        }
    return row


@dataclass(frozen=True)
class Search:
    """The request for what the first agent of a terminal channel would recall there."""

    channel: str
    query: str
    limit: int

    async def run(self, app: App, emit: Emit) -> None:
        """Wait for the index, and emit the results, best first."""
        await catch_up_index(app, emit)
        thread, zone = await thread_at(app, channel(self.channel)), app.settings.zone
        if not (agent := next(iter(app.roster.cast(thread)), None)):
            raise CoterieError(f"No agent is in {thread.place.name}, so nothing is recalled there.")
        query = storable(self.query[:MAX_MESSAGE_CHARACTERS])
        found = await search(app, operator(app, thread), agent, query, self.limit)
        results = [_as_json(one, zone) for one in found]
        lines = [f"{r['time'][:10]}  {r['speaker'] or r['layer']}: {r['text']}" for r in results]
        emit(Result("\n".join(lines or ["Nothing found."]) + "\n", {"results": results}))


@dataclass(frozen=True)
class Reindex:
    """The request to fill the configured index anew from the record."""

    embed: bool = False

    async def run(self, app: App, emit: Emit) -> None:
        """Rebuild the index, and emit how many memories it holds."""
        count, collection = await reindex(app, emit, embed=self.embed)
        where = f"Weaviate, as {collection}" if collection else "the embedded index"
        emit(Result(f"Indexed {counted(count, 'memory')} in {where}.", {"memories": count}))


@dataclass(frozen=True)
class Reflect:
    """The request to do all pending background work now."""

    again: bool = False

    async def run(self, app: App, emit: Emit) -> None:
        """Emit what is new, or raise `CoterieError` if some of the work had to be left."""
        outcome, is_indexed = await reflect_everywhere(app, operator(app, NO_THREAD), emit, again=self.again)
        made = outcome.made and f" New: {outcome.made}."
        if not outcome.is_finished:
            raise CoterieError(f"Reflection has to wait, and nothing is lost. {outcome.delay}{made}")
        if failed := outcome.failed:
            raise CoterieError(f"Set aside after three tries: {counted(len(failed), 'job')}. {failed[-1].reason}{made}")
        if unread := outcome.lost.messages:
            raise CoterieError(
                f"The model wrote nothing usable about {counted(unread, 'message')}. The rest is done.{made}"
            )
        if not is_indexed:
            raise CoterieError(f"Indexing has to wait until that is mended. The rest is done.{made}")
        emit(Result(f"All background work is done.{made}", {}))


@dataclass(frozen=True)
class RereadingCost:
    """The request to say what reading every conversation again would take."""

    async def run(self, app: App, emit: Emit) -> None:
        """Emit a line for each model, or raise `CoterieError` if there is nothing to read."""
        if not (costs := await cost_of_reading_again(app, operator(app, NO_THREAD))):
            raise CoterieError("No conversation has been read yet. Run `coterie reflect`.")
        lines = [
            f"models.{cost.model}{' (paid)' * cost.is_paid} would read {counted(cost.messages, 'message')} again: "
            f"about {counted(cost.calls, 'call')}, {cost.read_tokens:,} tokens read and "
            f"{cost.written_tokens:,} written."
            for cost in costs
        ]
        emit(Result("\n".join([*lines, "Corrections, pins and what was forgotten stay as they are."]), {}))
