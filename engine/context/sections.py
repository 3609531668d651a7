"""The short sections of a turn's prompt, and the list of all of them."""

from functools import partial

from config.schema import MemorySettings
from engine.context.dates import day, duration
from engine.context.prompt import NEW_LINE, Block, Gathered, Section, Situation, Slot, clip, wording
from engine.context.recalled import recalled
from engine.context.transcript import transcript
from engine.memory.memories import recent_talk
from engine.memory.recall import Recall
from engine.models.request import Part
from engine.storage.database import Database

_PAUSE_SECONDS = 30 * 60
_QUOTE_TOKENS = 80


def turn_sections(db: Database, recall: Recall, memory: MemorySettings) -> list[Section]:
    """In order of need."""
    return [
        character,
        partial(local_time, db),
        partial(transcript, db, memory.recall_tokens + _QUOTE_TOKENS),
        cue,
        partial(recalled, recall, memory),
    ]


async def character(situation: Situation, gathered: Gathered) -> list[Block]:
    return [Block(Slot.CHARACTER, "system", (Part(situation.agent.persona), NEW_LINE, *wording("rules")))]


async def local_time(db: Database, situation: Situation, gathered: Gathered) -> list[Block]:
    now = f"{day(situation.now)}, {situation.now:%H:%M}"
    # The pause that counts is the one before the run of messages that this person has just sent.
    later = situation.now.timestamp()
    for said in reversed(await recent_talk(db, situation.scope, 20)):
        if later - said.time >= _PAUSE_SECONDS and said.message_id != situation.trigger.id:
            return [Block(Slot.TIME, "user", wording("now_after_pause", time=now, pause=duration(later - said.time)))]
        if said.agent_id == situation.agent.id:
            break
        later = min(later, said.time)
    return [Block(Slot.TIME, "user", wording("now", time=now))]


async def cue(situation: Situation, gathered: Gathered) -> list[Block]:
    """Marks the message to answer, and quotes it if the transcript has not put it last."""
    heading = Block(Slot.CUE, "user", wording("cue", name=situation.agent.name))
    if any(block.slot == Slot.QUESTION for block in gathered.blocks):
        return [heading]
    text = await clip(situation.model, situation.trigger.text, min(_QUOTE_TOKENS, gathered.room // 2))
    return [heading, Block(Slot.QUESTION, "user", (Part(situation.speakers.line(situation.trigger, text)),))]
