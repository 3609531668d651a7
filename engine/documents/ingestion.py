"""Reading one file into passages. Each batch commits by itself, and is searchable from then on."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError
from engine.chat.messages import end_of_thread, get_message
from engine.documents.files import Files
from engine.documents.parsers import Parsers, Transcribe, batches, loose_passage
from engine.documents.store import Document, add_passages, documents_where, get_document
from engine.documents.uploads import Reading, Upload, close_upload, is_waiting, plain_file_name
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import add_memory, memory_id_of
from engine.storage.database import Database, Reader, Transaction
from engine.work.child import Child
from engine.work.jobs import Job, Jobs

Describe = Callable[[Reading, Upload, str], Awaitable[str]]
"""What an agent's model sees in a JPEG. Nothing where none has vision."""

_ON_ITS_SHELF = """thread_id = :thread AND owner_id IS :owner AND (briefed_by IS NOT NULL) = :briefing
    AND upload_id != :upload"""
# What clients call anything that is pasted.
_NAMELESS = re.compile(r"(?i)(?:message|file|document|untitled|pasted[ _-]?text)(?:\.\w+)?")
_PROSE = "PDF", "Word", "slides", "OpenDocument", "RTF", "EPUB", "HTML", "Markdown", "text", "e-mail", "sound"
_PICTURED = "PDF", "picture", "e-mail"
_REPLACES = "It replaces the older version."
_SHORT_PASSAGES = 4
"""A prompt holds so many whole, so they need no summary."""


class Withdrawn(Exception):
    """It was forgotten while it was being read."""


async def _beside(db: Reader, reading: Reading, upload: Upload, column: str, value: str) -> list[Document]:
    shelf = {"thread": upload.thread_id, "owner": reading.owner_id, "briefing": reading.briefing, "upload": upload.id}
    return await documents_where(db, f"{column} = :value AND {_ON_ITS_SHELF}", {**shelf, "value": value})


def _lineage(upload: Upload, name: str, kind: str) -> str:
    has_versions = kind not in ("picture", "sound") and not _NAMELESS.fullmatch(name)
    return (upload.address if upload.way == "web" else name.casefold()) * has_versions


async def begun(db: Reader, upload: Upload) -> Document | None:
    return next(iter(await documents_where(db, "upload_id = :id", {"id": upload.id})), None)


