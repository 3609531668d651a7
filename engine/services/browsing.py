"""Browsing memory: its threads, a filtered page of it, and one memory with all that it is linked to."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.outbox import posted_texts
from engine.chat.threads import Thread, threads_among
from engine.language.terms import terms
from engine.memory import browsing
from engine.memory.browsing import Cursor, Filters
from engine.memory.keywords import keywords_in
from engine.memory.layers.claims import Parts, claims_among, replaced_by
from engine.memory.layers.corrections import pinned_among
from engine.memory.memories import fetch
from engine.memory.shared_knowledge import KNOWLEDGE_GATEWAY
from engine.memory.visibility import Viewer
from engine.services.base import Engine, viewer_scope
from engine.services.quotes import Quote, quotes

PAGE = 30
MOST_MATCHES = 1000
_LINKED = 20
_AROUND = 3


class NotFound(CoterieError):
    """What was asked for does not exist, or the viewer may not know that it does."""

    def __init__(self) -> None:
        super().__init__("There is nothing here that you can see. It may have been forgotten.")


class Page(NamedTuple):
    """Some memories, newest first."""

    quotes: list[Quote]
    older: Cursor | None
    """Where the next page begins, if there may be one."""
    is_capped: bool = False
    """True if the words have more than `MOST_MATCHES` matches, of which only the newest can be paged through."""


@dataclass(frozen=True)
class Detail:
    """One memory, and those that it is linked to."""

    quote: Quote
    parts: Parts | None
    is_pinned: bool
    said_id: int | None
    """The message that it is, or that states it."""
    conversation: list[Quote]
    origins: list[Quote]
    derived: list[Quote]
    replies: list[Quote]
    """Those that recalled it."""
    history: list[Quote]
    """For a claim, those that it has replaced, itself, and the one that has replaced it."""


async def visible_threads(engine: Engine, viewer: Viewer) -> list[Thread]:
    """Return the threads whose memory the viewer can see."""
    return await threads_among(engine.db, (await viewer_scope(engine, viewer)).visible_threads)


async def conversations(engine: Engine, viewer: Viewer) -> list[Thread]:
    """Return the visible threads in which people talk, without those that hold placed knowledge."""
    return [one for one in await visible_threads(engine, viewer) if one.place.gateway != KNOWLEDGE_GATEWAY]


async def quotes_of(engine: Engine, viewer: Viewer, ids: Collection[int]) -> list[Quote]:
    """Return those of these memories that the viewer may be shown, oldest first."""
    if not ids:
        return []
    found = await fetch(engine.db, await viewer_scope(engine, viewer), ids)
    return await quotes(engine, viewer, sorted(found.values(), key=lambda one: (one.position, one.id)))


async def browse(engine: Engine, viewer: Viewer, filters: Filters, words: str = "") -> Page:
    """Return a page of the memories that match the filters and hold all of the words."""
    db, scope = engine.db, await viewer_scope(engine, viewer)
    among, is_capped = None, False
    if words.strip():
        if not (wanted := set(terms(words))):
            raise CoterieError("Those words are too common to search by. Give one that stands out.")
        among, only = list[int](), filters.thread_id
        if only:
            scope = replace(scope, visible_threads=scope.visible_threads & {only})
            scope = replace(scope, known={id: after for id, after in scope.known.items() if id == only})
        for part in (scope, scope.documents):
            authors = [filters.person_id] if filters.person_id else []
            among += (found := await (await keywords_in(db, part)).holding(wanted, authors, MOST_MATCHES))
            is_capped |= len(found) == MOST_MATCHES
    rows = await browsing.newest(db, scope, filters, PAGE + 1, among)
    shown = await quotes_of(engine, viewer, [id for id, _ in rows[:PAGE]])
    older = (rows[PAGE - 1][1], rows[PAGE - 1][0]) if rows[PAGE:] else None
    return Page([one for one in reversed(shown) if one.memory.kind != "retraction"], older, is_capped)


async def transcript(engine: Engine, viewer: Viewer, thread_id: int, before: Cursor = browsing.END) -> Page:
    """Return a page of a thread's messages. Agents' lines are as they were posted, with their citations."""
    page = await browse(engine, viewer, Filters(thread_id=thread_id, layer="episodic", before=before))
    posted = await posted_texts(engine.db, [one.memory.message_id or 0 for one in page.quotes])
    texts = [posted.get(one.memory.message_id or 0) or one.memory.text for one in page.quotes]
    pairs = zip(page.quotes, texts, strict=True)
    return page._replace(quotes=[one._replace(memory=one.memory._replace(text=text)) for one, text in pairs])


async def one_memory(engine: Engine, viewer: Viewer, memory_id: int) -> Quote:
    """Return a memory, or raise `NotFound`."""
    for quote in await quotes_of(engine, viewer, [memory_id]):
        return quote
    raise NotFound


async def detail(engine: Engine, viewer: Viewer, memory_id: int) -> Detail:
    """Return a memory with what the viewer may see of its conversation, its origins and its history."""
    db, quote = engine.db, await one_memory(engine, viewer, memory_id)
    parts = next((one.parts for one in await claims_among(db, await viewer_scope(engine, viewer), [memory_id])), None)
    stated = await quotes_of(engine, viewer, [parts.said_id] if parts and parts.said_id else [])
    said = next((one.memory for one in (quote, *stated) if one.memory.message_id), None)
    origins, derived, replies = await browsing.linked_ids_of(db, memory_id, _LINKED)
    versions = [*await replaced_by(db, memory_id), *([quote.successor.id] if quote.successor else [])]
    return Detail(
        quote, parts, bool(await pinned_among(db, [memory_id])), said.id if said else None,
        await quotes_of(engine, viewer, await browsing.ids_around(db, said, _AROUND) if said else []),
        await quotes_of(engine, viewer, [id for id in origins if not said or id != said.id]),
        await quotes_of(engine, viewer, derived),
        await quotes_of(engine, viewer, replies),
        await quotes_of(engine, viewer, [*versions, memory_id] if versions else []),
    )  # fmt: skip
