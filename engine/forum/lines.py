"""An agent's lines: posted, corrected or taken back in the record, in memory and on the platform together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.chat.messages import Message, add_message
from engine.chat.outbox import Outbox
from engine.chat.people import Person
from engine.memory.memories import SourceRole, remember_message
from engine.storage.database import Transaction
from engine.work.clock import Clock
from engine.work.jobs import Jobs


@dataclass(frozen=True)
class Lines:
    jobs: Jobs
    outbox: Outbox
    clock: Clock
    zone: tzinfo

    async def post(
        self,
        tx: Transaction,
        thread_id: int,
        agent: Agent,
        text: str,
        *,
        answering: Message | None = None,
        round_id: int | None = None,
        sources: Iterable[tuple[SourceRole, int]] = (),
    ) -> Message:
        line = await add_message(
            tx, thread_id, agent, text, self.clock(), reply_to=answering.id if answering else None, round_id=round_id
        )
        await remember_message(tx, self.jobs, line, sources)
        reply_to = answering.platform_id if answering else None
        await self.outbox.put(
            tx, thread_id, f"line:{line.id}", text, agent=agent, message_id=line.id, reply_to=reply_to
        )
        return line

    async def greet(self, tx: Transaction, thread_id: int, agent: Agent, person: Person, greeting: str) -> None:
        now = datetime.fromtimestamp(self.clock(), self.zone)
        if text := fill_macros(greeting, agent, person.name, now).strip():
            await self.post(tx, thread_id, agent, text)

    async def rewrite(self, tx: Transaction, line: Message, text: str) -> None:
        await tx.run("UPDATE messages SET text = ? WHERE id = ?", (text, line.id))
        # A new memory rather than a changed one, so that no index can go on finding the old words.
        await tx.run("DELETE FROM memories WHERE message_id = ?", (line.id,))
        await remember_message(tx, self.jobs, replace(line, text=text))
        await self._revise(tx, line, text)

    async def remove(self, tx: Transaction, line: Message) -> None:
        await self._revise(tx, line, "")
        await tx.run("DELETE FROM messages WHERE id = ?", (line.id,))

    async def _revise(self, tx: Transaction, line: Message, text: str) -> None:
        if key := await tx.value("SELECT key FROM outbox WHERE message_id = ?", (line.id,)):
            await self.outbox.revise(tx, key, text)
