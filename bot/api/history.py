"""Clients send a whole conversation each time. This finds its thread, and what in it is new."""

import hmac
import json
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from bot.api.gateway import API, places_of
from bot.api.wire import Message
from bot.wiring import Services
from commands.parsing import command_text
from engine.chat.agents import Agent
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, add_message, end_of_thread
from engine.chat.people import Author, identify
from engine.chat.threads import Thread, get_thread, note_partner, open_thread, set_channel
from engine.memory.memories import remember_message
from engine.storage.database import Transaction

_MOST_TAKEN_IN = 200


@dataclass(frozen=True)
class History:
    services: Services
    author: Author
    key: str

    def _digest(self, *texts: str) -> bytes:
        return hmac.digest(
            self.key.encode(), json.dumps([" ".join(text.split()) for text in texts]).encode(), "sha256"
        )[:16]

    async def _thread_of(self, tx: Transaction, *texts: str) -> int | None:
        found: int | None = await tx.value(
            "SELECT thread_id FROM api_history WHERE digest = ?", (self._digest(*texts),)
        )
        return found

    async def note(self, tx: Transaction, thread: Thread, *texts: str) -> None:
        """One text has been seen. Two are an exchange, by which its conversation is known."""
        row = self._digest(*texts), thread.id, self.services.clock()
        await tx.run("INSERT OR REPLACE INTO api_history VALUES (?, ?, ?)", row)

    async def _fresh_thread(self, tx: Transaction) -> Thread:
        rows = await tx.all(
            """SELECT platform_id, (SELECT max(time) FROM api_history WHERE thread_id = id) FROM threads
               WHERE gateway = ? AND partner_id IN (SELECT id FROM people WHERE gateway = ?1 AND platform_id = ?)""",
            (API, self.author.platform_id),
        )
        used = {row[0]: row[1] or 0 for row in rows}
        thread = await open_thread(
            tx, min(places_of(self.author.platform_id), key=lambda one: used.get(one.platform_id, -1))
        )
        return await set_channel(tx, thread, fresh_after=await end_of_thread(tx, thread.id))

    async def take_up(self, tx: Transaction, agent: Agent, messages: Sequence[Message]) -> Thread:
        """Stores all that is new but the last message. What has been forgotten is not new, and so stays away."""
        *earlier, _ = [one for one in messages if one.role in ("user", "assistant")]
        known = None
        for asked, answer in reversed([*pairwise(earlier[-_MOST_TAKEN_IN:])]):
            known = known or await self._thread_of(tx, asked.text, answer.text)
        thread = await get_thread(tx, known) if known else await self._fresh_thread(tx)
        person = await identify(tx, API, self.author)
        thread = await note_partner(tx, thread, person.id)
        scene = "\n".join(one.text for one in messages if one.role in ("system", "developer"))
        if scene != thread.channel.scene:
            thread = await set_channel(tx, thread, scene=scene)
        last, is_command = None, False
        for one in earlier[-_MOST_TAKEN_IN:]:
            is_command = command_text(one.text, "/") is not None if one.role == "user" else is_command
            if one.text and not is_command and not await self._thread_of(tx, one.text):
                last = await add_message(
                    tx, thread.id, person if one.role == "user" else agent, one.text[:MAX_MESSAGE_CHARACTERS],
                    self.services.clock(), reply_to=last.id if last and last.person_id and one.role != "user" else None,
                )  # fmt: skip
                await remember_message(tx, self.services.jobs, last)
                await self.note(tx, thread, one.text)
        return thread
