"""Store trainings. Each is one version of an agent's LoRA."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from engine.chat.agents import Agent
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.storage.filters import matching
from engine.work.jobs import Jobs

TRAIN, DISCARD = "train", "discard"
DATA, QUESTIONS, CHECKPOINT = "data.json", "questions.json", "checkpoint.pt"
PEFT, GGUF, CURVE = "peft", "adapter.gguf", "loss.png"
"""The names of the files in a training's folder."""

State = Literal["queued", "on", "off", "not put on", "no better", "failed", "cancelled", "withdrawn", "removed"]
"""In each place, the newest one that is "on" and visible there is active. Only the first four states have files.

"no better" is found only in older homes, whose adapters were deleted after a bad evaluation.
"""
FINISHED: tuple[State, ...] = ("on", "off", "not put on")
"""The states of a version that has its adapter, and so can be activated."""
Chosen = Mapping[int, str]
"""The ids of the memories to learn from. For a file of chats, the value is the author whose style is learned."""
_FILTERS = {name: f"trainings.{name} = :{name}" for name in ("id", "agent_id", "thread_id", "state")}


@dataclass(frozen=True)
class Training:
    """One version of an agent's LoRA. `verdict` is the summary of its evaluation, or why it failed."""

    id: int
    memory_id: int | None
    agent_id: int
    version: int
    thread_id: int
    is_quiet: bool
    model: str
    base: str
    sources: Chosen
    state: State
    time: float
    verdict: str
    served_as: str
    label: str

    def folder(self, home: Path) -> Path:
        """Return the folder that holds this training's files."""
        return home / "loras" / f"trained-{self.id}"

    def has_adapter(self, home: Path) -> bool:
        """Return True if the training got as far as saving its adapter, which appears only when it is whole."""
        return any((self.folder(home) / name).exists() for name in (PEFT, GGUF))

    def key(self, what: str) -> str:
        """Return the outbox key for one of this training's posts."""
        return f"train:{self.id}:{what}"


async def _trainings(db: Reader, condition: str, values: Mapping[str, object]) -> list[Training]:
    rows = await db.all(
        f"""SELECT trainings.*, coalesce(text, '') AS label FROM trainings LEFT JOIN memories ON memories.id = memory_id
            WHERE {condition} ORDER BY trainings.id DESC""",
        values,
    )
    return [replace(Training(**dict(row)), sources=dict(json.loads(row["sources"]))) for row in rows]


async def trainings(db: Reader, scope: Scope, **filters: object) -> list[Training]:
    """Return the matching trainings (see `_FILTERS`) whose sources are all in scope, newest first."""
    condition, values = matching(_FILTERS, filters)
    return await _trainings(db, f"{condition} AND {IN_SCOPE}", {**scope.parameters, **values})


async def trainings_unscoped(db: Reader, **filters: object) -> list[Training]:
    """Return the matching trainings, whatever they were trained on, newest first."""
    return await _trainings(db, *matching(_FILTERS, filters))


async def get_training_unscoped(db: Reader, training_id: int) -> Training:
    """Return a training by its id. Trainings are never deleted."""
    return (await trainings_unscoped(db, id=training_id))[0]


async def add_training(
    tx: Transaction,
    memory_id: int,
    agent: Agent,
    thread_id: int,
    base: str,
    sources: Chosen,
    now: float,
    *,
    is_quiet: bool,
) -> Training:
    """Store and return a queued training, as the agent's next version."""
    version = await tx.value("SELECT count(*) + 1 FROM trainings WHERE agent_id = ?", (agent.id,))
    training_id = await tx.value(
        """INSERT INTO trainings (memory_id, agent_id, version, thread_id, is_quiet, model, base, sources, state, time)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, 'queued', ?) RETURNING id""",
        (memory_id, agent.id, version, thread_id, is_quiet, agent.model, base, json.dumps([*sources.items()]), now),
    )
    return await get_training_unscoped(tx, training_id)


async def set_served_as(tx: Transaction, training: Training, name: str, model: str | None = None) -> None:
    """Record the name under which a model's server has this adapter. An empty name means that none has it."""
    await tx.run(
        "UPDATE trainings SET served_as = ?, model = coalesce(?, model) WHERE id = ?", (name, model, training.id)
    )


async def move(tx: Transaction, training: Training, state: State, verdict: str | None = None) -> bool:
    """Change a training's state. Return False if its state has changed meanwhile."""
    sql = "UPDATE trainings SET state = ?, verdict = coalesce(?, verdict) WHERE id = ? AND state = ? RETURNING 1"
    return await tx.one(sql, (state, verdict, training.id, training.state)) is not None


async def discard(tx: Transaction, jobs: Jobs, training: Training, state: State, verdict: str | None = None) -> bool:
    """End a training and queue the removal of its files. Return False if its state has changed meanwhile."""
    if moved := await move(tx, training, state, verdict):
        key = f"{DISCARD}:{training.id}"
        await jobs.add(tx, DISCARD, key, lane=key, ids={"training": training.id, "tell": False})
    return moved
