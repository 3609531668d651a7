"""Tells a person, once after each quiz, when some of their flashcards are due."""

from config.errors import counted
from engine.chat.outbox import Outbox
from engine.chat.people import get_person
from engine.chat.threads import get_thread
from engine.storage.database import Database, Transaction
from engine.study.flashcards import cards_unscoped, get_quiz
from engine.work.clock import Clock
from engine.work.jobs import Job, Jobs, Postpone

DUE = "cards due"
"""The kind of the job."""
_LATER_SECONDS = 600


async def plan_notice(tx: Transaction, jobs: Jobs, thread_id: int, person_id: int, due: float | None) -> None:
    """Queue the notice for that time, in the place of any earlier one. With None there is no notice."""
    await jobs.remove(tx, key := f"{DUE}:{thread_id}:{person_id}")
    if due is not None:
        await jobs.add(tx, DUE, key, lane=key, ids={"thread": thread_id, "person": person_id}, due=due)


async def post_notice(db: Database, jobs: Jobs, outbox: Outbox, clock: Clock, job: Job) -> None:
    """Post how many cards are due, unless there are none by now. During a quiz, that waits."""
    async with db.transaction() as tx:
        thread, person = await get_thread(tx, job.ids["thread"]), await get_person(tx, job.ids["person"])
        due = [
            one for one in await cards_unscoped(tx, [person.id]) if one.thread_id == thread.id and one.due <= clock()
        ]
        if (quiz := await get_quiz(tx, thread.id, person.id)) and not quiz.is_abandoned(clock()):
            raise Postpone(_LATER_SECONDS)
        if await jobs.finish(tx, job) and due and thread.channel.on:
            count, prefix = counted(len(due), "question"), outbox.prefix(thread.place)
            text = f"{person.name}, it is time to go over {count}. Send {prefix}quiz."
            await outbox.put(tx, thread.id, f"{DUE}:{job.id}", text)
