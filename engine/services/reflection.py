"""Running reflection now, and seeing how it stands."""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from engine.chat.rights import Rank
from engine.memory.layers.feedback import tally_feedback
from engine.memory.visibility import Viewer
from engine.reflection import backlog, history
from engine.reflection.costs import Cost, reading_costs
from engine.reflection.reports import last_conversation, made_since, newest_memory, newest_results
from engine.services.base import Engine, viewer_scope
from engine.services.maintenance import catch_up_index
from engine.services.quotes import Quote, quotes
from engine.work.progress import Report

_RESULTS_SHOWN = 6


class Totals(NamedTuple):
    """Reflection's backlog in all threads, which only the operator is shown."""

    unread: int
    imported: int
    queued: int
    failed: int
    tokens_today: int
    missing_classifiers: list[str]


class Status(NamedTuple):
    """How reflection stands in one thread."""

    unread: int
    imported: int
    """How many imported messages wait for their turn."""
    conversations: int
    """How many wait to be read."""
    delay: str
    """Why reflection waits, if it does."""
    failed: list[backlog.Failed]
    lost: backlog.Lost
    last_conversation: str
    feedback: tuple[int, int]
    """Reactions for and against the agents' answers."""
    results: list[Quote]
    totals: Totals | None


class Outcome(NamedTuple):
    """What a run of reflection has made, and what it has left."""

    made: str
    is_finished: bool
    delay: str
    failed: list[backlog.Failed]
    lost: backlog.Lost


async def status(engine: Engine, viewer: Viewer) -> Status:
    """Return the backlog, the failures and the last results of the viewer's thread."""
    reflection, db, here = engine.reflection, engine.db, viewer.thread.id
    unread, waiting, scope = await backlog.unread(db), await backlog.waiting(db), await viewer_scope(engine, viewer)
    imported = await history.unread(db)
    own, totals = [one for one in waiting if one.thread_id == here], None
    if viewer.rights.allows(Rank.OPERATOR):
        totals = Totals(
            sum(count for count, _ in unread.values()),
            sum(imported.values()),
            sum(one.jobs for one in waiting),
            len(await backlog.failed(db)),
            await reflection.context.tokens_today(),
            [*reflection.context.classifiers.missing.values()] if viewer.is_private else [],
        )
    return Status(
        unread.get(here, (0, 0))[0],
        imported.get(here, 0),
        sum(one.jobs for one in own if one.kind == "digest"),
        reflection.blocked_reasons(waiting if totals else own),
        await backlog.failed(db, [here]),
        await backlog.lost(db, [here]),
        await last_conversation(db, scope),
        await tally_feedback(db, here),
        await quotes(engine, viewer, await newest_results(db, scope, _RESULTS_SHOWN)),
        totals,
    )


async def _outcome(engine: Engine, newest_before: int, threads: Collection[int] | None) -> Outcome:
    made, waiting = await made_since(engine.db, newest_before, threads), await backlog.waiting(engine.db, threads)
    return Outcome(
        made,
        not waiting,
        engine.reflection.blocked_reasons(waiting),
        await backlog.failed(engine.db, threads),
        await backlog.lost(engine.db, threads),
    )


async def reflect_here(engine: Engine, viewer: Viewer, wait_seconds: float | None) -> Outcome:
    """Reflect on the viewer's thread now, and wait for that no longer than `wait_seconds`."""
    prefix = viewer.gateway.command_prefix
    viewer.rights.require(Rank.MODERATOR, f"start reflection. Anyone can use {prefix}reflect status")
    before = await newest_memory(engine.db)
    with suppress(TimeoutError):
        async with asyncio.timeout(wait_seconds):
            await engine.reflection.now([viewer.thread.id])
    return await _outcome(engine, before, [viewer.thread.id])


async def cost_of_reading_again(engine: Engine, viewer: Viewer) -> list[Cost]:
    """Return what it would take of each model to read every conversation again."""
    viewer.rights.require(Rank.OPERATOR, "have everything read again")
    return await reading_costs(engine.reflection.context, await engine.reflection.active_threads(engine.db))


async def reflect_everywhere(
    engine: Engine, viewer: Viewer, report: Report, *, again: bool = False
) -> tuple[Outcome, bool]:
    """Do all pending background work now, and with `again`, read every conversation anew.

    Return the outcome, and whether the index is complete.
    """
    viewer.rights.require(Rank.OPERATOR, "run all background work")
    before = await newest_memory(engine.db)
    await engine.memory.expiry.sweep()
    await catch_up_index(engine, report)
    if again:
        await engine.reflection.read_again()
    await engine.reflection.now(None, report)
    await engine.memory.scrubbing.now()
    is_indexed = await catch_up_index(engine, report)
    return await _outcome(engine, before, None), is_indexed
