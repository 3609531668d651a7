"""Train overnight on newly learned facts. Nobody is asked or told, and only a good evaluation changes anything."""

import logging
from collections.abc import Mapping
from datetime import datetime, timedelta

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.gateway import Gateway, load_state, save_state
from engine.chat.threads import get_thread
from engine.memory.scope import make_scope
from engine.training.planning import Planner
from engine.training.selecting import NEW_FACTS, Selection, new_facts
from engine.work.jobs import Job

log = logging.getLogger(__name__)

NIGHTLY = "nightly"
_LEAST_NEW = 5
_NIGHT_HOURS = 3
_THREADS_TRIED = 20


class Nightly:
    """Starts a training on new facts each night, for the agents that are configured for it."""

    def __init__(self, planner: Planner, gateways: Mapping[str, Gateway]) -> None:
        self._planner, self._gateways, self._db = planner, gateways, planner.db

    async def wake(self) -> None:
        """Queue tonight's jobs, once, if it is the night hour or soon after. A missed night is not made up by day."""
        settings, now = self._planner.settings, self._planner.clock()
        since = datetime.fromtimestamp(now, settings.zone) - timedelta(hours=settings.reflection.night_hour)
        if (
            not settings.training.nightly
            or since.hour >= _NIGHT_HOURS
            or await load_state(self._db, NIGHTLY) == str(since.date())
        ):
            return
        await save_state(self._db, NIGHTLY, str(since.date()))
        async with self._db.transaction() as tx:
            for agent in (one for one in self._planner.roster.everyone if one.key in settings.training.nightly):
                await self._planner.jobs.add(
                    tx, NIGHTLY, f"{NIGHTLY}:{agent.id}", lane=NIGHTLY, ids={"agent": agent.id}
                )

    async def run(self, job: Job) -> None:
        """Run one agent's nightly job, which starts a training if there are enough new facts."""
        try:
            if agent := self._planner.roster.get(job.ids["agent"]):
                await self._begin(agent)
        except CoterieError as error:
            log.warning("There is no training tonight. %s", error)
        async with self._db.transaction() as tx:
            await self._planner.jobs.finish(tx, job)

    async def _begin(self, agent: Agent) -> None:
        """Start a training on the one thread with the most new facts.

        A LoRA that was trained on two threads could be active only where both are visible.
        """
        planner = self._planner
        rows = await self._db.all(
            f"""SELECT thread_id FROM memories WHERE {NEW_FACTS} GROUP BY thread_id HAVING count(*) >= {_LEAST_NEW}
                ORDER BY count(*) DESC LIMIT {_THREADS_TRIED}""",
            {"agent": agent.id},
        )
        for thread in [await get_thread(self._db, row[0]) for row in rows]:
            scope = await make_scope(self._db, planner.roster, self._gateways.get(thread.place.gateway), thread, agent)
            ids = await new_facts(self._db, scope, agent)
            if len((await planner.collector.gather(agent, dict.fromkeys(ids, ""))).statements) >= _LEAST_NEW:
                plan = await planner.plan(agent, thread, scope, Selection(ids, f"new facts from {thread.place.name}"))
                await planner.start(plan, is_quiet=True)
                return
