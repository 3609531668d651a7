"""Find the memories that the words of a training source stand for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.people import fold
from engine.chat.threads import get_thread
from engine.documents.store import Document, documents_in
from engine.language.en.times import read_days
from engine.language.en.training_requests import (
    means_all_documents,
    means_praised,
    means_this,
    means_this_thread,
    runs_until_today,
    topic_of,
)
from engine.memory.layers.claims import successors
from engine.memory.memories import MEMORY_TABLES
from engine.memory.scope import IN_SCOPE, Scope
from engine.retrieval.passages import named_in
from engine.retrieval.query import Query
from engine.retrieval.recall import Recall
from engine.storage.database import Reader

FORMS = "a document's name, this, documents, thread, #CHANNEL, praised, topic WORDS, or a time such as last week"
_MOST = 5000
_ON_A_TOPIC = 100
FACTS = "layer = 'fact' AND coalesce(kind, 'fact') IN ('fact', 'answer')"
NEW_FACTS = f"""{FACTS} AND NOT EXISTS (SELECT 1 FROM sources JOIN trainings USING (memory_id)
    WHERE source_id = memories.id AND trainings.agent_id = :agent)"""
"""Facts that no training of an agent has used. A failed one counts, or the same facts would be tried every night."""
_LINES = "agent_id = :agent AND NOT EXISTS (SELECT 1 FROM feedback WHERE line_id = memories.id AND value < 0)"


@dataclass(frozen=True)
class Selection:
    """The ids of the memories to train on, with a label for people and any voice to learn from each."""

    ids: Sequence[int]
    label: str
    voices: Mapping[int, str] = field(default_factory=dict)


def of_documents(documents: Sequence[Document]) -> Selection:
    """Return a selection of these documents, labelled with the first few names."""
    more = f" and {len(documents) - 3} more" * (len(documents) > 3)
    return Selection([one.id for one in documents], ", ".join(one.name for one in documents[:3]) + more)


async def _ids_where(db: Reader, scope: Scope, condition: str, **values: object) -> list[int]:
    """Return the ids of the newest matching memories in scope, except facts that have been replaced."""
    rows = await db.all(
        f"SELECT memories.id FROM {MEMORY_TABLES} WHERE ({condition}) AND {IN_SCOPE} ORDER BY 1 DESC LIMIT {_MOST}",
        {**scope.parameters, **values},
    )
    ended = await successors(db, scope, ids := [row[0] for row in rows])
    return [id for id in ids if id not in ended]


async def new_facts(db: Reader, scope: Scope, agent: Agent) -> list[int]:
    """Return the ids of the facts of the scope's own thread that the agent has not been trained on."""
    return await _ids_where(db, scope, f"{NEW_FACTS} AND memories.thread_id = :here", agent=agent.id)


async def _documents(db: Reader, scope: Scope, text: str) -> list[Document]:
    known = [one for one in await documents_in(db, scope) if not one.is_briefing]
    if means_this(text):
        if not (own := [one for one in known if one.thread_id == scope.thread_id][:1]):
            raise CoterieError(f"No file has been sent here. Upload one, or give {FORMS}.")
        return own
    if means_all_documents(text):
        return known
    exact = [
        one for one in known if text in (f"m{one.id}", one.name.casefold(), one.name.casefold().rpartition(".")[0])
    ]
    inside = [one for one in known if one.name.casefold().startswith(text.rstrip("/") + "/")]
    return exact or inside or named_in(f"in {text}", known)


async def select(recall: Recall, scope: Scope, agent: Agent, source: str, now: datetime) -> Selection:
    """Return the memories that the words in `source` stand for, among those in scope."""
    db, text = recall.db, source.strip(" .!\"'").casefold()
    own = f"({FACTS} OR {_LINES})"
    if means_this_thread(text) or text.startswith("#"):
        threads = [await get_thread(db, id) for id in scope.known]
        named = [one for one in threads if fold(one.place.name.lstrip("#")) == fold(text[1:])]
        if text.startswith("#") and not named:
            raise CoterieError(f"{agent.name} knows no channel {source[:60]} that may be heard here. Ask in it.")
        thread = named[0] if text.startswith("#") else await get_thread(db, scope.thread_id)
        ids = await _ids_where(db, scope, f"{own} AND memories.thread_id = :id", agent=agent.id, id=thread.id)
        return Selection(ids, f"the talk in {thread.place.name}")
    if means_praised(text):
        praised = f"{_LINES} AND memories.id IN (SELECT line_id FROM feedback WHERE value > 0)"
        return Selection(await _ids_where(db, scope, praised, agent=agent.id), "praised replies")
    if topic := topic_of(text):
        found = await recall.everything(scope, Query(topic, now, is_search=True), _ON_A_TOPIC, hurried=True)
        kept = [one.memory for one in found if not one.until and one.memory.kind in (None, "fact", "answer", "passage")]
        return Selection([one.id for one in kept if one.agent_id in (None, agent.id)], f"the topic {topic[:60]}")
    if documents := await _documents(db, scope, text):
        return of_documents(documents)
    if spans := [span for span in read_days(text, now.date())[0] if span.first <= now.date()]:
        first, last = min(span.first for span in spans), max(span.last for span in spans)
        last = now.date() if runs_until_today(text) else last
        start, end = (datetime.combine(day, time(), now.tzinfo).timestamp() for day in (first, last + timedelta(1)))
        within = f"{own} AND memories.time >= :start AND memories.time < :end"
        return Selection(
            await _ids_where(db, scope, within, agent=agent.id, start=start, end=end), f"{first} to {last}"
        )
    raise CoterieError(f'"{source[:60]}" is no source. Give {FORMS}.')
