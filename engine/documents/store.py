"""The database tables of documents and their passages."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from config.errors import counted
from engine.documents.blocks import numbered
from engine.documents.chunking import Passage
from engine.documents.uploads import Upload, plain_file_name, set_document
from engine.memory.memories import (
    AMONG_IDS,
    MEMORY_COLUMNS,
    MEMORY_TABLES,
    Kind,
    Memory,
    add_passage_memories,
    with_ids,
)
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Row, Transaction
from engine.storage.filters import matching
from engine.work.jobs import Jobs

_SELECT = """SELECT documents.id, upload_id, text, thread_id, owner_id, author_id, briefed_by IS NOT NULL, time, format,
    title, unit, done, total, stored, is_read, to_outline, unread FROM documents CROSS JOIN memories USING (id)"""
_PROSE = "PDF", "Word", "slides", "OpenDocument", "RTF", "EPUB", "HTML", "Markdown", "text", "e-mail", "sound"
_SHORT_PASSAGES = 4
"""A document with no more passages than this fits in a prompt whole, so it needs no summary."""
_FILTERS = {
    "ids": f"documents.id {AMONG_IDS}",
    "upload_id": "upload_id = :upload_id",
    "except_upload": "upload_id != :except_upload",
    "except_batch": "batch_id != :except_batch",
    "thread_id": "thread_id = :thread_id",
    "owner_id": "owner_id IS :owner_id",
    "is_briefing": "(briefed_by IS NOT NULL) = :is_briefing",
    "name": "kind = 'file' AND text = :name",
    "digest": "digest = :digest",
    "lineage": "lineage = :lineage",
}
"""The keyword filters of `documents_unscoped`."""


@dataclass(frozen=True)
class Document:
    """A stored file, with how much of it has been read. Its id is that of its memory of the kind "file"."""

    id: int
    upload_id: int
    name: str
    thread_id: int
    owner_id: int | None
    uploader_id: int
    is_briefing: bool
    time: float
    format: str
    title: str
    unit: str
    done: int
    total: int
    stored: int
    is_read: bool
    to_outline: bool
    unread: Mapping[str, Sequence[int]]

    @property
    def extent(self) -> str:
        """Its length as a message gives it, such as "12 pages"."""
        return counted(self.total, self.unit) if self.total else counted(self.stored, "passage")

    @property
    def so_far(self) -> str:
        """How much has been read, such as "3 of 12 pages"."""
        return f"{self.done:,} of {self.extent}" if self.total else self.extent

    @property
    def gaps(self) -> list[str]:
        """What could not be read, and why."""
        return [f"{numbered('page', pages)} ({reason})" if pages else reason for reason, pages in self.unread.items()]


class Found(NamedTuple):
    """A stored passage, a summary of passages, or a function from the chat, with its location."""

    memory: Memory
    document_id: int | None
    name: str
    ordinal: int
    chapter: str
    place: str
    symbol: str
    is_briefing: bool

    @property
    def citation(self) -> str:
        return ", ".join(filter(None, [self.name, self.place]))


async def _documents(db: Reader, condition: str, parameters: Mapping[str, Any]) -> list[Document]:
    rows = await db.all(f"{_SELECT} WHERE {condition} ORDER BY documents.id DESC", parameters)
    return [Document(*row[:-1], json.loads(row[-1])) for row in rows]  # type: ignore[call-arg]


async def documents_unscoped(db: Reader, **filters: object) -> list[Document]:
    """Return the documents that match the filters (see `_FILTERS`), from any thread, newest first."""
    return await _documents(db, *matching(_FILTERS, filters))


async def get_document_unscoped(db: Reader, document_id: int | None) -> Document | None:
    """Return a document from any thread, or None if it has been forgotten."""
    return next(iter(await _documents(db, "documents.id = :id", {"id": document_id})), None)


async def to_outline_unscoped(db: Reader) -> list[Document]:
    """Return the documents whose summaries are still to be written, newest first."""
    return await _documents(db, "to_outline", {})


async def older_versions(db: Reader, ids: Collection[int]) -> list[int]:
    """Return the ids of earlier documents that have the same name, partition and sender as these."""
    return await db.column(
        f"""SELECT old.id FROM documents AS new JOIN memories AS own ON own.id = new.id
            JOIN documents AS old ON old.lineage = new.lineage AND old.batch_id < new.batch_id
            JOIN memories ON memories.id = old.id AND memories.partition = own.partition
                AND memories.author_id = own.author_id
            WHERE new.id {AMONG_IDS} AND length(new.lineage)""",
        with_ids(ids),
    )


async def documents_in(db: Reader, scope: Scope, ids: Collection[int] | None = None) -> list[Document]:
    """Return the documents in scope, or those of `ids` that are, newest first."""
    among = "" if ids is None else f"documents.id {AMONG_IDS} AND "
    return await _documents(db, among + IN_SCOPE, {**scope.parameters, **with_ids(ids or ())})


async def add_document(tx: Transaction, file_id: int, upload: Upload, lineage: str, digest: str, format: str) -> None:
    """Store an empty document under the id of its file's memory. Versions of one file share a `lineage`."""
    sql = "INSERT INTO documents (id, upload_id, batch_id, lineage, digest, format) VALUES (?, ?, ?, ?, ?, ?)"
    await tx.run(sql, (file_id, upload.id, upload.batch_id, lineage, digest, format))
    await set_document(tx, upload, file_id)


