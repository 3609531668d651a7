"""The section that shows recent talk."""

from datetime import datetime

from engine.chat.messages import COTERIE
from engine.context.dates import day
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, no_room, wording
from engine.memory.memories import Memory, recent_messages
from engine.models.request import Part
from engine.storage.database import Database

_MAX_MESSAGES = 400
_LOCAL_TOKENS = 900  # a CPU reads all of it again after a restart
_OWN_TURN_TOKENS = 12  # the template's markers around each of the agent's own messages
_NEXT_MESSAGE_TOKENS = 80
_ALWAYS_KEPT = 3
_LEAST_ROOM = 24
_SHORT_CHARACTERS = 600


async def transcript(db: Database, spare_tokens: int, context: TurnContext, gathered: Gathered) -> list[Block]:
    """`spare_tokens` are left for the sections that follow, as far as a third of the room allows."""
    room = gathered.room - min(spare_tokens, gathered.room // 3)
    if room < _LEAST_ROOM:
        raise no_room(context)
    limits = context.limits
    usual = _LOCAL_TOKENS if limits.is_local else limits.context_tokens // 2
    size = min(limits.transcript_tokens or usual, room)

    key = context.thread.id, context.agent.id
    start = await db.one("SELECT position, message_id FROM windows WHERE thread_id = ? AND agent_id = ?", key)
    fresh_after = context.thread.channel.fresh_after
    talk = await recent_messages(db, context.scope, _MAX_MESSAGES, start["position"] if start else fresh_after)
    talk = [said for said in talk if said.position > fresh_after]
    talk = [said for said in talk if not start or (said.position, said.message_id) >= tuple(start)]
    for said in talk:  # every name must be known before a line can be seen to imitate one
        context.speakers.label(said)
    texts = [_text(context, said) for said in talk]
    costs = [
        count + (_OWN_TURN_TOKENS if said.agent_id == context.agent.id else 1)
        for said, count in zip(talk, await context.model.count(texts), strict=True)
    ]
    # A window that the next message would move is moved now, while nobody waits for it to be read again.
    margin = min(_NEXT_MESSAGE_TOKENS, size // 4) if context.is_guess else 0
    if first := _window_start(costs, size - margin, room - margin):
        async with db.transaction() as tx:
            await tx.run(
                "INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?)",
                (*key, talk[first].position, talk[first].message_id),
            )
    if costs and costs[-1] > room:
        texts[-1] = await clip(context.model, texts[-1], room - _OWN_TURN_TOKENS)
    return _blocks(context, talk[first:], texts[first:])


def _window_start(costs: list[int], size: int, room: int) -> int:
    """0 while the window holds. Then it drops half at once, so that it again stays put, and cached, for long."""
    # One long paste may exceed the size: what follows it is usually about it.
    if sum(costs) <= room and sum(costs) - max(costs, default=0) <= size and len(costs) < _MAX_MESSAGES:
        return 0
    first, used = len(costs) - 1, costs[-1]
    while first > max(len(costs) - _MAX_MESSAGES // 2, 0):
        limit = room if len(costs) - first < _ALWAYS_KEPT else size // 2
        if used + costs[first - 1] > limit:
            break
        first -= 1
        used += costs[first]
    return first


def _text(context: TurnContext, said: Memory) -> str:
    return said.text if said.agent_id == context.agent.id else context.speakers.line(said)


def _blocks(context: TurnContext, talk: list[Memory], texts: list[str]) -> list[Block]:
    blocks: list[Block] = []
    date = context.now.date()
    # A tool's announcement follows the message that asked for it, which is still the one to answer.
    last = next((said for said in reversed(talk) if said.speaker != COTERIE), None)
    for said, text in zip(talk, texts, strict=True):
        own = said.agent_id == context.agent.id
        moment = datetime.fromtimestamp(said.time, context.now.tzinfo)
        # The date also serves as the opening from a user that many templates insist on.
        if (moment.date() != date and not own) or (own and not blocks):
            date = moment.date()
            blocks.append(Block(Slot.TRANSCRIPT, "user", wording("day", day=day(moment))))
        # Small models answer whatever comes last, so the message to answer goes after our notes. Not a long
        # one, which the next turn would have to read all over again.
        closes = said is last and context.answers(said) and len(text) <= _SHORT_CHARACTERS
        slot = Slot.QUESTION if closes and not own else Slot.TRANSCRIPT
        blocks.append(Block(slot, "assistant" if own else "user", (Part(text),), (("transcript", said.id),)))
    return blocks
