"""Builds the prompt section of retrieved memories that the transcript does not show."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from engine.chat.profiles import linked_ids, zone_of
from engine.context.evidence import Line, evidence_lines
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.language.en.questions import is_question
from engine.language.identify import language_among
from engine.language.stems import marked_language
from engine.language.terms import may_be_english, terms, word_count
from engine.memory.keywords import keywords_in
from engine.memory.memories import fetch, recent_messages
from engine.models.request import Part
from engine.retrieval.needs_memory import Concern, asks_for_a_fact, concern
from engine.retrieval.query import ParsedQuery, Query
from engine.retrieval.ranking import Recalled
from engine.retrieval.recall import Recall
from engine.retrieval.selection import Select, for_a_question, for_a_request, other_persons_story, relevant_only
from engine.storage.database import Reader

_GATHERING = 2
"""How many times the usual budget a question for a list, a count or a period gets."""
_EARLIER_MESSAGES = 6
_LEAST_ROOM = 24
_MOST_WORDS_APART = 30
_WORDS_OF_A_REQUEST = 3


async def query_of(recall: Recall, context: TurnContext) -> Query:
    """Return the retrieval query for this turn, with the asker's local time and the preceding messages."""
    trigger, asker = context.trigger, context.asker
    zone = await zone_of(recall.db, asker.id, context.now.tzinfo or UTC)
    if not trigger:
        return Query(context.query, context.now.astimezone(zone))
    messages = await recent_messages(recall.db, context.scope, _EARLIER_MESSAGES)
    fresh_after = context.thread.channel.fresh_after
    return Query(
        context.query,
        datetime.fromtimestamp(trigger.time, zone),
        await linked_ids(recall.db, trigger.person_id) if trigger.person_id else frozenset(),
        [said for said in messages if fresh_after < said.position < trigger.position],
    )


async def recalled(recall: Recall, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the memories that bear on the message and are not yet in the prompt, within the recall budget."""
    heading, budgets = Block(Slot.RECALL, "user", wording("recalled")), context.budgets
    heading_cost = (await context.model.count([heading.text]))[0] + 1
    if not context.query.strip():
        return [heading] if context.is_prefill and budgets.recall and budgets.memories else []
    query = await query_of(recall, context)
    question = await recall.parse(context.scope, query)
    need = gathered.need = _need(context, question)
    if min(budgets.recall, gathered.room) - heading_cost < _LEAST_ROOM or not budgets.memories:
        return []
    factor = _GATHERING if question.is_gathering and need and budgets.can_widen else 1
    most, room = budgets.memories * factor, min(budgets.recall * factor, gathered.room) - heading_cost
    is_apart = _is_read_apart(context, question, gathered) and await _is_english(recall.db, context)
    # A sub-context has no transcript, so it needs the lines of that too. And a small model overlooks a line of a
    # profile, far from the message, so that is shown again where it matters.
    near = [one for one in gathered.blocks if one.slot != Slot.PROFILE or not context.limits.is_small]
    shown = [source for one in near if not is_apart or one.slot == Slot.QUESTION for source in one.sources]
    in_transcript = [id for role, id in shown if role == "transcript"]
    select = _selection(context, query, question, need)
    found = await recall.search(
        context.scope, query, most * 3, in_transcript, hurried=True, question=question, select=select
    )
    if need:  # a short question is told apart from few languages more surely than from all
        spoken = {code for one in found if (code := marked_language(one.memory.terms))}
        gathered.language = language_among(context.query, spoken)
    if is_apart:
        found = _without_own_talk(context, question, found)
    memories, slot = [one.memory for one in found], Slot.TO_READ if is_apart else Slot.RECALL
    lines = await evidence_lines(recall.db, context, memories, slot, context.query, in_transcript=in_transcript)
    chosen = await _fitting(recall.db, context, lines, {id for _, id in shown}, most, room) if lines else []
    story = other_persons_story(found) if need and question.names else None
    if story and any(story in (line.memory, line.shown) for line in chosen):
        gathered.other_person = context.speakers.label(story)
    # Oldest first, so that a correction follows what it corrects.
    chosen.sort(key=lambda line: (line.shown.time if line.shown.kind else line.shown.position, line.shown.id))
    return [*([] if is_apart else [heading]), *(line.block for line in chosen)] if chosen else []


def _is_read_apart(context: TurnContext, question: ParsedQuery, gathered: Gathered) -> bool:
    """Return True for a short question of fact that can be understood alone, and that nothing but memory bears on."""
    slots = {block.slot for block in gathered.blocks}
    return bool(
        context.budgets.reads_first
        and gathered.need
        and Slot.QUESTION in slots
        and word_count(context.query) <= _MOST_WORDS_APART
        and not slots & {Slot.STANDING, Slot.DOCUMENTS, Slot.RESULTS, Slot.LORE, Slot.REPLIED_TO}
        and not (question.is_broad or question.is_follow_up or context.adapter_id or context.budgets.lookups)
    )


async def _is_english(db: Reader, context: TurnContext) -> bool:
    """Return False for a message in another language, which the English examples would make the model leave."""
    spoken = await (await keywords_in(db, context.scope)).languages()
    return may_be_english(context.query) and not language_among(context.query, spoken)


def _without_own_talk(context: TurnContext, question: ParsedQuery, found: Sequence[Recalled]) -> list[Recalled]:
    """Leave out the asker's earlier questions here, and agents' replies, which would be repeated right or wrong."""
    here = context.asker.id, context.thread.id
    told = [
        one
        for one in found
        if not ((one.memory.person_id, one.memory.thread_id) == here and is_question(one.memory.text))
    ]
    return [one for one in told if one.memory.agent_id is None or one.memory.kind or question.agent_weight] or told


def _selection(context: TurnContext, query: Query, question: ParsedQuery, need: Concern) -> Select:
    """Return the function that picks, from the ranking, what this message calls for."""
    if context.thread.channel.roleplay or not question.has_topic:
        return relevant_only
    wants_many = question.is_gathering or not context.limits.is_small

    def select(ranked: Sequence[Recalled]) -> list[Recalled]:
        if need >= Concern.PERHAPS or (need and relevant_only(ranked)):
            return for_a_question(ranked, question, wants_many=wants_many)
        return for_a_request(ranked, query.asker_ids if len(question.topic) >= _WORDS_OF_A_REQUEST else ())

    return select


async def _fitting(
    db: Reader, context: TurnContext, lines: Sequence[Line], shown: Collection[int], most: int, room: int
) -> list[Line]:
    """Return the first lines that fit and are new to the prompt, unlike a question that was asked twice."""
    said = {(memory.speaker, memory.text) for memory in (await fetch(db, context.scope, shown)).values()}
    chosen: list[Line] = []
    for line in lines:
        if (line.shown.speaker, line.shown.text) in said or len(chosen) == most:
            continue
        said.add((line.shown.speaker, line.shown.text))
        if not chosen:
            text = await clip(context.model, line.block.text, room - 1)
            line = line._replace(block=replace(line.block, parts=(Part(text),)))
        if (cost := (await context.model.count([line.block.text]))[0] + 1) <= room:
            chosen.append(line)
            room -= cost
    return chosen


def _need(context: TurnContext, question: ParsedQuery) -> Concern:
    """Return how likely it is that only memory can answer the turn's message."""
    if context.task != "answer" or context.thread.channel.roleplay:
        return Concern.NONE
    agents = [agent.name for agent in (context.agent, *context.others)]
    level = concern(context.query, agents, set(question.names).difference(terms(" ".join(agents))))
    return max(level, Concern.FAINTLY if asks_for_a_fact(context.query, agents) else Concern.NONE)
