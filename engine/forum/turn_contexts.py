"""Gathers everything that a prompt is built from, for a turn or for prefill."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

from config.models import TrainedLora
from config.schema import MemorySettings
from engine.chat.addressing import without_address
from engine.chat.agents import Agent, ModelChoice, Roster
from engine.chat.gateway import Gateway
from engine.chat.messages import Message, get_message, round_messages
from engine.chat.people import Person, get_person
from engine.chat.personas import as_player
from engine.chat.profiles import zone_of
from engine.chat.threads import Thread, get_thread
from engine.context.budgets import budgets_for
from engine.context.prompt import Prompt, Section, Task, TurnContext, build_prompt
from engine.context.speakers import Speakers
from engine.forum.rounds import Round, Turn
from engine.memory.memories import fetch
from engine.memory.scope import Scope, make_scope
from engine.models.pool import Lease
from engine.storage.database import Database
from engine.training.adapters import AdapterSelector
from engine.work.clock import Clock
from engine.work.jobs import Postpone


@dataclass(frozen=True)
class TurnContexts:
    """Puts together what a turn needs: its agent, scope, model and prompt."""

    db: Database
    roster: Roster
    gateways: Mapping[str, Gateway]
    sections: Sequence[Section]
    adapters: AdapterSelector
    clock: Clock
    zone: tzinfo
    memory: MemorySettings

    def speaker(self, thread: Thread, turn: Turn) -> Agent | None:
        """Return the turn's agent, or None if it has been dismissed or muted since it was asked."""
        if turn.agent_id in thread.channel.muted and not turn.forced:
            return None
        return next((agent for agent in self.roster.cast(thread) if agent.id == turn.agent_id), None)

    async def scope(self, thread: Thread, agent: Agent) -> Scope:
        """Return the memory scope for this agent in this thread, as of now."""
        return await make_scope(self.db, self.roster, self.gateways.get(thread.place.gateway), thread, agent)

    async def choice(self, thread: Thread, agent: Agent) -> ModelChoice:
        """Return the agent's model choice, with the trained adapter that may be active in this thread, if any."""
        choice = replace(agent.choice, sampling=agent.sampling.model_copy(update=thread.channel.options.sampling))
        if not await self.adapters.has_any(agent):
            return choice
        return replace(choice, trained=await self.adapters.active_lora(agent, await self.scope(thread, agent)))

    async def of_turn(self, lease: Lease, round_: Round, turn: Turn) -> TurnContext | None:
        """Return the context for a queued turn, or None if its agent or its message is gone."""
        thread = await get_thread(self.db, round_.thread_id)
        agent = self.speaker(thread, turn)
        trigger = await get_message(self.db, turn.message_id) if turn.message_id else None
        if not agent or (turn.message_id and not trigger):
            return None
        said = await round_messages(self.db, round_.id)
        burst = [message for message in said if message.person_id] if trigger in said and trigger.person_id else []
        asked = "\n".join(without_address(message.text, agent) for message in burst or filter(None, [trigger]))
        asker = await get_person(self.db, round_.person_id)
        return await self.make(lease, thread, agent, asker, turn.task, trigger, round_.topic or asked)

    async def make(
        self,
        lease: Lease,
        thread: Thread,
        agent: Agent,
        asker: Person,
        task: Task = "answer",
        trigger: Message | None = None,
        query: str = "",
    ) -> TurnContext:
        """Return the context for one agent's turn, with a newly made scope."""
        # A channel keeps one zone, or each speaker's dates would cost the others their cached prompt.
        zone = await zone_of(self.db, thread.partner_id, self.zone) if thread.partner_id else self.zone
        scope = await self.scope(thread, agent)
        adapter_id = lease.lora.memory_id if isinstance(lease.lora, TrainedLora) else None
        if adapter_id and not await fetch(self.db, scope, [adapter_id]):  # out of scope since it was selected
            raise Postpone(0)
        return TurnContext(
            agent=agent,
            others=[member for member in self.roster.cast(thread) if member.id != agent.id],
            thread=thread,
            scope=scope,
            asker=await as_player(self.db, thread, asker),
            task=task,
            trigger=trigger,
            query=query,
            now=datetime.fromtimestamp(self.clock(), zone),
            speakers=Speakers([member.name for member in self.roster.available(thread.place)]),
            model=lease.model,
            limits=lease.settings,
            budgets=budgets_for(lease.settings, self.memory, lease.route.reading_speed.value),
            adapter_id=adapter_id,
        )

    async def prompt(self, context: TurnContext) -> Prompt:
        """Build the prompt for this context."""
        return await build_prompt(context, self.sections)
