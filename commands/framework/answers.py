"""Posting the answer to a typed command, and telling the person if the platform refuses it."""

from commands.framework.declare import Context, Reply
from engine.chat.gateway import Post
from engine.chat.outbox import ANSWER, Outbox, outbox_lane
from engine.chat.people import get_person
from engine.chat.splitting import split
from engine.chat.threads import Thread
from engine.services.delivery import entry_id, parts_posted
from engine.storage.database import Database, Transaction
from engine.work.jobs import Handler, Job, Jobs
from engine.work.priority_lock import Priority

_CHECK = "check answer"


class Answers:
    """Posts the answers to typed commands, and checks later that the platform took them."""

    def __init__(self, db: Database, jobs: Jobs, outbox: Outbox) -> None:
        self._db = db
        self._jobs = jobs
        self._outbox = outbox
        jobs.register(_CHECK, Handler(self._check))

    async def post(self, context: Context, reply: Reply, kind: str, dm: Thread | None = None) -> None:
        """Post the reply under the command, or else in that DM."""
        thread, platform_id = dm or context.thread, context.incoming.platform_id
        key = f"{ANSWER}{thread.id}:{platform_id}:{kind}"
        async with self._db.transaction() as tx:
            if reply.text:
                await self._outbox.put(
                    tx, thread.id, key, reply.text, reply_to=None if dm or context.incoming.is_reaction else platform_id
                )
                await self._queue_check(tx, context, thread, key, reply.text)
            if reply.file:
                await self._outbox.put(tx, thread.id, f"{key}:file", reply.file.name, file=reply.file.data)
                await self._queue_check(tx, context, thread, f"{key}:file", reply.file.name)

    async def _queue_check(self, tx: Transaction, context: Context, thread: Thread, key: str, text: str) -> None:
        """Queue a check behind the entry's delivery, in the same lane."""
        if context.gateway.on_host or context.incoming.unseen:  # the terminal and the API refuse nothing
            return
        ids = {
            "entry": await entry_id(tx, key),
            "parts": len(split(text, lambda part: context.gateway.fits(Post(key, part, None)))),
            "thread": thread.id,
            "asked_in": context.thread.id,
            "person": context.person.id,
        }
        await self._jobs.add(
            tx, _CHECK, f"{_CHECK}:{key}", lane=outbox_lane(thread.id), ids=ids, priority=Priority.REPLY
        )

    async def _check(self, job: Job) -> None:
        async with self._db.transaction() as tx:
            if await self._jobs.finish(tx, job) and await parts_posted(tx, job.ids["entry"]) < job.ids["parts"]:
                person = await get_person(tx, job.ids["person"])
                notice = f"{person.name}, your command ran, but some of its answer could not be posted"
                by_dm = job.ids["thread"] != job.ids["asked_in"]
                notice += " in your DMs. Check that they are open to me." if by_dm else ". The log says why."
                await self._outbox.put(tx, job.ids["asked_in"], f"unposted:{job.ids['entry']}", notice)
