"""Builds the prompt sections that show agent state: sense of self, views, goals and planned actions."""

from datetime import datetime

from engine.chat.profiles import linked_ids, may_be_profiled
from engine.chat.threads import get_thread
from engine.context.dates import day, short_day
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.language.terms import terms
from engine.memory.layers.agent_state import AgentStateEntry, Goal, goals, read_state, selves
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import memory_of
from engine.models.request import Part
from engine.retrieval.goal_matching import matching_entries
from engine.retrieval.needs_memory import Concern
from engine.retrieval.recall import Recall
from engine.storage.database import Reader

_TOKENS = 100
_LEAST_ROOM = 200


def _block(slot: Slot, parts: tuple[Part, ...], *items: AgentStateEntry) -> Block:
    # This gets the user role rather than the system role, because it is derived from what people said.
    return Block(slot, "user", parts, tuple(("recalled", item.memory.id) for item in items))


async def _clipped(context: TurnContext, text: str) -> str:
    return await clip(context.model, " ".join(text.split()), _TOKENS)


async def sense_of_self(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the agent's latest sense of self in this thread."""
    found = [one for one in await selves(db, context.scope) if one.memory.thread_id == context.thread.id]
    if not found or gathered.room < _LEAST_ROOM:
        return []
    return [_block(Slot.SELF, wording("grown", text=await _clipped(context, found[0].memory.text)), found[0])]


async def view(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the agent's view of whoever is being answered.

    It can usually be prefilled, because that is most often the person who spoke last.
    """
    trigger, asker = context.trigger, context.asker
    if trigger and trigger.agent_id:
        name, found = trigger.speaker, await read_state(db, context.scope, "view", other_id=trigger.agent_id)
    elif context.thread.channel.roleplay or not await may_be_profiled(db, asker.id):
        return []
    else:
        name, found = asker.name, await read_state(db, context.scope, "view", authors=await linked_ids(db, asker.id))
    if not found or gathered.room < _LEAST_ROOM:
        return []
    best = min(found, key=lambda one: one.memory.thread_id != context.thread.id)
    return [_block(Slot.VIEW, wording("view", name=name, text=await _clipped(context, best.memory.text)), best)]


async def _goal_block(context: TurnContext, goal: Goal) -> Block:
    stated, last = goal.stated.memory, goal.progress[-1:]
    text = await _clipped(context, stated.text)
    if not stated.person_id:
        return _block(Slot.ON_ITS_MIND, wording("own_goal", text=text), goal.stated)
    step = "".join(
        [part.text for one in last for part in wording("goal_step", text=await _clipped(context, one.memory.text))]
    )
    said = short_day(datetime.fromtimestamp(stated.time, context.now.tzinfo))
    parts = wording("goal", day=said, name=context.speakers.label(stated), text=text, step=step)
    return _block(Slot.ON_ITS_MIND, parts, goal.stated, *last)


async def relevant_agent_state(recall: Recall, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the goals and sense of self that are relevant to the message.

    There is at most one of each: a goal of the asker or of someone named, a goal of the agent's own, and a sense of
    self from another thread.
    """
    db, scope = recall.db, context.scope
    if not context.query.strip() or gathered.room < 2 * _LEAST_ROOM or gathered.need >= Concern.PERHAPS:
        return []
    own, named = await linked_ids(db, context.asker.id), set(terms(context.query[:2000]))
    known = await goals(db, scope, authors=own) + await goals(db, scope, other_authors=own)
    open_goals = {goal.stated: goal for goal in known + await goals(db, scope, has_author=False) if not goal.ending}
    items = [one for one in await selves(db, scope) if one.memory.thread_id != context.thread.id] + [
        one
        for one in open_goals
        if one.owner_id or one.memory.person_id in own or named & set(terms(one.memory.speaker))
    ]
    if gathered.need:  # its own aims would only distract it from a question of fact
        items = [one for one in items if not one.owner_id]
    elsewhere = {one.memory.thread_id for one in items} - {context.thread.id}
    stories = {id for id in elsewhere if (await get_thread(db, id)).channel.roleplay}  # fiction would seem real
    items = [one for one in items if one.memory.thread_id not in stories]
    found = await matching_entries(recall, context.query, items)
    shown = {id for role, id in gathered.sources if role == "transcript"}
    origins = await origin_ids(db, [one.memory.id for one in found]) if found else {}
    best = {
        (one.memory.kind, one.owner_id): one for one in reversed(found) if not origins.get(one.memory.id, {0}) <= shown
    }
    blocks = [
        await _goal_block(context, open_goals[one])
        if one in open_goals
        else _block(Slot.ON_ITS_MIND, (Part(f"- {await _clipped(context, one.memory.text)}"),), one)
        for one in best.values()
    ]
    return [Block(Slot.ON_ITS_MIND, "user", wording("on_your_mind")), *blocks] if blocks else []


async def reason_to_speak(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the instruction that tells the agent why it is speaking first, as in a follow-up or check-in."""
    trigger = context.trigger
    said = trigger and context.task != "answer" and await memory_of(db, context.scope, trigger.id)
    if not said:
        return []
    parts = wording(
        f"task_{context.task}", name=context.agent.name, asker=context.speakers.label(said),
        day=day(datetime.fromtimestamp(said.time, context.now.tzinfo)), text=await _clipped(context, said.text),
    )  # fmt: skip
    return [Block(Slot.CUE, "user", parts, (("recalled", said.id),))]