async def note_progress(tx: Transaction, document: Document, parsed: Mapping[str, Any]) -> Row | None:
    """Record how far the parser has got, by its last batch, and return the document's lineage and digest."""
    return await tx.one(
        """UPDATE documents SET title = :title, unit = :unit, done = :done, total = :total, unread = :unread,
           is_read = :over, to_outline = :over AND :is_prose AND stored > :short
           WHERE id = :id RETURNING lineage, digest""",
        {
            **{key: parsed[key] for key in ("unit", "done", "total", "over")},
            "title": plain_file_name(parsed["title"][:100]) if parsed["title"] else "",
            "unread": json.dumps(parsed["unread"]), "id": document.id,
            "is_prose": document.format in _PROSE, "short": _SHORT_PASSAGES,
        },
    )  # fmt: skip


async def add_passages(tx: Transaction, jobs: Jobs, document: Document, passages: Sequence[Passage]) -> None:
    """Store further passages of a document, after those that it has."""
    ids = await add_passage_memories(tx, jobs, document.id, [(one.heading, one.text, one.terms) for one in passages])
    await tx.run_many(
        "INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        [
            (id, document.id, ordinal, one.chapter, one.place, one.page, one.first, one.last, one.symbol)
            for ordinal, (id, one) in enumerate(zip(ids, passages, strict=True), document.stored)
        ],
    )
    await tx.run("UPDATE documents SET stored = stored + ? WHERE id = ?", (len(ids), document.id))


async def add_summary(
    tx: Transaction, memory_id: int, document_id: int, ordinal: int, chapter: str, place: str
) -> None:
    """Record that a memory summarises a document's passages up to the one at `ordinal`."""
    sql = "INSERT INTO passages (memory_id, document_id, ordinal, chapter, place) VALUES (?, ?, ?, ?, ?)"
    await tx.run(sql, (memory_id, document_id, ordinal, chapter, place))


async def add_function(tx: Transaction, memory_id: int, symbol: str) -> None:
    """Record that a memory is a function from the chat, which belongs to no document."""
    await tx.run("INSERT INTO passages (memory_id, symbol) VALUES (?, ?)", (memory_id, symbol))


async def finish_outline(tx: Transaction, document_id: int) -> None:
    """Record that all of a document's summaries have been written."""
    await tx.run("UPDATE documents SET to_outline = 0 WHERE id = ?", (document_id,))


async def _passages(db: Reader, condition: str, parameters: Mapping[str, Any]) -> list[Found]:
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, document_id, coalesce((SELECT text FROM memories WHERE id = document_id), ''),
                ordinal, chapter, place, symbol, briefed_by IS NOT NULL
            FROM passages CROSS JOIN {MEMORY_TABLES} WHERE memories.id = memory_id AND {condition}
            ORDER BY document_id DESC, ordinal, memory_id""",
        parameters,
    )
    width = len(Memory._fields)
    return [Found(Memory(*row[:width]), *row[width:]) for row in rows]


async def _in_scope(db: Reader, scope: Scope, condition: str, parameters: Mapping[str, Any]) -> list[Found]:
    return await _passages(db, f"{condition} AND {IN_SCOPE}", {**scope.parameters, **parameters})


async def passages_among(db: Reader, scope: Scope, ids: Collection[int]) -> list[Found]:
    """Return those of `ids` that are passages in scope. Like every reader of passages, it keeps the text's order."""
    return await _in_scope(db, scope, f"memory_id {AMONG_IDS}", with_ids(ids)) if ids else []


async def of_kind(db: Reader, scope: Scope, document_id: int, kind: Kind) -> list[Found]:
    """Return a document's passages, or its summaries of one kind, that are in scope."""
    return await _in_scope(db, scope, "document_id = :id AND kind = :kind", {"id": document_id, "kind": kind})


async def of_kind_unscoped(db: Reader, document_id: int, kind: Kind, ordinals: Collection[int] = ()) -> list[Found]:
    """Return a document's passages or summaries of one kind: all of them, or those at the given ordinals."""
    condition = "document_id = :id AND kind = :kind" + f" AND ordinal {AMONG_IDS}" * bool(ordinals)
    return await _passages(db, condition, {"id": document_id, "kind": kind, **with_ids(ordinals)})


async def at_ordinals(db: Reader, scope: Scope, document_id: int, ordinals: Collection[int]) -> list[Found]:
    """Return a document's passages in scope that have these numbers, counted from 0."""
    condition = f"document_id = :id AND ordinal {AMONG_IDS} AND kind = 'passage'"
    return await _in_scope(db, scope, condition, {"id": document_id, **with_ids(ordinals)})


async def at_lines(db: Reader, scope: Scope, document_id: int | None, first: int, last: int) -> list[Found]:
    """Return a document's passages in scope that hold any of the lines from `first` to `last`."""
    condition = "document_id = :id AND kind = 'passage' AND first <= :to AND last >= :from AND first"
    return await _in_scope(db, scope, condition, {"id": document_id, "from": first, "to": last})


async def beside_page(db: Reader, scope: Scope, shown: Sequence[Found], step: int) -> list[Found]:
    """Return the page after the last of those `shown`, or with a `step` of -1 the one before the first."""
    edge = shown[-1 if step > 0 else 0]
    condition = """document_id = :id AND kind = 'passage' AND page > 0
        AND page = (SELECT page FROM passages WHERE memory_id = :edge) + :step"""
    return await _in_scope(db, scope, condition, {"id": edge.document_id, "edge": edge.memory.id, "step": step})


async def chapters_unscoped(db: Reader, document_id: int) -> list[tuple[str, str]]:
    """Return a document's chapter titles, each with the place at which it begins."""
    rows = await db.all(
        """SELECT chapter, place, min(ordinal) FROM passages WHERE document_id = ? AND chapter != ''
           GROUP BY chapter ORDER BY 3""",
        (document_id,),
    )
    return [(chapter, place) for chapter, place, _ in rows]
