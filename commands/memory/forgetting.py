"""Forgetting on request, and a channel's retention period."""

import re
from collections.abc import Collection, Sequence

from commands.framework.declare import Confirmation, Context, Option, Reply, command
from commands.memory.quoting import moderates, quote, scope_here, showable
from config.errors import CoterieError, counted, listed
from engine.chat.messages import find_message
from engine.chat.profiles import linked_ids
from engine.chat.rights import Rank
from engine.chat.threads import set_channel
from engine.language.terms import terms
from engine.memory.forgetting.expiry import older_than
from engine.memory.forgetting.forget import Forgotten, originals
from engine.memory.keywords import keywords_in
from engine.memory.layers.derived import saying_the_same
from engine.memory.memories import Memory, fetch, fetch_unscoped, memory_of, recent_talk
from engine.memory.queues import EXPIRY, queue
from engine.retrieval.candidates import surroundings
from engine.work.clock import DAY_SECONDS

_SHOWN = 8
_MOST = 500
_BURST_SECONDS = 30
_MOST_DAYS = 36500
_IDS = re.compile(r"(?i)(?:m[0-9]{1,15}[\s,]*)+")


def describe(forgotten: Forgotten, noun: str = "memory") -> str:
    more = [
        *([f"{counted(forgotten.derived, 'memory')} made from it"] if forgotten.derived else []),
        *([f"{counted(forgotten.replies, 'reply')} that repeated it"] if forgotten.replies else []),
    ]
    return listed([counted(forgotten.chosen, noun), *more], "and")


async def _erasable(context: Context, memories: Sequence[Memory]) -> list[Memory]:
    """One's own words, and anything in a channel that one moderates."""
    own = await linked_ids(context.engine.db, context.person.id)
    return [memory for memory in memories if memory.person_id in own or await moderates(context, memory)]


async def _by_id(context: Context, ids: Sequence[int]) -> tuple[list[Memory], list[Memory]]:
    """Those that may be shown here, and others that need not be, in order to be forgotten."""
    db = context.engine.db
    found = await fetch(db, await scope_here(context, None), ids)
    authors = None if context.rights.allows(Rank.OPERATOR) else await linked_ids(db, context.person.id)
    return await showable(context, list(found.values())), await fetch_unscoped(db, set(ids) - found.keys(), authors)


async def _by_words(context: Context, words: str) -> list[Memory]:
    db, scope = context.engine.db, await scope_here(context, None)
    if not (wanted := set(terms(words))):
        raise CoterieError(
            "Those words are too common to search by. Give one that stands out, or reply to the message."
        )
    keywords = await keywords_in(db, scope)
    ids = await keywords.holding(wanted, await linked_ids(db, context.person.id), _MOST)
    if context.rights.moderated or context.rights.allows(Rank.MODERATOR):
        ids += await keywords.holding(wanted, (), _MOST)
    ephemeral = [said for said in await recent_talk(db, scope, _MOST) if wanted <= set(said.terms.split())]
    found = await fetch(db, scope, ids) | {said.id: said for said in ephemeral}
    return await showable(context, sorted(found.values(), key=lambda memory: -memory.id))


async def _pointed_at(context: Context) -> list[Memory]:
    db, scope = context.engine.db, await scope_here(context, None)
    if replied_to := context.incoming.reply_to:
        message = await find_message(db, context.thread.id, replied_to)
        memory = message and await memory_of(db, scope, message.id)
        return [memory] if memory else []
    return [said for said in await recent_talk(db, scope, _MOST) if said.person_id == context.person.id][-1:]


async def _said_with(context: Context, memories: Sequence[Memory], chosen: Collection[int]) -> list[Memory]:
    """In a burst, the secret is often the message after the one with the words."""
    runs, _ = await surroundings(context.engine.db, [memory.id for memory in memories])
    near = await fetch(context.engine.db, await scope_here(context, None), {id for run in runs for id in run})
    return [
        one
        for one in sorted(near.values())
        if one.id not in chosen
        if any(
            (one.person_id, one.thread_id) == (said.person_id, said.thread_id)
            and abs(one.time - said.time) <= _BURST_SECONDS
            for said in memories
            if said.person_id
        )
    ][:_SHOWN]


