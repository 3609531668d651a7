"""Forgetting on request, and a channel's retention period."""

import re
from collections.abc import Sequence

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.framework.formatting import quote_lines
from config.errors import CoterieError, counted, listed
from engine.chat.rights import Rank
from engine.memory.forgetting.forget import Forgotten
from engine.services import forgetting

HEADING = "Memory"
ORDER = 51

_MOST_DAYS = 36500
_IDS = re.compile(r"(?i)(?:m[0-9]{1,15}[\s,]*)+")


def describe(forgotten: Forgotten, noun: str = "memory") -> str:
    """Return a phrase that counts what was forgotten, and what went with it."""
    more = [
        *([f"{counted(forgotten.derived, 'memory')} made from it"] if forgotten.derived else []),
        *([f"{counted(forgotten.replies, 'reply')} that repeated it"] if forgotten.replies else []),
    ]
    return listed([counted(forgotten.chosen, noun), *more], "and")


async def _forget(context: Context, ids: Sequence[int]) -> Reply:
    outcome = await forgetting.forget(context.engine, context.viewer, ids)
    text = f"Forgotten: {describe(outcome.forgotten)}."
    if outcome.all_derived:
        text += " The messages behind that stay, with their summaries."
    elif outcome.any_posted and not context.gateway.on_host:
        text += " What is posted stays until someone deletes it."
    return Reply(text)


@command("forget", Option("what", "text", required=False, max_length=1000))
async def forget(context: Context, what: str = "") -> Reply | Confirmation:
    """Forget for good your last message, the one that you reply to, those with these words, or ids such as m12. What
    was made from it goes too, and so do replies that repeat it. Members forget only their own words."""
    engine, viewer, replied_to = context.engine, context.viewer, context.incoming.reply_to
    if _IDS.fullmatch(what):
        found = await forgetting.find_by_ids(engine, viewer, [int(number) for number in re.findall("[0-9]+", what)])
    elif what:
        found = await forgetting.find_by_words(engine, viewer, what)
    else:
        found = await forgetting.find_by_message(engine, viewer, replied_to)
    if not found.ids:
        raise CoterieError(
            f"Nothing like that is remembered that you may forget here. {context.prefix}recall finds ids."
        )
    if replied_to and not what:
        return await _forget(context, found.ids)
    lines = await quote_lines(context, found.quoted, what)
    if more := len(found.ids) - found.elsewhere - len(found.quoted):
        lines.append(f"- and {more} more" + f", of the newest {forgetting.MOST_MATCHES}" * found.is_capped)
    if found.elsewhere:
        lines.append(f"- {counted(found.elsewhere, 'memory')} from elsewhere, which cannot be shown here")
    if found.beside:
        lines.append(f"Said with that, and kept unless you {context.prefix}forget its id too:")
        lines += await quote_lines(context, found.beside)
    question = "\n".join([*lines, f"Forget {counted(len(found.ids), 'memory')} for good?"])
    return Confirmation(question, lambda now: _forget(now, found.ids))


@command("retention", Option("days", "text", required=False, max_length=20))
async def retention(context: Context, days: str = "") -> Reply | Confirmation:
    """Show how long this channel's messages are remembered. A moderator can set a number of days, or "off"."""
    if not days:
        return _period(context.thread.channel.retention_days)
    context.rights.require(Rank.MODERATOR, "set the retention period")
    number = re.fullmatch(r"(?i)([0-9]{1,5}) ?(?:d|days?)?", days)
    if days.lower() not in ("off", "forever", "none") and not (number and 0 < int(number[1]) <= _MOST_DAYS):
        raise CoterieError(f'Give a whole number of days, from 1 to {_MOST_DAYS:,}, or "off".')
    count = int(number[1]) if number else 0

    async def proceed(now: Context) -> Reply:
        await forgetting.set_retention(now.engine, now.viewer, count)
        return _period(count)

    if old := await forgetting.count_expiring(context.engine, context.viewer, count):
        return Confirmation(f"That forgets {counted(old, 'older message')} now, for good.", proceed)
    return await proceed(context)


def _period(days: int) -> Reply:
    return Reply(
        f"Messages here are forgotten after {counted(days, 'day')}."
        if days
        else "Messages here are remembered until someone has them forgotten."
    )
