"""Builds the prompt sections for the running summary, and for the note that memory has no answer."""

from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.memory.layers.derived import latest
from engine.memory.memories import fetch
from engine.retrieval.needs_memory import Concern, concern, question_in, shares_content_word
from engine.retrieval.open_questions import speakers_in
from engine.storage.database import Reader

_SUMMARY_TOKENS = 150
_NOTE_TOKENS = 40


async def running_summary(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the thread's running summary, unless the transcript still shows where it begins."""
    found = await latest(db, context.scope, "running", 1)
    room = min(_SUMMARY_TOKENS, gathered.room // 3)
    if not found or found[0].position <= context.thread.channel.fresh_after or room < _NOTE_TOKENS:
        return []
    first = [id for role, id in gathered.sources if role == "transcript"][:1]
    if any(said.position <= found[0].position for said in (await fetch(db, context.scope, first)).values()):
        return []  # the transcript still shows it all
    text = await clip(context.model, " ".join(found[0].text.split()), room)
    # This gets the user role rather than the system role, because it is derived from what people said.
    return [Block(Slot.SUMMARY, "user", wording("running_summary", text=text), (("recalled", found[0].id),))]


async def no_answer_note(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return a note that memory has no answer, if the message asks about something that the prompt lacks.

    Small models overlook the same rule in the system prompt and invent an answer. Role-play gets no note, because
    inventing is wanted there.
    """
    trigger, agents = context.trigger, [agent.name for agent in (context.agent, *context.others)]
    if not trigger or context.task != "answer" or context.thread.channel.roleplay or gathered.room < _NOTE_TOKENS:
        return []
    if context.adapter_id or any(
        block.slot in (Slot.RECALL, Slot.ON_ITS_MIND, Slot.DOCUMENTS, Slot.RESULTS, Slot.LORE, Slot.REPLIED_TO)
        for block in gathered.blocks
    ):
        return []
    if not question_in(trigger.text, agents):  # true of most messages, so they cost no query
        return []
    people = await speakers_in(db, context.thread.id)
    if (level := concern(trigger.text, agents, people)) < Concern.PERHAPS:
        return []
    shown = await fetch(db, context.scope, [id for _, id in gathered.sources])
    if shares_content_word(trigger.text, [*agents, *people], list(shown.values())):
        return []
    return [Block(Slot.RECALL, "user", wording("unknown" if level == Concern.SURELY else "unknown_if_ours"))]
