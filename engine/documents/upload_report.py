"""Writing the report that people get when an upload batch has finished."""

from collections.abc import Sequence
from dataclasses import dataclass

from config.errors import counted
from engine.documents.store import Document, get_document_unscoped
from engine.documents.uploads import Upload
from engine.storage.database import Reader

_LISTED = 10


@dataclass(frozen=True)
class Outcome:
    """The result of an upload batch: the report's text, whether it failed, and the documents that it gave."""

    text: str
    failed: bool
    """True if an explicitly named file could not be read, or if no file could."""
    document_ids: Sequence[int] = ()


def _line(upload: Upload, document: Document | None) -> str:
    if upload.state == "failed":
        return f"{upload.name} was not read. {upload.note}"
    if not document:
        return f"{upload.name} was removed."
    if upload.state == "known":
        alias = f", as {document.name}" * (document.name != upload.name)
        return f"{upload.name} is already stored{alias}. {upload.note}".strip()
    gaps = f" Not read: {'; '.join(document.gaps)}." * bool(document.gaps)
    return f"Read {document.name}: {document.extent}.{gaps} {upload.note}".strip()


async def outcome_of(db: Reader, uploads: Sequence[Upload]) -> Outcome:
    """Return the outcome of a batch of finished uploads."""
    shown = {
        _line(one, await get_document_unscoped(db, one.document_id)): one for one in uploads if one.state != "skipped"
    }
    states = [one.state for one in shown.values()]
    failed = any(one.state == "failed" and one.way != "folder" for one in uploads) or not {"read", "known"} & {*states}
    lines, skipped = list(shown), sum(one.state == "skipped" for one in uploads)
    if len(lines) > _LISTED:
        troubles = [line for line, one in shown.items() if one.state == "failed" or "Not read: " in line]
        known = f"; {states.count('known'):,} already stored" * ("known" in states)
        more = [f"And {len(troubles) - _LISTED:,} more with faults."] * (len(troubles) > _LISTED)
        lines = [f"Read {counted(states.count('read'), 'file')}{known}.", *troubles[:_LISTED], *more]
    lines += [f"Passed over {counted(skipped, 'file')} with no text to read."] * bool(skipped)
    return Outcome("\n".join(lines), failed, [one.document_id for one in uploads if one.document_id])
