"""Reads a channel's earlier messages from its platform, a page to a step, from the newest backwards."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from pydantic import BaseModel

from config.errors import CoterieError, counted
from engine.chat.addressing import in_character
from engine.chat.agents import Agent, Roster
from engine.chat.gateway import History, Incoming, Refused, Unreachable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, seen_among
from engine.chat.outbox import Outbox
from engine.chat.people import Person, plain_name
from engine.chat.profiles import save_past_person
from engine.chat.threads import Thread, get_thread, note_partner, open_thread
from engine.importers import imports
from engine.importers.imports import CATCH_UP, Import, State
from engine.importers.reports import outcome_text
from engine.importers.routes import native_route
from engine.importers.store import Counts, Line, LineMaker, Sender, queue_indexing, store
from engine.language.bulk_terms import BulkTerms
from engine.storage.database import Database, Transaction
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs, Postpone

log = logging.getLogger(__name__)

OFFER = "offer catchup"
PAUSE_SECONDS = 0.25
"""Between pages, so that most of the platform's rate limit is left for replies."""
_WORTH_OFFERING = 5


class _Progress(BaseModel):
    since: float
    cursor: str = ""


@dataclass(frozen=True)
class CatchUps:
    """Starts and runs the imports that read from a platform. A gateway that has history adds it to `histories`."""

    db: Database
    jobs: Jobs
    roster: Roster
    outbox: Outbox
    clock: Clock
    zone: tzinfo
    histories: dict[str, History] = field(default_factory=dict)

    async def start(
        self, tx: Transaction, thread: Thread, person: Person, since: float, until: float, period: str
    ) -> Import:
        """List the import, tell the channel, and queue the job. `period` is `since` in words."""
        if any((one.thread_id, one.state) == (thread.id, "running") for one in await imports.all_imports(tx)):
            raise CoterieError("An import is already running here.")
        plan, prefix = _Progress(since=since).model_dump_json(), self.outbox.prefix(thread.place)
        new = await imports.add_import(tx, thread.place.name, CATCH_UP, (person.id, thread.id), until, plan, Counts())
        notice = f"{person.name} has asked the agents to read and remember the earlier messages here, {period}."
        if not thread.place.private:
            erase = f"{prefix}privacy erase"
            notice += f" Those who have opted out are left out. To have all that you have said forgotten, send {erase}."
        await self.outbox.put(tx, thread.id, f"{CATCH_UP}:{new.id}", notice)
        # One lane for a platform, since its rate limit is for the whole account.
        ids, lane = {"import": new.id, "thread": thread.id}, f"{CATCH_UP}:{thread.place.gateway}"
        await self.jobs.add(tx, CATCH_UP, f"{CATCH_UP}:{new.id}", lane=lane, ids=ids)
        return new

    async def step(self, job: Job) -> None:
        """Read and store the next page, or end the import."""
        await self.jobs.wait_for_replies()
        entry = await imports.get_import(self.db, job.ids["import"])
        thread = await get_thread(self.db, job.ids["thread"])
        try:
            if entry and entry.state == "running" and thread.channel.on:
                await self._read_page(job, entry, thread)
                return await asyncio.sleep(PAUSE_SECONDS)
            ending: tuple[State, str] = "stopped", ""
        except Unreachable as error:
            raise Postpone(error.retry_seconds) from None
        except Refused as refusal:
            ending = "failed", f" The platform refused: {refusal}."
        async with self.db.transaction() as tx:
            return await self._end(tx, job, *ending)

    async def _read_page(self, job: Job, entry: Import, thread: Thread) -> None:
        """Store the messages of the next page together with the cursor."""
        progress = _Progress.model_validate_json(entry.plan)
        page = await self.histories[thread.place.gateway](thread.place, progress.cursor, progress.since)
        # What was sent after the command is met live, and may be waiting for an answer.
        wanted = [one for one in page.messages if progress.since <= one.time <= entry.time]
        async with self.db.transaction() as tx:
            if not await imports.is_running(tx, entry.id):
                return
            lines = await _lines(tx, thread, wanted[::-1])
            counts = await store(tx, self.jobs, entry.id, lines, self.clock(), self.zone)
            counts.update(encrypted=page.encrypted, unserved=page.unserved)
            progress.cursor = page.cursor or ""
            await imports.record_step(tx, entry.id, counts, progress.model_dump_json())
            await (self.jobs.advance(tx, job, 0, 0) if page.cursor else self._end(tx, job, "done"))

    async def give_up(self, tx: Transaction, job: Job) -> None:
        """End an import whose job keeps failing."""
        await self._end(tx, job, "failed", " The log has the details.")

    async def _end(self, tx: Transaction, job: Job, state: State, reason: str = "") -> None:
        await self.jobs.finish(tx, job)
        entry = await imports.get_import(tx, job.ids["import"])
        assert entry
        await queue_indexing(tx, self.jobs, entry.id, entry.after_id)
        if entry.state == "running":
            await imports.set_state(tx, entry.id, state)
            text = outcome_text(entry._replace(state=state)) + reason
            await self.outbox.put(tx, job.ids["thread"], f"{CATCH_UP}:{entry.id}:end", text)

    async def queue_offer(self, tx: Transaction, thread: Thread, agent: Agent | None = None) -> None:
        """Have an agent offer to catch up, if the channel turns out to have a past that Coterie does not know."""
        speaker = agent or next(iter(self.roster.cast(thread)), None)
        if speaker and thread.place.gateway in self.histories and not thread.place.private:
            ids = {"thread": thread.id, "agent": speaker.id}
            await self.jobs.add(tx, OFFER, f"{OFFER}:{thread.id}", lane=f"{OFFER}:{thread.id}", ids=ids)

    async def offer(self, job: Job) -> None:
        """Look at a channel's latest messages, and offer once to read them if they are unknown. Nothing is stored."""
        thread, agent = await get_thread(self.db, job.ids["thread"]), self.roster.get(job.ids["agent"])
        key, unknown = f"{OFFER}:{thread.id}", 0
        sql = "SELECT 1 FROM outbox WHERE key = ? UNION SELECT 1 FROM imports WHERE thread_id = ?"
        if agent and thread.channel.on and not await self.db.one(sql, (key, thread.id)):
            try:
                page = await self.histories[thread.place.gateway](thread.place, "", 0)
                ids = [one.platform_id for one in page.messages if one.place.platform_id == thread.place.platform_id]
                unknown = len(ids) - len(await seen_among(self.db, thread.id, ids))
            except (Refused, Unreachable) as error:
                log.info("No catching up is offered in %s: %s", thread.place.name, error)
        async with self.db.transaction() as tx:
            await self.jobs.finish(tx, job)
            if unknown >= _WORTH_OFFERING:
                text = (
                    f"I have not read what was said here before I came: at least {counted(unknown, 'message')}. "
                    f"If you would like me to, a moderator can send {self.outbox.prefix(thread.place)}catchup."
                )
                await self.outbox.put(tx, thread.id, key, text, agent=agent)


async def _lines(tx: Transaction, channel: Thread, messages: Sequence[Incoming]) -> list[Line]:
    """Return messages as lines, after storing their threads and authors. A thread that is off gives none."""
    maker, terms, lines = LineMaker(), BulkTerms(), []
    threads = {place: await open_thread(tx, place) for place in dict.fromkeys(one.place for one in messages)}
    routes = {place: await native_route(tx, thread) for place, thread in threads.items() if thread.channel.on}
    for thread in threads.values() if channel.partner_id else ():
        await note_partner(tx, thread, channel.partner_id or 0)
    for one in messages:
        if one.place in routes and one.whole_text.strip():
            author, name = one.author, plain_name(one.author.name)
            is_bot = author.bot and not (author.proxy and threads[one.place].channel.proxies)
            sender = Sender(
                name, await save_past_person(tx, one.place.gateway, author.platform_id, name, is_bot), None, not is_bot
            )
            route, text = routes[one.place], one.whole_text[:MAX_MESSAGE_CHARACTERS]
            text = in_character(text) if route.is_roleplay else text
            lines.append(maker.line(route, sender, one.platform_id, one.time, text, one.reply_to, None, terms.of(text)))
    return lines
