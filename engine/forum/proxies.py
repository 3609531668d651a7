"""Pairs a proxy bot's repost with the message that it replaces, so that the two get one answer."""

import re
from collections import deque

from engine.chat.gateway import Incoming
from engine.chat.messages import Message, latest_messages, round_messages
from engine.chat.threads import Thread
from engine.forum.agent_messages import AgentMessages
from engine.forum.rounds import Rounds
from engine.storage.database import Transaction

WAIT_SECONDS = 2.5
"""How long an answer waits in case the message is reposted."""

_PAIR_SECONDS = 30
_TAG = re.compile(r"(?:\S{1,20}(?: \S{1,20}[^\w\s])?)?")


def is_repost(repost: str, original: str) -> bool:
    """Return True if the repost is the original without a proxy tag, such as "e:" or brackets.

    A sentence that merely ends in the same words does not count.
    """
    before, found, after = original.rpartition(repost)
    tags = before.strip(), after.strip()
    return bool(found) and all(_TAG.fullmatch(tag) and not tag.isalpha() for tag in tags)


class Proxies:
    """Finds and removes the original of a message that a proxy bot has reposted."""

    def __init__(self, lines: AgentMessages, rounds: Rounds) -> None:
        self._lines = lines
        self._rounds = rounds
        self._deleted: deque[Message] = deque(maxlen=20)

    def note_deleted(self, message: Message, now: float) -> None:
        """Remember a deleted message briefly, because some bots delete first and repost afterwards."""
        kept = [one for one in (*self._deleted, message) if now - one.time <= _PAIR_SECONDS]
        self._deleted = deque(kept, self._deleted.maxlen)

    async def drop_original(self, tx: Transaction, thread: Thread, repost: Incoming) -> bool:
        """Remove the repost's original and stop its unanswered round. Return True if it was already answered."""
        present = await latest_messages(tx, thread.id, 10, thread.channel.fresh_after)
        for message in reversed([*present, *(one for one in self._deleted if one.thread_id == thread.id)]):
            recent = repost.time - message.time <= _PAIR_SECONDS
            if (
                recent
                and message.person_id
                and message.speaker != repost.author.name
                and is_repost(repost.text, message.text)
            ):
                for job, round_ in await self._rounds.queued(tx, thread.id):
                    if round_.id == message.round_id and not job.cursor:
                        await self._rounds.stop(tx, job)
                said = await round_messages(tx, message.round_id) if message.round_id else []
                if message in self._deleted:
                    self._deleted.remove(message)
                else:
                    await self._lines.remove(tx, message)
                return any(line.agent_id for line in said)
        return False
