"""Starting, stopping and correcting turns."""

from commands.channels.cast import require_present
from commands.framework.declare import AGENT, Context, Option, Reply, command
from config.errors import CoterieError
from engine.chat.addressing import called, misspelt, spellings, without_mentions
from engine.chat.agents import Agent
from engine.chat.messages import MAX_MESSAGE_CHARACTERS
from engine.chat.rights import Rank
from engine.forum.rounds import Turn, discussion
from engine.services import lines, versions

HEADING = "Steering"
ORDER = 30

_LINE = Option("text", "text", max_length=MAX_MESSAGE_CHARACTERS)


@command("speak", AGENT)
async def speak(context: Context, agent: Agent) -> Reply:
    """Give an agent a turn now. A moderator can do this to a muted one."""
    require_present(context, agent)
    if muted := agent.id in context.thread.channel.muted:
        context.rights.require(Rank.MODERATOR, f"make {agent.name} speak while muted")
    rounds = context.engine.rounds
    async with context.engine.db.transaction() as tx:
        turns = [Turn(agent.id, task="speak", forced=muted)]
        await rounds.open(tx, context.thread, context.person, turns, rounds.settings.turn_budget)
    return Reply()


@command("discuss", Option("topic", "text", max_length=1000), rank=Rank.MODERATOR)
async def discuss(context: Context, topic: str) -> Reply:
    """Have the agents discuss a topic and sum it up. To choose who takes part, @name two or more."""
    rounds, thread = context.engine.rounds, context.thread
    voices = [agent for agent in context.engine.roster.cast(thread) if agent.id not in thread.channel.muted]
    available = context.engine.roster.available(thread.place)
    table = spellings(available)
    named = list(dict.fromkeys(table[name] for name in called(topic, (), list(table))))
    if typo := misspelt(topic, available, ()):
        raise CoterieError(f"No agent is called {typo[0]}. Did you mean @{typo[1].name}?")
    for agent in named:
        if agent not in voices:
            raise CoterieError(f"{agent.name} cannot speak here now. Use {context.prefix}invite or unmute.")
    speakers = named if len(named) > 1 else list(dict.fromkeys([*named, *voices]))
    if len(speakers) < 2:
        raise CoterieError(f"A discussion takes two agents who can speak. Use {context.prefix}invite or unmute.")
    if not (topic := without_mentions(topic, voices)):
        raise CoterieError("Add a topic after the names.")
    turns = discussion([agent.id for agent in speakers], rounds.settings.discuss_turns)
    async with context.engine.db.transaction() as tx:
        await rounds.open(tx, thread, context.person, turns, len(turns), topic=topic)
    return Reply()


@command("stop")
async def stop(context: Context) -> Reply:
    """Stop the agents, also in mid-sentence, and drop the waiting turns. Members stop only their own."""
    rounds = context.engine.rounds
    async with context.engine.db.transaction() as tx:
        if not (queued := await rounds.queued(tx, context.thread.id)):
            return Reply("Nobody is speaking.")
        own = [job for job, round_ in queued if context.rights.owns_turn(round_.person_id)]
        if not own:
            context.rights.require_own_turn(queued[0][1].person_id, "stop")
        for job in own:
            await rounds.stop(tx, job)
    return Reply("Stopped.")


@command("undo")
async def undo(context: Context) -> Reply:
    """Remove the last agent's line, or the one that you reply to, from the chat and from memory. Members undo only
    their own turns."""
    line = await lines.undo(context.engine, context.viewer, context.incoming.reply_to)
    return Reply(f"{line.speaker}'s line is removed and forgotten.")


@command("retry")
async def retry(context: Context) -> Reply:
    """Have the last agent's line written again, or try again a request that got no answer. swipe brings the earlier
    version back. Members retry only their own turns."""
    await lines.retry(context.engine, context.viewer, context.incoming.reply_to)
    return Reply()


@command("continue")
async def continue_(context: Context) -> Reply:
    """Have the agent that spoke last go on from where it stopped."""
    await lines.continue_(context.engine, context.viewer)
    return Reply()


@command("swipe", Option("version", "word", required=False, max_length=10))
async def swipe(context: Context, version: str = "") -> Reply:
    """List the versions of the last reply, or choose one: back, next or its number. After the last, next writes a new
    one. Only the chosen one is remembered."""
    engine, viewer, version = context.engine, context.viewer, version.lower()
    if version not in ("", "back", "next") and not (version.isascii() and version.isdecimal()):
        raise CoterieError("VERSION must be back, next or a number. Nothing was changed.")
    try:
        texts, standing = await versions.versions_of_last(engine, viewer)
    except versions.NoAlternative:
        if version != "next":
            raise
        texts, standing = {}, None
    if not version:
        rows = [f"- {n}{' (chosen)' * (n == standing)}: {' '.join(texts[n].split())[:150]}" for n in sorted(texts)]
        return Reply("\n".join(rows))
    later, earlier = [n for n in texts if standing and n > standing], [n for n in texts if not standing or n < standing]
    if version == "next" and not later:
        await lines.retry(engine, viewer)
        return Reply()
    number = (
        min(later) if version == "next" else max(earlier, default=standing or 0) if version == "back" else int(version)
    )
    if number == standing:
        return Reply(f"Version {number} is the chosen one already.")
    await versions.choose_version(engine, viewer, number)
    return Reply(f"Version {number} of {len(texts)}.")


@command("say", AGENT, _LINE, rank=Rank.MODERATOR)
async def say(context: Context, agent: Agent, text: str) -> Reply:
    """Speak as an agent. It remembers the words as its own."""
    require_present(context, agent)
    await lines.say(context.engine, context.viewer, agent, text)
    return Reply()


@command("edit", AGENT, _LINE, rank=Rank.MODERATOR)
async def edit(context: Context, agent: Agent, text: str) -> Reply:
    """Replace an agent's last line, in the chat and in memory."""
    await lines.edit(context.engine, context.viewer, agent, text)
    return Reply(f"{agent.name}'s last line is changed.")
