"""Uploads and their batches. They are stored before any file is fetched, so a restart loses none."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from config.text import storable
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

READ = "read"
REPORT = "read_report"

Way = Literal["gateway", "web", "path", "folder"]
"""Where a file comes from. "folder" means that it was found in one, so it is skipped if it has no readable text."""
State = Literal["waiting", "read", "known", "failed", "skipped", "removed"]
Manner = Literal["asked", "unasked", "silent", "study"]
"""How a batch is reported.

"asked" gets a report in the chat, and so does "unasked", except for its pictures and recordings. "silent" is reported
only to the code that waits for it. "study" is silent too, and replaces no older version, because an active LoRA may
have been trained on that.
"""

_NAME_CHARACTERS = 120
_MEDIA = re.compile(r"(?i)\.(?:png|jpe?g|gif|webp|avif|heic|bmp|mp4|mov|webm|mkv|mp3|ogg|wav|m4a)$")


@dataclass(frozen=True)
class IncomingFile:
    """A file that someone has asked to have read, before it is stored as an upload."""

    name: str
    way: Way
    address: str
    fault: str = ""
    """The reason why it cannot be read, if that is already known."""


@dataclass(frozen=True)
class UploadBatch:
    """The files of one upload or `/read`, which are processed together and get one report."""

    id: int
    person_id: int
    thread_id: int
    message_id: int | None
    owner_id: int | None
    briefing: bool
    moderator: bool
    manner: Manner
    opened: float

    @property
    def is_silent(self) -> bool:
        return self.manner in ("silent", "study")

    @property
    def key(self) -> str:
        """The outbox key of the batch's one message, which shows its progress and then its report."""
        return f"reading:{self.id}"


@dataclass(frozen=True)
class Upload:
    """One file of a batch, to be stored in one thread."""

    id: int
    batch_id: int
    thread_id: int
    name: str
    way: Way
    address: str
    state: State
    note: str
    document_id: int | None

    @property
    def is_media(self) -> bool:
        return bool(_MEDIA.search(self.name))


def plain_file_name(name: str) -> str:
    """Return a name on one line that cannot form a Markdown link, mention or code. A long one keeps its end."""
    visible = "".join(char if char.isprintable() else " " for char in storable(name))
    return " ".join(visible.translate(str.maketrans("[]<>`", "()()'")).split())[-_NAME_CHARACTERS:] or "file"


async def open_upload_batch(
    tx: Transaction, jobs: Jobs, wanted: UploadBatch, files: Sequence[IncomingFile], threads: Collection[int]
) -> int:
    """Store an upload batch, queue the job that reads it, and return its id.

    The id in `wanted` is ignored. Each file is stored once for each of `threads`.
    """
    batch_id: int = await tx.value(
        """INSERT INTO upload_batches (person_id, thread_id, message_id, owner_id, briefing, moderator, manner, opened)
           VALUES (:person_id, :thread_id, :message_id, :owner_id, :briefing, :moderator, :manner, :opened)
           RETURNING id""",
        vars(wanted),
    )
    await tx.run_many(
        "INSERT INTO uploads (batch_id, thread_id, name, way, address, state, note) VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (batch_id, thread_id, plain_file_name(file.name), file.way, file.address * (not file.fault),
             "failed" if file.fault else "waiting", file.fault)
            for file in files
            for thread_id in threads
        ],
    )  # fmt: skip
    # One person's files are read in order, so that the later version wins. Others' do not wait for them.
    lane, ids = f"{READ}:{wanted.thread_id}:{wanted.person_id}", {"thread": wanted.thread_id, "reading": batch_id}
    await jobs.add(tx, READ, f"{READ}:{batch_id}", lane=lane, ids=ids)
    return batch_id


async def get_batch(db: Reader, batch_id: int) -> UploadBatch | None:
    """Return an upload batch, or None if it has been deleted."""
    row = await db.one("SELECT * FROM upload_batches WHERE id = ?", (batch_id,))
    return UploadBatch(**dict(row)) if row else None


async def uploads_of(db: Reader, batch_id: int) -> list[Upload]:
    """Return a batch's uploads in order."""
    return [
        Upload(**dict(row)) for row in await db.all("SELECT * FROM uploads WHERE batch_id = ? ORDER BY id", (batch_id,))
    ]


