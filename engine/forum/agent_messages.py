"""Posts, edits and removes messages in the record, in memory and on the platform together."""

from dataclasses import dataclass
from datetime import datetime, tzinfo

from engine.chat.agents import Agent
from engine.chat.macros import fill_macros
from engine.chat.messages import Message, add_message, set_text
from engine.chat.outbox import Outbox
from engine.chat.people import Person
from engine.chat.personas import as_player
from engine.chat.threads import get_thread
from engine.documents.messages import remember_message
from engine.forum.profile_offer import offer_profile
from engine.memory.forgetting.forget import Forgetting
from engine.memory.layers.decisions import drop_edited_decisions
from engine.memory.memories import Sources, add_readers, memory_id_of, prompt_sources
from engine.retrieval.open_questions import note_reply
from engine.storage.database import Transaction
from engine.work.clock import Clock
from engine.work.jobs import Jobs


@dataclass(frozen=True)
class AgentMessages:
    """Posts, rewrites and removes messages, keeping the record, memory and the platform in step."""

    jobs: Jobs
    outbox: Outbox
    forgetting: Forgetting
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
        sources: Sources = (),
        footer: str = "",
    ) -> Message:
        """Store an agent's message, queue it for delivery, and return it.

        The `footer` is posted but not remembered, because a model that saw one in its transcript would invent its own.
        """
        line = await add_message(
            tx, thread_id, agent, text, self.clock(), reply_to=answering.id if answering else None, round_id=round_id
        )
        await remember_message(tx, self.jobs, line, sources)
        reply_to = answering.platform_id if answering else None
        await self.outbox.put(
            tx, thread_id, f"line:{line.id}", text + footer, agent=agent, message_id=line.id, reply_to=reply_to
        )
        if answering:
            await note_reply(self.outbox, tx, line, answering, sources)
            await offer_profile(self.outbox, tx, answering)
        return line

    async def greet(self, tx: Transaction, thread_id: int, agent: Agent, person: Person, greeting: str) -> None:
        """Post an agent's greeting with its macros filled in, unless it is empty."""
        now = datetime.fromtimestamp(self.clock(), self.zone)
        player = await as_player(tx, await get_thread(tx, thread_id), person)
        if text := fill_macros(greeting, agent, player.name, now).strip():
            await self.post(tx, thread_id, agent, text)

    async def rewrite(
        self, tx: Transaction, line: Message, text: str, sources: Sources | None = None, footer: str = ""
    ) -> None:
        """Change a message's text. It gets a new memory, so that no index can go on finding the old words."""
        old, sources = (
            await memory_id_of(tx, line.id),
            await prompt_sources(tx, line.id) if sources is None else sources,
        )
        readers = await tx.all("SELECT memory_id, role FROM sources WHERE role != 'origin' AND source_id = ?", (old,))
        await self.forgetting.forget(tx, [old], with_leaked_replies=line.person_id is not None, kept=text)
        await drop_edited_decisions(tx, line.id, line.text, text)
        await set_text(tx, line.id, text)
        new = await remember_message(tx, self.jobs, line._replace(text=text), sources)
        await add_readers(tx, new, [(id, role) for id, role in readers])
        await self.outbox.revise_line(tx, line.id, text + footer)
        if line.agent_id:  # the platform reports only people's edits, for which every copy is rewritten
            await self.forgetting.forget(tx, [id for id, role in readers if role == "copy"], with_leaked_replies=False)

    async def remove(self, tx: Transaction, line: Message, *, with_leaked_replies: bool = False) -> None:
        """Delete and forget a message. With `with_leaked_replies`, also remove the replies that repeat it."""
        await self.outbox.revise_line(tx, line.id, "")
        await self.forgetting.forget(
            tx, [await memory_id_of(tx, line.id)], with_leaked_replies=with_leaked_replies, retract=True
        )
