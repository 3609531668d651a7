"""Records each incoming message, and opens the round that answers it."""

import re
from dataclasses import dataclass, replace

from config.errors import listed
from engine.chat.addressing import at_words, in_character
from engine.chat.agents import Roster
from engine.chat.casts import admit
from engine.chat.gateway import Incoming
from engine.chat.messages import (
    COTERIE,
    MAX_MESSAGE_CHARACTERS,
    Message,
    add_message,
    copies_of,
    copy_message,
    end_of_thread,
    find_message,
    join_round,
    just_before,
    latest_messages,
    lines_since_a_human,
    mark_seen,
    was_dropped,
)
from engine.chat.outbox import Outbox, outbox_lane
from engine.chat.people import Person, identify
from engine.chat.personas import as_player
from engine.chat.profiles import erased_until, profiles
from engine.chat.threads import Thread, get_thread, note_partner, open_thread, threads_of
from engine.documents.messages import remember_message
from engine.documents.upload_jobs import UploadJobs
from engine.forum.affinity import Affinity
from engine.forum.attachments import Attachments
from engine.forum.prefill import Prefiller
from engine.forum.proxies import WAIT_SECONDS, Proxies
from engine.forum.rounds import Declined, Rounds, Turn, own_rounds, turn_lane
from engine.forum.speaker_selection import Choice, SelectionInput, needs_affinity, who_answers
from engine.memory.memories import memory_id_of
from engine.storage.database import Database, Reader, Transaction
from engine.work.clock import Clock
from engine.work.jobs import Jobs

_TOO_LONG = f"That message is over {MAX_MESSAGE_CHARACTERS:,} characters, so it was not read."
_RECENT_MESSAGES = 30
_EDIT_SECONDS = 60
"""An edit can address an agent for this long after the message. After that, the conversation has moved on."""
_BURST_SECONDS = 20
"""A further message restarts a reply in progress, but only for this long, so that the reply does arrive."""


