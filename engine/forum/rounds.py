"""Stores and queues rounds. A round is all the turns that one message or command sets off.

A round is one job in its thread's lane, so a thread's turns run in order and threads run side by side.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from config.errors import CoterieError
from config.schema import Settings
from engine.chat.agents import Roster
from engine.chat.messages import Message
from engine.chat.outbox import Outbox
from engine.chat.people import Person
from engine.chat.rate_limit import RateLimiter
from engine.chat.threads import Thread
from engine.context.dates import duration
from engine.context.prompt import Task
from engine.memory.forgetting.expiry import EPHEMERAL_SECONDS, RETENTION_DAYS
from engine.memory.forgetting.forget import Forgetting
from engine.memory.memories import AMONG_IDS, with_ids
from engine.models.pool import Pool
from engine.storage.database import Reader, Row, Transaction
from engine.work.clock import DAY_SECONDS, Clock
from engine.work.jobs import Job, Jobs
from engine.work.priority_lock import Priority

_PLACES_PER_PERSON = 3


@dataclass(frozen=True)
class Turn:
    """One planned turn: which agent speaks, with what task, and in answer to which message."""

    agent_id: int
    message_id: int | None = None
    task: Task = "answer"
    forced: bool = False
    """True if a moderator has called on the agent, so that it speaks even if muted."""


@dataclass(frozen=True)
class Round:
    """The turns that one person's message or command has set off. There are at most `budget` of them."""

    id: int
    thread_id: int
    person_id: int
    turns: tuple[Turn, ...]
    budget: int
    topic: str
    opened: float
    touched: float


class Declined(CoterieError):
    """No round was opened. The error's text is empty if the person has just been given the same reason."""


def discussion(speakers: Sequence[int], length: int) -> list[Turn]:
    """Plan `length` turns that cycle through the speakers, then a summary. Each speaker's task varies."""
    moves: tuple[Task, ...] = ("propose", "object", "illustrate")
    middle = [moves[sum(divmod(number, len(speakers))) % len(moves)] for number in range(1, length)]
    tasks: list[Task] = ["open", *middle, "summarise"]
    return [Turn(speakers[number % len(speakers)], task=task) for number, task in enumerate(tasks)]


def turn_lane(thread_id: int) -> str:
    """Return the name of the job lane for a thread's turns."""
    return f"turn:{thread_id}"


def _round(row: Row) -> Round:
    fields = dict(row)
    fields["turns"] = tuple(Turn(**turn) for turn in json.loads(row["turns"]))
    return Round(**fields)


def _json(turns: Sequence[Turn]) -> str:
    return json.dumps([asdict(turn) for turn in turns])


async def get_round(db: Reader, round_id: int | None) -> Round | None:
    """Return the round with this id, or None."""
    row = await db.one("SELECT * FROM rounds WHERE id = ?", (round_id,))
    return _round(row) if row else None


async def last_round(db: Reader, thread_id: int) -> Round | None:
    """Return the thread's newest round, or None."""
    return await get_round(db, await db.value("SELECT max(id) FROM rounds WHERE thread_id = ?", (thread_id,)))


async def own_rounds(db: Reader, person_id: int, said: Sequence[Message]) -> set[int]:
    """Return the ids of the rounds, among those of these messages, that the person set off."""
    if not any(message.round_id for message in said):
        return set()
    rows = await db.all(
        "SELECT id FROM rounds WHERE person_id = ? AND id IN (SELECT value FROM json_each(?))",
        (person_id, json.dumps([message.round_id for message in said])),
    )
    return {row[0] for row in rows}


