"""Starting, stopping and correcting turns."""

from commands.channels.cast import require_present
from commands.framework.declare import AGENT, Context, Option, Reply, command
from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, Message, find_message, last_line, round_messages
from engine.chat.rights import Rank
from engine.forum.addressing import called, misspelt, spellings, without_mentions
from engine.forum.rounds import Turn, discussion, get_round, last_round
from engine.storage.database import Transaction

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


async def _own_line(tx: Transaction, context: Context, verb: str) -> Message:
    """The agent's line that the command replies to, or else the last one."""
    thread_id, replied_to = context.thread.id, context.incoming.reply_to
    if not replied_to and await context.engine.rounds.queued(tx, thread_id):  # the last line is about to be another
        raise CoterieError(f"An answer is still on its way. Wait for it, or {context.prefix}stop it first.")
    line = await find_message(tx, thread_id, replied_to) if replied_to else await last_line(tx, thread_id)
    if not line or not line.agent_id:
        raise CoterieError(f"There is no agent's line to {verb}.")
    round_ = await get_round(tx, line.round_id)
    context.rights.require_own_turn(round_.person_id if round_ else None, verb)
    return line


@command("undo")
async def undo(context: Context) -> Reply:
    """Remove the last agent's line, or the one that you reply to, from the chat and from memory. Members undo only
    their own turns."""
    async with context.engine.db.transaction() as tx:
        line = await _own_line(tx, context, "undo")
        await context.engine.lines.remove(tx, line)
    return Reply(f"{line.speaker}'s line is removed and forgotten.")


async def _retry_unanswered(tx: Transaction, context: Context) -> bool:
    """Open again the turns of the thread's last round that gave no line, if that is the latest thing here."""
    engine, thread = context.engine, context.thread
    latest, line = await last_round(tx, thread.id), await last_line(tx, thread.id)
    if not latest or await engine.rounds.queued(tx, thread.id):
        return False
    said = await round_messages(tx, latest.id)
    if line and line.round_id != latest.id and line.time > latest.opened:
        return False
    if any(message.position <= thread.channel.fresh_after for message in said):
        return False
    spoke = {message.agent_id for message in said}
    voices = {agent.id for agent in engine.roster.cast(thread)} - thread.channel.muted
    turns = [turn for turn in latest.turns if turn.agent_id in voices - spoke]
    if not turns or (line and not context.rights.owns_turn(latest.person_id)):
        return False
    context.rights.require_own_turn(latest.person_id, "retry")
    await engine.rounds.open(tx, thread, context.person, turns, len(turns), topic=latest.topic)
    return True


@command("retry")
async def retry(context: Context) -> Reply:
    """Have the last agent's line written again, or try again a request that got no answer. Members retry only their
    own turns."""
    engine, thread = context.engine, context.thread
    async with engine.db.transaction() as tx:
        if not context.incoming.reply_to and await _retry_unanswered(tx, context):
            return Reply()
        line = await _own_line(tx, context, "retry")
        agent, round_ = engine.roster.get(line.agent_id), await get_round(tx, line.round_id)
        if not agent or agent not in engine.roster.cast(thread) or agent.id in thread.channel.muted:
            raise CoterieError(f"{line.speaker} cannot speak here now, so the line stays.")
        turn = Turn(agent.id, line.reply_to, "answer" if line.reply_to else "speak")
        if round_ and (round_.topic or round_.turns[0].task in ("follow_up", "check_in")):
            spoken = [said.id for said in await round_messages(tx, round_.id)]
            turn = next(turn for turn in round_.turns[spoken.index(line.id) :] if turn.agent_id == agent.id)
        await engine.rounds.open(tx, thread, context.person, [turn], 1, topic=round_.topic if round_ else "")
        await engine.lines.remove(tx, line)
    return Reply()


@command("say", AGENT, _LINE, rank=Rank.MODERATOR)
async def say(context: Context, agent: Agent, text: str) -> Reply:
    """Speak as an agent. It remembers the words as its own."""
    require_present(context, agent)
    async with context.engine.db.transaction() as tx:
        await context.engine.lines.post(tx, context.thread.id, agent, text)
    return Reply()


@command("edit", AGENT, _LINE, rank=Rank.MODERATOR)
async def edit(context: Context, agent: Agent, text: str) -> Reply:
    """Replace an agent's last line, in the chat and in memory."""
    async with context.engine.db.transaction() as tx:
        if not (line := await last_line(tx, context.thread.id, agent.id)):
            raise CoterieError(f"{agent.name} has said nothing here yet.")
        await context.engine.lines.rewrite(tx, line, text)
    return Reply(f"{agent.name}'s last line is changed.")
