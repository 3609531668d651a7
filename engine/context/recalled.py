"""Builds the prompt section of retrieved memories that the transcript does not show."""

from datetime import UTC, datetime

from config.schema import MemorySettings
from config.shipped import prompts
from engine.chat.profiles import linked_ids, zone_of
from engine.context.dates import short_day
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.language.sentences import sentence_ends
from engine.language.terms import query_terms, terms
from engine.memory.kinds import KINDS
from engine.memory.layers.claims import claims_among
from engine.memory.memories import Memory, fetch, recent_messages
from engine.models.request import Part
from engine.retrieval.query import Query
from engine.retrieval.ranking import Recalled
from engine.retrieval.recall import Recall

_EXCERPT_CHARACTERS = 400
_EARLIER_MESSAGES = 6
_LEAST_ROOM = 24


async def query_of(recall: Recall, context: TurnContext) -> Query:
    """Return the retrieval query for this turn, with the asker's local time and the preceding messages."""
    trigger, asker = context.trigger, context.asker
    zone = await zone_of(recall.db, asker.id, context.now.tzinfo or UTC)
    if not trigger:
        return Query(context.query, context.now.astimezone(zone))
    messages = await recent_messages(recall.db, context.scope, _EARLIER_MESSAGES)
    fresh_after = context.thread.channel.fresh_after
    return Query(
        context.query,
        datetime.fromtimestamp(trigger.time, zone),
        await linked_ids(recall.db, trigger.person_id) if trigger.person_id else frozenset(),
        [said for said in messages if fresh_after < said.position < trigger.position],
    )


async def recalled(recall: Recall, settings: MemorySettings, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the relevant memories that are not yet in the prompt, within the recall budget."""
    heading = Block(Slot.RECALL, "user", wording("recalled"))
    room = min(settings.recall_tokens, gathered.room) - (await context.model.count([heading.text]))[0] - 1
    if room < _LEAST_ROOM or not settings.recall_limit:
        return []
    if not context.query.strip():
        return [heading] if context.is_prefill else []
    shown = {memory_id for _, memory_id in gathered.sources}
    query = await query_of(recall, context)
    relevant = await recall.search(context.scope, query, settings.recall_limit * 5, shown, hurried=True)
    claims = await claims_among(recall.db, context.scope, [one.memory.id for one in relevant if one.memory.is_claim])
    hearsay = {claim.memory.id for claim in claims if claim.parts.is_hearsay}
    chosen: list[tuple[Memory, str]] = []
    # Skip exact repeats, such as a question that was asked twice, because they add nothing.
    said = {(memory.speaker, memory.text) for memory in (await fetch(recall.db, context.scope, shown)).values()}
    for found in relevant:
        memory = found.memory
        if (memory.speaker, memory.text) in said:
            continue
        said.add((memory.speaker, memory.text))
        line = f"- {memory_line(context, found, is_hearsay=memory.id in hearsay)}"
        if not chosen:
            line = await clip(context.model, line, room - 1)
        cost = (await context.model.count([line]))[0] + 1
        if cost <= room and len(chosen) < settings.recall_limit:
            chosen.append((memory, line))
            room -= cost
    # Oldest first, so that a correction follows what it corrects.
    chosen.sort(key=lambda entry: (entry[0].time if entry[0].kind else entry[0].position, entry[0].id))
    lines = [Block(Slot.RECALL, "user", (Part(line),), (("recalled", memory.id),)) for memory, line in chosen]
    return [heading, *lines] if lines else []


def memory_line(context: TurnContext, found: Recalled, *, is_hearsay: bool) -> str:
    """Format a retrieved memory as one prompt line, with its date and speaker or kind."""
    memory, zone = found.memory, context.now.tzinfo
    date, text = short_day(datetime.fromtimestamp(memory.time, zone)), excerpt(memory.text, context.query)
    over = f"(no longer so since {short_day(datetime.fromtimestamp(found.until, zone))}) " if found.until else ""
    if not memory.kind:
        warning = "(partly wrong, and corrected since) " if found.is_disputed else ""
        return f"{over or warning}{date}, {context.speakers.line(memory, text)}"
    text = " ".join(text.split())
    if not memory.is_claim and memory.kind != "answer":
        return f"({describe_kind(memory)}, {date}) {text}"
    if over:
        return over + text
    # Add the speaker unless the claim plainly is their own, and the day it was said unless it has its own date.
    label = context.speakers.label(memory) if memory.person_id else ""
    source = [f"only hearsay, from {label}"] if is_hearsay else [] if text.startswith(label) else [f"from {label}"]
    notes = [*([] if found.names_a_year else [date]), *source]
    return f"({', '.join(notes)}) {text}" if notes else text


def describe_kind(memory: Memory) -> str:
    """Return what a prompt or a command calls this memory, such as "note" or "summary of a week"."""
    if memory.kind in KINDS:
        return KINDS[memory.kind].label or memory.kind
    if memory.layer in ("summary", "working"):
        return "summary"
    return memory.kind or ("note" if memory.person_id else memory.layer)


def excerpt(text: str, query: str) -> str:
    """Return the part of a long text that best matches the query. A short text is returned whole."""
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    wanted = query_terms(query)
    last = len(text) - _EXCERPT_CHARACTERS
    starts = sorted(
        {min(start, last) for start in (*sentence_ends(text), *range(0, len(text), _EXCERPT_CHARACTERS // 2))}
    )

    def score(start: int) -> float:
        # Words in the first half count for more, so that what follows a match is not cut off.
        found = terms(text[start : start + _EXCERPT_CHARACTERS])
        whole, early = set(found), set(found[: len(found) // 2])
        return sum(weight * ((term in whole) * 4 + (term in early)) for term, weight in wanted.items())

    start = max(starts, key=score)
    cut = prompts()["cut"]
    return f"{cut if start else ''}{text[start : start + _EXCERPT_CHARACTERS]}{cut if start < last else ''}".strip()
