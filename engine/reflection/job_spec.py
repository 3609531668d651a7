"""Defines how a reflection job is declared. Each file in `jobs/` has one `JOB`, which is found automatically."""

import pkgutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Literal

from engine.reflection import jobs
from engine.reflection.context import ReflectionContext
from engine.reflection.transcript import Utterance
from engine.storage.database import Transaction
from engine.work.jobs import Job

Phase = Literal["preparation", "conversation", "afterwards", "nightly", "document"]
"""When a job is queued.

- conversation: once for each conversation that it wants, after the model has read it. Its id is
  `job.ids["conversation"]`.
- afterwards: for a thread, once its new conversations have been read, or when it has pending work.
- nightly: the same, but only once a night or when someone asks for reflection.
- preparation and document: by the scheduler or another job, which name these jobs themselves.
"""


@dataclass(frozen=True)
class JobSpec:
    """One kind of reflection job."""

    kind: str
    """It is stored in the queue, so it must not change."""
    run: Callable[[ReflectionContext, Job], Awaitable[None]]
    """Does one step. In the transaction that stores its result, it finishes the job or advances its cursor."""
    phase: Phase
    label: str
    """The description that people see, as in "finding themes"."""
    order: int = 100
    """Of the jobs that are queued together, the lowest runs first."""
    wants: Callable[[Sequence[Utterance]], object] = lambda talk: True
    """In the conversation phase, it tells whether a conversation is worth this job."""


@cache
def declared_jobs() -> dict[str, JobSpec]:
    """Return the jobs of all the files in `jobs/` by kind, in their order."""
    found = [import_module(f"{jobs.__name__}.{file.name}").JOB for file in pkgutil.iter_modules(jobs.__path__)]
    return {spec.kind: spec for spec in sorted(found, key=lambda spec: spec.order)}


def kinds_in(*phases: Phase) -> list[str]:
    """Return the kinds of the jobs in these phases, in their order."""
    return [kind for kind, spec in declared_jobs().items() if spec.phase in phases]


async def queue_conversation_jobs(
    context: ReflectionContext, tx: Transaction, thread_id: int, conversation_id: int, talk: Sequence[Utterance]
) -> None:
    """Queue the jobs that want this conversation, now that it has been read."""
    for spec in declared_jobs().values():
        if spec.phase == "conversation" and spec.wants(talk):
            await context.queue(tx, spec.kind, thread_id, conversation=conversation_id)
