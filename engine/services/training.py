"""Choosing what an agent is to be trained on, and starting, following and cancelling that. It is the operator's."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.documents.store import documents_unscoped
from engine.documents.uploads import IncomingFile
from engine.memory.memories import fetch
from engine.memory.visibility import Viewer
from engine.reflection.reports import newest_memory
from engine.services.base import Engine, viewer_now, viewer_scope
from engine.services.documents import read_and_wait
from engine.training.planning import Plan
from engine.training.selecting import Selection, of_documents, select
from engine.training.store import Training, discard, trainings_unscoped
from engine.work.progress import ignore_progress

_ACTION = "train an agent"


async def _last_sources(engine: Engine, viewer: Viewer, agent: Agent) -> Selection:
    """Select what is left of the sources of the last training that was asked for in the viewer's thread."""
    if not (found := await trainings_unscoped(engine.db, agent_id=agent.id, thread_id=viewer.thread.id)):
        raise CoterieError(f"{agent.name} has not been trained from here.")
    sources, scope = found[0].sources, await viewer_scope(engine, viewer, agent)
    ids = [*sources] if viewer.gateway.on_host else [*await fetch(engine.db, scope, sources.keys())]
    return Selection(ids, f"what is left of the sources of v{found[0].version}", sources)


async def plan_training(
    engine: Engine,
    viewer: Viewer,
    agent: Agent,
    source: str | Callable[[], Awaitable[Sequence[IncomingFile]]],
    *,
    to: str | None = None,
    voice: str = "",
    fresh: bool = False,
) -> tuple[Plan, list[int]]:
    """Plan a training on the memories that `source` describes, or on the files that it returns.

    Files become documents of the agent's, which can be listed and forgotten like any other. The ids of the new ones are
    returned with the plan, for `discard_sources`.
    """
    viewer.rights.require(Rank.OPERATOR, _ACTION)
    await engine.training.planner.require_trainable(agent)
    added: list[int] = []
    if callable(source):
        newest = await newest_memory(engine.db)
        if (outcome := await read_and_wait(engine, viewer, await source(), agent, to, ignore_progress, "study")).failed:
            raise CoterieError(outcome.text)
        selection = of_documents(await documents_unscoped(engine.db, ids=outcome.document_ids))
        added = [id for id in selection.ids if id > newest]
    elif to:
        raise CoterieError("to: places a new file. What is in memory stays known where it is.")
    elif source.lower() == "again":
        selection = await _last_sources(engine, viewer, agent)
    else:
        now = await viewer_now(engine, viewer)
        selection = await select(engine.memory.recall, await viewer_scope(engine, viewer, agent), agent, source, now)
    # What is placed elsewhere must not be narrowed to here by what was learned here before.
    scope, fresh = await viewer_scope(engine, viewer, agent), fresh or bool(to)
    try:
        plan = await engine.training.planner.plan(agent, viewer.thread, scope, selection, voice=voice, fresh=fresh)
    except CoterieError:
        await discard_sources(engine, viewer, added)
        raise
    return plan, added


async def discard_sources(engine: Engine, viewer: Viewer, ids: Collection[int]) -> None:
    """Forget the documents that were read for a plan that is not carried out."""
    viewer.rights.require(Rank.OPERATOR, _ACTION)
    async with engine.db.transaction() as tx:
        await engine.memory.forgetting.forget(tx, ids, remake=False)


async def start_training(engine: Engine, viewer: Viewer, plan: Plan) -> Training:
    """Queue the training that was planned, and return it."""
    viewer.rights.require(Rank.OPERATOR, _ACTION)
    return await engine.training.planner.start(plan)


async def list_trainings(engine: Engine, viewer: Viewer, **filters: object) -> list[Training]:
    """Return the matching trainings of every thread, newest first, without what they learn from."""
    viewer.rights.require(Rank.OPERATOR, _ACTION)
    return [replace(one, label="", sources={}) for one in await trainings_unscoped(engine.db, **filters)]


async def cancel_training(engine: Engine, viewer: Viewer, agent: Agent | None = None) -> int | None:
    """Cancel the oldest training that is queued, or the agent's. Return its agent's id, or None if there is none."""
    viewer.rights.require(Rank.OPERATOR, _ACTION)
    async with engine.db.transaction() as tx:
        found = [one for one in await trainings_unscoped(tx, state="queued") if not agent or one.agent_id == agent.id]
        if found:
            await discard(tx, engine.jobs, found[-1], "cancelled")
    return found[-1].agent_id if found else None