async def _forget(context: Context, memories: Sequence[Memory]) -> Reply:
    allowed = await _erasable(context, memories)
    ids = [memory.id for memory in allowed]
    async with context.engine.db.transaction() as tx:
        ids += [*await originals(tx, ids), *await saying_the_same(tx, allowed)]
        forgotten = await context.engine.memory.forgetting.forget(tx, ids)
    posted = any(memory.message_id for memory in allowed) and not context.gateway.on_host
    if all(memory.kind for memory in allowed):
        return Reply(f"Forgotten: {describe(forgotten)}. The messages behind that stay, with their summaries.")
    return Reply(f"Forgotten: {describe(forgotten)}." + " What is posted stays until someone deletes it." * posted)


@command("forget", Option("what", "text", required=False, max_length=1000))
async def forget(context: Context, what: str = "") -> Reply | Confirmation:
    """Forget for good your last message, the one that you reply to, those with these words, or ids such as m12. What
    was made from it goes too, and so do replies that repeat it. Members forget only their own words."""
    elsewhere: list[Memory] = []
    if by_id := _IDS.fullmatch(what):
        found, elsewhere = await _by_id(context, [int(number) for number in re.findall("[0-9]+", what)])
    else:
        found = await (_by_words(context, what) if what else _pointed_at(context))
    if not (allowed := await _erasable(context, found)) and not elsewhere:
        if found and (by_id or not what):
            raise CoterieError("You can forget only your own words, or what was said in a channel that you moderate.")
        raise CoterieError(
            f"Nothing like that is remembered that you may forget here. {context.prefix}recall finds ids."
        )
    if context.incoming.reply_to and not what:
        return await _forget(context, allowed)
    lines = await quote(context, allowed[:_SHOWN], what)
    if len(allowed) > _SHOWN:
        lines.append(f"- and {len(allowed) - _SHOWN} more" + f", of the newest {_MOST}" * (len(found) >= _MOST))
    if elsewhere:
        lines.append(f"- {counted(len(elsewhere), 'memory')} from elsewhere, which cannot be shown here")
        allowed += elsewhere
    if beside := await _said_with(context, allowed[:_SHOWN], {memory.id for memory in allowed}):
        lines += [
            f"Said with that, and kept unless you {context.prefix}forget its id too:",
            *await quote(context, beside),
        ]
    question = "\n".join([*lines, f"Forget {counted(len(allowed), 'memory')} for good?"])
    return Confirmation(question, lambda now: _forget(now, allowed))


@command("retention", Option("days", "text", required=False, max_length=20))
async def retention(context: Context, days: str = "") -> Reply | Confirmation:
    """Show how long this channel's messages are remembered. A moderator can set a number of days, or "off"."""
    engine = context.engine
    if not days:
        return _period(context.thread.channel.retention_days)
    context.rights.require(Rank.MODERATOR, "set the retention period")
    number = re.fullmatch(r"(?i)([0-9]{1,5}) ?(?:d|days?)?", days)
    if days.lower() not in ("off", "forever", "none") and not (number and 0 < int(number[1]) <= _MOST_DAYS):
        raise CoterieError(f'Give a whole number of days, from 1 to {_MOST_DAYS:,}, or "off".')
    count = int(number[1]) if number else 0

    async def proceed(now: Context) -> Reply:
        now.rights.require(Rank.MODERATOR, "set the retention period")
        async with engine.db.transaction() as tx:
            await set_channel(tx, now.thread, retention_days=count)
            await queue(tx, engine.jobs, EXPIRY)
        await engine.memory.expiry.sweep()
        return _period(count)

    if count and (old := await older_than(engine.db, context.thread, engine.lines.clock() - count * DAY_SECONDS)):
        return Confirmation(f"That forgets {counted(old, 'older message')} now, for good.", proceed)
    return await proceed(context)


def _period(days: int) -> Reply:
    return Reply(
        f"Messages here are forgotten after {counted(days, 'day')}."
        if days
        else "Messages here are remembered until someone has them forgotten."
    )
