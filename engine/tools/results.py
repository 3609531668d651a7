"""The section of a turn's prompt that shows what its tools gave."""

from engine.chat.messages import Message, round_messages
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.language.en.reminder_requests import asks_for_a_reminder
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import SourceRole, fetch, memory_id_of
from engine.models.request import Part
from engine.storage.database import Reader
from engine.tools.calls import calls_for
from engine.tools.tool import brief, shown_call


async def asking_messages(db: Reader, trigger: Message) -> list[int]:
    """Return the ids of the triggering message and of the other messages in its burst."""
    burst = await round_messages(db, trigger.round_id) if trigger.round_id else []
    return [trigger.id, *(said.id for said in burst if said.person_id)]


async def results(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the prompt blocks that show this turn's tool results, clipped to their share of the tokens."""
    trigger = context.trigger
    if not trigger or not trigger.person_id or context.task != "answer":
        return []
    calls = []
    if context.agent.tools:
        calls = await calls_for(db, context.scope, context.agent.id, await asking_messages(db, trigger))
    if not calls:  # unless it is told, a model promises a reminder that was never set
        is_wanted = asks_for_a_reminder(context.query) and not context.thread.channel.roleplay
        return [Block(Slot.RESULTS, "user", wording("no_reminder"))] if is_wanted else []
    succeeded = {call.tool for call in calls if call.stage == "done"}
    calls = [call for call in calls if call.stage != "failed" or call.tool not in succeeded]
    origins, asked = await origin_ids(db, [call.id for call in calls]), await memory_id_of(db, trigger.id)
    entries: list[tuple[str, str, set[int]]] = []
    for call in calls:
        ids = {call.id, *await fetch(db, context.scope, origins.get(call.id, set()) - {asked})}
        title = call.tool if "code" in call.arguments else brief(shown_call(call.tool, call.arguments), 160)
        entries.append((f"{title}:\n{call.outcome}", "", ids))
        entries += [(f"[{address}]\n{text}", address, set()) for address, text in call.pages]
    room, blocks = min(context.budgets.tool_results, gathered.room // 2), list[Block]()
    # The short ones first, so that what they leave goes to the long ones.
    shares = {}
    for left, number in enumerate(sorted(range(len(entries)), key=lambda n: len(entries[n][0]))):
        text = await clip(context.model, context.speakers.contain(entries[number][0]), room // (len(entries) - left))
        shares[number] = text
        room -= (await context.model.count([text]))[0]
    for number, (_, address, ids) in enumerate(entries):
        sources: list[tuple[SourceRole, int]] = [("recalled", id) for id in ids]
        blocks.append(Block(Slot.RESULTS, "user", (Part(shares[number]),), tuple(sources), address, is_sure=True))
    return [Block(Slot.RESULTS, "user", wording("results")), *blocks]
