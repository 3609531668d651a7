"""Who is in a channel, and who may speak."""

import random
import textwrap

from commands.framework.declare import AGENT, Context, Reply, command
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.rights import Rank
from engine.chat.threads import get_thread, set_channel
from engine.services.agents import dismiss_agent, invite_agent

HEADING = "The cast"
ORDER = 20


def require_present(context: Context, agent: Agent) -> None:
    """Raise `CoterieError` unless the agent is in this channel's cast."""
    if agent not in context.engine.roster.cast(context.thread):
        raise CoterieError(f"{agent.name} is not in this channel. A moderator can {context.prefix}invite {agent.name}.")


@command("agents")
async def agents(context: Context) -> Reply:
    """List the agents here, and those that could be invited."""
    roster, thread = context.engine.roster, context.thread
    cast = roster.cast(thread)

    def line(agent: Agent) -> str:
        about = agent.persona.replace("{{char}}", agent.name).removeprefix(f"You are {agent.name}").lstrip(",. \n")
        muted = " (muted)" if agent.id in thread.channel.muted else ""
        return f"- {agent.name}{muted}: {textwrap.shorten(about[:300].partition('. ')[0], 80, placeholder='…')}"

    away = [agent.name for agent in roster.available(thread.place) if agent not in cast]
    lines = ["In this channel:", *map(line, cast)] if cast else ["No agent is in this channel."]
    return Reply("\n".join([*lines, *([f"\nNot here: {', '.join(away)}."] if away else [])]))


@command("invite", AGENT, rank=Rank.MODERATOR, announced=True)
async def invite(context: Context, agent: Agent) -> Reply:
    """Add an agent to this channel. It learns the channel's past, except in role-play."""
    if agent in context.engine.roster.cast(context.thread):
        return Reply(f"{agent.name} is already here.")
    greetings = [agent.greeting, *(agent.card.alternate_greetings if agent.card else ())]
    greeting = random.choice([text for text in greetings if text.strip()] or [""])
    await invite_agent(context.engine, context.viewer, agent, greeting)
    return Reply("" if greeting else f"{agent.name} has joined.")


@command("dismiss", AGENT, rank=Rank.MODERATOR, announced=True)
async def dismiss(context: Context, agent: Agent) -> Reply:
    """Take an agent out of this channel. It no longer recalls what was said here."""
    require_present(context, agent)
    await dismiss_agent(context.engine, context.viewer, agent)
    afresh = (
        f" In role-play, {agent.name} comes back knowing nothing of this channel." * context.thread.channel.roleplay
    )
    return Reply(f"{agent.name} has left.{afresh}")


@command("mute", AGENT, rank=Rank.MODERATOR, announced=True)
async def mute(context: Context, agent: Agent) -> Reply:
    """Keep an agent from speaking here. It still listens."""
    require_present(context, agent)
    async with context.engine.db.transaction() as tx:
        thread = await get_thread(tx, context.thread.id)
        await set_channel(tx, thread, muted=thread.channel.muted | {agent.id})
    return Reply(f"{agent.name} is muted here.")


@command("unmute", AGENT, rank=Rank.MODERATOR, announced=True)
async def unmute(context: Context, agent: Agent) -> Reply:
    """Let a muted agent speak again."""
    async with context.engine.db.transaction() as tx:
        thread = await get_thread(tx, context.thread.id)
        await set_channel(tx, thread, muted=thread.channel.muted - {agent.id})
    return Reply(f"{agent.name} can speak here.")
