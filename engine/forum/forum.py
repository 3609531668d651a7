"""Where a person's message is recorded, and the turns that answer it are queued."""

from engine.chat.agents import Roster
from engine.chat.gateway import Incoming
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, add_message, find_message, first_sight
from engine.chat.outbox import Outbox, outbox_lane
from engine.chat.people import identify
from engine.chat.threads import open_thread
from engine.forum.speaking import who_answers
from engine.forum.turn import queue_turn, turn_lane
from engine.memory.memories import remember_message
from engine.storage.database import Database
from engine.work.jobs import Jobs


class Forum:
    def __init__(self, db: Database, jobs: Jobs, roster: Roster, outbox: Outbox) -> None:
        self._db = db
        self._jobs = jobs
        self._roster = roster
        self._outbox = outbox

    async def hear(self, incoming: Incoming) -> None:
        """The message, its memory and its turns commit together, once for each platform id."""
        async with self._db.transaction() as tx:
            thread = await open_thread(tx, incoming.place)
            if not incoming.text.strip() or not await first_sight(tx, thread.id, incoming.platform_id):
                return
            if len(incoming.text) > MAX_MESSAGE_CHARACTERS:
                refusal = f"That message is over {MAX_MESSAGE_CHARACTERS:,} characters, so it was not read."
                await self._outbox.put(tx, thread.id, f"refusal:{thread.id}:{incoming.platform_id}", refusal)
                return
            person = await identify(tx, thread.place.gateway, incoming.author)
            target = await find_message(tx, thread.id, incoming.reply_to) if incoming.reply_to else None
            message = await add_message(
                tx, thread.id, person, incoming.text, incoming.time,
                platform_id=incoming.platform_id, reply_to=target.id if target else None,
            )  # fmt: skip
            await remember_message(tx, self._jobs, message)
            replied_to = self._roster.get(target.agent_id) if target and target.agent_id else None
            for agent in [] if incoming.late else who_answers(incoming, self._roster.cast(thread), replied_to):
                await queue_turn(tx, self._jobs, message, agent)

    async def settled(self, thread_id: int) -> None:
        """Wait until the thread has no turn left to take and nothing left to post."""
        while True:
            changed = self._jobs.next_change()
            if not await self._jobs.queued(turn_lane(thread_id), outbox_lane(thread_id)):
                return
            await changed.wait()
