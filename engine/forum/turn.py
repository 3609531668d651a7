"""One agent's go at answering: scope, gather, speak."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from config.errors import CoterieError
from engine.chat.agents import Agent, Roster
from engine.chat.gateway import Gateway
from engine.chat.messages import Message, add_message, get_message
from engine.chat.outbox import Outbox
from engine.chat.threads import Thread, get_thread
from engine.context.prompt import Prompt, Section, Situation, build_prompt
from engine.context.speakers import Speakers
from engine.forum.addressing import without_address
from engine.memory.memories import fetch, remember_message
from engine.memory.scope import make_scope
from engine.models.pool import Pool
from engine.models.request import ModelError
from engine.storage.database import Database, Transaction
from engine.work.clock import Clock
from engine.work.gate import Priority
from engine.work.jobs import Handler, Job, Jobs, Postpone

log = logging.getLogger(__name__)


def turn_lane(thread_id: int) -> str:
    return f"turn:{thread_id}"


async def queue_turn(tx: Transaction, jobs: Jobs, trigger: Message, agent: Agent) -> None:
    await jobs.add(
        tx,
        "turn",
        f"turn:{trigger.id}:{agent.id}",
        lane=turn_lane(trigger.thread_id),
        ids={"thread": trigger.thread_id, "message": trigger.id, "agent": agent.id},
        priority=Priority.REPLY,
    )


@dataclass(frozen=True)
class Turns:
    db: Database
    jobs: Jobs
    roster: Roster
    gateways: Mapping[str, Gateway]
    outbox: Outbox
    pool: Pool
    sections: Sequence[Section]
    clock: Clock
    zone: tzinfo

    def handler(self) -> Handler:
        return Handler(self._take, ready=self.outbox.reaches, on_set_aside=self._apologise)

    async def _take(self, job: Job) -> None:
        thread = await get_thread(self.db, job.ids["thread"])
        trigger = await get_message(self.db, job.ids["message"])
        agent = self.roster.get(job.ids["agent"])
        failure = None
        if trigger and agent:
            try:
                async with self.gateways[thread.place.gateway].typing(thread.place, agent.name):
                    await self._answer(job, thread, agent, trigger)
                return
            except CoterieError as error:
                log.info("%s could not answer in %s: %s", agent.name, thread.place.name, error)
                failure = f"{error} Your message is kept."
        async with self.db.transaction() as tx:
            if await self.jobs.finish(tx, job) and failure:
                await self._notify(tx, job, failure)

    async def _answer(self, job: Job, thread: Thread, agent: Agent, trigger: Message) -> None:
        gateway = self.gateways[thread.place.gateway]
        situation = Situation(
            agent=agent,
            thread=thread,
            scope=await make_scope(self.db, self.roster, gateway, thread, agent),
            trigger=trigger,
            query=without_address(trigger.text, agent),
            now=datetime.fromtimestamp(self.clock(), self.zone),
            speakers=Speakers([member.name for member in self.roster.cast(thread)]),
            model=self.pool.get(agent.model),
            limits=self.pool.settings[agent.model],
        )
        prompt = await build_prompt(situation, self.sections)
        text = await self._speak(job, situation, prompt)
        # A reply can take a minute, in which someone may have joined who must not hear what it drew on.
        used = {memory_id for _, memory_id in prompt.sources}
        scope = await make_scope(self.db, self.roster, gateway, thread, agent)
        if len(await fetch(self.db, scope, used)) < len(used):
            raise Postpone(0)
        async with self.db.transaction() as tx:
            if await self.jobs.finish(tx, job) and text:
                reply = await add_message(tx, thread.id, agent, text, self.clock(), reply_to=trigger.id)
                await remember_message(tx, self.jobs, reply, prompt.sources)
                await self.outbox.put(
                    tx,
                    thread.id,
                    job.key,
                    text,
                    agent=agent,
                    message_id=reply.id,
                    reply_to=trigger.platform_id,
                )

    async def _speak(self, job: Job, situation: Situation, prompt: Prompt) -> str:
        """The reply, or "" where the agent chose silence."""
        agent = situation.agent
        others = [name for name in situation.speakers.names if name != agent.name]
        # A small model now and then writes only someone else's line. The second try starts it on its own.
        for request in (prompt.request, replace(prompt.request, opening=f"{agent.name}:")):
            pieces = situation.model.stream(request)
            reply = await self.outbox.stream(situation.thread, job.key, agent, others, pieces)
            if reply.text or reply.silent:
                return reply.text
        raise ModelError(
            f"The model gave {agent.name} no words. If it reasons first, raise models.{agent.model}.reply_tokens."
        )

    async def _apologise(self, tx: Transaction, job: Job) -> None:
        await self._notify(tx, job, "Sorry, answering that failed three times. The log has the details.")

    async def _notify(self, tx: Transaction, job: Job, text: str) -> None:
        # Keyed by the message, so that three agents on one dead server give one notice.
        await self.outbox.put(tx, job.ids["thread"], f"notice:{job.ids['message']}", text)