class Rounds:
    """Opens, advances and stops rounds, within the rate limits and the queue's length."""

    def __init__(
        self, jobs: Jobs, roster: Roster, pool: Pool, outbox: Outbox, settings: Settings, clock: Clock
    ) -> None:
        self._jobs = jobs
        self._roster = roster
        self._pool = pool
        self._outbox = outbox
        self._clock = clock
        self.settings = settings.forum
        self._rate_limiter = RateLimiter(clock, lambda: settings.limits.requests)

    async def queued(self, tx: Transaction, thread_id: int) -> list[tuple[Job, Round]]:
        """Return the thread's unfinished rounds with their jobs, in queue order."""
        jobs = await self._jobs.queued(turn_lane(thread_id), db=tx)
        return [(job, round_) for job in jobs if (round_ := await get_round(tx, job.ids["round"]))]

    async def open(
        self,
        tx: Transaction,
        thread: Thread,
        person: Person,
        turns: Sequence[Turn],
        budget: int,
        *,
        topic: str = "",
        delay: float = 0,
        paced: bool = True,
    ) -> int:
        """Queue a round and return its id. Tell the person their place in line if others are ahead.

        Raise `Declined`, before writing anything, if the queue is full or the person is over the rate limit.
        """
        ahead = [round_ for _, round_ in await self.queued(tx, thread.id)]
        if paced:
            self.count_request(person)
        if len(ahead) >= self.settings.queue_length:
            raise Declined(f"{person.name}, {len(ahead)} requests are already waiting here. Ask again after those.")
        if not person.operator and sum(round_.person_id == person.id for round_ in ahead) >= _PLACES_PER_PERSON:
            raise Declined(f"{person.name}, you have {_PLACES_PER_PERSON} requests waiting. Ask again after those.")
        now, round_id = self._clock(), await self.record(tx, thread, person, turns[:budget], budget, topic)
        await self._queue(tx, thread.id, round_id, 0, now + delay if delay else 0)
        agent = self._roster.get(turns[0].agent_id)
        # This thread's own running turn may be among those at the model, so the two are not simply added.
        at_the_model = self._pool.ahead(agent.model) if agent else 0
        elsewhere = max(at_the_model - bool(ahead), 0)
        if elsewhere or any(round_.person_id != person.id for round_ in ahead):
            place = f"{person.name}, you are number {len(ahead) + elsewhere + 1} in line."
            await self._outbox.put(tx, thread.id, f"place:{round_id}", place)
        return round_id

    async def record(
        self, tx: Transaction, thread: Thread, person: Person, turns: Sequence[Turn], budget: int, topic: str = ""
    ) -> int:
        """Store a round without queueing it, and return its id.

        With a `budget` of 0 it only tells whom a line is for that a command posts, such as a quiz's question.
        """
        now = self._clock()
        round_id: int = await tx.value(
            """INSERT INTO rounds (thread_id, person_id, turns, budget, topic, opened, touched)
               VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id""",
            (thread.id, person.id, _json(turns), budget, topic, now, now),
        )
        return round_id

    def count_request(self, person: Person) -> None:
        """Count a request for a model's time. Raise `Declined` if the person is over the rate limit."""
        if not person.operator and (too_fast := self._rate_limiter.take(person.id)):
            reason = (
                f"{person.name}, that is more than the agents may answer. Ask again in {duration(too_fast.seconds)}."
            )
            raise Declined(reason if too_fast.first else "")

    async def _queue(self, tx: Transaction, thread_id: int, round_id: int, cursor: int, due: float) -> None:
        await self._jobs.add(
            tx, "turn", f"round:{round_id}", lane=turn_lane(thread_id), ids={"thread": thread_id, "round": round_id},
            priority=Priority.REPLY, due=due, cursor=cursor,
        )  # fmt: skip

    async def _set_turns(self, tx: Transaction, round_: Round, turns: Sequence[Turn]) -> None:
        await tx.run(
            "UPDATE rounds SET turns = ?, touched = ? WHERE id = ?",
            (_json(turns[: round_.budget]), self._clock(), round_.id),
        )

    async def redirect(self, tx: Transaction, job: Job, round_: Round, later: Sequence[Turn], delay: float) -> None:
        """In a round that has posted nothing yet, have these agents answer a later message. It keeps its place."""
        by_agent = {turn.agent_id: turn for turn in later}
        await self._set_turns(tx, round_, [by_agent.get(turn.agent_id, turn) for turn in round_.turns])
        await self._jobs.restart(tx, job, self._clock() + delay if delay else 0)

    def may_notify(self, person: Person) -> bool:
        """Count a notice against the person's rate limit, and return True if it may be posted.

        Otherwise, notices could be used to flood a channel.
        """
        return person.operator or not self._rate_limiter.take(person.id)

    async def step(self, tx: Transaction, job: Job, round_: Round, called: Sequence[Turn] = ()) -> None:
        """Move on after a turn. The `called` turns are added to the round, as far as its budget allows."""
        cursor = job.cursor + 1
        waiting = {turn.agent_id for turn in round_.turns[cursor:]}
        turns = [*round_.turns, *(turn for turn in called if turn.agent_id not in waiting)][: round_.budget]
        await self._set_turns(tx, round_, turns)
        await self._outbox.revise(tx, f"place:{round_.id}", "")
        if cursor < len(turns) and not round_.topic:
            await self._jobs.advance(tx, job, cursor, cursor / len(turns))
            return
        await self._jobs.finish(tx, job)
        if cursor < len(turns):  # a discussion goes to the back after each turn, so that people can cut in
            await self._queue(tx, round_.thread_id, round_.id, cursor, 0)

    async def close(self, tx: Transaction, job: Job) -> None:
        """Finish a round's job, and withdraw its notice about the place in line."""
        await self._jobs.finish(tx, job)
        await self._outbox.revise(tx, f"place:{job.ids['round']}", "")

    async def stop(self, tx: Transaction, job: Job) -> None:
        """Close a round from outside, interrupting any reply in progress."""
        await self._jobs.restart(tx, job, 0)
        await self.close(tx, job)

    async def stop_all(self, tx: Transaction, thread_id: int) -> None:
        """Stop every round in a thread."""
        for job, _ in await self.queued(tx, thread_id):
            await self.stop(tx, job)

    async def stop_for(self, tx: Transaction, people: Collection[int]) -> None:
        """Stop every round that these people have set off, in any thread."""
        sql = "SELECT DISTINCT thread_id FROM rounds WHERE person_id IN (SELECT value FROM json_each(?))"
        for [thread_id] in await tx.all(sql, (json.dumps(list(people)),)):
            for job, round_ in await self.queued(tx, thread_id):
                if round_.person_id in people:
                    await self.stop(tx, job)


def forget_topics_with(forgetting: Forgetting) -> None:
    """Have a round's topic cleared when its thread or its person is forgotten, or when it expires."""

    async def of_threads(tx: Transaction, ids: Collection[int]) -> None:
        await tx.run(f"UPDATE rounds SET topic = '' WHERE thread_id {AMONG_IDS}", with_ids(ids))

    async def of_people(tx: Transaction, ids: Collection[int]) -> None:
        await tx.run(f"UPDATE rounds SET topic = '' WHERE person_id {AMONG_IDS}", with_ids(ids))

    async def expired(tx: Transaction, now: float) -> None:
        await tx.run(
            f"""UPDATE rounds SET topic = '' WHERE topic != '' AND touched < :now - {EPHEMERAL_SECONDS} AND (
                    (SELECT opted_out FROM people WHERE id = person_id) OR touched < :now - {DAY_SECONDS} *
                    (SELECT nullif({RETENTION_DAYS}, 0) FROM threads WHERE id = thread_id))""",
            {"now": now},
        )

    forgetting.on_threads.append(of_threads)
    forgetting.on_people.append(of_people)
    forgetting.on_expiry.append(expired)
