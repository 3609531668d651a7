"""Agent state (the layer "self"): thoughts, a sense of self, views of others, goals and their steps, and actions."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Kind, Memory, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.storage.filters import matching
from engine.work.jobs import Jobs

State = Literal["", "undone", "advanced", "reached", "given up", "reopened", "planned", "done", "dropped"]
"""An entry's state.

"undone" applies to a sense of self, the next four are a step's effect on its goal, and the last three apply to actions.
"""
ActionTask = Literal["follow_up", "check_in", "look_up", "tool"]

_MAX_GOALS = 60
_VISIBLE = f"memories.thread_id IN (SELECT value FROM json_each(:visible)) AND {IN_SCOPE}"
_FILTERS = {
    "id": "memories.id = :id",
    "thread_id": "memories.thread_id = :thread_id",
    "owner_id": "owner_id = :owner_id",
    "authors": "author_id IN (SELECT value FROM json_each(:authors))",
    "other_authors": "author_id NOT IN (SELECT value FROM json_each(:other_authors))",
    "has_author": "(author_id IS NOT NULL) = :has_author",
    "voice": "coalesce(author_id, -other_id) = :voice",
    "other_id": "other_id = :other_id",
    "goal_ids": "goal_id IN (SELECT value FROM json_each(:goal_ids))",
    "state": "state = :state",
    "task": "task = :task",
    "except_task": "task != :except_task",
    "due": "abs(due - :due) < 1",
    "active_after": "coalesce(ended, memories.time) > :active_after",
}
"""The keyword filters that this module's readers take."""


@dataclass(frozen=True)
class Details:
    """The columns of `agent_state`. Those from `task` onwards apply only to actions."""

    state: State = ""
    other_id: int | None = None
    goal_id: int | None = None
    cues: str = ""
    task: ActionTask | None = None
    due: float | None = None
    ended: float | None = None
    outcome: str | None = None


class AgentStateEntry(NamedTuple):
    """One item of agent state: its memory, the agent that owns it, and its details."""

    memory: Memory
    owner_id: int | None
    """None for a person's goal and its steps, which the whole cast knows."""
    details: Details


class Goal(NamedTuple):
    """A goal, with the steps that have advanced, closed or reopened it."""

    stated: AgentStateEntry
    steps: list[AgentStateEntry]
    """The steps, oldest first."""

    @property
    def progress(self) -> list[AgentStateEntry]:
        """The steps that advanced the goal, oldest first."""
        return [step for step in self.steps if step.details.state == "advanced"]

    @property
    def closings(self) -> list[AgentStateEntry]:
        """The steps that keep the goal closed: at most one for each thread, since each has its own readers."""
        latest = {step.memory.thread_id: step for step in self.steps if step.details.state != "advanced"}
        return [step for step in latest.values() if step.details.state != "reopened"]

    @property
    def ending(self) -> State:
        """How the goal was closed. It is empty while the goal is open."""
        return next((step.details.state for step in self.closings), "")

    @property
    def opened(self) -> float:
        """The time at which the goal was stated or last reopened. Only what is said after it can close the goal."""
        reopenings = [step for step in self.steps if step.details.state == "reopened"]
        return max(one.memory.time for one in (self.stated, *reopenings))


async def add_agent_state(
    tx: Transaction,
    jobs: Jobs,
    kind: Kind,
    text: str,
    origins: Collection[int],
    thread_id: int,
    time: float,
    *,
    owner_id: int | None,
    about: Memory | None = None,
    details: Details | None = None,
) -> int:
    """Store an entry and return its memory's id. `about` is a message by the person whom the entry concerns."""
    ephemeral = await tx.one(f"SELECT 1 FROM memories WHERE id {AMONG_IDS} AND ephemeral", with_ids(origins))
    memory_id = await add_memory(
        tx, jobs, "self", thread_id, about.speaker if about else "", text, time,
        position=about.position if about else None, author_id=about.person_id if about else None, owner_id=owner_id,
        ephemeral=bool(ephemeral), kind=kind, sources=[("origin", id) for id in origins],
    )  # fmt: skip
    await tx.run(
        "INSERT INTO agent_state VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (memory_id, *vars(details or Details()).values())
    )
    return memory_id


