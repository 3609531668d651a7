"""Agents' lines: speaking as an agent, and editing, undoing, retrying and continuing what one has said."""

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.messages import (
    Message,
    copies_of,
    find_message,
    last_line,
    latest_messages,
    round_messages,
)
from engine.chat.rights import Rank
from engine.chat.threads import Place, get_thread
from engine.forum.alternatives import alternatives_of, chosen_number, set_alternatives, version_of
from engine.forum.rounds import Turn, get_round, last_round
from engine.memory.visibility import Viewer
from engine.services.base import Engine
from engine.storage.database import Transaction


async def _own_line(tx: Transaction, engine: Engine, viewer: Viewer, platform_id: str | None, verb: str) -> Message:
    """Return that line of an agent, or else the last one, if the viewer asked for it or moderates the thread."""
    thread_id, prefix = viewer.thread.id, viewer.gateway.command_prefix
    if not platform_id and await engine.rounds.queued(tx, thread_id):  # the last line is about to be another
        raise CoterieError(f"An answer is still on its way. Wait for it, or {prefix}stop it first.")
    line = await find_message(tx, thread_id, platform_id) if platform_id else await last_line(tx, thread_id)
    if not line or not line.agent_id:
        raise CoterieError(f"There is no agent's line to {verb}.")
    round_ = await get_round(tx, line.round_id)
    viewer.rights.require_own_turn(round_.person_id if round_ else None, verb)
    if round_ and not round_.budget:
        raise CoterieError(f"That line is a part of a quiz. {prefix}quiz skip drops a question.")
    return line


async def undo(engine: Engine, viewer: Viewer, platform_id: str | None = None) -> Message:
    """Remove an agent's line, by default the last, from the chat and from memory, and return it."""
    async with engine.db.transaction() as tx:
        line = await _own_line(tx, engine, viewer, platform_id, "undo")
        await engine.lines.remove(tx, line)
    return line


async def _retry_unanswered(tx: Transaction, engine: Engine, viewer: Viewer) -> bool:
    """Open again the turns of the thread's last round that gave no line, if that is the latest thing here."""
    thread = viewer.thread
    latest, line = await last_round(tx, thread.id), await last_line(tx, thread.id)
    if not latest or not latest.budget or await engine.rounds.queued(tx, thread.id):
        return False
    said = await round_messages(tx, latest.id)
    if line and line.round_id != latest.id and line.time > latest.opened:
        return False
    if any(message.position <= thread.channel.fresh_after for message in said):
        return False
    spoke = {message.agent_id for message in said}
    voices = {agent.id for agent in engine.roster.cast(thread)} - thread.channel.muted
    turns = [turn for turn in latest.turns if turn.agent_id in voices - spoke]
    if not turns or (line and not viewer.rights.owns_turn(latest.person_id)):
        return False
    viewer.rights.require_own_turn(latest.person_id, "retry")
    round_id = await engine.rounds.open(tx, thread, viewer.person, turns, len(turns), topic=latest.topic)
    await set_alternatives(tx, round_id, await alternatives_of(tx, latest.id))
    return True


async def retry(engine: Engine, viewer: Viewer, platform_id: str | None = None) -> None:
    """Have an agent's line written again. With no id, it is the last line or the last request that got no answer."""
    thread = viewer.thread
    async with engine.db.transaction() as tx:
        if not platform_id and await _retry_unanswered(tx, engine, viewer):
            return
        line = await _own_line(tx, engine, viewer, platform_id, "retry")
        agent, round_ = _speaker(engine, viewer, line), await get_round(tx, line.round_id)
        turn = Turn(agent.id, line.reply_to, "answer" if line.reply_to else "speak")
        if round_ and (round_.topic or round_.turns[0].task in ("follow_up", "check_in", "continue")):
            spoken = [said.id for said in await round_messages(tx, round_.id)]
            turn = next(turn for turn in round_.turns[spoken.index(line.id) :] if turn.agent_id == agent.id)
        round_id = await engine.rounds.open(tx, thread, viewer.person, [turn], 1, topic=round_.topic if round_ else "")
        versions = await alternatives_of(tx, line.round_id)
        versions[chosen_number(versions)] = await version_of(tx, line)
        await engine.lines.remove(tx, line)
        await set_alternatives(tx, round_id, versions)


def _speaker(engine: Engine, viewer: Viewer, line: Message) -> Agent:
    agent, thread = engine.roster.get(line.agent_id), viewer.thread
    if not agent or agent not in engine.roster.cast(thread) or agent.id in thread.channel.muted:
        raise CoterieError(f"{line.speaker} cannot speak here now, so the line stays.")
    return agent


async def continue_(engine: Engine, viewer: Viewer) -> None:
    """Have the agent that spoke last go on with its line, in a further message."""
    async with engine.db.transaction() as tx:
        line = await _own_line(tx, engine, viewer, None, "continue")
        if (await latest_messages(tx, line.thread_id, 1, viewer.thread.channel.fresh_after)) != [line]:
            raise CoterieError(
                f"The talk has gone on since. {viewer.gateway.command_prefix}speak gives an agent a turn."
            )
        turn = Turn(_speaker(engine, viewer, line).id, line.id, "continue")
        await engine.rounds.open(tx, viewer.thread, viewer.person, [turn], 1)


async def place_of_last_line(engine: Engine, gateway: str, platform_id: str) -> Place | None:
    """Return where a platform's message is, if it is the last thing that an agent has said there."""
    for message in await copies_of(engine.db, gateway, platform_id):
        if message == await last_line(engine.db, message.thread_id):
            return (await get_thread(engine.db, message.thread_id)).place
    return None


async def say(engine: Engine, viewer: Viewer, agent: Agent, text: str) -> None:
    """Post the text as the agent's line, which it remembers as its own."""
    viewer.rights.require(Rank.MODERATOR, "speak as an agent")
    async with engine.db.transaction() as tx:
        await engine.lines.post(tx, viewer.thread.id, agent, text)


async def edit(engine: Engine, viewer: Viewer, agent: Agent, text: str) -> None:
    """Replace the agent's last line, in the chat and in memory."""
    viewer.rights.require(Rank.MODERATOR, "edit an agent's line")
    async with engine.db.transaction() as tx:
        if not (line := await last_line(tx, viewer.thread.id, agent.id)):
            raise CoterieError(f"{agent.name} has said nothing here yet.")
        await engine.lines.rewrite(tx, line, text)
