"""Lets a capable model search its memory again: it writes a request in place of its reply, and is asked anew.

So a turn that needs no second look makes no extra call, and the model judges that need in any language.
"""

import re
from datetime import date

from engine.context.evidence import evidence_lines
from engine.context.prompt import Block, Gathered, Slot, TurnContext, wording
from engine.context.recalled import query_of
from engine.memory.memories import memory_id_of
from engine.retrieval.lookup import Lookup, look_up
from engine.retrieval.recall import Recall

_MARKER = "LOOK_"
# A request has a field, or else begins the reply.
_REQUEST = re.compile(
    rf"(?:\A[\s`*]*(?={_MARKER}\w+\b(?! *=))|(?={_MARKER}\w+:? +(?:words|person|since|until) *=))"
    rf"{_MARKER}(UP|AROUND)\b:?(.*)"
)
_FIELD = re.compile(r"(?i)\b(words|person|since|until) *= *(.*?)(?=[;,]? *\b(?:words|person|since|until) *=|$)")
_MOST_CHARACTERS = 400


def _date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None


def requested_lookup(context: TurnContext, reply: str) -> Lookup | None:
    """Return the search that a reply asks for, or None if it is an ordinary reply."""
    if not context.budgets.lookups or not (found := _REQUEST.search(reply)):
        return None
    rest = found[2][:_MOST_CHARACTERS]
    fields = {name.lower(): value.strip(" ;`*\"'") for name, value in _FIELD.findall(rest)} or {"words": rest.strip()}
    since, until = (_date(fields.get(name, "")) for name in ("since", "until"))
    return Lookup(fields.get("words", ""), fields.get("person", ""), since, until, is_around=found[1] == "AROUND")


def may_become_lookup(context: TurnContext, draft: str) -> bool:
    """Return True if an unfinished reply is, or may turn out to be, a request that people are not to see."""
    last = "".join(draft.split()[-1:]).lstrip("`*")
    return bool(context.budgets.lookups and ((last and _MARKER.startswith(last[: len(_MARKER)])) or _MARKER in draft))


async def lookup_rules(context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the instruction that tells a capable model how to search its memory."""
    return [Block(Slot.CHARACTER, "system", wording("lookup_rules"))] if context.budgets.lookups else []


async def lookup_results(recall: Recall, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return what this turn's searches have found and the prompt does not show yet."""
    blocks: list[Block] = []
    shown = {id for _, id in gathered.sources}
    asked = [await memory_id_of(recall.db, context.trigger.id)] if context.lookups and context.trigger else []
    for lookup in context.lookups:
        room = min(context.budgets.tool_results, gathered.room // 2) // len(context.lookups)
        found = await look_up(recall, context.scope, lookup, await query_of(recall, context), asked)
        found = [memory for memory in found if memory.id not in shown][: context.budgets.memories]
        lines = await evidence_lines(recall.db, context, found, Slot.RESULTS, lookup.words)
        kept = []
        for line, cost in zip(lines, await context.model.count([one.block.text for one in lines]), strict=True):
            if line.shown.id not in shown and (room := room - cost - 1) >= 0:
                kept.append(line)
                shown.update(id for _, id in line.block.sources)
        what = " ".join(str(part) for part in (lookup.words, lookup.person, lookup.since, lookup.until) if part)
        blocks.append(Block(Slot.RESULTS, "user", wording("looked_up" if kept else "looked_up_nothing", text=what)))
        blocks += [line.block for line in sorted(kept, key=lambda line: (line.shown.time, line.shown.id))]
    if context.lookups and len(context.lookups) >= context.budgets.lookups:
        blocks.append(Block(Slot.RESULTS, "user", wording("no_more_lookups")))
    return blocks