async def _entries(
    db: Reader, kind: Kind, limit: int, condition: str, values: Mapping[str, object]
) -> list[AgentStateEntry]:
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, owner_id, state, other_id, goal_id, cues, task, due, ended, outcome
            FROM {MEMORY_TABLES} JOIN agent_state ON memory_id = memories.id
            WHERE kind = :kind AND {condition} ORDER BY memories.id DESC LIMIT {limit}""",
        {**values, "kind": kind},
    )
    return [AgentStateEntry(Memory._make(row[:-9]), row[-9], Details(*row[-8:])) for row in rows]


async def read_state(db: Reader, scope: Scope, kind: Kind, limit: int = -1, **filters: object) -> list[AgentStateEntry]:
    """Return the entries of one kind that are in scope and match the filters (see `_FILTERS`), newest first."""
    condition, values = matching(_FILTERS, filters)
    return await _entries(db, kind, limit, f"{condition} AND {_VISIBLE}", {**scope.parameters, **values})


async def read_state_unscoped(db: Reader, kind: Kind, limit: int = -1, **filters: object) -> list[AgentStateEntry]:
    """Return the entries of one kind that match the filters, from any thread, newest first."""
    return await _entries(db, kind, limit, *matching(_FILTERS, filters))


async def due_actions_unscoped(db: Reader, now: float, tried_before: float) -> list[AgentStateEntry]:
    """Return the planned actions that are due and have not been tried since `tried_before`, newest first."""
    condition = "state = 'planned' AND due <= :now AND coalesce(ended, 0) < :tried"
    return await _entries(db, "action", -1, condition, {"now": now, "tried": tried_before})


async def _goals(read: Callable[..., Awaitable[list[AgentStateEntry]]], filters: Mapping[str, object]) -> list[Goal]:
    stated = await read("goal", _MAX_GOALS, **filters)
    steps = await read("step", goal_ids=[goal.memory.id for goal in stated]) if stated else []
    return [Goal(goal, [step for step in reversed(steps) if step.details.goal_id == goal.memory.id]) for goal in stated]


async def goals(db: Reader, scope: Scope, **filters: object) -> list[Goal]:
    """Return the newest matching goals with the steps in scope: a goal given up in a DM is still open in public."""
    return await _goals(partial(read_state, db, scope), filters)


async def goals_unscoped(db: Reader, **filters: object) -> list[Goal]:
    """Return the newest matching goals from any thread, with all their steps."""
    return await _goals(partial(read_state_unscoped, db), filters)


async def selves(db: Reader, scope: Scope) -> list[AgentStateEntry]:
    """Return an agent's current sense of self from each visible thread, starting with the scope's own thread."""
    newest = """memories.id IN (SELECT max(id) FROM memories JOIN agent_state ON memory_id = id
        WHERE kind = 'self' AND state = '' AND owner_id IN (SELECT value FROM json_each(:ids))
        AND thread_id IN (SELECT value FROM json_each(:visible)) GROUP BY thread_id, owner_id)"""
    found = await _entries(
        db, "self", -1, f"{newest} AND {_VISIBLE}", {**scope.parameters, **with_ids(scope.agent_ids)}
    )
    return sorted(found, key=lambda one: one.memory.thread_id != scope.thread_id)


async def roll_back_self(tx: Transaction, versions: Sequence[AgentStateEntry], number: int) -> None:
    """Make `versions[number]` the present sense of self, by undoing the newer versions that are listed before it."""
    states = [("undone" * (place < number), one.memory.id) for place, one in enumerate(versions[: number + 1])]
    await tx.run_many("UPDATE agent_state SET state = ? WHERE memory_id = ?", states)


async def end_action(tx: Transaction, memory_id: int, state: State, outcome: str, now: float) -> bool:
    """Set a planned action's state, outcome and time. Return False if it has already ended or been forgotten."""
    sql = (
        "UPDATE agent_state SET state = ?, outcome = ?, ended = ? WHERE memory_id = ? AND state = 'planned' RETURNING 1"
    )
    return await tx.one(sql, (state, outcome, now, memory_id)) is not None


async def set_outcome(tx: Transaction, memory_id: int, state: State, outcome: str | None) -> None:
    """Set an action's state and outcome, whatever they were. The time of its last attempt stays."""
    await tx.run("UPDATE agent_state SET state = ?, outcome = ? WHERE memory_id = ?", (state, outcome, memory_id))


async def has_spoken_since(db: Reader, thread_id: int, person_id: int | None, time: float) -> bool:
    """Return True if the person has written in the thread after `time`."""
    sql = "SELECT 1 FROM messages WHERE thread_id = ? AND position > ? AND person_id = ? LIMIT 1"
    return await db.one(sql, (thread_id, time, person_id)) is not None


async def owned(db: Reader, agent_id: int) -> list[int]:
    """Return the ids of all an agent's own entries in the layer "self"."""
    return await db.column("SELECT id FROM memories WHERE layer = 'self' AND owner_id = ?", (agent_id,))


async def views_of_unscoped(
    db: Reader, people: Collection[int], *, older: bool = False
) -> list[tuple[int, int, str, str]]:
    """Return the id, agent's id, place and text of each view of these people. Show them only to those people."""
    rows = await db.all(
        f"""SELECT memories.id, owner_id, name, text FROM memories JOIN threads ON threads.id = thread_id
            WHERE author_id {AMONG_IDS} AND layer = 'self' AND (kind = 'view' OR (:older AND kind = 'superseded'))""",
        {**with_ids(people), "older": older},
    )
    return [tuple(row) for row in rows]
