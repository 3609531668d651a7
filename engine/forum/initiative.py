"""Carries out the actions that reflection has planned. In most of them, an agent speaks first."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from config.schema import InitiativeSettings
from engine.chat.agents import Agent
from engine.chat.people import get_person
from engine.chat.profiles import has_opted_out, is_approachable, linked_ids, zone_of
from engine.chat.threads import Thread, get_thread
from engine.forum.openings import has_unanswered_opening, record_opening
from engine.forum.rounds import Declined, Rounds, Turn
from engine.forum.turn_contexts import TurnContexts
from engine.language.en.dating import is_past
from engine.language.en.outcomes import calls_off, reports_outcome
from engine.language.en.questions import is_question
from engine.language.terms import terms
from engine.memory.layers import agent_state
from engine.memory.layers.agent_state import AgentStateEntry, State
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import Memory, fetch, recent_messages
from engine.memory.scope import Scope
from engine.retrieval.query import Query
from engine.retrieval.recall import Recall
from engine.tools.follow_up import FollowUp
from engine.work.clock import DAY_SECONDS

_STALE_SECONDS = 4 * DAY_SECONDS
_BUSY_SECONDS = 300
_RETRY_SECONDS = 3 * 3600
_RECENT_MESSAGES = 400


def is_quiet(hour: int, settings: InitiativeSettings) -> bool:
    """Return True if this hour of the day is within the quiet hours."""
    return (hour - settings.quiet_from) % 24 < (settings.quiet_until - settings.quiet_from) % 24


@dataclass(frozen=True)
class Initiative:
    """Carries out the agents' planned actions, such as following up with someone, when they fall due."""

    contexts: TurnContexts
    rounds: Rounds
    recall: Recall
    follow_up: FollowUp
    settings: InitiativeSettings

    async def wake(self) -> None:
        """Consider each planned action that is due, oldest first."""
        now = self.contexts.clock()
        for action in reversed(await agent_state.due_actions_unscoped(self.contexts.db, now, now - _RETRY_SECONDS)):
            await self._consider(action, now)

    async def _end(self, action: AgentStateEntry, state: State, outcome: str) -> None:
        async with self.contexts.db.transaction() as tx:
            await agent_state.end_action(tx, action.memory.id, state, outcome, self.contexts.clock())

    async def _consider(self, action: AgentStateEntry, now: float) -> None:
        """Carry out one due action, drop it, or leave it to be tried again later."""
        db, details = self.contexts.db, action.details
        thread = await get_thread(db, action.memory.thread_id)
        if not (agent := self.contexts.speaker(thread, Turn(action.owner_id or 0))):
            return await self._end(action, "dropped", "The agent was no longer there, or was muted.")
        is_stale = now - (details.due or 0) > _STALE_SECONDS
        if details.task != "look_up" and ((obstacle := await self._obstacle(thread, action.memory, now)) or is_stale):
            return await self._end(action, "dropped", obstacle or "It had become too late.") if is_stale else None
        scope = await self.contexts.scope(thread, agent)
        origins = (await origin_ids(db, [action.memory.id])).get(action.memory.id, set())
        if not (said := next((one for one in (await fetch(db, scope, origins)).values() if one.message_id), None)):
            return await self._end(action, "dropped", "What it was about can no longer be recalled.")
        if details.task == "look_up":
            return await self._end(action, "done", await self._look_up(thread, agent, scope, action, said))
        if reason := await self._reason_to_drop(scope, action, said):
            return await self._end(action, "dropped", reason)
        return await self._speak(thread, agent, action, said)

    async def _look_up(self, thread: Thread, agent: Agent, scope: Scope, action: AgentStateEntry, said: Memory) -> str:
        """Search memory, and then the web if allowed, for an open question. Return the action's outcome."""
        query = Query(action.details.cues, datetime.fromtimestamp(said.time, self.contexts.zone), is_search=True)
        found = await self.recall.search(scope, query, 5, [said.id], hurried=True)
        # Use only this thread's memories, because the outcome is visible to this thread's readers.
        own = [one.memory for one in found if one.memory.thread_id == said.thread_id and one.memory.person_id]
        own = [memory for memory in own if not is_question(memory.text) and memory.person_id != said.person_id]
        if own:
            return f"Found in memory: m{own[0].id}."
        if await self.follow_up.may_search(self.contexts.gateways.get(thread.place.gateway), thread, agent, said):
            return await self.follow_up.look_up(action.details.cues, said)
        return "Memory has nothing on it."

    async def _reason_to_drop(self, scope: Scope, action: AgentStateEntry, said: Memory) -> str:
        """Return why the follow-up or check-in is no longer needed, or "" if it still is."""
        db, details = self.contexts.db, action.details
        if details.goal_id:
            found = await agent_state.goals(db, scope, id=details.goal_id)
            has_no_news = found and not (found[0].progress or found[0].ending)
            return "" if has_no_news else "They have told how it is going."
        theirs = await linked_ids(db, said.person_id or 0)
        if await agent_state.read_state_unscoped(
            db, "action", 1, state="done", task=details.task, due=details.due, authors=theirs
        ):
            return "It was not needed any more."  # asked in another thread, which this one may not know of
        for later in await recent_messages(db, scope, _RECENT_MESSAGES):
            if later.person_id != said.person_id or later.position <= said.position:
                continue
            names_it = set(terms(details.cues)).intersection(later.terms.split())
            since = later.time - (details.due or 0)
            if names_it and calls_off(later.text):
                return "It was called off or moved."
            if (names_it and since >= -DAY_SECONDS * is_past(later.text)) or (
                since >= -DAY_SECONDS and reports_outcome(later.text)
            ):
                return "They have told how it went."
        return ""

    async def _obstacle(self, thread: Thread, action: Memory, now: float) -> str:
        """Return why an agent may not speak first here and now, or "" if it may."""
        db, gateway = self.contexts.db, self.contexts.gateways.get(thread.place.gateway)
        person_id = action.person_id or 0
        wish = await is_approachable(db, person_id)
        allowed = wish is not False and (thread.channel.speak_first or (wish and thread.place.private))
        if not allowed or not thread.channel.on or await has_opted_out(db, person_id):
            return "Speaking first is off there."
        if not gateway or not gateway.reaches(thread.place):
            return "The place could not be reached."
        if is_quiet(datetime.fromtimestamp(now, await zone_of(db, person_id, self.contexts.zone)).hour, self.settings):
            return "It was their quiet hours."
        opened = await db.column("SELECT time FROM openings WHERE thread_id = ?", (thread.id,))
        if sum(now - time < DAY_SECONDS for time in opened) >= self.settings.daily_openings:
            return "The day's openings were used up."
        if await has_unanswered_opening(db, await linked_ids(db, person_id)):
            return "The last opening has had no answer."
        sql = "SELECT 1 FROM messages WHERE thread_id = ? AND position > ? LIMIT 1"
        is_busy = any(now - time < _BUSY_SECONDS for time in opened) or await db.one(
            sql, (thread.id, now - _BUSY_SECONDS)
        )
        return "Others were talking." if is_busy else ""

    async def _speak(self, thread: Thread, agent: Agent, action: AgentStateEntry, said: Memory) -> None:
        """End the action and open its round in one commit, so that it happens once even if Coterie stops."""
        db, now, task = self.contexts.db, self.contexts.clock(), action.details.task
        assert said.person_id
        assert task in ("follow_up", "check_in")
        with suppress(Declined):
            async with db.transaction() as tx:
                if await agent_state.end_action(tx, action.memory.id, "done", "Asked.", now):
                    person, turn = await get_person(tx, said.person_id), Turn(agent.id, said.message_id, task)
                    round_id = await self.rounds.open(tx, thread, person, [turn], 1, paced=False)
                    await record_opening(tx, round_id, thread.id, person.id, action.memory.id, now)