@dataclass(frozen=True)
class Forum:
    """Receives people's messages: it stores each, selects who answers, and opens a round of turns."""

    db: Database
    jobs: Jobs
    roster: Roster
    outbox: Outbox
    rounds: Rounds
    proxies: Proxies
    fit: Affinity
    prefiller: Prefiller
    attachments: Attachments
    upload_jobs: UploadJobs
    clock: Clock

    async def hear(self, incoming: Incoming) -> None:
        """Handle an incoming message. It commits together with its memory and its round, once for each platform id."""
        if await self.attachments.queue_if_voice(incoming):
            return
        text, is_brief = incoming.text[:MAX_MESSAGE_CHARACTERS], not incoming.author.proxy  # a proxy's may forget
        async with self.db.transaction(brief=is_brief) as tx:
            thread = await open_thread(tx, incoming.place)
            wants_fit = not incoming.context_only and thread.channel.on and needs_affinity(text, thread.channel)
            is_new = not wants_fit and await self._receive(tx, thread, incoming, {})
        if wants_fit:  # between two transactions, so that the one writer is not held while the embedder runs
            fit = await self._affinity_scores(text, thread)
            async with self.db.transaction(brief=is_brief) as tx:
                is_new = await self._receive(tx, await get_thread(tx, thread.id), incoming, fit)
        if is_new and not self.is_late(incoming):
            self.prefiller.hint(thread.id)

    async def hear_edit(self, edit: Incoming) -> None:
        """Answer a stored message, once, if it has had no answer and its author's prompt edit calls an agent."""
        if edit.author.bot or self.is_late(edit) or not (message := await self._unanswered(self.db, edit)):
            return
        thread = await get_thread(self.db, message.thread_id)
        fit = await self._affinity_scores(message.text, thread) if "any" in at_words(message.text) else {}
        async with self.db.transaction() as tx:
            thread, message = await get_thread(tx, thread.id), await self._unanswered(tx, edit)
            if not message or not thread.channel.on:
                return
            edit = replace(edit, place=thread.place, text=message.text)
            person = await identify(tx, thread.place.gateway, edit.author)
            choice = who_answers(await self._setting(tx, thread, person, edit, None, fit))
            if not (choice.named or edit.mentions_us):  # no mode picks an agent for a corrected typo
                return
            if notice := await self._respond(tx, thread, person, edit, message, choice, just_before(message)):
                await self.outbox.put(tx, thread.id, f"heard:{thread.id}:{edit.platform_id}", notice)

    async def _unanswered(self, db: Reader, edit: Incoming) -> Message | None:
        """Return the edited message if it is the editor's own, is recent, and has never been in a round."""
        copies = await copies_of(db, edit.place.gateway, edit.platform_id)
        message = min(copies, default=None)  # a platform thread has a later copy of its starter
        if not message or not message.person_id or message.round_id or edit.time - message.time > _EDIT_SECONDS:
            return None
        [author, *_] = await profiles(db, message.person_id)
        return message if author.platform_id == edit.author.platform_id else None

    async def _affinity_scores(self, text: str, thread: Thread) -> dict[int, float]:
        return await self.fit.scores(re.sub(r"(?i)@any\b", "", text), self.roster.cast(thread))

    async def _receive(self, tx: Transaction, thread: Thread, incoming: Incoming, fit: dict[int, float]) -> bool:
        """Process a message within the transaction. Return False if it was seen before or is to be ignored."""
        if not await mark_seen(tx, thread.id, incoming.platform_id) or not thread.channel.on:
            return False
        if incoming.context_only and await was_dropped(tx, thread.place, incoming.platform_id):
            return False
        if incoming.author.proxy and thread.channel.proxies:
            incoming = replace(incoming, author=replace(incoming.author, bot=False))
        if len(incoming.text) > MAX_MESSAGE_CHARACTERS:
            opening = replace(incoming, text=incoming.text[:1000])
            setting = SelectionInput(
                opening, thread.channel, self.roster.cast(thread), self.roster.available(thread.place)
            )
            notice = _TOO_LONG if who_answers(setting).agents else ""  # say nothing unless an agent would answer
        else:
            text = in_character(incoming.whole_text) if thread.channel.roleplay else incoming.whole_text
            notice = await self._record(tx, thread, replace(incoming, text=text), fit) if text.strip() else ""
        if notice and not incoming.author.bot:
            await self.outbox.put(tx, thread.id, f"heard:{thread.id}:{incoming.platform_id}", notice)
        return True

    async def _record(self, tx: Transaction, thread: Thread, incoming: Incoming, fit: dict[int, float]) -> str:
        """Select the speakers, store the message and open its round. Return a notice for the channel, if any."""
        person, now = await identify(tx, thread.place.gateway, incoming.author), self.clock()
        if incoming.time <= await erased_until(tx, person.id) or thread.channel.has_expired(incoming.time, now):
            return ""
        thread = await note_partner(tx, thread, person.id)
        target = await find_message(tx, thread.id, incoming.reply_to) if incoming.reply_to else None
        if starter := await self._copy_starter(tx, thread, incoming):
            target = target or (starter if starter.agent_id else None)  # opening a thread on a line is replying to it
        choice = await self._select_speakers(tx, thread, person, incoming, target, fit)
        arrival = await end_of_thread(tx, thread.id)  # so that even in role-play an agent sees what summoned it
        message = await self._store(tx, thread, person, incoming, target)
        await self.attachments.take(tx, thread, person, incoming, message, asked=bool(choice.agents))
        return await self._respond(tx, thread, person, incoming, message, choice, arrival)

    async def _select_speakers(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, target: Message | None,
        fit: dict[int, float],
    ) -> Choice:  # fmt: skip
        """Choose who answers, from the transcript as it stands before this message is stored."""
        reposted = incoming.author.proxy and not incoming.author.bot
        answered = reposted and await self.proxies.drop_original(tx, thread, incoming)
        late = self.is_late(incoming)
        if incoming.context_only or answered or (late and not thread.place.private):
            return Choice(named=True)
        choice = who_answers(await self._setting(tx, thread, person, incoming, target, fit))
        if late and choice.agents:  # of a DM's old messages, only the last is answered
            await self.rounds.stop_all(tx, thread.id)
        return choice

    async def _store(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, target: Message | None
    ) -> Message:
        message = await add_message(
            tx, thread.id, await as_player(tx, thread, person), incoming.text, incoming.time,
            platform_id=incoming.platform_id, reply_to=target.id if target else None,
        )  # fmt: skip
        await remember_message(tx, self.jobs, message)
        return message

    async def _setting(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, target: Message | None,
        fit: dict[int, float],
    ) -> SelectionInput:  # fmt: skip
        """Gather everything that speaker selection needs for this message."""
        recent = await latest_messages(tx, thread.id, _RECENT_MESSAGES, thread.channel.fresh_after)
        # Coterie's announcements take no part in who is talking with whom.
        recent = [message for message in recent if message.speaker != COTERIE]
        target = target if target and target.speaker != COTERIE else None
        return SelectionInput(
            incoming, thread.channel, self.roster.cast(thread), self.roster.available(thread.place),
            person.id, recent, target, self.rounds.settings.follow_up_seconds, fit,
            await own_rounds(tx, person.id, recent),
        )  # fmt: skip

    async def _respond(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, message: Message, choice: Choice,
        arrival: float,
    ) -> str:  # fmt: skip
        """Open the round, add any summoned agent to the cast at `arrival`, and return any notice for the channel."""
        cast = self.roster.cast(thread)
        try:
            notice = await self._open_round(tx, thread, person, incoming, message, choice)
        except Declined as declined:
            return str(declined)
        for agent in choice.agents[: self.rounds.settings.turn_budget]:
            if agent not in cast:
                await admit(tx, self.roster, thread, agent, arrival)
        if choice.notice and (choice.agents or self.rounds.may_notify(person)):
            return f"{choice.notice} {notice}".strip()
        return notice

    def is_late(self, incoming: Incoming) -> bool:
        """Return True if the message is older than the catch-up limit, as after downtime."""
        return self.clock() - incoming.time > self.rounds.settings.catch_up_seconds

    async def _copy_starter(self, tx: Transaction, thread: Thread, incoming: Incoming) -> Message | None:
        """With a platform thread's first message, copy in the message of its channel that it was opened on."""
        place = thread.place
        if not incoming.starter or not place.parent or not await mark_seen(tx, thread.id, incoming.starter):
            return None
        parents = [parent.id for parent in await threads_of(tx, place.gateway, place.server, [place.parent])]
        for original in await copies_of(tx, place.gateway, incoming.starter):
            if original.thread_id in parents:
                starter = await copy_message(tx, original, thread.id, incoming.starter)
                await remember_message(tx, self.jobs, starter, [("copy", await memory_id_of(tx, original.id))])
                return starter
        return None

    async def _open_round(
        self, tx: Transaction, thread: Thread, person: Person, incoming: Incoming, message: Message, choice: Choice
    ) -> str:
        """Open a round for the chosen agents, or join the author's burst. Return any notice for the channel."""
        delay = 0 if incoming.expects_answer else self.rounds.settings.burst_seconds
        if thread.channel.proxies and not incoming.author.proxy:  # it may be about to be deleted and reposted
            delay = max(delay, WAIT_SECONDS)
        budget = 1 if incoming.addressee else self.rounds.settings.turn_budget
        if await self._joins_burst(tx, thread, message, choice, delay):
            return ""
        if incoming.author.bot:  # a bot only spends what the last human message has left, so two cannot loop
            promised = sum(round_.budget - job.cursor for job, round_ in await self.rounds.queued(tx, thread.id))
            budget = min(budget - promised - await lines_since_a_human(tx, thread.id, budget), len(choice.agents))
        if not choice.agents or budget <= 0:
            return ""
        turns = [Turn(agent.id, message.id) for agent in choice.agents]
        round_id = await self.rounds.open(
            tx, thread, person, turns, budget, delay=delay, paced=not self.is_late(incoming)
        )
        await join_round(tx, message, round_id)
        left_out = listed([agent.name for agent in choice.agents[budget:]], "and")
        return left_out and f"One message gets at most {budget} answers, so {left_out} will sit this one out."

    async def _joins_burst(
        self, tx: Transaction, thread: Thread, message: Message, choice: Choice, delay: float
    ) -> bool:
        """Redirect the author's unanswered round to this message if it continues a burst, and return True if so."""
        own = [entry for entry in await self.rounds.queued(tx, thread.id) if entry[1].person_id == message.person_id]
        if not own:
            return False
        job, round_ = own[-1]
        if job.cursor or round_.turns[0].task != "answer":
            return False
        now, chosen = self.clock(), {agent.id for agent in choice.agents}
        same_agents = bool(chosen) and chosen <= {turn.agent_id for turn in round_.turns}
        continues = not choice.named and now - round_.touched <= _BURST_SECONDS
        young = now - round_.opened <= _BURST_SECONDS
        if not (same_agents or continues) or not (young or (chosen and not self.jobs.is_running(job))):
            return False
        later = [
            Turn(turn.agent_id, message.id) for turn in round_.turns if not choice.named or turn.agent_id in chosen
        ]
        await self.rounds.redirect(tx, job, round_, later, delay if young else 0)
        await join_round(tx, message, round_.id)
        return True

    async def settled(self, thread_id: int) -> None:
        """Wait until the thread has no file left to read, no turn left to take and nothing left to post."""
        while True:
            changed = self.jobs.next_change()
            # Check in this order, because an upload can lead to a turn, and a turn to a post.
            if not (
                await self.upload_jobs.is_busy(thread_id)
                or await self.jobs.queued(turn_lane(thread_id), outbox_lane(thread_id))
            ):
                return
            await changed.wait()
