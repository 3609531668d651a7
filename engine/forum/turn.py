"""One agent's go at answering: scope, gather, speak."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from config.errors import CoterieError
from engine.chat.agents import Agent, Roster
from engine.chat.gateway import Gateway
from engine.chat.messages import get_message, round_messages
from engine.chat.outbox import Outbox
from engine.chat.people import get_person
from engine.chat.threads import Thread, get_thread
from engine.context.prompt import Prompt, Section, Situation, build_prompt
from engine.context.speakers import Speakers
from engine.forum.addressing import addressed, without_address
from engine.forum.lines import Lines
from engine.forum.rounds import Round, Rounds, Turn, get_round
from engine.memory.memories import fetch
from engine.memory.scope import make_scope
from engine.models.request import ModelError
from engine.models.usage import Meter
from engine.storage.database import Database, Transaction
from engine.work.gate import Priority
from engine.work.jobs import Handler, Job, Postpone

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Turns:
    db: Database
    roster: Roster
    gateways: Mapping[str, Gateway]
    outbox: Outbox
    rounds: Rounds
    lines: Lines
    meter: Meter
    sections: Sequence[Section]

    def handler(self) -> Handler:
        return Handler(self._take, ready=self.outbox.reaches, on_set_aside=self._apologise)

    async def _take(self, job: Job) -> None:
        thread = await get_thread(self.db, job.ids["thread"])
        round_ = await get_round(self.db, job.ids["round"])
        assert round_
        agent = self._speaker(thread, round_.turns[job.cursor])
        failure = None
        if agent:
            try:
                async with (
                    self.gateways[thread.place.gateway].typing(thread.place, agent.name),
                    self.meter.pool.gate(agent.model).enter(Priority.REPLY),
                ):
                    if await self._answer(job, round_):
                        return
            except CoterieError as error:
                log.info("%s could not answer in %s: %s", agent.name, thread.place.name, error)
                failure = f"{error} Your message is kept." if round_.turns[0].message_id else str(error)
        async with self.db.transaction() as tx:
            if await self._still_wanted(tx, job, round_):
                if failure:
                    await self._notify(tx, job, failure)
                # Other agents may be on a model that works, but a discussion with a hole in it is no use.
                await (self.rounds.close(tx, job) if failure and round_.topic else self.rounds.step(tx, job, round_))

    def _speaker(self, thread: Thread, turn: Turn) -> Agent | None:
        """None if it has been dismissed or muted since it was asked."""
        if turn.agent_id in thread.channel.muted and not turn.forced:
            return None
        return next((agent for agent in self.roster.cast(thread) if agent.id == turn.agent_id), None)

    async def _still_wanted(self, tx: Transaction, job: Job, round_: Round) -> bool:
        """False if the round was stopped, or pointed at a later message, while this turn ran."""
        return any(now == round_ for _, now in await self.rounds.queued(tx, job.ids["thread"]))

    async def _answer(self, job: Job, round_: Round) -> bool:
        """False if there is nothing to answer any more."""
        if self.meter.clock() - round_.touched > self.rounds.settings.expire_seconds:
            person = await get_person(self.db, round_.person_id)
            async with self.db.transaction() as tx:
                if await self._still_wanted(tx, job, round_):
                    await self.rounds.close(tx, job)
                    await self._notify(tx, job, f"{person.name}, your request waited too long and expired. Ask again.")
            return True
        if not (situation := await self._situation(round_, round_.turns[job.cursor])):
            return False
        prompt = await build_prompt(situation, self.sections)
        text = await self._speak(job, situation, prompt)
        # A reply can take a minute, in which someone may have joined who must not hear what it drew on.
        agent, thread = situation.agent, await get_thread(self.db, round_.thread_id)
        used = {memory_id for _, memory_id in prompt.sources}
        scope = await make_scope(self.db, self.roster, self.gateways[thread.place.gateway], thread, agent)
        if not self._speaker(thread, round_.turns[job.cursor]) or len(await fetch(self.db, scope, used)) < len(used):
            raise Postpone(0)
        async with self.db.transaction() as tx:
            if not await self._still_wanted(tx, job, round_):
                return True
            called = []
            if text:
                trigger = situation.trigger and await get_message(tx, situation.trigger.id)
                line = await self.lines.post(
                    tx, thread.id, agent, text, answering=trigger, round_id=round_.id, sources=prompt.sources
                )
                # Agents hear each other here, on the finished line, and never through the platform's echo.
                others = [other for other in situation.others if other.id not in thread.channel.muted]
                called = [Turn(other.id, line.id) for other in addressed(text, others)]
            await self.rounds.step(tx, job, round_, called)
        return True

    async def _situation(self, round_: Round, turn: Turn) -> Situation | None:
        thread = await get_thread(self.db, round_.thread_id)
        agent = self._speaker(thread, turn)
        trigger = await get_message(self.db, turn.message_id) if turn.message_id else None
        if not agent or (turn.message_id and not trigger):
            return None
        said = await round_messages(self.db, round_.id)
        burst = [message for message in said if message.person_id] if trigger in said and trigger.person_id else []
        asked = "\n".join(without_address(message.text, agent) for message in burst or filter(None, [trigger]))
        cast = self.roster.cast(thread)
        return Situation(
            agent=agent,
            others=[member for member in cast if member.id != agent.id],
            thread=thread,
            scope=await make_scope(self.db, self.roster, self.gateways[thread.place.gateway], thread, agent),
            asker=await get_person(self.db, round_.person_id),
            task=turn.task,
            trigger=trigger,
            query=round_.topic or asked,
            now=datetime.fromtimestamp(self.meter.clock(), self.meter.zone),
            speakers=Speakers([member.name for member in self.roster.available(thread.place)]),
            model=self.meter.pool.get(agent.model),
            limits=self.meter.pool.settings[agent.model],
        )

    async def _speak(self, job: Job, situation: Situation, prompt: Prompt) -> str:
        """The reply, or "" where the agent chose silence."""
        agent = situation.agent
        others = [name for name in situation.speakers.names if name != agent.name]
        # A small model now and then writes only someone else's line. The second try starts it on its own.
        for request in (prompt.request, replace(prompt.request, opening=f"{agent.name}:")):
            pieces = self.meter.stream(agent.model, situation.thread, request)
            reply = await self.outbox.stream(situation.thread, job.key, agent, others, pieces)
            if reply.text or reply.silent:
                return reply.text
        raise ModelError(
            f"The model wrote nothing as {agent.name}: only reasoning, or lines for others. If it is a reasoning "
            f"model, raise models.{agent.model}.reply_tokens."
        )

    async def _apologise(self, tx: Transaction, job: Job) -> None:
        await self.outbox.revise(tx, f"place:{job.ids['round']}", "")
        await self._notify(tx, job, "Sorry, answering that failed three times. The log has the details.")

    async def _notify(self, tx: Transaction, job: Job, text: str) -> None:
        # Keyed by the round, so that three agents on one dead server give one notice.
        await self.outbox.put(tx, job.ids["thread"], f"failed:{job.ids['round']}", text)
