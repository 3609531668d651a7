"""Lists all the sections of a turn's prompt, and defines the short ones."""

import re
from functools import partial

from config.errors import listed
from engine.chat.messages import is_answered
from engine.context.dates import day, duration
from engine.context.direction import directions, players
from engine.context.documents import documents
from engine.context.inner_life import reason_to_speak, relevant_agent_state, sense_of_self, view
from engine.context.lookups import lookup_results, lookup_rules
from engine.context.lore import lore
from engine.context.memory_notes import answer_note, running_summary
from engine.context.profiles import profiles
from engine.context.prompt import NEW_LINE, Block, Gathered, Section, Slot, TurnContext, clip, wording
from engine.context.recalled import recalled
from engine.context.transcript import transcript
from engine.memory.layers.briefings import briefings
from engine.memory.memories import memory_of, recent_messages
from engine.models.request import Part
from engine.retrieval.recall import Recall
from engine.storage.database import Database

_PAUSE_SECONDS = 30 * 60
_QUOTE_TOKENS = 80
_VOICE_TOKENS = 100
_NAMES_SHOWN = 8
_EXAMPLE_TOKENS = 250
_STANDING_BRIEFINGS = 8


def turn_sections(db: Database, recall: Recall, results: Section) -> list[Section]:
    """Return the prompt's sections, most important first. `results` is the section that shows tool results."""
    return [
        character,
        lookup_rules,
        scene,
        partial(players, db),
        task,
        partial(reason_to_speak, db),
        partial(local_time, db),
        partial(standing_briefings, db),
        partial(lore, db),
        card_guidance,
        directions,
        partial(transcript, db),
        partial(cue, db),
        partial(profiles, db),
        results,
        partial(replied_to, db),
        partial(sense_of_self, db),
        partial(running_summary, db),
        partial(view, db),
        partial(documents, recall),
        partial(recalled, recall),
        partial(lookup_results, recall),
        partial(relevant_agent_state, recall),
        partial(answer_note, db),
    ]


async def character(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the system prompt: the persona, the rules and the names of the other agents."""
    parts = [Part(context.fill(context.agent.persona)), NEW_LINE]
    parts += wording("roleplay_rules") if context.thread.channel.roleplay else _rules(context)
    # Give names only, because agents that see each other's traits start to sound alike.
    if names := [other.name for other in context.others[:_NAMES_SHOWN]]:
        parts += wording("company", names=listed(names, "and"))
    return [Block(Slot.CHARACTER, "system", tuple(parts))]


def _rules(context: TurnContext) -> tuple[Part, ...]:
    return wording("in_private" if context.thread.place.private else "in_group") + wording("rules")


async def scene(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the channel's scene, if it has one."""
    if not (text := context.thread.channel.scene):
        return []
    text = await clip(context.model, context.fill(text), gathered.room // 3)
    return [Block(Slot.STANDING, "system", wording("scene", text=text))]


async def standing_briefings(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the newest briefings, which are always in the prompt. Older ones are found by retrieval."""
    room, blocks = gathered.room // 4, list[Block]()
    for briefing in await briefings(db, context.scope, _STANDING_BRIEFINGS):
        text = context.fill(briefing.text)
        text = text if blocks else await clip(context.model, text, room)
        room -= (await context.model.count([text]))[0]
        if room < 0:
            break
        blocks.insert(0, Block(Slot.STANDING, "system", wording("briefing", text=text), (("recalled", briefing.id),)))
    return blocks


async def card_guidance(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return a character card's example dialogue and its post-history instruction."""
    if not (card := context.agent.card):
        return []
    blocks = []
    for slot, key, text in (
        (Slot.CHARACTER, "examples", re.sub(r"(?i)<start>\s*", "", card.mes_example)),
        (Slot.LORE, "instruction", card.post_history_instructions),
    ):
        if text := context.fill(text).strip():
            text = await clip(context.model, text, min(_EXAMPLE_TOKENS, gathered.room // 8))
            blocks.append(Block(slot, "system" if slot == Slot.CHARACTER else "user", wording(key, text=text)))
    return blocks


async def local_time(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the current time, and the length of any long pause in the conversation."""
    now = f"{day(context.now)}, {context.now:%H:%M}"
    # Report only the latest pause since this agent last spoke.
    later = context.now.timestamp()
    for said in reversed(await recent_messages(db, context.scope, 20)):
        if later - said.time >= _PAUSE_SECONDS and not context.answers(said):
            return [Block(Slot.TIME, "user", wording("now_after_pause", time=now, pause=duration(later - said.time)))]
        if said.agent_id == context.agent.id:
            break
        later = min(later, said.time)
    return [Block(Slot.TIME, "user", wording("now", time=now))]


async def _short_persona(context: TurnContext, gathered: Gathered) -> str:
    """Return the persona, shortened, as a reminder of how the agent speaks."""
    persona = " ".join(context.fill(context.agent.persona).split())
    return await clip(context.model, persona, min(_VOICE_TOKENS, gathered.room // 4))


async def task(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the instruction for a turn that answers no message, such as a turn in a discussion."""
    if context.task == "continue":
        return [Block(Slot.CUE, "user", wording("task_continue", name=context.agent.name) + wording("go_on"))]
    if context.task == "answer" or context.trigger:
        return []
    topic = await clip(context.model, " ".join(context.query.split()), gathered.room // 4)
    voice = await _short_persona(context, gathered)
    parts = wording(f"task_{context.task}", name=context.agent.name, topic=topic, voice=voice)
    return [Block(Slot.CUE, "user", parts)]


async def replied_to(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Quote the message that is being replied to, unless it is among the last two in the transcript."""
    trigger = context.trigger
    if not trigger or not trigger.person_id or not trigger.reply_to or context.task != "answer":
        return []
    shown = [memory_id for role, memory_id in gathered.sources if role == "transcript"]
    target = await memory_of(db, context.scope, trigger.reply_to)
    if not target or target.id in shown[-2:]:
        return []
    text = await clip(context.model, target.text, min(2 * _QUOTE_TOKENS, gathered.room // 2))
    parts = wording("replied_to", text=context.speakers.line(target, text))
    return [Block(Slot.REPLIED_TO, "user", parts, (("recalled", target.id),))]


async def cue(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Mark the message to answer, and quote it if the transcript has not put it last."""
    if not context.trigger or context.task != "answer":
        return []
    heading = Block(Slot.CUE, "user", wording("cue", name=context.agent.name))
    if any(block.slot == Slot.QUESTION for block in gathered.blocks):
        return [heading]
    if await is_answered(db, context.trigger):
        parts = wording("cue_again", name=context.agent.name, voice=await _short_persona(context, gathered))
        heading = Block(Slot.CUE, "user", parts)
    text = await clip(context.model, context.trigger.text, min(_QUOTE_TOKENS, gathered.room // 2))
    quoted = await memory_of(db, context.scope, context.trigger.id)
    line = Part(context.speakers.line(context.trigger, text))
    return [heading, Block(Slot.QUESTION, "user", (line,), (("transcript", quoted.id),) if quoted else ())]
