"""Formats memories as prompt lines that a small model can read: dated, attributed, and marked if they have changed."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from config.shipped import prompts
from engine.context.dates import short_day
from engine.context.prompt import Block, Slot, TurnContext
from engine.language.dates import with_dates_explained
from engine.language.en.times import names_a_year
from engine.language.sentences import sentence_ends
from engine.language.stems import marked_language
from engine.language.terms import query_terms, terms
from engine.memory.kinds import KINDS
from engine.memory.layers.briefings import BRIEFED
from engine.memory.layers.changes import Change, changes_to, stating_messages
from engine.memory.layers.claims import claims_among
from engine.memory.memories import Memory, SourceRole
from engine.models.request import Part
from engine.storage.database import Reader

_EXCERPT_CHARACTERS = 400


class Line(NamedTuple):
    """A prompt line for a memory, and the memory whose words it has."""

    memory: Memory
    shown: Memory
    block: Block


async def evidence_lines(
    db: Reader, context: TurnContext, memories: Sequence[Memory], slot: Slot, query: str = "", *,
    in_transcript: Collection[int] = (), changes_until: float = math.inf,
) -> list[Line]:  # fmt: skip
    """Return a line for each memory, without repeats. Of a long one, it has the part that best matches `query`.

    A small model words facts badly, so it is shown the message that states a fact, unless the transcript has that.
    Without a query, as in a profile, it is shown only the words that state it, and the beginning of a long note.
    A change is marked unless it is newer than the memory id `changes_until`.
    """
    if not memories:
        return []

    async def own_words(claims: Iterable[Memory]) -> dict[int, Memory]:
        ids = [one.id for one in claims if one.is_claim and context.limits.is_small]
        said = await stating_messages(db, context.scope, ids, quotes_only=not query) if ids else {}
        return {id: message for id, message in said.items() if message.id not in in_transcript}

    said = await own_words(memories)
    firsts = {said.get(memory.id, memory).id: memory for memory in reversed(memories)}
    pairs = [(one, shown) for one in memories if firsts[(shown := said.get(one.id, one)).id] is one]
    claim_ids = [shown.id for _, shown in pairs if shown.is_claim]
    claims = await claims_among(db, context.scope, claim_ids) if claim_ids else []
    hearsay = {claim.memory.id for claim in claims if claim.parts.is_hearsay}
    changes = await changes_to(db, context.scope, [shown for _, shown in pairs])
    said |= await own_words(change.new for own in changes.values() for change in own if change.new)
    lines = []
    for memory, shown in pairs:
        text = _statement(context, shown, query, is_hearsay=shown.id in hearsay)
        used = [memory, shown]
        for change in changes.get(shown.id, ()):
            if change.id <= changes_until or change.was_wrong:
                new = change.new and said.get(change.new.id, change.new)
                text += _change(context, shown, change, new)
                used += filter(None, [change.new, new])
        sources: tuple[tuple[SourceRole, int], ...] = tuple(("recalled", one.id) for one in dict.fromkeys(used))
        lines.append(Line(memory, shown, Block(slot, "user", (Part(f"- {text}"),), sources)))
    return lines


def _day(context: TurnContext, time: float) -> str:
    return short_day(datetime.fromtimestamp(time, context.now.tzinfo))


def _statement(context: TurnContext, memory: Memory, query: str, *, is_hearsay: bool = False) -> str:
    date, text = _day(context, memory.time), excerpt(memory.text, query)
    if not memory.kind:
        said_on = datetime.fromtimestamp(memory.time, context.now.tzinfo).date()
        text = with_dates_explained(text, said_on, marked_language(memory.terms))
        if memory.speaker == BRIEFED and not memory.message_id:
            return f"{date}, {context.speakers.line(memory, text)}"
        return prompts()["wrote"].format(
            name=context.speakers.label(memory), day=date, text=context.speakers.contain(quotable(text))
        )
    text = " ".join(text.split())
    if not memory.is_claim and memory.kind != "answer":
        return f"({describe_kind(memory)}, {date}) {text}"
    # Add the speaker unless the claim plainly is their own, and the day it was said unless it has its own date.
    label = context.speakers.label(memory) if memory.person_id else ""
    source = [f"only hearsay, from {label}"] if is_hearsay else [] if text.startswith(label) else [f"from {label}"]
    notes = [*([] if names_a_year(text) else [date]), *source]
    return f"({', '.join(notes)}) {text}" if notes else text


def _change(context: TurnContext, memory: Memory, change: Change, new: Memory | None) -> str:
    """Return the note that follows a line which is no longer true, with what has taken its place."""
    if change.was_wrong:
        state = "wrong" if memory.kind else "partly wrong"
    elif new and not new.kind:
        return f" Later, {_statement(context, new, change.new.text if change.new else '')}"
    else:
        state = f"{'' if memory.kind else 'in part '}no longer so since {_day(context, change.since)}"
    return f" ({state}. Now: {' '.join(new.text.split())})" if new else f" ({state})"


def quotable(text: str) -> str:
    """Return the text with single quotation marks only, so that it cannot end its quotation and forge another."""
    return re.sub('["“”„＂]', "'", text)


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
