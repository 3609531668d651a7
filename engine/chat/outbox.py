"""The queue of everything that is posted. Entries have keys, survive a crash, and can be revised or withdrawn."""

import json
import logging
import secrets
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Protocol

from config.text import storable
from engine.chat.agents import Agent
from engine.chat.cleaning import block_pings
from engine.chat.gateway import Gateway, Post, Refused, Unreachable
from engine.chat.splitting import split
from engine.chat.threads import Place, Thread, get_thread
from engine.storage.database import Database, Reader, Row, Transaction
from engine.work.jobs import Handler, Job, Jobs, Postpone
from engine.work.priority_lock import Priority

log = logging.getLogger(__name__)

ANSWER = "command:"
"""The prefix of the key of a command's answer. Such an entry is never revised."""
_IS_AN_ANSWER = f"key GLOB '{ANSWER}*'"


def outbox_lane(thread_id: int) -> str:
    """Return the name of the job lane that delivers a thread's posts in order."""
    return f"out:{thread_id}"


async def is_delivered(db: Reader, platform_id: str) -> bool:
    """Return True if the outbox posted the message with this platform id."""
    return await db.one("SELECT 1 FROM outbox_parts WHERE platform_id = ?", (platform_id,)) is not None


async def delivered_among(db: Reader, platform_ids: Collection[str]) -> list[str]:
    """Return those of these platform ids that are of messages which the outbox posted."""
    sql = "SELECT platform_id FROM outbox_parts WHERE platform_id IN (SELECT value FROM json_each(?))"
    return await db.column(sql, (json.dumps(list(platform_ids)),))


async def posted_texts(db: Reader, message_ids: Collection[int]) -> dict[int, str]:
    """Map agents' messages to their texts as they were posted, with any footer."""
    sql = "SELECT message_id, text FROM outbox WHERE message_id IN (SELECT value FROM json_each(?))"
    return {row[0]: row[1] for row in await db.all(sql, (json.dumps(list(message_ids)),))}


class Guard(Protocol):
    """The privacy check on agents' messages. A higher layer provides it, since it knows their sources."""

    async def may_post(self, message_id: int) -> bool:
        """Return True if the message may still be posted, since all that it drew on is visible in its thread."""

    async def not_posted(self, tx: Transaction, message_id: int) -> None:
        """Handle a message that was refused before any part of it arrived."""


