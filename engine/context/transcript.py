"""Builds the prompt section that shows the thread's recent messages."""

from datetime import datetime

from engine.chat.messages import COTERIE
from engine.context.dates import day
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, no_room_error, wording
from engine.memory.memories import Memory, recent_messages
from engine.models.request import Part
from engine.storage.database import Database

_MAX_MESSAGES = 400
_QUOTE_TOKENS = 80
_OWN_TURN_TOKENS = 12  # the template's markers around each of the agent's own messages
_NEXT_MESSAGE_TOKENS = 80
_ALWAYS_KEPT = 3
_LEAST_ROOM = 24
_SHORT_CHARACTERS = 600


async def transcript(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the recent messages that fit, and store where the agent's window now starts.

    Up to a third of the room is left for the sections that follow.
    """
    budgets = context.budgets
    room = gathered.room - min(budgets.recall + budgets.profile + _QUOTE_TOKENS, gathered.room // 3)
    if room < _LEAST_ROOM:
        raise no_room_error(context)
    size = min(budgets.transcript, room)

    key = context.thread.id, context.agent.id
    start = await db.one("SELECT position, message_id FROM windows WHERE thread_id = ? AND agent_id = ?", key)
    fresh_after = context.thread.channel.fresh_after
    messages = await recent_messages(db, context.scope, _MAX_MESSAGES, start["position"] if start else fresh_after)
    messages = [said for said in messages if said.position > fresh_after]
    messages = [said for said in messages if not start or (said.position, said.message_id) >= tuple(start)]
    for said in messages:  # label every speaker first, so that imitations of any of them are detected
        context.speakers.label(said)
    texts = [_text(context, said) for said in messages]
    costs = [
        count + (_OWN_TURN_TOKENS if said.agent_id == context.agent.id else 1)
        for said, count in zip(messages, await context.model.count(texts), strict=True)
    ]
    # If the next message would move the window, move it now, while nobody is waiting for the prefill.
    margin = min(_NEXT_MESSAGE_TOKENS, size // 4) if context.is_prefill else 0
    if first := _window_start(costs, size - margin, room - margin):
        async with db.transaction() as tx:
            await tx.run(
                "INSERT OR REPLACE INTO windows VALUES (?, ?, ?, ?)",
                (*key, messages[first].position, messages[first].message_id),
            )
    if costs and costs[-1] > room:
        texts[-1] = await clip(context.model, texts[-1], room - _OWN_TURN_TOKENS)
    return _blocks(context, messages[first:], texts[first:])


def _window_start(costs: list[int], size: int, room: int) -> int:
    """Return the index of the first message to keep, which is 0 while they all fit.

    When they do not, half the window is dropped at once, so that its start stays fixed, and cached, for a long time.
    """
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


def _blocks(context: TurnContext, messages: list[Memory], texts: list[str]) -> list[Block]:
    blocks: list[Block] = []
    date = None  # today is stated too, or the transcript would begin otherwise after midnight, and be read again
    # A tool's announcement follows the message that asked for it, which is still the one to answer.
    last = next((said for said in reversed(messages) if said.speaker != COTERIE), None)
    for said, text in zip(messages, texts, strict=True):
        own = said.agent_id == context.agent.id
        moment = datetime.fromtimestamp(said.time, context.now.tzinfo)
        # The date also serves as the opening user message that many chat templates require.
        if moment.date() != date and not (own and blocks):
            date = moment.date()
            blocks.append(Block(Slot.TRANSCRIPT, "user", wording("day", day=day(moment))))
        # Small models answer whatever comes last, so the message to answer goes after our notes. Not a long
        # one, which the next turn would have to prefill all over again.
        closes = said is last and context.answers(said) and len(text) <= _SHORT_CHARACTERS
        slot = Slot.QUESTION if closes and not own else Slot.TRANSCRIPT
        blocks.append(Block(slot, "assistant" if own else "user", (Part(text),), (("transcript", said.id),)))
    return blocks
