"""Carrying out the actions that reflection has planned. Most of them are speaking first."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from config.schema import InitiativeSettings
from engine.chat.agents import Agent
from engine.chat.people import get_person
from engine.chat.profiles import has_opted_out, is_approachable, zone_of
from engine.chat.threads import Thread, get_thread
from engine.cognition.dating import is_past
from engine.forum.rounds import Declined, Rounds, Turn
from engine.forum.situations import Situations
from engine.memory.derived import origin_ids
from engine.memory.inward import Inward, State, end_action, goals, has_spoken_since, inward
from engine.memory.memories import Memory, fetch, recent_talk
from engine.memory.question import Query
from engine.memory.recall import Recall
from engine.memory.scope import Scope
from engine.memory.words import terms

_DAY_SECONDS = 86400
_STALE_SECONDS = 4 * _DAY_SECONDS
_BUSY_SECONDS = 300
_AT_ONCE = 200
_LOOKED_BACK = 400
_CALLED_OFF = re.compile(r"(?i)\b(?:cancell?ed|postponed|rescheduled|moved to|called off|pushed back)\b")


def is_quiet(hour: int, settings: InitiativeSettings) -> bool:
    return (hour - settings.quiet_from) % 24 < (settings.quiet_until - settings.quiet_from) % 24


@dataclass(frozen=True)
class Initiative:
    situations: Situations
    rounds: Rounds
    recall: Recall
    settings: InitiativeSettings

    async def wake(self) -> None:
        now = self.situations.clock()
        due = await inward(
            self.situations.db, "action", None, _AT_ONCE, "state = 'planned' AND due <= :now", {"now": now}
        )
        for action in reversed(due):
            await self._consider(action, now)

    async def _end(self, action: Inward, state: State, outcome: str) -> None:
        async with self.situations.db.transaction() as tx:
            await end_action(tx, action.memory.id, state, outcome, self.situations.clock())

    async def _consider(self, action: Inward, now: float) -> None:
        db, details = self.situations.db, action.details
        thread = await get_thread(db, action.memory.thread_id)
        if not (agent := self.situations.speaker(thread, Turn(action.owner_id or 0))):
            return await self._end(action, "dropped", "The agent was no longer there, or was muted.")
        scope = await self.situations.scope(thread, agent)
        origins = (await origin_ids(db, [action.memory.id])).get(action.memory.id, set())
        said = next((one for one in (await fetch(db, scope, origins)).values() if one.message_id), None)
        if not said or not said.person_id:
            return await self._end(action, "dropped", "What it was about can no longer be recalled.")
        if details.task == "look_up":
            return await self._end(action, "done", await self._look_up(scope, action, said))
        if needless := await self._needless(scope, action, said):
            return await self._end(action, "dropped", needless)
        if not (obstacle := await self._obstacle(thread, said.person_id, now)):
            return await self._speak(thread, agent, action, said)
        if now - (details.due or 0) > _STALE_SECONDS:
            await self._end(action, "dropped", obstacle)
        return None

    async def _look_up(self, scope: Scope, action: Inward, said: Memory) -> str:
        query = Query(action.details.cues, datetime.fromtimestamp(said.time, self.situations.zone), is_search=True)
        found = await self.recall.search(scope, query, 5, [said.id], hurried=True)
        # Only from this thread, whose readers are those of the action.
        own = [one.memory for one in found if one.memory.thread_id == said.thread_id and one.memory.message_id]
        return f"Found in memory: m{own[0].id}." if own else "Memory has nothing on it."

    async def _needless(self, scope: Scope, action: Inward, said: Memory) -> str:
        db, details = self.situations.db, action.details
        if details.goal_id:
            found = await goals(db, scope, "memories.id = :id", {"id": details.goal_id})
            return "" if found and not found[0].steps else "They have told how it is going."
        for later in await recent_talk(db, scope, _LOOKED_BACK):
            is_theirs = later.person_id == said.person_id and later.position > said.position
            if is_theirs and set(terms(details.cues)).intersection(later.terms.split()):
                if _CALLED_OFF.search(later.text):
                    return "It was called off or moved."
                if later.time >= (details.due or 0) - _DAY_SECONDS * is_past(later.text):
                    return "They have told how it went."
        return ""

    async def _obstacle(self, thread: Thread, person_id: int, now: float) -> str:
        db, gateway = self.situations.db, self.situations.gateways.get(thread.place.gateway)
        wish = await is_approachable(db, person_id)
        allowed = wish is not False and (thread.channel.speak_first or (wish and thread.place.private))
        if not allowed or not thread.channel.on or await has_opted_out(db, person_id):
            return "Speaking first is off there."
        if not gateway or not gateway.reaches(thread.place):
            return "The place could not be reached."
        if is_quiet(
            datetime.fromtimestamp(now, await zone_of(db, person_id, self.situations.zone)).hour, self.settings
        ):
            return "It was their quiet hours."
        opened = await db.all("SELECT person_id, time FROM openings WHERE thread_id = ?", (thread.id,))
        if sum(now - time < _DAY_SECONDS for _, time in opened) >= self.settings.daily_openings:
            return "The day's openings were used up."
        last = max((time for whom, time in opened if whom == person_id), default=None)
        if last and not await has_spoken_since(db, thread.id, person_id, last):
            return "The last opening has had no answer."
        sql = "SELECT 1 FROM messages WHERE thread_id = ? AND position > ? LIMIT 1"
        is_busy = any(now - time < _BUSY_SECONDS for _, time in opened) or await db.one(
            sql, (thread.id, now - _BUSY_SECONDS)
        )
        return "Others were talking." if is_busy else ""

    async def _speak(self, thread: Thread, agent: Agent, action: Inward, said: Memory) -> None:
        """The action ends and its round opens in one commit, so it happens once, whenever Coterie stops."""
        db, now, task = self.situations.db, self.situations.clock(), action.details.task
        assert said.person_id
        assert task in ("follow_up", "check_in")
        with suppress(Declined):
            async with db.transaction() as tx:
                if await end_action(tx, action.memory.id, "done", "Asked.", now):
                    await tx.run("INSERT INTO openings VALUES (?, ?, ?)", (thread.id, said.person_id, now))
                    turn = Turn(agent.id, said.message_id, task)
                    await self.rounds.open(tx, thread, await get_person(tx, said.person_id), [turn], 1, paced=False)
