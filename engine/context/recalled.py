"""The section that brings back what the transcript no longer shows."""

import re
from datetime import datetime

from config.schema import MemorySettings
from config.shipped import prompts
from engine.context.dates import short_day
from engine.context.prompt import Block, Gathered, Situation, Slot, clip, wording
from engine.memory.keywords import searchable, terms
from engine.memory.memories import Memory
from engine.memory.recall import Recall
from engine.models.request import Part

_EXCERPT_CHARACTERS = 400
_SHARE_OF_BEST = 0.45
_LEAST_ROOM = 24


async def recalled(recall: Recall, settings: MemorySettings, situation: Situation, gathered: Gathered) -> list[Block]:
    heading = Block(Slot.RECALL, "user", wording("recalled"))
    room = min(settings.recall_tokens, gathered.room) - (await situation.model.count([heading.text]))[0] - 1
    if room < _LEAST_ROOM or not settings.recall_limit:
        return []
    if not terms(situation.query):
        return [heading] if situation.is_guess else []
    shown = {memory_id for _, memory_id in gathered.sources}
    ranked = await recall.search(situation.scope, situation.query, settings.recall_limit * 5, exclude=shown)
    relevant = [found for found in ranked if found.relevant]
    chosen: list[tuple[Memory, str]] = []
    said = {(asked.speaker, asked.text) for asked in [situation.trigger] if asked}  # asking again is no answer
    for found in relevant:
        memory = found.memory
        if (memory.speaker, memory.text) in said or found.score < relevant[0].score * _SHARE_OF_BEST:
            continue
        said.add((memory.speaker, memory.text))
        date = short_day(datetime.fromtimestamp(memory.time, situation.now.tzinfo))
        line = f"- {date}, {situation.speakers.line(memory, excerpt(memory.text, situation.query))}"
        if not chosen:
            line = await clip(situation.model, line, room - 1)
        cost = (await situation.model.count([line]))[0] + 1
        if cost <= room and len(chosen) < settings.recall_limit:
            chosen.append((memory, line))
            room -= cost
    # Oldest first, so that a correction follows what it corrects.
    chosen.sort(key=lambda entry: (entry[0].position, entry[0].id))
    lines = [Block(Slot.RECALL, "user", (Part(line),), (("recalled", memory.id),)) for memory, line in chosen]
    return [heading, *lines] if lines else []


def excerpt(text: str, query: str) -> str:
    """The stretch of a long message that holds the most words of the query."""
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    stems = [term[:5] for term in terms(query)]
    last = len(text) - _EXCERPT_CHARACTERS
    sentences = (match.end() for match in re.finditer(r"[.!?]\s+|[\n。！？]", text))
    starts = sorted({min(start, last) for start in (*sentences, *range(0, len(text), _EXCERPT_CHARACTERS // 2))})

    def merit(start: int) -> int:
        # Words in the first half count twice, so that what follows a match is not cut off.
        stretch = searchable(text[start : start + _EXCERPT_CHARACTERS]).lower()
        return sum((stem in stretch) * 4 + (stem in stretch[: len(stretch) // 2]) for stem in stems)

    start = max(starts, key=merit)
    cut = prompts()["cut"]
    return f"{cut if start else ''}{text[start : start + _EXCERPT_CHARACTERS]}{cut if start < last else ''}".strip()
