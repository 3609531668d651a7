"""Telling someone what was said while they were away."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from config.errors import CoterieError
from config.models import STEADY
from engine.chat.agents import Agent, ModelChoice
from engine.chat.profiles import linked_ids
from engine.context.prompt import wording
from engine.context.subcontext import SubContext
from engine.memory import browsing
from engine.memory.browsing import Filters
from engine.memory.memories import Memory, fetch, recent_messages
from engine.memory.visibility import Viewer, showable
from engine.models.request import Part
from engine.services.base import Engine, viewer_scope
from engine.services.quotes import Quote, quotes
from engine.work.priority_lock import Priority

_LOOKED_BACK = 1000
_GREETING_SECONDS = 600
_QUOTED = 4
_LINE_CHARACTERS = 300
_SUMMARIES = 8
_POINT_TOKENS = 300


class _Point(BaseModel):
    line: int
    text: str = Field(max_length=300)


class _Points(BaseModel):
    points: list[_Point] = Field(min_length=1, max_length=4)


class Recap(NamedTuple):
    """What the viewer has missed."""

    missed: int
    points: list[tuple[str, Quote]]
    """Oldest first, each with the message or the summary that it rests on."""
    untold: int
    """How many earlier messages nothing in it covers."""


async def _missed(engine: Engine, viewer: Viewer, agent: Agent | None) -> list[Memory]:
    """Return the messages since the viewer last wrote. What they wrote on coming back just now does not count."""
    own, now = await linked_ids(engine.db, viewer.person.id), engine.clock()
    said = await recent_messages(engine.db, await viewer_scope(engine, viewer, agent), _LOOKED_BACK)
    last = max(
        (n for n, one in enumerate(said) if one.person_id in own and one.time < now - _GREETING_SECONDS), default=-1
    )
    return await showable(engine.db, viewer, said[last + 1 :])


async def _told(engine: Engine, viewer: Viewer, said: list[Memory]) -> list[tuple[str, int]]:
    """Have a model say what happened. A point that names no message of these is dropped."""
    if len(said) <= _QUOTED:
        return [(f"{one.speaker}: {one.text[:_LINE_CHARACTERS]}", one.id) for one in said]
    lines = [f"{n}. {one.speaker}: {' '.join(one.text.split())[:_LINE_CHARACTERS]}" for n, one in enumerate(said, 1)]
    choice = ModelChoice(engine.reflection.context.model_for(viewer.thread), sampling=STEADY)
    writer = SubContext(engine.meter, choice, viewer.thread, wording("recap"), Priority.REPLY)
    answer = await writer.data((Part("\n".join(lines)),), _Points, shown=True, max_tokens=_POINT_TOKENS)
    points = sorted((one for one in answer.points if 0 < one.line <= len(said)), key=lambda one: one.line)
    return [(one.text, said[one.line - 1].id) for one in points]


async def recap(engine: Engine, viewer: Viewer, agent: Agent | None = None) -> Recap:
    """Return what the viewer has missed in their thread, or as much of it as the agent has witnessed.

    A model reads the latest messages, and reflection's summaries stand for those before.
    """
    missed, model = await _missed(engine, viewer, agent), engine.reflection.context.model_settings(viewer.thread)
    room, start = min(model.context_tokens, 3000 if model.is_small else 30_000), len(missed)  # in bytes
    while start and (room := room - len(missed[start - 1].text[:_LINE_CHARACTERS].encode()) - 20) > 0:
        start -= 1
    told = await _told(engine, viewer, missed[start:]) if missed else []
    scope, earlier = await viewer_scope(engine, viewer, agent), list[int]()  # anew, since the model takes its time
    if start:
        before = missed[start].position if missed[start:] else browsing.END[0]
        filters = Filters(thread_id=viewer.thread.id, layer="summary", since=missed[0].position, before=(before, 0))
        earlier = [id for id, _ in reversed(await browsing.newest(engine.db, scope, filters, _SUMMARIES))]
    found = await fetch(engine.db, scope, [*earlier, *(one.id for one in missed[start:])])
    if not all(one.id in found for one in missed[start:]):
        raise CoterieError("Some of that has just been forgotten. Ask again.")
    points = [(found[id].text, id) for id in earlier if id in found and found[id].kind == "conversation"]
    covered = found[points[0][1]].position if points else browsing.END[0]
    shown = {one.memory.id: one for one in await quotes(engine, viewer, [found[id] for _, id in (*points, *told)])}
    return Recap(
        len(missed),
        [(" ".join(text.split()), shown[id]) for text, id in (*points, *told) if id in shown],
        sum(one.position < covered for one in missed[:start]),
    )
