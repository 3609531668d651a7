"""Builds the prompt section of the facts and notes that people have pinned."""

from engine.chat.profiles import linked_ids
from engine.context.prompt import Block, Gathered, Slot, TurnContext, wording
from engine.context.recalled import memory_line
from engine.memory.layers.claims import claims_among, successors
from engine.memory.layers.corrections import pinned
from engine.models.request import Part
from engine.retrieval.ranking import Recalled
from engine.storage.database import Database

_SHARE_OF_ROOM = 8


async def pins(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the pinned memories in scope.

    The oldest go before the transcript, where they stay cached. If not all fit there, the asker's own follow it.
    """
    if not (memories := await pinned(db, context.scope)):
        return []
    ids = [memory.id for memory in memories]
    ended = await successors(db, context.scope, ids)
    hearsay = {claim.memory.id for claim in await claims_among(db, context.scope, ids) if claim.parts.is_hearsay}
    left = [memory for memory in reversed(memories) if memory.id not in ended]
    own, blocks = await linked_ids(db, context.asker.id), list[Block]()
    for slot in (Slot.PINS, Slot.VIEW):
        room, lines = context.limits.context_tokens // _SHARE_OF_ROOM, list[Block]()
        room = min(room, gathered.room // 4)
        for memory in [memory for memory in left if slot == Slot.PINS or memory.person_id in own]:
            text = f"- {memory_line(context, Recalled(memory, 0, True, 1), is_hearsay=memory.id in hearsay)}"
            if (room := room - (await context.model.count([text]))[0] - 1) < 0:
                break
            lines.append(Block(slot, "user", (Part(text),), (("recalled", memory.id),)))
            left.remove(memory)
        blocks += [Block(slot, "user", wording("pinned")), *lines] if lines else []
    return blocks