async def next_upload(db: Reader, batch_id: int) -> Upload | None:
    """Return the batch's first upload that is still waiting, or None."""
    row = await db.one(
        "SELECT * FROM uploads WHERE batch_id = ? AND state = 'waiting' ORDER BY id LIMIT 1", (batch_id,)
    )
    return Upload(**dict(row)) if row else None


async def is_waiting(db: Reader, upload: Upload) -> bool:
    """Return True if the upload is still to be finished. It is not once its message or document is forgotten."""
    return bool(await db.value("SELECT state = 'waiting' FROM uploads WHERE id = ?", (upload.id,)))


async def uploads_with(db: Reader, message_ids: Collection[int]) -> list[Upload]:
    """Return the uploads that came with these messages, in order."""
    sql = f"""SELECT * FROM uploads WHERE batch_id IN (SELECT id FROM upload_batches WHERE message_id {AMONG_IDS})
              ORDER BY id"""
    return [Upload(**dict(row)) for row in await db.all(sql, with_ids(message_ids))]


async def close_upload(
    tx: Transaction, upload: Upload, state: State, note: str = "", document_id: int | None = None
) -> None:
    """Record a waiting upload's final state. Unless that is "read", mark its file for removal."""
    await tx.run(
        "UPDATE uploads SET state = ?, note = ?, document_id = ?, address = '' WHERE id = ? AND state = 'waiting'",
        (state, note, document_id, upload.id),
    )
    if state != "read":
        await tx.run("INSERT OR IGNORE INTO stale_files VALUES (?)", (upload.id,))


async def rename_upload(tx: Transaction, upload: Upload, name: str, charset: str) -> None:
    """Record the name and the character set that a web server has given for a file."""
    await tx.run("UPDATE uploads SET name = ?, note = ? WHERE id = ?", (name, charset, upload.id))


async def set_document(tx: Transaction, upload: Upload, document_id: int) -> None:
    """Record which document an upload is being read into."""
    await tx.run("UPDATE uploads SET document_id = ? WHERE id = ?", (document_id, upload.id))


async def close_batch(tx: Transaction, batch: UploadBatch) -> None:
    """Delete a finished batch, unless it came with a message: then it goes when that message does."""
    await tx.run("DELETE FROM upload_batches WHERE id = ? AND message_id IS NULL", (batch.id,))


async def clear_stale_files(tx: Transaction, upload_ids: Collection[int]) -> None:
    """Record that the files of these uploads have been removed from the disk."""
    await tx.run(f"DELETE FROM stale_files WHERE upload_id {AMONG_IDS}", with_ids(upload_ids))


async def add_voice_message(tx: Transaction, thread_id: int, platform_id: str, incoming: str) -> int | None:
    """Keep a voice message, as JSON, until it is transcribed. Return its id, or None if it is kept already."""
    sql = "INSERT OR IGNORE INTO voice_messages (thread_id, platform_id, incoming) VALUES (?, ?, ?) RETURNING id"
    voice_id: int | None = await tx.value(sql, (thread_id, platform_id, incoming))
    return voice_id


async def drop_voice_message(tx: Transaction, *, id: int | None = None, platform_id: str | None = None) -> None:
    """Delete a voice message by its id once it is transcribed, or by its platform id when its sender deletes it."""
    await tx.run("DELETE FROM voice_messages WHERE id = ? OR platform_id = ?", (id, platform_id))


def forget_uploads_with(forgetting: Forgetting) -> None:
    """Have uploads and voice messages deleted when their thread is forgotten, and uploads when their sender is."""

    async def of_threads(tx: Transaction, ids: Collection[int]) -> None:
        await tx.run(f"DELETE FROM uploads WHERE thread_id {AMONG_IDS}", with_ids(ids))
        await tx.run(f"DELETE FROM upload_batches WHERE thread_id {AMONG_IDS}", with_ids(ids))
        await tx.run(f"DELETE FROM voice_messages WHERE thread_id {AMONG_IDS}", with_ids(ids))

    async def of_people(tx: Transaction, ids: Collection[int]) -> None:
        await tx.run(f"DELETE FROM upload_batches WHERE person_id {AMONG_IDS}", with_ids(ids))

    forgetting.on_threads.append(of_threads)
    forgetting.on_people.append(of_people)
