"""Telling one agent something that nobody else learns."""

from collections.abc import Sequence

from commands.framework.declare import AGENT, Confirmation, Context, Option, Reply, command
from config.errors import counted, listed
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.chat.threads import Place
from engine.services.briefings import add_briefing, erase_briefings, list_briefings

HEADING = "The channel"
ORDER = 41

_CHANNELS = Option("channels", "channels", required=False)


def _names(context: Context, channels: Sequence[Place]) -> str:
    return listed([place.name for place in channels or [context.thread.place]], "and")


@command("whisper", AGENT, _CHANNELS, Option("text", "text", required=False), rank=Rank.MODERATOR, confidential=True)
async def whisper(context: Context, agent: Agent, channels: Sequence[Place] = (), text: str = "") -> Reply:
    """Brief one agent in secret, for this channel or for named ones that you moderate. With no text, list its
    briefings. On Matrix, send this in a DM."""
    where = _names(context, channels)
    if not text:
        known = await list_briefings(context.engine, context.viewer, agent, channels)
        lines = [f"{agent.name} was told:", *(f"- {place.name}: {briefing.text}" for place, briefing in known)]
        return Reply("\n".join(lines) if known else f"{agent.name} has no briefing in {where}.")
    threads, hint = await add_briefing(context.engine, context.viewer, agent, channels, text), ""
    if threads[0].place.private and context.rights.moderated:
        hint += " To brief it for a channel, put #channel before the text."
    if any(agent not in context.engine.roster.cast(thread) for thread in threads):
        hint += f" {agent.name} has yet to be invited there."
    return Reply(f"Only {agent.name} knows that, and only in {where}.{hint}")


@command("unwhisper", AGENT, _CHANNELS, rank=Rank.MODERATOR, confidential=True)
async def unwhisper(context: Context, agent: Agent, channels: Sequence[Place] = ()) -> Confirmation:
    """Make an agent forget its briefings for this channel or for named ones, after asking."""

    async def proceed(now: Context) -> Reply:
        count = await erase_briefings(now.engine, now.viewer, agent, channels)
        return Reply(f"{agent.name} has forgotten {counted(count, 'briefing')}.")

    return Confirmation(f"Erase all of {agent.name}'s briefings for {_names(context, channels)}?", proceed)
