"""Checks privacy just before a message is posted, because its audience may have grown while it was in the outbox."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.chat.agents import Roster
from engine.chat.gateway import Gateway
from engine.chat.messages import get_message
from engine.chat.threads import get_thread
from engine.forum.agent_messages import AgentMessages
from engine.memory.memories import prompt_threads
from engine.memory.scope import make_scope
from engine.storage.database import Database, Transaction


@dataclass(frozen=True)
class AudienceGuard:
    """Stops the outbox from posting a message whose sources are no longer visible in its thread."""

    db: Database
    roster: Roster
    gateways: Mapping[str, Gateway]
    lines: AgentMessages

    async def may_post(self, message_id: int) -> bool:
        """Return True if every thread that the message's prompt drew on is still visible where it is to be posted."""
        line = await get_message(self.db, message_id)
        if not line or not (drawn_on := await prompt_threads(self.db, message_id) - {line.thread_id}):
            return True
        thread, agent = await get_thread(self.db, line.thread_id), self.roster.get(line.agent_id)
        gateway = self.gateways[thread.place.gateway]
        if line.agent_id and not agent:
            return False
        return drawn_on <= (await make_scope(self.db, self.roster, gateway, thread, agent)).visible_threads

    async def not_posted(self, tx: Transaction, message_id: int) -> None:
        """Remove an undelivered message from the record, since nobody saw it, and tell the channel."""
        if line := await get_message(tx, message_id):
            await self.lines.remove(tx, line)
            notice = f"{line.speaker}'s reply could not be posted here. Ask again."
            notice = notice if line.agent_id else "An announcement could not be posted here."
            await self.lines.outbox.put(tx, line.thread_id, f"withheld:{line.id}", notice)
