"""Running reflection now, and seeing how it stands."""

from collections.abc import Sequence

from commands.framework.declare import Context, Option, Reply, command
from commands.framework.formatting import quote_lines
from config.errors import counted
from engine.reflection.backlog import Failed, Lost
from engine.reflection.job_spec import declared_jobs
from engine.services import reflection

HEADING = "Reflection"
ORDER = 80

_WAIT_SECONDS = 600  # Discord takes an answer for 15 minutes
_FAILURES_SHOWN = 3


def _failures(jobs: Sequence[Failed], prefix: str) -> list[str]:
    labels = {kind: spec.label for kind, spec in declared_jobs().items()}
    lines = [f"- {labels.get(job.kind, job.kind)} ({job.key}): {job.reason}" for job in jobs[-_FAILURES_SHOWN:]]
    return [f"Set aside after three tries: {len(jobs)}. {prefix}reflect tries again.", *lines] if jobs else []


def _unreadable(lost: Lost, prefix: str) -> list[str]:
    text = f"The model wrote nothing usable about {counted(lost.messages, 'message')}. {prefix}reflect tries again."
    return [text] if lost.messages else []


async def _status(context: Context) -> Reply:
    status = await reflection.status(context.engine, context.viewer)
    conversations = counted(status.conversations, "conversation")
    lines = [f"Still to be read here: {counted(status.unread, 'new message')} and {conversations}."]
    if status.imported:
        lines.append(f"Of imported history, {counted(status.imported, 'message')} will follow, the newest first.")
    if status.delay:
        lines.append(f"Reflection waits. {status.delay}")
    lines += [*_failures(status.failed, context.prefix), *_unreadable(status.lost, context.prefix)]
    if status.lost.notes:
        lines.append(f"Not kept, as garbled or not found in the message: {counted(status.lost.notes, 'note')}.")
    if status.last_conversation:
        lines.append(f"The last conversation: {status.last_conversation}.")
    if any(status.feedback):
        lines.append("Feedback on the agents' answers: {} for, {} against.".format(*status.feedback))
    if status.results:
        lines += ["The last results:", *await quote_lines(context, status.results)]
    if totals := status.totals:
        imported = f"{totals.imported:,} imported, " * bool(totals.imported)
        budget = context.engine.settings.reflection.daily_tokens
        lines.append(
            f"In all threads: {counted(totals.unread, 'new message')}, "
            f"{imported}{counted(totals.queued, 'job')} queued and {totals.failed} set aside. "
            f"About {totals.tokens_today:,}{f' of {budget:,}' * bool(budget)} tokens used today."
        )
        lines += totals.missing_classifiers
    return Reply("\n".join(lines))


@command(
    "reflect", Option("what", "word", required=False, choices=("status",)), slow="Reflecting. This can take a while."
)
async def reflect(context: Context, what: str = "") -> Reply:
    """Have what was said here turned into summaries, facts and themes now, as a moderator. With status, show the
    backlog, the last results and what has failed."""
    if what:
        return await _status(context)
    wait_seconds = None if context.gateway.on_host else _WAIT_SECONDS
    outcome = await reflection.reflect_here(context.engine, context.viewer, wait_seconds)
    lines = [f"New: {outcome.made}."] if outcome.made else []
    if not outcome.is_finished:
        background = context.engine.settings.reflection.background
        later = "in the background" if background else f"at the next {context.prefix}reflect"
        lines.append(f"The rest waits. {outcome.delay}" if outcome.delay else f"The rest follows {later}.")
    problems = [*_failures(outcome.failed, context.prefix), *_unreadable(outcome.lost, context.prefix)]
    return Reply("\n".join([*(lines or ["There was nothing new to keep."]), *problems]))
