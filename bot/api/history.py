"""Clients send a whole conversation each time. This finds its thread, and what in it is new."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from bot.api.gateway import API, places_of
from bot.api.wire import Message
from bot.wiring import Services
from commands.framework.parsing import command_text
from engine.chat.agents import Agent
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, add_message, end_of_thread, get_message
from engine.chat.people import Author, Person, identify
from engine.chat.threads import Thread, get_thread, note_partner, open_thread, set_channel
from engine.documents.messages import remember_message
from engine.memory.memories import Sources, memory_id_of
from engine.storage.database import Row, Transaction

_MOST_TAKEN_IN = 200
_MOST_COPIED = 40


def talk_of(messages: Sequence[Message]) -> list[Message]:
    return [one for one in messages if one.role in ("user", "assistant")]


@dataclass(frozen=True)
class History:
    """One text is known as a message, and two in a row as a place in a conversation."""

    services: Services
    author: Author

    def _digest(self, texts: Sequence[str]) -> bytes:
        plain = [self.author.platform_id, *(" ".join(text.split()) for text in texts)]
        return hashlib.blake2b(json.dumps(plain).encode(), digest_size=8).digest()

    async def find(self, tx: Transaction, *texts: str) -> Row | None:
        """With whether its thread has gone on since."""
        return await tx.one(
            """SELECT *, EXISTS (
                   SELECT 1 FROM messages WHERE thread_id = api_history.thread_id AND +id > message_id
                   AND (person_id OR reply_to)) AS is_passed
               FROM api_history WHERE digest = ?""",
            (self._digest(texts),),
        )

    async def note(self, tx: Transaction, thread: Thread, message_id: int, *texts: str) -> None:
        row = self._digest(texts), thread.id, message_id, self.services.clock()
        await tx.run("INSERT OR REPLACE INTO api_history VALUES (?, ?, ?, ?)", row)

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

    async def _thread_for(self, tx: Transaction, earlier: Sequence[Message]) -> tuple[Thread, int]:
        """And how many of the messages it holds. Where that has gone another way since, this is a branch."""
        for held in range(len(earlier), 1, -1):
            if known := await self.find(tx, earlier[held - 2].text, earlier[held - 1].text):
                if known["is_passed"]:
                    break
                return await get_thread(tx, known["thread_id"]), held
        return await self._fresh_thread(tx), 0

    async def take_up(self, tx: Transaction, agent: Agent, messages: Sequence[Message]) -> Thread:
        """Brings a thread to where the last message follows."""
        earlier = talk_of(messages)[-_MOST_TAKEN_IN:-1]
        thread, held = await self._thread_for(tx, earlier)
        person = await identify(tx, API, self.author)
        thread = await note_partner(tx, thread, person.id)
        scene = "\n".join(one.text for one in messages if one.role in ("system", "developer"))
        if scene != thread.channel.scene:
            thread = await set_channel(tx, thread, scene=scene)
        asked, is_command = None, False
        for number, one in enumerate(earlier):
            is_command = command_text(one.text, "/") is not None if one.role == "user" else is_command
            if number >= held and one.text and not is_command:
                speaker, reply_to = (person, None) if one.role == "user" else (agent, asked)
                may_copy = number >= len(earlier) - _MOST_COPIED
                stored = await self._take_in(tx, thread, speaker, one.text, reply_to, may_copy=may_copy)
                asked = stored if one.role == "user" else None
        return thread

    async def _take_in(
        self, tx: Transaction, thread: Thread, speaker: Person | Agent, text: str, asked: int | None, *, may_copy: bool
    ) -> int | None:
        """What is stored already is copied, and so forgotten along with it. What has been forgotten stays away."""
        time = self.services.clock()
        sources: Sources = ()
        if known := await self.find(tx, text):
            if not may_copy or not (original := await get_message(tx, known["message_id"])):
                return None
            text, time, sources = original.text, original.time, [("copy", await memory_id_of(tx, original.id))]
        message = await add_message(tx, thread.id, speaker, text[:MAX_MESSAGE_CHARACTERS], time, reply_to=asked)
        await remember_message(tx, self.services.jobs, message, sources)
        if not known:
            await self.note(tx, thread, message.id, text)
        return message.id
