"""Storing uploaded files, which are kept in the home for as long as their documents are."""

import asyncio
import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from config.errors import CoterieError
from engine.chat.gateway import Gateway, TemporaryDownloadError
from engine.chat.threads import get_thread
from engine.documents import limits
from engine.documents.uploads import Upload, UploadBatch, clear_stale_files, plain_file_name, rename_upload
from engine.storage.database import Database
from engine.storage.home import private_opener
from engine.work.download import Web
from engine.work.jobs import Job, Jobs

FOLDER = "files"
SWEEP = "sweep"
_RETRY_SECONDS = 1, 2, 4, 8, 15, 30, 60


def stored_path(home: Path, upload_id: int) -> Path:
    """Return the path at which an upload's file is kept."""
    return home / FOLDER / str(upload_id)


def read_path(path: Path) -> bytes:
    """Return a local file's bytes. Raise `CoterieError` if it is too large, unreadable or not an ordinary file."""
    try:
        if not S_ISREG((status := path.stat()).st_mode):
            raise CoterieError("It is not an ordinary file.")
        if fault := limits.too_large(status.st_size):
            raise CoterieError(fault)
        return path.read_bytes()
    except OSError as error:
        raise CoterieError(f"It cannot be opened: {error.strerror}.") from None


@dataclass(frozen=True)
class Files:
    """Fetches uploaded files into the home, and removes them when they are no longer needed."""

    home: Path
    db: Database
    jobs: Jobs
    gateways: Mapping[str, Gateway]
    web: Web

    def path(self, upload_id: int) -> Path:
        """Return the path at which an upload's file is kept."""
        return stored_path(self.home, upload_id)

    async def fetch(self, gateway: str, address: str, most_bytes: int) -> bytes:
        """Download an attachment, retrying through a short outage such as a homeserver's restart."""
        for seconds in _RETRY_SECONDS:
            with suppress(TemporaryDownloadError):
                return await self.gateways[gateway].download(address, most_bytes)
            await asyncio.sleep(seconds)
        return await self.gateways[gateway].download(address, most_bytes)

    async def bring(self, batch: UploadBatch, upload: Upload) -> tuple[str, str]:
        """Save an upload in the home, unless it was saved before a restart. Return its name and character set."""
        path, name, charset = self.path(upload.id), upload.name, upload.note
        if await asyncio.to_thread(path.exists):
            return name, charset
        if upload.way == "web":
            got = await self.web.get(upload.address, limits.FILE_BYTES)
            data, name, charset = got.data, plain_file_name(got.name), got.charset[:40]
            async with self.db.transaction() as tx:
                await rename_upload(tx, upload, name, charset)
        elif upload.way == "gateway":
            place = (await get_thread(self.db, batch.thread_id)).place
            data = await self.fetch(place.gateway, upload.address, limits.FILE_BYTES)
        else:
            data = await asyncio.to_thread(read_path, Path(upload.address))
        await asyncio.to_thread(write_file, path, data)
        return name, charset

    def digest(self, upload_id: int) -> str:
        """Return the SHA-256 hash of an upload's file, in hexadecimal."""
        with self.path(upload_id).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    async def remove_stale(self) -> None:
        """Remove the files of uploads that are no longer needed from the disk."""
        stale = await self.db.all("SELECT upload_id FROM stale_files")
        for [upload_id] in stale:
            for path in (self.path(upload_id), self.path(upload_id).with_suffix(".part")):
                await asyncio.to_thread(path.unlink, missing_ok=True)
        if stale:
            async with self.db.transaction() as tx:
                await clear_stale_files(tx, [row[0] for row in stale])

    async def sweep(self, job: Job) -> None:
        """Run the job that removes stale files. It stays queued if more have become stale meanwhile."""
        await self.remove_stale()
        async with self.db.transaction() as tx:
            more = await tx.one("SELECT 1 FROM stale_files")
            await (self.jobs.advance(tx, job, 0, 0) if more else self.jobs.finish(tx, job))


def write_file(path: Path, data: bytes) -> None:
    """Write a file atomically, readable only by its owner. Raise `CoterieError` if that fails."""
    part = path.with_suffix(".part")
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with open(part, "wb", opener=private_opener) as file:
            file.write(data)
            os.fsync(file.fileno())
        part.replace(path)
    except OSError as error:
        raise CoterieError(f"It could not be saved on Coterie's machine: {error.strerror}.") from None
