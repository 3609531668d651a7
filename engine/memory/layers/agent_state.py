"""The layer "self": thoughts, a sense of self, views of others, goals with their steps, and actions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from engine.memory.memories import AMONG_IDS, MEMORY_COLUMNS, MEMORY_TABLES, Kind, Memory, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

State = Literal["", "undone", "advanced", "reached", "given up", "reopened", "planned", "done", "dropped"]
"""A sense of self can be undone. The next four are what a step does to its goal, and the last three an action's."""
Errand = Literal["follow_up", "check_in", "look_up", "tool"]

_MOST_GOALS = 60


@dataclass(frozen=True)
class Details:
    state: State = ""
    other_id: int | None = None
    goal_id: int | None = None
    cues: str = ""
    task: Errand | None = None
    due: float | None = None
    ended: float | None = None
    outcome: str | None = None


class AgentStateEntry(NamedTuple):
    memory: Memory
    owner_id: int | None
    """None for a person's goal and its steps, which the whole cast knows."""
    details: Details


class Goal(NamedTuple):
    stated: AgentStateEntry
    steps: list[AgentStateEntry]
    """Oldest first."""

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
    """`about` is a message of the person whom it concerns."""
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


async def inward(
    db: Reader,
    kind: Kind,
    scope: Scope | None,
    limit: int,
    where: str = "1",
    values: Mapping[str, object] | None = None,
) -> list[AgentStateEntry]:
    """Newest first. Only reflection reads without a scope."""
    threads = "memories.thread_id IN (SELECT value FROM json_each(:audible))"
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, owner_id, state, other_id, goal_id, cues, task, due, ended, outcome
            FROM {MEMORY_TABLES} JOIN agent_state ON memory_id = memories.id
            WHERE kind = :kind AND {where} {f"AND {threads} AND {IN_SCOPE}" if scope else ""}
            ORDER BY memories.id DESC LIMIT {limit}""",
        {**(scope.parameters if scope else {}), **(values or {}), "kind": kind},
    )
    return [AgentStateEntry(Memory._make(row[:-9]), row[-9], Details(*row[-8:])) for row in rows]


async def goals(
    db: Reader, scope: Scope | None, where: str = "1", values: Mapping[str, object] | None = None
) -> list[Goal]:
    """With the steps that this scope knows of: a goal that was given up in a DM is still open in public."""
    stated = await inward(db, "goal", scope, _MOST_GOALS, where, values)
    ids = with_ids(goal.memory.id for goal in stated)
    steps = await inward(db, "step", scope, -1, f"goal_id {AMONG_IDS}", ids) if stated else []
    return [Goal(goal, [step for step in reversed(steps) if step.details.goal_id == goal.memory.id]) for goal in stated]


async def selves(db: Reader, scope: Scope) -> list[AgentStateEntry]:
    """An agent's present sense of self from each thread that may be heard. That of the scope's own comes first."""
    newest = """memories.id IN (SELECT max(id) FROM memories JOIN agent_state ON memory_id = id
        WHERE kind = 'self' AND state = '' AND owner_id IN (SELECT value FROM json_each(:ids))
        AND thread_id IN (SELECT value FROM json_each(:audible)) GROUP BY thread_id, owner_id)"""
    found = await inward(db, "self", scope, -1, newest, with_ids(scope.agent_ids))
    return sorted(found, key=lambda one: one.memory.thread_id != scope.thread_id)


async def end_action(tx: Transaction, memory_id: int, state: State, outcome: str, now: float) -> bool:
    """False if it has ended already, or is forgotten."""
    sql = (
        "UPDATE agent_state SET state = ?, outcome = ?, ended = ? WHERE memory_id = ? AND state = 'planned' RETURNING 1"
    )
    return await tx.one(sql, (state, outcome, now, memory_id)) is not None


async def has_spoken_since(db: Reader, thread_id: int, person_id: int | None, time: float) -> bool:
    sql = "SELECT 1 FROM messages WHERE thread_id = ? AND position > ? AND person_id = ? LIMIT 1"
    return await db.one(sql, (thread_id, time, person_id)) is not None


async def owned(db: Reader, agent_id: int) -> list[int]:
    return [
        row[0] for row in await db.all("SELECT id FROM memories WHERE layer = 'self' AND owner_id = ?", (agent_id,))
    ]


async def views_of(db: Reader, people: Collection[int], *, older: bool = False) -> list[tuple[int, int, str, str]]:
    """Id, agent's id, place and text. It needs no scope: they are made of those people's own words."""
    rows = await db.all(
        f"""SELECT memories.id, owner_id, name, text FROM memories JOIN threads ON threads.id = thread_id
            WHERE author_id {AMONG_IDS} AND layer = 'self' AND (kind = 'view' OR (:older AND kind = 'superseded'))""",
        {**with_ids(people), "older": older},
    )
    return [tuple(row) for row in rows]
