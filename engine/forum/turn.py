"""Runs one agent's turn: use tools, build the prompt, think, write the reply and post it."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.addressing import addressed
from engine.chat.agents import Agent
from engine.chat.lorebooks import start_timers
from engine.chat.messages import get_message, round_messages
from engine.chat.outbox import Outbox
from engine.chat.people import get_person
from engine.chat.threads import Thread, get_thread
from engine.context.citations import cited
from engine.context.lookups import requested_lookup
from engine.context.prompt import Prompt, TurnContext, cache_key
from engine.documents.upload_jobs import UploadJobs
from engine.forum.agent_messages import AgentMessages
from engine.forum.openings import cancel_opening
from engine.forum.prefill import Prefiller
from engine.forum.reading import read_first
from engine.forum.reply import Reply, write_reply
from engine.forum.reply_stats import ReplyStats, reply_stats, save_stats
from engine.forum.rounds import Round, Rounds, Turn, get_round
from engine.forum.thinking import as_thought, think
from engine.forum.tool_phase import ToolPhase
from engine.forum.turn_contexts import TurnContexts
from engine.memory.layers.agent_state import add_agent_state
from engine.memory.memories import all_exist, fetch, memory_id_of
from engine.models.pool import Lease
from engine.models.request import ModelError
from engine.models.usage import Meter
from engine.storage.database import Database, Transaction
from engine.work.jobs import Handler, Job, Jobs, Postpone
from engine.work.priority_lock import Priority
from engine.work.tasks import running

log = logging.getLogger(__name__)

_TERMINAL_OUTAGE_SECONDS = 8
_LONGEST_RETRY_SECONDS = 10


class _Draft(NamedTuple):
    """A reply that has been written and is not yet posted."""

    context: TurnContext
    prompt: Prompt
    reply: Reply
    thought: str
    used: set[int]
    """The memories that were in its prompt."""
    stats: ReplyStats


@dataclass(frozen=True)
class Turns:
    """Runs the queued turns of each round, one agent's in each step of the round's job."""

    db: Database
    jobs: Jobs
    outbox: Outbox
    rounds: Rounds
    lines: AgentMessages
    meter: Meter
    contexts: TurnContexts
    prefiller: Prefiller
    upload_jobs: UploadJobs
    tool_phase: ToolPhase

    def handler(self) -> Handler:
        """Return the job handler that runs turns."""
        return Handler(self._take, ready=self.outbox.reaches, on_set_aside=self._apologise, starts_early=True)

    async def _take(self, job: Job) -> None:
        thread = await get_thread(self.db, job.ids["thread"])
        round_ = await get_round(self.db, job.ids["round"])
        assert round_
        try:
            await self._take_turn(job, thread, round_)
        finally:
            self.prefiller.hint(thread.id)

    async def _take_turn(self, job: Job, thread: Thread, round_: Round) -> None:
        """Run the round's current turn. If it is skipped or fails, report any failure and move the round on."""
        agent = self.contexts.speaker(thread, round_.turns[job.cursor])
        failure = None
        if agent:
            try:
                async with self.contexts.gateways[thread.place.gateway].typing(thread.place, agent.name):
                    await self.upload_jobs.wait_for([said.id for said in await round_messages(self.db, round_.id)])
                    answer, key = partial(self._answer, job, round_), cache_key(thread, agent)
                    is_free = self._has_expired(round_) or await self.tool_phase.act(
                        job, thread, agent, round_.turns[job.cursor]
                    )
                    choice = await self.contexts.choice(thread, agent)
                    if is_free and await self.meter.pool.use(choice, Priority.REPLY, answer, key):
                        return
            except CoterieError as error:
                log.info("%s could not answer in %s: %s", agent.name, thread.place.name, error)
                if isinstance(error, ModelError):
                    await self._await_recovery(job, thread, round_, agent, error)
                failure = f"{error} Your message is kept." if round_.turns[0].message_id else str(error)
        async with self.db.transaction() as tx:
            if await self._still_wanted(tx, job, round_):
                if failure:
                    await self._notify(tx, job, failure)
                # Other agents may be on a model that works, but a discussion with a hole in it is no use.
                await (self.rounds.close(tx, job) if failure and round_.topic else self.rounds.step(tx, job, round_))

    async def _load_for_next(self, thread: Thread, later: tuple[Turn, ...]) -> None:
        """Start loading the next speaker's model while this reply is being written."""
        if later and (agent := self.contexts.speaker(thread, later[0])):
            await self.meter.pool.preload(agent.choice, cache_key(thread, agent))

    async def _still_wanted(self, tx: Transaction, job: Job, round_: Round) -> bool:
        """Return False if the round was stopped, or redirected to a later message, while this turn ran."""
        return any(now == round_ for _, now in await self.rounds.queued(tx, job.ids["thread"]))

    def _has_expired(self, round_: Round) -> bool:
        return self.contexts.clock() - round_.touched > self.rounds.settings.expire_seconds

    async def _answer(self, job: Job, round_: Round, lease: Lease) -> bool:
        """Take the turn with this model. Return False if there is nothing to answer any more."""
        if self._has_expired(round_):
            await self._expire(job, round_)
            return True
        if not (context := await self.contexts.of_turn(lease, round_, round_.turns[job.cursor])):
            return False
        draft = await self._generate(job, round_, lease, context)
        thread = await self._recheck_privacy(job, round_, draft)
        async with self.db.transaction() as tx:
            if await self._still_wanted(tx, job, round_):
                await self.rounds.step(tx, job, round_, await self._commit(tx, round_, thread, lease, draft))
        return True

    async def _expire(self, job: Job, round_: Round) -> None:
        person = await get_person(self.db, round_.person_id)
        async with self.db.transaction() as tx:
            if await self._still_wanted(tx, job, round_):
                await self.rounds.close(tx, job)
                await self._notify(tx, job, f"{person.name}, your request waited too long and expired. Ask again.")

    async def _generate(self, job: Job, round_: Round, lease: Lease, context: TurnContext) -> _Draft:
        times = [round_.touched, self.contexts.clock()]
        prompt = await self.contexts.prompt(context)
        times.append(self.contexts.clock())
        if job.due > self.contexts.clock():  # the person may still add to a burst, so prefill while waiting
            await lease.prefill(prompt.request)
            await self.jobs.until_due(job)
        async with running(self._load_for_next(context.thread, round_.turns[job.cursor + 1 :])):
            prompt = await read_first(self.meter, lease, context, prompt)
            request, thought = await think(self.meter, lease, context, prompt)
            times.append(self.contexts.clock())
            reply = await write_reply(self.meter, self.outbox, lease, context, request, job.key)
            while lookup := requested_lookup(context, reply.text):
                if len(context.lookups) == context.budgets.lookups:
                    raise ModelError(f"{context.agent.name} kept searching its memory, and wrote no answer.")
                context, thought = replace(context, lookups=(*context.lookups, lookup)), ""
                prompt = await self.contexts.prompt(context)
                reply = await write_reply(self.meter, self.outbox, lease, context, prompt.request, job.key)
        stats = reply_stats(lease, prompt.blocks, [*times, self.contexts.clock()])
        return _Draft(context, prompt, reply, thought, {memory_id for _, memory_id in prompt.sources}, stats)

    async def _recheck_privacy(self, job: Job, round_: Round, draft: _Draft) -> Thread:
        """Return the thread as it is now, or start the turn again if the draft may no longer be posted there."""
        # A reply can take a minute, in which someone may have joined who must not see what it drew on.
        thread = await get_thread(self.db, round_.thread_id)
        allowed = await fetch(self.db, await self.contexts.scope(thread, draft.context.agent), draft.used)
        if not self.contexts.speaker(thread, round_.turns[job.cursor]) or len(allowed) < len(draft.used):
            raise Postpone(0)
        return thread

    async def _commit(self, tx: Transaction, round_: Round, thread: Thread, lease: Lease, draft: _Draft) -> list[Turn]:
        """Post the reply and store the thought behind it. Return a turn for each agent that it calls on."""
        context, prompt, reply, thought, used, stats = draft
        if not await all_exist(tx, used):  # forgotten since the check
            raise Postpone(0)
        if not reply.text:
            return []
        agent, trigger = context.agent, context.trigger and await get_message(tx, context.trigger.id)
        text, footer = cited(reply.text, context.query, prompt.blocks)
        text = reply.text[: len(reply.text) - len(reply.text.lstrip())] + text.lstrip()  # it joins a continuation on
        line = await self.lines.post(
            tx, thread.id, agent, text,
            answering=trigger, round_id=round_.id, sources=prompt.sources, footer=footer + reply.footer,
        )  # fmt: skip
        await self.tool_phase.after(tx, agent, line)
        await save_stats(tx, line.id, stats)
        await start_timers(tx, line.id, [block.timer for block in prompt.blocks if block.timer])
        self.meter.pool.metrics.replies.labels(lease.route.key).observe(line.time - round_.touched)
        if (thought := thought or as_thought(reply.reasoning)) and agent.think != "off":
            origins = {*used, await memory_id_of(tx, line.id)}
            await add_agent_state(tx, self.jobs, "thought", thought, origins, thread.id, line.time, owner_id=agent.id)
        # Agents trigger each other here, from the finished reply, and never through the platform's echo of it.
        others = [other for other in context.others if other.id not in thread.channel.muted]
        return [Turn(other.id, line.id) for other in addressed(text, others)]

    async def _await_recovery(self, job: Job, thread: Thread, round_: Round, agent: Agent, error: ModelError) -> None:
        """Postpone the turn if its model's host may soon be back. Return if that has been waited for long enough."""
        pool, waited = self.meter.pool, self.meter.pool.outage_seconds(agent.choice)
        patience = pool.settings[agent.model].outage_seconds
        if self.contexts.gateways[thread.place.gateway].on_host:  # whoever is at the terminal can fix it
            patience = min(patience, _TERMINAL_OUTAGE_SECONDS)
        if not error.is_transient or waited >= patience:
            return
        if waited >= _TERMINAL_OUTAGE_SECONDS and round_.turns[0].message_id:
            async with self.db.transaction() as tx:
                if await self._still_wanted(tx, job, round_):
                    notice = f"{error} {agent.name} will answer if it is back soon."
                    await self.outbox.put(tx, thread.id, f"place:{round_.id}", notice)
        raise Postpone(min(max(waited / 2, 1), _LONGEST_RETRY_SECONDS))

    async def _apologise(self, tx: Transaction, job: Job) -> None:
        await self.outbox.revise(tx, f"place:{job.ids['round']}", "")
        await self._notify(tx, job, "Sorry, answering that failed three times. The log has the details.")

    async def _notify(self, tx: Transaction, job: Job, text: str) -> None:
        """Post a failure notice. If the agent was to speak first, plan that action again instead."""
        if await cancel_opening(tx, job.ids["round"]):
            return
        self.meter.pool.metrics.failures.inc()
        # Keyed by the round, so that three agents on one dead server give one notice.
        await self.outbox.put(tx, job.ids["thread"], f"failed:{job.ids['round']}", text)
