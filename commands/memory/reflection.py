"""Running reflection now, and seeing how it stands."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from commands.framework.declare import Context, Option, Reply, command
from commands.memory.quoting import quote, scope_here
from config.errors import counted
from engine.chat.rights import Rank
from engine.memory.layers.feedback import tally_feedback
from engine.reflection import backlog
from engine.reflection.reports import last_conversation, made_since, newest_memory, newest_results

_WAIT_SECONDS = 600  # Discord takes an answer for 15 minutes
_RESULTS_SHOWN = 6
_FAILURES_SHOWN = 3
_WORK = {
    "segment": "finding conversations", "remake": "making up for what was forgotten",
    "enrich": "tagging a conversation", "digest": "reading a conversation", "lesson": "noting a lesson",
    "running": "the running summary", "week": "a week's summary", "theme": "finding themes",
    "intentions": "noting goals", "views": "views of people", "growth": "a sense of self",
    "outline": "summarising a document",
}  # fmt: skip


def _failures(jobs: Sequence[backlog.Failed], prefix: str) -> list[str]:
    lines = [f"- {_WORK[job.kind]} ({job.key}): {job.reason}" for job in jobs[-_FAILURES_SHOWN:]]
    return [f"Set aside after three tries: {len(jobs)}. {prefix}reflect tries again.", *lines] if jobs else []


async def _status(context: Context) -> Reply:
    reflection, db, here = context.engine.reflection, context.engine.db, context.thread.id
    unread, waiting = await backlog.unread(db), await backlog.waiting(db)
    own, is_operator = [one for one in waiting if one.thread_id == here], context.rights.allows(Rank.OPERATOR)
    readings = counted(sum(one.jobs for one in own if one.kind == "digest"), "conversation")
    lines = [f"Still to be read here: {counted(unread.get(here, (0, 0))[0], 'new message')} and {readings}."]
    if held := reflection.holding(waiting if is_operator else own):
        lines.append(f"Reflection waits. {held}")
    lines += _failures(await backlog.failed(db, [here]), context.prefix)
    scope = await scope_here(context, None)
    if last := await last_conversation(db, scope):
        lines.append(f"The last conversation: {last}.")
    if any(feedback := await tally_feedback(db, here)):
        lines.append("Feedback on the agents' answers: {} for, {} against.".format(*feedback))
    if results := await newest_results(db, scope, _RESULTS_SHOWN):
        lines += ["The last results:", *await quote(context, results)]
    if is_operator:
        budget = context.engine.settings.reflection.daily_tokens
        lines.append(
            f"In all threads: {counted(sum(count for count, _ in unread.values()), 'new message')}, "
            f"{counted(sum(one.jobs for one in waiting), 'job')} queued and {len(await backlog.failed(db))} set aside. "
            f"About {await reflection.context.tokens_today():,}{f' of {budget:,}' * bool(budget)} tokens used today."
        )
        lines += reflection.context.classifiers.missing.values() if context.is_alone else ()
    return Reply("\n".join(lines))


@command(
    "reflect", Option("what", "word", required=False, choices=("status",)), slow="Reflecting. This can take a while."
)
async def reflect(context: Context, what: str = "") -> Reply:
    """Have what was said here turned into summaries, facts and themes now, as a moderator. With status, show the
    backlog, the last results and what has failed."""
    if what:
        return await _status(context)
    context.rights.require(Rank.MODERATOR, f"start reflection. Anyone can use {context.prefix}reflect status")
    reflection, db, here = context.engine.reflection, context.engine.db, [context.thread.id]
    before = await newest_memory(db)
    with suppress(TimeoutError):
        async with asyncio.timeout(None if context.gateway.on_host else _WAIT_SECONDS):
            await reflection.now(here)
    lines = [f"New: {made}." if (made := await made_since(db, before, here)) else "There was nothing new to keep."]
    if waiting := await backlog.waiting(db, here):
        later = (
            "in the background"
            if context.engine.settings.reflection.background
            else f"at the next {context.prefix}reflect"
        )
        held = reflection.holding(waiting)
        lines = [*lines[: bool(made)], f"The rest waits. {held}" if held else f"The rest follows {later}."]
    return Reply("\n".join([*lines, *_failures(await backlog.failed(db, here), context.prefix)]))