@dataclass(frozen=True)
class Intake:
    db: Database
    jobs: Jobs
    files: Files
    parsers: Parsers
    forgetting: Forgetting
    transcribe: Transcribe
    describe: Describe

    async def read(self, job: Job, reading: Reading, upload: Upload) -> None:
        """Raises `CoterieError` with what is wrong with the file, or `Withdrawn`."""
        name, charset = await self.files.bring(reading, upload)
        digest = await asyncio.to_thread(self.files.digest, upload.id)
        document = await begun(self.db, upload)
        twins = [] if document else await _beside(self.db, reading, upload, "digest", digest)
        if twins and not (twins[0].unread and twins[0].format in _PICTURED):  # OCR may have been installed since
            async with self.db.transaction() as tx:
                older = await self._older(tx, reading, upload, _lineage(upload, name, twins[0].format), "")
                outdated = [old.id for old in older if old not in twins]
                await self.forgetting.forget(tx, outdated, remake=False)
                await close_upload(tx, upload, "known", _REPLACES * bool(outdated), twins[0].id)
            return
        sql = "SELECT coalesce(max(page), -1) FROM passages WHERE document_id = ?"
        last_page = await self.db.value(sql, (document and document.id,))
        async with self.parsers.one() as child:
            path = str(self.files.path(upload.id))
            kind = await child.call("open", path=path, name=name, charset=charset, skip=last_page)
            to_pass = document.stored if document and kind not in ("PDF", "sound") else 0
            async for batch in batches(child, kind, self.transcribe, last_page):
                passages = [one for one in batch["passages"][to_pass:] if kind != "PDF" or one.page > last_page]
                to_pass = max(to_pass - len(batch["passages"]), 0)
                if kind == "picture" and batch["over"]:
                    passages += await self._seen(child, reading, upload, batch, has_text=bool(passages or document))
                if not document and not passages and batch["over"]:
                    raise CoterieError(_nothing_in(kind, batch["unread"]))
                async with self.db.transaction() as tx:
                    if not await is_waiting(tx, upload):
                        raise Withdrawn
                    document = await begun(tx, upload)
                    if document or passages:
                        title = upload.way == "web" and kind == "HTML" and batch["title"]
                        document = document or await self._begin(
                            tx, reading, upload, plain_file_name(title[:80]) if title else name, digest, kind
                        )
                        await self._store(tx, reading, upload, document, passages, batch)
                    await self.jobs.advance(tx, job, upload.id, batch["done"] / (batch["total"] or 1))

    async def _seen(
        self, child: Child, reading: Reading, upload: Upload, batch: dict[str, Any], *, has_text: bool
    ) -> list[Any]:
        try:
            text = await self.describe(reading, upload, await child.call("picture"))
        except CoterieError as error:
            if not has_text:
                raise
            batch["unread"] = {f"what it shows besides text. {str(error).rstrip('.')}": []}
            return []
        if text:
            batch["unread"] = {}
        return [loose_passage(f"The picture shows: {text}", "")] if text else []

    async def _begin(
        self, tx: Transaction, reading: Reading, upload: Upload, name: str, digest: str, kind: str
    ) -> Document:
        lineage = _lineage(upload, name, kind)
        # Two documents of one name could not be told apart in a citation.
        leaving = {old.id for old in await self._older(tx, reading, upload, lineage, digest)}
        shown, number = name, 1
        while {other.id for other in await _beside(tx, reading, upload, "kind = 'file' AND text", shown)} - leaving:
            number += 1
            shown = re.sub(r"(\.\w{1,5})?$", rf" ({number})\1", name, count=1)
        message = await get_message(tx, reading.message_id) if reading.message_id else None
        position = (
            message.position if message else max(reading.opened, await end_of_thread(tx, upload.thread_id) + 1e-4)
        )
        document_id = await add_memory(
            tx, self.jobs, "document", upload.thread_id, "", shown, reading.opened, position=position, kind="file",
            author_id=reading.person_id, owner_id=reading.owner_id, briefing=bool(reading.briefing),
            sources=[("copy", await memory_id_of(tx, message.id))] if message else (),
        )  # fmt: skip
        await tx.run(
            "INSERT INTO documents (id, upload_id, reading_id, lineage, digest, format) VALUES (?, ?, ?, ?, ?, ?)",
            (document_id, upload.id, reading.id, lineage, digest, kind),
        )
        await tx.run("UPDATE uploads SET document_id = ? WHERE id = ?", (document_id, upload.id))
        document = await get_document(tx, document_id)
        assert document
        return document

    async def _older(self, db: Reader, reading: Reading, upload: Upload, lineage: str, digest: str) -> list[Document]:
        """What it replaces: the same file, read less well, or the version that this person may replace."""
        if reading.manner == "study":
            return []
        # Two files of one name that come together are two files.
        column = f"reading_id != {reading.id:d} AND lineage"
        versions = await _beside(db, reading, upload, column, lineage) if lineage else []
        by_name = sorted(versions, key=lambda one: len(one.name))[:1]  # not one that was stored beside it
        own = [one for one in versions if one.uploader_id == reading.person_id]
        twins = [
            one
            for one in await _beside(db, reading, upload, "digest", digest)
            if one.uploader_id == reading.person_id or reading.moderator
        ]
        return [one for one in twins or own or by_name * reading.moderator if one.upload_id < upload.id]

    async def _store(
        self,
        tx: Transaction,
        reading: Reading,
        upload: Upload,
        document: Document,
        passages: list[Any],
        batch: dict[str, Any],
    ) -> None:
        await add_passages(tx, self.jobs, document, passages)
        row = await tx.one(
            """UPDATE documents SET title = :title, unit = :unit, done = :done, total = :total, unread = :unread,
               is_read = :over, to_outline = :over AND :is_prose AND stored > :short WHERE id = :id RETURNING *""",
            {
                **{key: batch[key] for key in ("unit", "done", "total", "over")},
                "title": plain_file_name(batch["title"][:100]) if batch["title"] else "",
                "unread": json.dumps(batch["unread"]), "id": document.id,
                "is_prose": document.format in _PROSE, "short": _SHORT_PASSAGES,
            },
        )  # fmt: skip
        if row and batch["over"]:  # only now: a new version that fails must leave the old one standing
            older = await self._older(tx, reading, upload, row["lineage"], row["digest"])
            await self.forgetting.forget(tx, [old.id for old in older], remake=False)
            rivals = row["lineage"] and await _beside(tx, reading, upload, "lineage", row["lineage"])
            note = _REPLACES if older else "The other file of that name stays." * bool(rivals)
            await close_upload(tx, upload, "read", f"{note} {batch['notice']}".strip(), document.id)


def _nothing_in(kind: str, unread: dict[str, list[int]]) -> str:
    if any(reason.endswith(("hidden", "hides")) for reason in unread):
        return f"All that it holds is hidden: {'; '.join(unread)}."
    for reason, pages in unread.items():
        return f"It is {reason}." if pages else f"{reason[0].upper()}{reason[1:]}."
    if kind == "picture":
        return "OCR found no text in this picture, and no agent here has a model with vision."
    return "No speech could be heard in it." if kind == "sound" else "It is empty: there is no text in it."
