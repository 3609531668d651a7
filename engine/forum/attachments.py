"""Handles a message's files: documents are queued for ingestion, and voice messages are transcribed first."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from config.errors import CoterieError
from config.schema import LimitSettings
from engine.chat.gateway import Attachment, Incoming
from engine.chat.messages import Message, was_seen
from engine.chat.people import Person, identify
from engine.chat.profiles import has_opted_out
from engine.chat.rate_limit import RateLimiter
from engine.chat.threads import Thread, open_thread
from engine.context.dates import duration
from engine.documents import limits
from engine.documents.files import write_file
from engine.documents.ingestion import Ingestion
from engine.documents.parsers import batches
from engine.documents.uploads import (
    IncomingFile,
    Manner,
    UploadBatch,
    add_voice_message,
    drop_voice_message,
    open_upload_batch,
)
from engine.storage.database import Transaction
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Job

log = logging.getLogger(__name__)

LISTEN = "listen"
_INCOMING: TypeAdapter[Any] = TypeAdapter(Incoming)
_VOICE_BYTES = 25 * 10**6


def incoming_file(file: Attachment) -> IncomingFile:
    """Convert a platform's attachment to an `IncomingFile`, noting a fault if it is too large."""
    return IncomingFile(file.name, "gateway", file.address, limits.too_large(file.size))


class Attachments:
    """Takes the files that come with a message, and holds back a voice message until it is transcribed."""

    def __init__(self, ingestion: Ingestion, settings: LimitSettings, clock: Clock) -> None:
        self._ingestion = ingestion
        self._clock = clock
        self._rate_limiter = RateLimiter(clock, lambda: {DAY_SECONDS: settings.files_per_day})

    async def vetted(self, tx: Transaction, person: Person, files: Sequence[IncomingFile]) -> list[IncomingFile]:
        """Return the files, with a fault on each one if its sender has opted out or is over the daily limit."""
        if await has_opted_out(tx, person.id):
            return [replace(file, fault="Its sender has opted out of being remembered.") for file in files]
        return [replace(file, fault=file.fault or self._too_many(person)) for file in files]

    def _too_many(self, person: Person) -> str:
        """Count one file against the person's daily limit, and return the refusal if it is over, or else ""."""
        too_fast = not person.operator and self._rate_limiter.take(person.id)
        return f"That is too many files for one day. Send it again in {duration(too_fast.seconds)}." if too_fast else ""

    async def take(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, message: Message, *, asked: bool
    ) -> None:
        """Open an upload batch for a message's attachments. `asked` means that an agent is to answer it."""
        if not incoming.attachments or incoming.context_only or incoming.author.bot:
            return
        if not asked and await has_opted_out(tx, person.id):
            return
        gateway = self._ingestion.files.gateways[thread.place.gateway]
        moderator = (
            person.operator or thread.place.private or gateway.moderates(thread.place, incoming.author.platform_id)
        )
        manner: Manner = "asked" if asked else "unasked"
        wanted = UploadBatch(0, person.id, thread.id, message.id, None, False, moderator, manner, self._clock())
        files = await self.vetted(tx, person, [*map(incoming_file, incoming.attachments)])
        await open_upload_batch(tx, self._ingestion.jobs, wanted, files, [thread.id])

    async def queue_if_voice(self, incoming: Incoming) -> bool:
        """Queue a voice message for transcription, and return True if the caller should leave it until then.

        Until it is transcribed, nobody knows what it says or whom it addresses.
        """
        if incoming.context_only or incoming.author.bot or not any(file.is_voice for file in incoming.attachments[:1]):
            return False
        async with self._ingestion.db.transaction() as tx:
            thread = await open_thread(tx, incoming.place)
            if not thread.channel.on or await was_seen(tx, thread.place, incoming.platform_id):
                return False
            if self._too_many(await identify(tx, thread.place.gateway, incoming.author)):
                return False
            stored = _INCOMING.dump_json(replace(incoming, replied_attachment=None)).decode()
            if voice_id := await add_voice_message(tx, thread.id, incoming.platform_id, stored):
                ids = {"thread": thread.id, "voice": voice_id}
                await self._ingestion.jobs.add(
                    tx, LISTEN, f"{LISTEN}:{voice_id}", lane=f"{LISTEN}:{thread.id}", ids=ids
                )
        return True

    async def listen(self, hear: Callable[[Incoming], Awaitable[None]], job: Job) -> None:
        """Transcribe a voice message, and pass it to `hear` as text."""
        db, sql = self._ingestion.db, "SELECT incoming FROM voice_messages WHERE id = ?"
        if stored := await db.value(sql, (job.ids["voice"],)):
            incoming: Incoming = _INCOMING.validate_json(stored)
            voice, *others = incoming.attachments
            # On the last attempt, or with no words, treat it as an ordinary file, whose report says what is wrong.
            words = await self._transcribe(incoming, voice, job) if job.attempts < 2 else ""
            files = others if words else [replace(voice, is_voice=False), *others]
            if await db.value(sql, (job.ids["voice"],)):  # or it has been deleted meanwhile
                await hear(replace(incoming, text=f"{incoming.text} {words}".strip(), attachments=tuple(files)))
        async with db.transaction() as tx:
            await drop_voice_message(tx, id=job.ids["voice"])
            await self._ingestion.jobs.finish(tx, job)

    async def _transcribe(self, incoming: Incoming, voice: Attachment, job: Job) -> str:
        """Download and transcribe a voice message. Return "" if that fails."""
        ingestion = self._ingestion
        path = ingestion.files.path(-job.ids["voice"])
        try:
            data = await ingestion.files.fetch(incoming.place.gateway, voice.address, _VOICE_BYTES)
            await asyncio.to_thread(write_file, path, data)
            async with ingestion.parsers.one() as child:
                if await child.call("open", path=str(path), name=voice.name, charset="", skip=0) != "sound":
                    return ""
                return " ".join(
                    [
                        one.text
                        async for batch in batches(child, "sound", ingestion.transcribe)
                        for one in batch["passages"]
                    ]
                )
        except CoterieError as error:
            log.info("A voice message could not be written down: %s", error)
            return ""
        finally:
            await asyncio.to_thread(path.unlink, missing_ok=True)
            await ingestion.parsers.rest()
