"""Parsing one file and storing its passages. Each batch of passages commits separately, and is searchable at once."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from config.errors import CoterieError
from engine.chat.messages import end_of_thread, get_message
from engine.documents import store
from engine.documents.files import Files
from engine.documents.parsers import Parsers, Transcribe, batches, loose_passage
from engine.documents.store import Document
from engine.documents.uploads import Upload, UploadBatch, close_upload, is_waiting, plain_file_name
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import add_memory, memory_id_of
from engine.storage.database import Database, Reader, Transaction
from engine.work.child import Child
from engine.work.jobs import Job, Jobs

Describe = Callable[[UploadBatch, Upload, str], Awaitable[str]]
"""A function that has an agent's model describe a JPEG. It returns "" if no agent's model has vision."""

# The generic file names that chat clients give to pasted text.
_GENERIC_NAME = re.compile(r"(?i)(?:message|file|document|untitled|pasted[ _-]?text)(?:\.\w+)?")
_OCR_FORMATS = "PDF", "picture", "e-mail", "Word", "slides"
_REPLACES = "It replaces the older version."


class Withdrawn(Exception):
    """Raised when an upload is forgotten while it is being read."""


async def _in_same_partition(db: Reader, batch: UploadBatch, upload: Upload, **filters: object) -> list[Document]:
    """Return the other documents in the upload's partition that match the filters."""
    partition = {"thread_id": upload.thread_id, "owner_id": batch.owner_id, "is_briefing": batch.briefing}
    return await store.documents_unscoped(db, except_upload=upload.id, **partition, **filters)


def _lineage(upload: Upload, name: str, kind: str) -> str:
    """Return the key that all versions of a file share, or "" if files like this one have no versions."""
    has_versions = kind not in ("picture", "sound") and not _GENERIC_NAME.fullmatch(name)
    return (upload.address if upload.way == "web" else name.casefold()) * has_versions


async def begun(db: Reader, upload: Upload) -> Document | None:
    """Return the document that an upload is being read into, if there is one yet."""
    return next(iter(await store.documents_unscoped(db, upload_id=upload.id)), None)


