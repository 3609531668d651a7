"""Builds the prompt section of lorebook entries whose keys appear in recent messages."""

import asyncio
import time

import regex

from engine.chat.cards import Lorebook, LoreEntry
from engine.context.prompt import Block, Gathered, Slot, TurnContext, wording
from engine.language.scripts import UNSPACED
from engine.memory.memories import recent_messages
from engine.models.request import Part
from engine.storage.database import Reader

_SCAN_SECONDS = 0.5  # keys may be patterns from a stranger's card
_MAX_SCAN_DEPTH = 50
_MAX_ENTRIES = 50
_LETTER = regex.compile(rf"[^\W{UNSPACED}]")


def _mentions(text: str, key: str, entry: LoreEntry, deadline: float) -> bool:
    """Return True if the text matches a lorebook key, which is either plain words or a regular expression."""
    key, flags = key.strip(), 0 if entry.case_sensitive else regex.IGNORECASE
    if not key or (left := deadline - time.monotonic()) <= 0:
        return False
    if written := regex.fullmatch(r"/(.+)/([a-z]*)", key):
        pattern, flags = written[1], regex.IGNORECASE if "i" in written[2] else 0
    elif entry.use_regex and regex.search(r"[\\|*+?\[(^$]", key):  # editors set this flag on plain words too
        pattern = key
    elif key.casefold() in text.casefold():
        before, after = (_LETTER.match(end) for end in (key[0], key[-1]))
        pattern = f"(?<!{_LETTER.pattern})" * bool(before) + regex.escape(key)
        pattern += f"(?:e?s)?(?!{_LETTER.pattern})" * bool(after)
    else:
        return False
    # A huge count is unrolled when the pattern is compiled, which no timeout covers.
    if len(pattern) > 500 or regex.search(r"\{\d{3}", pattern) or pattern.count("{") > 3:
        return False
    try:
        return bool(regex.search(pattern, text, flags, timeout=min(left, _SCAN_SECONDS / 10), concurrent=True))
    except (regex.error, TimeoutError):
        return False


def active_entries(book: Lorebook, text: str) -> list[LoreEntry]:
    """Return the lorebook entries that the text triggers, most important first."""
    deadline = time.monotonic() + _SCAN_SECONDS
    active: dict[int, LoreEntry] = {}

    def fires(entry: LoreEntry) -> bool:
        groups = [entry.keys, *([entry.secondary_keys] if entry.selective and entry.secondary_keys else [])]
        return entry.constant or all(any(_mentions(text, key, entry, deadline) for key in keys) for keys in groups)

    usable = {number: entry for number, entry in enumerate(book.entries) if entry.enabled and entry.content.strip()}
    while found := {number: entry for number, entry in usable.items() if number not in active and fires(entry)}:
        active |= found
        if not book.recursive_scanning:
            break
        text = "\n".join([text, *(entry.content for entry in found.values())])
    return sorted(active.values(), key=lambda entry: (-entry.priority, -entry.insertion_order))[:_MAX_ENTRIES]


async def lore(db: Reader, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the triggered entries of the agent's lorebook that fit in its token budget."""
    book = context.agent.card and context.agent.card.character_book
    if not book:
        return []
    messages = await recent_messages(db, context.scope, min(max(book.scan_depth, 1), _MAX_SCAN_DEPTH))
    texts = [said.text for said in messages if said.position > context.thread.channel.fresh_after]
    entries = await asyncio.to_thread(active_entries, book, "\n".join([*texts, context.query]))
    room = min(book.token_budget if book.token_budget > 0 else gathered.room, gathered.room // 3)
    chosen = []
    for entry in entries:
        # Lines that start with @@ are version 3's decorators, which are for the program and not the model.
        text = context.fill(regex.sub(r"(?m)^@@.*\n?", "", entry.content)).strip()
        if (cost := (await context.model.count([text]))[0] + 1) <= room:
            room -= cost
            chosen.append((entry.insertion_order, text))
    blocks = [Block(Slot.LORE, "user", (Part(context.speakers.contain(text)),)) for _, text in sorted(chosen)]
    return [Block(Slot.LORE, "user", wording("lore")), *blocks] if blocks else []
