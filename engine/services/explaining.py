"""Why an agent said what it said, and why a memory ranks where it does."""

from typing import NamedTuple

from engine.chat.agents import Agent
from engine.chat.messages import get_message
from engine.chat.profiles import linked_ids
from engine.forum.reply_stats import ReplyStats, stats_of
from engine.language.sentences import sentences
from engine.language.terms import terms
from engine.memory.memories import prompt_sources
from engine.memory.visibility import Viewer
from engine.retrieval.query import Query
from engine.retrieval.ranking import features_of
from engine.retrieval.scoring import weighted_parts
from engine.services.base import Engine, viewer_now, viewer_scope
from engine.services.browsing import one_memory, quotes_of
from engine.services.quotes import Quote, quotes
from engine.tools.calls import Call, calls_for

_RESULTS = 15
_SHARE_OF_SENTENCE = 0.3


class Explanation(NamedTuple):
    """What was behind a reply."""

    sentences: list[tuple[str, Quote | None]]
    """Each with the memory in its prompt that has most of its words, if one has enough of them."""
    recalled: list[Quote]
    in_view: int
    """How many recent messages were in its prompt."""
    calls: list[Call]
    stats: ReplyStats | None


class Ranked(NamedTuple):
    """A result of recall."""

    quote: Quote
    score: float
    is_relevant: bool
    reasons: list[tuple[str, float]]
    """How much more or less each feature gave it than it gave the average candidate, the largest first."""


def _closest(sentence: str, sources: list[Quote]) -> Quote | None:
    wanted = set(terms(sentence))
    shares = [len(wanted.intersection(terms(one.memory.text))) / max(len(wanted), 1) for one in sources]
    return sources[shares.index(max(shares))] if shares and max(shares) >= _SHARE_OF_SENTENCE else None


async def explain_reply(engine: Engine, viewer: Viewer, memory_id: int) -> Explanation | None:
    """Return what the viewer may see of a reply's prompt, tools and figures, or None if the memory is no reply."""
    db, reply = engine.db, await one_memory(engine, viewer, memory_id)
    memory = reply.memory
    if not (memory.agent_id and memory.message_id and (line := await get_message(db, memory.message_id))):
        return None
    sources = await prompt_sources(db, line.id)
    recalled = await quotes_of(engine, viewer, [id for role, id in sources if role == "recalled"])
    in_view = await quotes_of(engine, viewer, [id for role, id in sources if role == "transcript"])
    # A question has many of its answer's words, but is not where the answer came from.
    told = [one for one in reversed(in_view) if one.memory.message_id != line.reply_to]
    calls = await calls_for(db, await viewer_scope(engine, viewer), memory.agent_id, [line.reply_to or 0])
    shown = {one.memory.id for one in await quotes_of(engine, viewer, [call.id for call in calls])}
    # The figures would tell a member that there is a briefing or a thought, and how long it is.
    has_figures = viewer.rights.moderates(reply.place)
    return Explanation(
        [(one, _closest(one, [*recalled, *told])) for one in sentences(memory.text)],
        recalled,
        len(in_view),
        [call for call in calls if call.id in shown],
        await stats_of(db, line.id) if has_figures else None,
    )


async def explain_recall(engine: Engine, viewer: Viewer, agent: Agent, text: str) -> list[Ranked]:
    """Return what the agent recalls about the text in the viewer's thread, best first, with the reasons."""
    query = Query(text, await viewer_now(engine, viewer), await linked_ids(engine.db, viewer.person.id), is_search=True)
    scope, recall = await viewer_scope(engine, viewer, agent), engine.memory.recall
    pool = await recall.candidates(scope, query, _RESULTS)
    found = {one.memory.id: one for one in await recall.everything(scope, query, _RESULTS, pool=pool)}
    reasons: dict[int, list[tuple[str, float]]] = {}
    if pool:
        features = features_of(pool.evidence, pool.candidates, pool.runs)
        parts = weighted_parts(features.table, is_overview=pool.evidence.question.is_overview)
        gains = {name: values - values.mean() for name, values in parts.items()}
        for number, memory in enumerate(features.own.memories):
            own = [(name, float(values[number])) for name, values in gains.items()]
            reasons[memory.id] = sorted(own, key=lambda pair: -abs(pair[1]))
    return [
        Ranked(quote, (one := found[quote.memory.id]).score, one.relevant, reasons.get(quote.memory.id, []))
        for quote in await quotes(engine, viewer, [one.memory for one in found.values()])
    ]