@dataclass(frozen=True)
class Ingestion:
    """Reads uploaded files into documents and their passages."""

    db: Database
    jobs: Jobs
    files: Files
    parsers: Parsers
    forgetting: Forgetting
    transcribe: Transcribe
    describe: Describe

    async def read(self, job: Job, batch: UploadBatch, upload: Upload) -> None:
        """Read one file. Raise `CoterieError` with what is wrong with it, or `Withdrawn` if it is forgotten."""
        name, charset = await self.files.bring(batch, upload)
        digest = await asyncio.to_thread(self.files.digest, upload.id)
        document = await begun(self.db, upload)
        duplicates = [] if document else await _in_same_partition(self.db, batch, upload, digest=digest)
        if duplicates and not (
            duplicates[0].unread and duplicates[0].format in _OCR_FORMATS
        ):  # OCR may have been installed since
            async with self.db.transaction() as tx:
                older = await self._replaced_documents(
                    tx, batch, upload, _lineage(upload, name, duplicates[0].format), ""
                )
                outdated = [old.id for old in older if old not in duplicates]
                await self.forgetting.forget(tx, outdated, remake=False)
                await close_upload(tx, upload, "known", _REPLACES * bool(outdated), duplicates[0].id)
            return
        sql = "SELECT coalesce(max(page), -1) FROM passages WHERE document_id = ?"
        last_page = await self.db.value(sql, (document and document.id,))
        async with self.parsers.one() as child:
            path = str(self.files.path(upload.id))
            kind = await child.call("open", path=path, name=name, charset=charset, skip=last_page)
            to_skip = document.stored if document and kind not in ("PDF", "sound") else 0
            async for parsed in batches(child, kind, self.transcribe, last_page):
                passages = [one for one in parsed["passages"][to_skip:] if kind != "PDF" or one.page > last_page]
                to_skip = max(to_skip - len(parsed["passages"]), 0)
                if kind == "picture" and parsed["over"]:
                    passages += await self._describe_picture(
                        child, batch, upload, parsed, has_text=bool(passages or document)
                    )
                elif parsed["over"]:
                    passages += await self._describe_embedded(child, batch, upload, parsed)
                if not document and not passages and parsed["over"]:
                    raise CoterieError(_no_text_message(kind, parsed["unread"]))
                async with self.db.transaction() as tx:
                    if not await is_waiting(tx, upload):
                        raise Withdrawn
                    document = await begun(tx, upload)
                    if document or passages:
                        title = upload.way == "web" and kind == "HTML" and parsed["title"]
                        document = document or await self._begin(
                            tx, batch, upload, plain_file_name(title[:80]) if title else name, digest, kind
                        )
                        await self._store(tx, batch, upload, document, passages, parsed)
                    await self.jobs.advance(tx, job, upload.id, parsed["done"] / (parsed["total"] or 1))

    async def _describe_embedded(
        self, child: Child, batch: UploadBatch, upload: Upload, parsed: dict[str, Any]
    ) -> list[Any]:
        """Return a passage for each picture inside a file, if an agent's model has vision."""
        found = []
        for number, place in enumerate(parsed.get("pictures", ())):
            try:
                text = await self.describe(batch, upload, await child.call("picture", number=number))
            except CoterieError as error:
                parsed["unread"][f"what its pictures show. {str(error).rstrip('.')}"] = []
                break
            if not text:
                break
            found.append(loose_passage(f"The picture shows: {text}", place or f"picture {number + 1}"))
        return found

    async def _describe_picture(
        self, child: Child, batch: UploadBatch, upload: Upload, parsed: dict[str, Any], *, has_text: bool
    ) -> list[Any]:
        """Return a passage with a vision model's description of a picture, if there is one."""
        try:
            text = await self.describe(batch, upload, await child.call("picture"))
        except CoterieError as error:
            if not has_text:
                raise
            parsed["unread"] = {f"what it shows besides text. {str(error).rstrip('.')}": []}
            return []
        if text:
            parsed["unread"] = {}
        return [loose_passage(f"The picture shows: {text}", "")] if text else []

    async def _begin(
        self, tx: Transaction, batch: UploadBatch, upload: Upload, name: str, digest: str, kind: str
    ) -> Document:
        """Create the upload's document, adding a number to its name if another document has that name."""
        lineage = _lineage(upload, name, kind)
        # Two documents of one name could not be told apart in a citation.
        leaving = {old.id for old in await self._replaced_documents(tx, batch, upload, lineage, digest)}
        shown, number = name, 1
        while {other.id for other in await _in_same_partition(tx, batch, upload, name=shown)} - leaving:
            number += 1
            shown = re.sub(r"(\.\w{1,5})?$", rf" ({number})\1", name, count=1)
        message = await get_message(tx, batch.message_id) if batch.message_id else None
        position = message.position if message else max(batch.opened, await end_of_thread(tx, upload.thread_id) + 1e-4)
        document_id = await add_memory(
            tx, self.jobs, "document", upload.thread_id, "", shown, batch.opened, position=position, kind="file",
            author_id=batch.person_id, owner_id=batch.owner_id, briefing=bool(batch.briefing),
            sources=[("copy", await memory_id_of(tx, message.id))] if message else (),
        )  # fmt: skip
        await store.add_document(tx, document_id, upload, lineage, digest, kind)
        document = await store.get_document_unscoped(tx, document_id)
        assert document
        return document

    async def _replaced_documents(
        self, db: Reader, batch: UploadBatch, upload: Upload, lineage: str, digest: str
    ) -> list[Document]:
        """Return the documents that an upload replaces: the same file read less fully, or an older version.

        Only a moderator's upload replaces someone else's document.
        """
        if batch.manner == "study":
            return []
        # Two files of the same name in one upload batch are separate files, not versions.
        versions = (
            await _in_same_partition(db, batch, upload, except_batch=batch.id, lineage=lineage) if lineage else []
        )
        by_name = sorted(versions, key=lambda one: len(one.name))[:1]  # the shortest name has no "(2)" added
        own = [one for one in versions if one.uploader_id == batch.person_id]
        duplicates = [
            one
            for one in await _in_same_partition(db, batch, upload, digest=digest)
            if one.uploader_id == batch.person_id or batch.moderator
        ]
        return [one for one in duplicates or own or by_name * batch.moderator if one.upload_id < upload.id]

    async def _store(
        self,
        tx: Transaction,
        batch: UploadBatch,
        upload: Upload,
        document: Document,
        passages: list[Any],
        parsed: dict[str, Any],
    ) -> None:
        """Store a batch of passages. After the last one, forget older versions and close the upload."""
        await store.add_passages(tx, self.jobs, document, passages)
        row = await store.note_progress(tx, document, parsed)
        if row and parsed["over"]:  # only now: a new version that fails must leave the old one standing
            older = await self._replaced_documents(tx, batch, upload, row["lineage"], row["digest"])
            await self.forgetting.forget(tx, [old.id for old in older], remake=False)
            same_name = row["lineage"] and await _in_same_partition(tx, batch, upload, lineage=row["lineage"])
            note = _REPLACES if older else "The other file of that name stays." * bool(same_name)
            await close_upload(tx, upload, "read", f"{note} {parsed['notice']}".strip(), document.id)


def _no_text_message(kind: str, unread: dict[str, list[int]]) -> str:
    """Return the message that explains why a file gave no text."""
    if any(reason.endswith(("hidden", "hides")) for reason in unread):
        return f"All that it holds is hidden: {'; '.join(unread)}."
    for reason, pages in unread.items():
        return f"It is {reason}." if pages else f"{reason[0].upper()}{reason[1:]}."
    if kind == "picture":
        return "OCR found no text in this picture, and no agent here has a model with vision."
    return "No speech could be heard in it." if kind == "sound" else "It is empty: there is no text in it."
