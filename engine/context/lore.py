"""Builds the prompt section of the lorebook entries that have fired, each in its position."""

import asyncio
from dataclasses import replace

import regex

from engine.chat.lore_rules import Position
from engine.chat.lorebooks import books_in, timer_key, timers
from engine.context.lore_scan import Chat, Fired, active_entries
from engine.context.prompt import Block, Gathered, Slot, TurnContext, wording
from engine.memory.memories import recent_messages
from engine.models.request import Part
from engine.storage.database import Reader

_MAX_SCAN_DEPTH = 50
_MAX_ENTRIES = 50
_SLOTS = {
    Position.BEFORE_CHARACTER: Slot.BEFORE_CHARACTER,
    Position.AFTER_CHARACTER: Slot.CHARACTER,
    Position.BEFORE_EXAMPLES: Slot.CHARACTER,
    Position.AFTER_EXAMPLES: Slot.STANDING,
    Position.AFTER_NOTE: Slot.AFTER_NOTE,
    Position.AT_DEPTH: Slot.AFTER_NOTE,
}


def _block(context: TurnContext, one: Fired, text: str) -> Block:
    rules = one.rules
    slot = Slot.LORE if rules.position is None else _SLOTS.get(rules.position, Slot.LORE)
    if slot < Slot.TRANSCRIPT and context.limits.is_local and not one.entry.constant:
        slot = Slot.LORE  # there, each change would have the model read the whole transcript again
    timer = timer_key(one.entry) if (rules.sticky or rules.cooldown) and not one.is_held else ""
    block = Block(
        slot, "system" if slot < Slot.TRANSCRIPT else "user", (Part(context.speakers.contain(text)),), timer=timer
    )
    if rules.position == Position.AT_DEPTH and rules.depth:
        return replace(block, parts=(*wording("lore"), Part("\n"), *block.parts), depth=rules.depth)
    return block


async def lore(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the entries of the agent's and the channel's lorebooks that fire, and fit in their token budgets."""
    own = context.agent.card.character_book if context.agent.card else None
    if not (books := [*filter(None, [own]), *await books_in(db, context.thread)]):
        return []
    recent = await recent_messages(db, context.scope, _MAX_SCAN_DEPTH)
    lines = [f"{said.speaker}: {said.text}" for said in recent if said.position > context.thread.channel.fresh_after]
    if context.query and not context.trigger:
        lines.append(context.query)
    chat, left, chosen = Chat(lines, *await timers(db, context.thread), context.fill), gathered.room // 3, []
    for book in books:
        room = min(book.token_budget if book.token_budget > 0 else left, left)
        for one in (await asyncio.to_thread(active_entries, book, chat))[:_MAX_ENTRIES]:
            # Lines that start with @@ are version 3's decorators, which are for the program and not the model.
            text = context.fill(regex.sub(r"(?m)^@@.*\n?", "", one.entry.content)).strip()
            if (cost := (await context.model.count([text]))[0] + 1) <= room:
                room, left = room - cost, left - cost
                chosen.append((one.entry.insertion_order, text, one))
    blocks = [_block(context, one, text) for _, text, one in sorted(chosen, key=lambda row: row[:2])]
    headed = {block.slot for block in blocks if block.slot > Slot.TRANSCRIPT and not block.depth}
    return [*(Block(slot, "user", wording("lore")) for slot in headed), *blocks]
