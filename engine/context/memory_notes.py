"""Builds the prompt sections for the running summary, and for the note on how to answer from memory."""

from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.language.identify import language_name
from engine.language.terms import may_be_english, may_be_foreign
from engine.memory.layers.derived import latest
from engine.memory.memories import fetch
from engine.models.request import Part
from engine.retrieval.needs_memory import Concern, shares_content_word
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


async def answer_note(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return a note on how to answer a question that needs memory, or that memory has nothing on it.

    Small models overlook the same rule in the system prompt and invent an answer. Role-play gets no note, because
    inventing is wanted there.
    """
    slots, trigger = {block.slot for block in gathered.blocks}, context.trigger
    if not trigger or not gathered.need or gathered.room < _NOTE_TOKENS or context.adapter_id:
        return []
    if slots & {Slot.DOCUMENTS, Slot.RESULTS, Slot.LORE, Slot.REPLIED_TO, Slot.TO_READ}:
        return []
    is_sure, parts = gathered.need == Concern.SURELY, tuple[Part, ...]()
    if gathered.other_person:
        parts = wording("other_person", name=gathered.other_person)
    elif context.budgets.lookups:  # told to say that it does not know, it would not look again
        return []
    elif slots & {Slot.RECALL, Slot.ON_ITS_MIND}:
        parts = wording("from_memory" if is_sure else "from_memory_if_ours", asker=context.speakers.label(trigger))
    elif await _is_unknown(db, context, gathered):
        parts = wording("unknown" if is_sure else "unknown_if_ours")
    return [Block(Slot.RECALL, "user", parts + _in_their_language(context, gathered))] if parts else []


def _in_their_language(context: TurnContext, gathered: Gathered) -> tuple[Part, ...]:
    """Return a sentence that names the message's language, unless that is English. An English note would change it."""
    if gathered.language:
        return wording("in_language", language=language_name(gathered.language))
    return () if may_be_english(context.query) else wording("in_same_language")


async def _is_unknown(db: Reader, context: TurnContext, gathered: Gathered) -> bool:
    """Return True if the question may need memory, and nothing in the prompt shares a word with it."""
    if not context.trigger or (gathered.need < Concern.PERHAPS and not may_be_foreign(context.query)):
        return False
    shown = list((await fetch(db, context.scope, [id for _, id in gathered.sources])).values())
    names = [*context.speakers.names, *(one.speaker for one in shown)]
    return not shares_content_word(context.trigger.text, names, shown)
