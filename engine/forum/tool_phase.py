"""Runs an agent's tools during a turn, and handles people's confirmations of tool calls."""

from dataclasses import dataclass
from datetime import datetime

from engine.chat.addressing import without_address
from engine.chat.agents import Agent
from engine.chat.messages import Message, get_message
from engine.chat.people import Author, Person
from engine.chat.profiles import zone_of
from engine.chat.threads import Place, Thread
from engine.forum.rounds import Rounds, Turn
from engine.forum.turn_contexts import TurnContexts
from engine.memory.memories import memory_of, recent_messages
from engine.storage.database import Transaction
from engine.tools.assembly import ToolServices
from engine.tools.calls import Call, calls_for_unscoped, move_call, unconfirmed_unscoped
from engine.tools.executor import Plan
from engine.tools.results import asking_messages
from engine.tools.tool import ToolContext
from engine.work.jobs import Job

_RECENT_MESSAGES = 20
_CONFIRM_SECONDS = 300


@dataclass(frozen=True)
class ToolPhase:
    """Runs the tools that a message calls for, before the agent writes its reply."""

    contexts: TurnContexts
    rounds: Rounds
    tools: ToolServices

    async def plan(self, thread: Thread, agent: Agent, turn: Turn) -> Plan | None:
        """Return the plan for this turn's tool use, or None if there is none.

        Only a person's message can trigger tools, because an agent's message may be repeating a web page.
        """
        db = self.contexts.db
        trigger = agent.tools and turn.task == "answer" and await get_message(db, turn.message_id or 0)
        if not trigger or not trigger.person_id:
            return None
        scope, burst = await self.contexts.scope(thread, agent), await asking_messages(db, trigger)
        if not (said := await memory_of(db, scope, trigger.id)):
            return None
        talk = await recent_messages(db, scope, _RECENT_MESSAGES)
        talk = [one for one in talk if thread.channel.fresh_after < one.position < said.position]
        acted_on = {call.message_id for call in await calls_for_unscoped(db, agent.id, burst)}
        parts = [one for one in talk if one.message_id in burst and one.person_id == said.person_id]
        text = "\n".join(without_address(one.text, agent) for one in (*parts, said) if one.message_id not in acted_on)
        now = datetime.fromtimestamp(self.contexts.clock(), await zone_of(db, trigger.person_id, self.contexts.zone))
        is_small = self.tools.executor.steps.settings.models[agent.model].is_small
        tool_context = ToolContext(
            agent, thread, scope, said, text or without_address(said.text, agent), talk, now, is_small
        )
        return await self.tools.executor.plan(tool_context, burst)

    async def act(self, job: Job, thread: Thread, agent: Agent, turn: Turn) -> bool:
        """Run any tools that the turn calls for. Return False if the reply has to wait for a confirmation."""
        if not (plan := await self.plan(thread, agent, turn)):
            return True
        await self.tools.executor.jobs.until_due(job)  # the person may still add to a burst
        return await self.tools.executor.act(plan)

    async def after(self, tx: Transaction, agent: Agent, line: Message) -> None:
        """Let the speech tool act on a reply that has just been stored, if the agent has tools."""
        if agent.tools:
            await self.tools.speech.after(tx, line)

    async def waiting(self, place: Place, author: Author) -> Call | None:
        """Return the first call that this person has been asked to confirm, unless they have talked on since."""
        return next(iter(await unconfirmed_unscoped(self.contexts.db, place, author)), None)

    async def answer(self, thread: Thread, person: Person, call: Call, *, yes: bool) -> str:
        """Approve or refuse a call that awaits confirmation. Return what to tell the person, or ""."""
        in_time = self.contexts.clock() - call.time < _CONFIRM_SECONDS
        async with self.contexts.db.transaction() as tx:
            if await move_call(tx, call.id, "asked", "approved" if yes and in_time else "refused") and yes and in_time:
                await self.rounds.open(tx, thread, person, [Turn(call.agent_id, call.message_id)], 1, paced=False)
                return ""
        return "Nothing was done." if in_time else "That question has expired, so nothing was done."