class Outbox:
    """Queues everything that is posted, under a key by which it can be revised, and delivers it through a gateway."""

    def __init__(self, db: Database, jobs: Jobs, gateways: Mapping[str, Gateway]) -> None:
        self._db = db
        self._jobs = jobs
        self._gateways = gateways
        self.guard: Guard | None = None
        jobs.register("deliver", Handler(self._deliver, ready=self.reaches))

    async def reaches(self, job: Job) -> bool:
        """Return True if this process can post in the job's thread now."""
        place = (await get_thread(self._db, job.ids["thread"])).place
        gateway = self._gateways.get(place.gateway)
        return gateway is not None and gateway.reaches(place)

    def prefix(self, place: Place) -> str:
        """Return the prefix that commands begin with in that place."""
        return self._gateways[place.gateway].command_prefix

    @asynccontextmanager
    async def drafting(self, thread: Thread, key: str, agent: Agent) -> AsyncIterator[Callable[[str], None]]:
        """Yield a function that shows a reply while it is being written. The draft is withdrawn afterwards."""
        gateway = self._gateways[thread.place.gateway]
        avatar = await self._db.value("SELECT avatar FROM agents WHERE id = ?", (agent.id,))
        try:
            yield lambda text: gateway.draft(thread.place, Post(key, text, agent.name, avatar=avatar))
        finally:
            gateway.draft(thread.place, Post(key, "", agent.name))

    async def put(
        self,
        tx: Transaction,
        thread_id: int,
        key: str,
        text: str,
        *,
        agent: Agent | None = None,
        message_id: int | None = None,
        reply_to: str | None = None,
        file: bytes | None = None,
        ping: str | None = None,
    ) -> None:
        """Post `text`, or revise what was posted under this key. Without an agent it is a notice."""
        row = await tx.one(
            """INSERT INTO outbox
               (key, nonce, thread_id, message_id, agent_id, speaker, text, reply_to, file, ping, revision)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)
               ON CONFLICT (key) DO UPDATE SET text = excluded.text, revision = revision + 1
               WHERE text != excluded.text RETURNING *""",
            (
                key, secrets.token_hex(8), thread_id, message_id, agent and agent.id, agent and agent.name,
                block_pings(storable(text)), reply_to, file, ping,
            ),
        )  # fmt: skip
        await self._queue(tx, row)

    async def revise(self, tx: Transaction, key: str, text: str) -> None:
        """Change the text of the entry with this key, if any. An empty text deletes it from the platform."""
        row = await tx.one(
            "UPDATE outbox SET text = ?1, revision = revision + 1 WHERE key = ?2 AND text != ?1 RETURNING *",
            (block_pings(storable(text)), key),
        )
        await self._queue(tx, row)

    async def revise_line(self, tx: Transaction, message_id: int | None, text: str) -> None:
        """Change the text that was posted for a stored message, if it has an entry."""
        if key := await tx.value("SELECT key FROM outbox WHERE message_id = ?", (message_id,)):
            await self.revise(tx, key, text)

    async def waiting_answers(self, db: Reader) -> list[Row]:
        """Return a row for each undelivered command answer: key, text, whether it is a file, and whose DM it is in."""
        return await db.all(
            f"""SELECT key, text, file IS NOT NULL, partner_id FROM outbox JOIN threads ON threads.id = thread_id
                WHERE {_IS_AN_ANSWER} AND text != ''"""
        )

    async def withhold(self, tx: Transaction, key: str, notice: str) -> None:
        """Replace an undelivered entry's text and file with a notice."""
        await tx.run("UPDATE outbox SET text = ?, file = NULL WHERE key = ?", (notice, key))

    async def empty_lines(self, tx: Transaction, message_ids: Collection[int]) -> None:
        """Empty the entries of forgotten messages. What is on the platform stays, and what still waits is not sent."""
        sql = "UPDATE outbox SET text = '' WHERE message_id IN (SELECT value FROM json_each(?))"
        await tx.run(sql, (json.dumps(list(message_ids)),))

    async def empty_threads(self, tx: Transaction, ids: Collection[int]) -> None:
        """Empty every entry of these forgotten threads in the same way, files included."""
        sql = "UPDATE outbox SET text = '', file = NULL WHERE thread_id IN (SELECT value FROM json_each(?))"
        await tx.run(sql, (json.dumps(list(ids)),))

    async def _queue(self, tx: Transaction, entry: Row | None) -> None:
        if entry:
            await self._jobs.add(
                tx,
                "deliver",
                f"deliver:{entry['id']}:{entry['revision']}",
                lane=outbox_lane(entry["thread_id"]),
                ids={"entry": entry["id"], "thread": entry["thread_id"]},
                priority=Priority.REPLY,
            )

    async def _deliver(self, job: Job) -> None:
        place = (await get_thread(self._db, job.ids["thread"])).place
        entry = await self._db.one("SELECT * FROM outbox WHERE id = ?", (job.ids["entry"],))
        assert entry, "entries are emptied, never deleted"
        undelivered = await self._undelivered_message(entry)
        try:
            if self.guard and undelivered and not await self.guard.may_post(undelivered):
                raise Refused("someone has joined who may not hear what it drew on")
            await self._bring_up_to_date(place, entry)
        except Unreachable as error:
            log.warning("A message for %s has to wait: %s", place.name, error)
            raise Postpone(error.retry_seconds) from error
        except Refused as error:
            log.error("A message for %s was refused: %s", place.name, error)
            if self.guard and (undelivered := await self._undelivered_message(entry)):
                async with self._db.transaction() as tx:
                    await self.guard.not_posted(tx, undelivered)
        async with self._db.transaction() as tx:
            await tx.run("UPDATE outbox SET file = NULL WHERE id = ? AND file IS NOT NULL", (job.ids["entry"],))
            # It may quote memories, which must not outlast their being forgotten.
            await tx.run(f"UPDATE outbox SET text = '' WHERE id = ? AND {_IS_AN_ANSWER}", (job.ids["entry"],))
            await self._jobs.finish(tx, job)

    async def _undelivered_message(self, entry: Row) -> int | None:
        """Return the id of the entry's message, or None if it has none or a part is known to have arrived."""
        sql = "SELECT 1 FROM outbox_parts WHERE entry_id = ? AND platform_id IS NOT NULL"
        return None if await self._db.one(sql, (entry["id"],)) else entry["message_id"]

    async def _bring_up_to_date(self, place: Place, entry: Row) -> None:
        """Send, edit or delete each part of an entry, until the platform shows its latest revision."""
        gateway, revision = self._gateways[place.gateway], entry["revision"]
        key, avatar = await self._db.one("SELECT key, avatar FROM agents WHERE id = ?", (entry["agent_id"],)) or (
            None,
            None,
        )
        post = Post(entry["key"], entry["text"], entry["speaker"], entry["reply_to"], avatar, entry["file"], key)
        post = replace(post, ping=entry["ping"])
        texts = split(post.text, lambda text: gateway.fits(replace(post, text=text)))
        rows = await self._db.all("SELECT * FROM outbox_parts WHERE entry_id = ?", (entry["id"],))
        known = {row["part"]: (row["platform_id"], row["revision"]) for row in rows}
        for number in sorted({*range(len(texts)), *known}):
            wanted = number < len(texts)
            part = replace(post, text=texts[number] if wanted else "…", reply_to=None if number else post.reply_to)
            platform_id, shown = known.get(number, (None, revision))
            transaction_id = f"{entry['nonce']}-{number}"
            if platform_id is None:
                # Repeating a send of unknown outcome is also the only way to learn what to delete.
                await self._save_part(entry, number, None, shown)
                try:
                    platform_id = await gateway.send(
                        place, replace(part, maybe_sent=number in known), f"{transaction_id}-{shown}"
                    )
                except Refused:
                    await self._delete_part(entry, number)
                    raise
                await self._save_part(entry, number, platform_id, shown)
            if not wanted:
                await gateway.delete(place, platform_id, f"{transaction_id}-delete-{revision}")
                await self._delete_part(entry, number)
            elif shown != revision:
                await gateway.edit(place, platform_id, part, f"{transaction_id}-edit-{revision}")
                await self._save_part(entry, number, platform_id, revision)

    async def _save_part(self, entry: Row, part: int, platform_id: str | None, revision: int) -> None:
        async with self._db.transaction() as tx:
            await tx.run(
                "INSERT OR REPLACE INTO outbox_parts VALUES (?, ?, ?, ?)", (entry["id"], part, platform_id, revision)
            )

    async def _delete_part(self, entry: Row, part: int) -> None:
        async with self._db.transaction() as tx:
            await tx.run("DELETE FROM outbox_parts WHERE entry_id = ? AND part = ?", (entry["id"], part))
