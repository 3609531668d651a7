"""Builds the prompt section that shows chunks of documents and says what could not be read."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime

from engine.chat.gateway import ATTACHED
from engine.chat.messages import round_messages
from engine.context.dates import short_day
from engine.context.passage_selection import Chosen, PassageSelector
from engine.context.prompt import Block, Gathered, Slot, TurnContext, clip, wording
from engine.context.recalled import query_of
from engine.documents.store import Document, Found, chapters_unscoped, documents_in
from engine.documents.uploads import Upload, uploads_with
from engine.memory.keywords import keywords_in
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import SourceRole
from engine.models.request import Part
from engine.retrieval.recall import Recall
from engine.storage.database import Reader

_FUNCTION_TOKENS = 1500
_LEAST_ROOM = 60
_OUTLINE_CHARACTERS = 600
_NOTES = 4


async def documents(recall: Recall, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the prompt's blocks of document chunks that are relevant to this turn."""
    db, scope = recall.db, context.scope
    if not context.query.strip() or gathered.room < _LEAST_ROOM:
        return []
    uploads = await _attached_uploads(db, context)
    keywords = await keywords_in(db, scope.documents)
    if not uploads and not keywords.size:
        return []
    attached = await documents_in(db, scope, [one.document_id for one in uploads if one.document_id])
    query = await query_of(recall, context)
    earlier = [said._replace(text=ATTACHED.sub("", said.text)) for said in query.earlier]
    query = replace(query, text=ATTACHED.sub("", query.text), earlier=earlier)
    chosen = await PassageSelector(recall, scope, keywords, query, attached).choose() if keywords.size else Chosen()
    shown = await documents_in(db, scope, {one.document_id or 0 for one in chosen.found[:_NOTES]})
    blocks = _notes(uploads, [*attached, *(one for one in shown if one not in attached)], chosen.missing)
    if chosen.outlined and len(listed := await chapters_unscoped(db, chosen.outlined.id)) > 1:
        text = "; ".join(chapter for chapter, _ in listed)[:_OUTLINE_CHARACTERS]
        parts = wording("outline", name=chosen.outlined.title or chosen.outlined.name, text=text)
        blocks.append(Block(Slot.DOCUMENTS, "user", parts, (("recalled", chosen.outlined.id),)))
    allowed = context.budgets.documents
    if chosen.found and chosen.found[0].symbol and allowed:  # half a function is no use
        allowed = max(
            allowed, min((await context.model.count([chosen.found[0].memory.text]))[0] + 80, _FUNCTION_TOKENS)
        )
    heading = Block(Slot.DOCUMENTS, "user", wording("documents"))
    room = min(allowed, gathered.room * 3 // 4) - sum(
        await context.model.count([one.text for one in (heading, *blocks)])
    )
    passages = await _passages(db, context, chosen, {id for _, id in gathered.sources}, room)
    return [heading, *blocks, *passages] if blocks or passages else []


async def _attached_uploads(db: Reader, context: TurnContext) -> list[Upload]:
    """Return the uploads attached to the message being answered, to its round, or to the message it replies to."""
    if not (trigger := context.trigger):
        return []
    burst = await round_messages(db, trigger.round_id) if trigger.round_id else []
    return await uploads_with(db, {trigger.id, trigger.reply_to or 0, *(said.id for said in burst)})


def _notes(uploads: Sequence[Upload], known: Sequence[Document], missing: Sequence[str]) -> list[Block]:
    """Return notes for the model about missing places, and about files that are unreadable or only partly read."""

    def note(key: str, notice: str = "", **values: str) -> Block:
        return Block(Slot.DOCUMENTS, "user", wording(key, **values), notice=notice)

    blocks = [note("no_such_place", place=place) for place in missing]
    for upload in uploads:
        if upload.state == "failed":
            blocks.append(note("not_read", name=upload.name, reason=upload.note.partition(" In the Coterie")[0]))
        elif upload.state == "waiting" and not upload.document_id:
            blocks.append(note("still_reading", f"(None of {upload.name} has been read yet.)", name=upload.name))
    for document in known:
        if not document.is_read:
            notice = f"(This is from what has been read of {document.name} so far: {document.so_far}.)"
            blocks.append(note("still_reading", notice * (not document.is_briefing), name=document.name))
        if gaps := "; ".join(
            gap.partition(", and that needs")[0].partition(" In the Coterie")[0] for gap in document.gaps
        ):
            blocks.append(note("gaps", name=document.name, text=gaps[:300] + ")" * (gaps.count("(") > gaps.count(")"))))
    return blocks[:_NOTES]


async def _passages(db: Reader, context: TurnContext, chosen: Chosen, shown: Collection[int], room: int) -> list[Block]:
    """Return blocks for the selected chunks that fit in `room` tokens, skipping code that is already shown."""
    pasted = await origin_ids(db, [one.memory.id for one in chosen.found if one.memory.kind == "code"])
    taken: list[tuple[Found, Block]] = []
    newest: dict[str, Found] = {}
    for found in chosen.found:
        first = newest.setdefault(found.symbol, found) if found.symbol else found
        is_older = first.memory.time > found.memory.time and not (first.document_id and found.document_id)
        messages = pasted.get(found.memory.id, set())
        if (
            room < _LEAST_ROOM
            or not messages.isdisjoint(shown)
            or (is_older and first.memory.text == found.memory.text)
        ):
            continue
        has_namesake = any(one.name == found.name and one.document_id != found.document_id for one in chosen.found)
        text = f"[{_label(context, found, is_older=is_older, is_dated=has_namesake)}]\n{found.memory.text}"
        text = context.speakers.contain(text)
        text = text if taken else await clip(context.model, text, room - 1)
        if (cost := (await context.model.count([text]))[0] + 1) <= room:
            room -= cost
            # The code's message counts as a source too, so that recall does not show the same code again.
            sources: list[tuple[SourceRole, int]] = [("recalled", id) for id in (found.memory.id, *messages)]
            citation = "" if found.is_briefing else found.citation
            taken.append(
                (found, Block(Slot.DOCUMENTS, "user", (Part(text),), tuple(sources), citation, chosen.is_sure))
            )
    if not any(found.symbol for found, _ in taken):
        taken.sort(key=lambda entry: (entry[0].document_id or 0, entry[0].memory.kind != "overview", entry[0].ordinal))
    return [block for _, block in taken]


def _label(context: TurnContext, found: Found, *, is_older: bool, is_dated: bool) -> str:
    if found.is_briefing:
        return "secret notes"
    day = short_day(datetime.fromtimestamp(found.memory.time, context.now.tzinfo))
    label = (
        found.citation + f", sent {day}" * is_dated if found.citation else f"code from {found.memory.speaker}, {day}"
    )
    return label + ", summary" * (found.memory.kind not in ("passage", "code")) + ", an older version" * is_older
