"""Adding to memory, searching it, and seeing what a reply drew on."""

from datetime import datetime
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.messages import Message, end_of_thread, find_message, last_line
from engine.chat.profiles import linked_ids
from engine.chat.threads import open_thread
from engine.documents.store import Found, passages_among
from engine.memory.layers.announcements import record_announcement
from engine.memory.memories import Memory, add_memory, fetch, find_note, notes_by, prompt_sources, source_names
from engine.memory.shared_knowledge import Target
from engine.memory.visibility import Viewer, showable
from engine.retrieval.query import Query
from engine.services.base import Engine, placement, viewer_now, viewer_scope
from engine.services.quotes import Quote, quotes
from engine.storage.database import Transaction

_NOTES = "placed notes"


class SearchResult(NamedTuple):
    """A memory that was found, with the ids of the messages behind it, or else the passage that it is."""

    memory: Memory
    sources: list[str]
    passage: Found | None


async def add_note(
    tx: Transaction, engine: Engine, viewer: Viewer, thread_id: int, text: str, owner_id: int | None = None
) -> int:
    """Store the viewer's words as a fact, for a service that has checked their right to, and return its id."""
    now, person = engine.clock(), viewer.person
    return await add_memory(
        tx, engine.jobs, "fact", thread_id, person.name, text, now,
        position=max(now, await end_of_thread(tx, thread_id) + 1e-4), author_id=person.id, owner_id=owner_id,
    )  # fmt: skip


async def remember(
    engine: Engine, viewer: Viewer, text: str, agent: Agent | None = None, to: str | None = None
) -> tuple[int, Target | None]:
    """Store a note for all agents or for one. Return its id, and where it was placed if `to` is given."""
    owner_id = agent.id if agent else None
    async with engine.db.transaction() as tx:
        target = await placement(tx, engine, viewer, to)
        thread = await open_thread(tx, target.knowledge_place(_NOTES)) if target else viewer.thread
        known = await find_note(tx, thread.id, viewer.person.id, owner_id, text)
        return known or await add_note(tx, engine, viewer, thread.id, text, owner_id), target


async def note_count(engine: Engine, viewer: Viewer) -> int:
    """Return how many of the viewer's own notes are known in their thread."""
    return len(await notes_by(engine.db, await viewer_scope(engine, viewer), [viewer.person.id]))


async def announce(engine: Engine, viewer: Viewer, text: str) -> None:
    """Put something that the whole room saw happen, such as a dice roll, in the thread's transcript."""
    async with engine.db.transaction() as tx:
        await record_announcement(tx, engine.jobs, viewer.thread.id, text, engine.clock(), person_id=viewer.person.id)


async def recall(engine: Engine, viewer: Viewer, agent: Agent, text: str, limit: int) -> list[Quote]:
    """Return what the agent can recall about the text in the viewer's thread, best first."""
    query = Query(text, await viewer_now(engine, viewer), await linked_ids(engine.db, viewer.person.id), is_search=True)
    scope = await viewer_scope(engine, viewer, agent)
    found = await engine.memory.recall.everything(scope, query, limit * 3, hurried=True)  # some may be hidden
    return await quotes(engine, viewer, [one.memory for one in found], limit)


async def search(engine: Engine, viewer: Viewer, agent: Agent, text: str, limit: int) -> list[SearchResult]:
    """Search as `recall` does, for a script: it waits for a slow index, and the text is from nobody in particular."""
    db, scope = engine.db, await viewer_scope(engine, viewer, agent)
    query = Query(text, datetime.fromtimestamp(engine.clock(), engine.settings.zone), is_search=True)
    found = await engine.memory.recall.everything(scope, query, limit)
    shown = await showable(db, viewer, [one.memory for one in found])
    passages = await passages_among(db, scope, [memory.id for memory in shown])
    cited = {one.memory.id: one for one in passages if one.document_id}
    return [SearchResult(memory, await source_names(db, memory), cited.get(memory.id)) for memory in shown]


async def why(engine: Engine, viewer: Viewer, platform_id: str | None = None) -> tuple[Message, int, list[Quote]]:
    """Return an agent's line, by default the last, with how many messages and which memories were in its prompt."""
    db, thread_id = engine.db, viewer.thread.id
    line = await find_message(db, thread_id, platform_id) if platform_id else await last_line(db, thread_id)
    if not line or not line.agent_id:
        raise CoterieError("There is no agent's line to explain.")
    sources = await prompt_sources(db, line.id)
    # Checked again: who may hear what can have changed since it was written.
    recalled = await fetch(db, await viewer_scope(engine, viewer), [id for role, id in sources if role == "recalled"])
    shown = await quotes(engine, viewer, sorted(recalled.values(), key=lambda memory: (memory.position, memory.id)))
    return line, sum(role == "transcript" for role, _ in sources), shown
