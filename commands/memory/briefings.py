"""Telling one agent something that nobody else learns."""

from collections.abc import Sequence

from commands.framework.declare import AGENT, Confirmation, Context, Option, Reply, command
from config.errors import CoterieError, counted, listed
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.chat.threads import Place, Thread, open_thread
from engine.memory.layers.briefings import brief, briefing_ids, briefings
from engine.memory.scope import make_scope
from engine.storage.database import Transaction

_CHANNELS = Option("channels", "channels", required=False)
_LISTED = 50


async def _threads(tx: Transaction, context: Context, channels: Sequence[Place]) -> list[Thread]:
    return [await open_thread(tx, place) for place in channels] or [context.thread]


@command("whisper", AGENT, _CHANNELS, Option("text", "text", required=False), rank=Rank.MODERATOR, confidential=True)
async def whisper(context: Context, agent: Agent, channels: Sequence[Place] = (), text: str = "") -> Reply:
    """Brief one agent in secret, for this channel or for named ones that you moderate. With no text, list its
    briefings. On Matrix, send this in a DM."""
    engine, lines = context.engine, []
    async with engine.db.transaction() as tx:
        threads = await _threads(tx, context, channels)
        for thread in threads:
            if text:
                await brief(tx, engine.lines.jobs, thread.id, agent, context.person, text, engine.lines.clock())
            else:
                known = await briefings(tx, await make_scope(tx, engine.roster, None, thread, agent), _LISTED)
                lines += [f"- {thread.place.name}: {briefing.text}" for briefing in reversed(known)]
    where = listed([thread.place.name for thread in threads], "and")
    if text:
        hint = " To brief it for a channel, put #channel before the text." * (
            threads[0].place.private and bool(context.rights.moderated)
        )
        if any(agent not in engine.roster.cast(thread) for thread in threads):
            hint += f" {agent.name} has yet to be invited there."
        return Reply(f"Only {agent.name} knows that, and only in {where}.{hint}")
    return Reply(
        "\n".join([f"{agent.name} was told:", *lines]) if lines else f"{agent.name} has no briefing in {where}."
    )


@command("unwhisper", AGENT, _CHANNELS, rank=Rank.MODERATOR, confidential=True)
async def unwhisper(context: Context, agent: Agent, channels: Sequence[Place] = ()) -> Confirmation:
    """Make an agent forget its briefings for this channel or for named ones, after asking."""

    async def proceed(now: Context) -> Reply:
        now.rights.require(Rank.MODERATOR, "erase briefings")
        still = {place.platform_id for place in now.rights.moderated}
        if any(place.platform_id not in still for place in channels):
            raise CoterieError("You no longer moderate all of those channels, so nothing was changed.")
        async with now.engine.db.transaction() as tx:
            ids = [id for one in await _threads(tx, now, channels) for id in await briefing_ids(tx, agent, one.id)]
            await now.engine.memory.forgetting.forget(tx, ids, echoes=False)  # what it has said in play stays said
        return Reply(f"{agent.name} has forgotten {counted(len(ids), 'briefing')}.")

    where = listed([place.name for place in channels or [context.thread.place]], "and")
    return Confirmation(f"Erase all of {agent.name}'s briefings for {where}?", proceed)
