"""The training jobs: running one from its questions to its evaluation, and cleaning up one that has ended."""

import asyncio
import logging
import secrets
import shutil
import time
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from engine.chat.agents import Agent
from engine.chat.gateway import Gateway
from engine.chat.threads import Thread, get_thread
from engine.context.dates import duration
from engine.documents.files import write_file
from engine.documents.store import older_versions
from engine.memory.memories import fetch
from engine.memory.scope import make_scope
from engine.models.request import ModelError
from engine.storage.database import Transaction
from engine.training import ollama, store
from engine.training.adapters import base_of
from engine.training.evaluation import Evaluation, curve, judge
from engine.training.planning import WORKER, Planner, read_questions, require_enough, write_json
from engine.training.store import CHECKPOINT, CURVE, DATA, DISCARD, FINISHED, GGUF, QUESTIONS, TRAIN, Training
from engine.work.child import Caps, Child, ChildError
from engine.work.jobs import Handler, Job, Postpone
from engine.work.pausing import pause_when_busy
from engine.work.priority_lock import Priority
from engine.work.progress import Progress, ignore_progress
from engine.work.tasks import running

log = logging.getLogger(__name__)

_CAPS = Caps(cancel_seconds=0.1, nice=19)
_UPDATE_SECONDS = 15
_RETRY_SECONDS = 120
_KEPT_VERSIONS = 5


def _is_transient(error: CoterieError) -> bool:
    """Return True if a server is merely down, so that trying later may work."""
    return isinstance(error, ollama.Unreached) or (isinstance(error, ModelError) and error.outage and error.refused)


class Runner:
    """Runs queued trainings, evaluates each adapter, and activates or discards it."""

    def __init__(self, planner: Planner, gateways: Mapping[str, Gateway]) -> None:
        self._planner, self._gateways = planner, gateways
        self._db, self._jobs, self._outbox = planner.db, planner.jobs, planner.outbox
        self._home, self._pool = planner.adapters.home, planner.meter.pool
        self.is_serving = False
        """If False, a training runs only while its own place is reachable, so `coterie recall` starts none."""
        self.progress: dict[int, Progress] = {}
        self._task_start: tuple[Progress, float] = Progress(""), 0
        self._jobs.register(TRAIN, Handler(self._run, self._is_ready, self._give_up))
        self._jobs.register(DISCARD, Handler(self._clean_up))

    async def _is_ready(self, job: Job) -> bool:
        return self.is_serving or await self._outbox.reaches(job)

    def status(self, training: Training) -> str:
        """Return a sentence on a training's progress, with the time left if that is known."""
        agent = self._planner.roster.get(training.agent_id)
        heading = f"{agent.name if agent else 'An agent'}'s LoRA v{training.version}"
        if not (now := self.progress.get(training.id)):
            return f"{heading} is waiting."
        (first, began), count, left = self._task_start, "", ""
        if now.total:
            count = f", {now.done / now.total:.0%}"
        if now.done > first.done:
            pace = (time.monotonic() - began) / (now.done - first.done)
            left = f", about {duration(pace * (now.total - now.done))} left"
        return f"{heading}: {now.task[:1].lower()}{now.task[1:]}{count}{left}."

    def _report(self, training: Training, progress: Progress) -> None:
        if training.id not in self.progress or progress.task != self._task_start[0].task:
            self._task_start = progress, time.monotonic()
        self.progress[training.id] = progress

    async def _post_progress(self, training: Training, thread: Thread) -> None:
        """Keep a progress message up to date in the thread, unless the training is quiet."""
        while not training.is_quiet:
            gateway, key = self._gateways.get(thread.place.gateway), training.key("progress")
            if gateway and not gateway.on_host:  # what is printed cannot be revised
                async with self._db.transaction() as tx:
                    await self._outbox.put(tx, thread.id, key, self.status(training))
            await asyncio.sleep(_UPDATE_SECONDS)

    async def _run(self, job: Job) -> None:
        training = await store.get_training_unscoped(self._db, job.ids["training"])
        thread, agent = await get_thread(self._db, training.thread_id), self._planner.roster.get(training.agent_id)
        self._report(training, Progress("Starting"))
        try:
            if training.state != "queued" or not agent or base_of(self._pool.settings[agent.model]) != training.base:
                raise CoterieError("The agent or its model has changed.")
            async with running(self._post_progress(training, thread)):
                if not await asyncio.to_thread(training.has_adapter, self._home):
                    await self._planner.require_trainable(agent)  # the server may have changed while this waited
                await self._write_data(training, agent, thread)
                results = await self._train(job, training, agent)
                evaluation = await self._check_loads(training, agent, judge(results))
            await self._conclude(job, training, agent, thread, evaluation, await asyncio.to_thread(curve, results))
        except CoterieError as error:
            if isinstance(error, ChildError) and error.crashed:  # it goes on from its checkpoint, up to three times
                raise
            if _is_transient(error):
                log.warning("Training waits. %s", error)
                raise Postpone(_RETRY_SECONDS) from None
            async with self._db.transaction() as tx:
                await self._fail(tx, job, str(error))
        finally:
            del self.progress[training.id]

    async def _write_data(self, training: Training, agent: Agent, thread: Thread) -> None:
        planner, folder = self._planner, training.folder(self._home)
        if await asyncio.to_thread((folder / DATA).exists):
            return
        collected = await planner.collector.gather(agent, training.sources)
        questions, wanted = await asyncio.to_thread(read_questions, folder), planner.quizzed(collected)
        writer = planner.writer(agent, thread, Priority.BACKGROUND)
        for number, statement in enumerate(wanted):
            if statement.text not in questions:
                self._report(training, Progress("Writing questions", number, len(wanted), "statements"))
                questions[statement.text] = await writer.questions(statement)
                await asyncio.to_thread(write_json, folder / QUESTIONS, questions)
        data = await asyncio.to_thread(planner.data_set, agent, thread, collected, questions)
        require_enough(data, collected)
        await asyncio.to_thread(write_json, folder / DATA, asdict(data))

    async def _train(self, job: Job, training: Training, agent: Agent) -> dict[str, Any]:
        settings, folder = self._planner.settings.training, str(training.folder(self._home))
        async with aclosing(Child("The trainer", WORKER, self._planner.worker_arguments(agent.model), _CAPS)) as child:
            items = child.stream("train", folder=folder, epochs=settings.epochs, rate=settings.learning_rate)
            pausing = pause_when_busy(child, lambda: self._pool.is_busy(Priority.REPLY, Priority.PREFILL))
            async with running(pausing), aclosing(items):
                async for item in items:
                    if isinstance(item, dict):
                        self._report(training, Progress(**item))
                    elif isinstance(item, int):  # a checkpoint
                        async with self._db.transaction() as tx:
                            await self._jobs.advance(tx, job, item, 0)
        return dict(item[0])

    async def _check_loads(self, training: Training, agent: Agent, evaluation: Evaluation) -> Evaluation:
        """Return the evaluation, with the model's refusal as its fault if a good adapter cannot be loaded."""
        try:
            if not evaluation.fault:
                await self.prepare_adapter(training, agent)
        except CoterieError as error:
            if _is_transient(error):
                raise
            return replace(evaluation, fault=str(error))
        return evaluation

    async def prepare_adapter(self, training: Training, agent: Agent) -> None:
        """Have the agent's model check the adapter, or register it with Ollama. Raises `CoterieError` if refused."""
        settings = self._pool.settings[agent.model]
        if settings.is_local:
            await self._pool.routes[agent.model][0].model.prepare(
                ignore_progress, self._planner.adapters.lora(agent, training)
            )
            return
        name = training.served_as or f"coterie-{secrets.token_hex(4)}:v{training.version}"
        async with self._db.transaction() as tx:  # first, so that it is removed whatever happens next
            await store.set_served_as(tx, training, name, agent.model)
        try:
            await ollama.register(settings, name, training.folder(self._home) / GGUF)
        except ollama.Unreached:
            raise
        except CoterieError as error:
            await ollama.unregister(settings, name)
            async with self._db.transaction() as tx:
                await store.set_served_as(tx, training, "")
            raise CoterieError(f"{error} {ollama.local_advice(agent.model)}") from None

    async def _conclude(
        self, job: Job, training: Training, agent: Agent, thread: Thread, evaluation: Evaluation, plot: bytes
    ) -> None:
        """Activate the adapter if its evaluation is good, or else keep it inactive, and post the outcome."""
        folder, gateway = training.folder(self._home), self._gateways.get(thread.place.gateway)
        await asyncio.to_thread(write_file, folder / CURVE, plot)
        # Who can read the thread may have changed in the hours since it was asked for.
        scope = await make_scope(self._db, self._planner.roster, gateway, thread, agent)
        may_quote = (gateway and gateway.on_host) or await fetch(self._db, scope, [training.memory_id or 0])
        name, summary = f"LoRA v{training.version}", f"{evaluation.fault} {evaluation.figures}".strip()
        activated = f"{agent.name} now wears the {name}, wherever its sources may be heard."
        lines = [f"{agent.name}'s {name} is not put on." if evaluation.fault else activated, summary]
        async with self._db.transaction() as tx:
            await self._jobs.finish(tx, job)
            if evaluation.fault:
                is_over = await self._keep_inactive(tx, training, summary)
                lines.insert(1, await self._how_to_activate(tx, training))
            elif is_over := await store.move(tx, training, "on", summary):
                await self._prune(tx, training)
            if is_over:
                await self._tell(tx, training, "\n".join([*lines, evaluation.answers * bool(may_quote)]).strip(), plot)
        await asyncio.to_thread((folder / CHECKPOINT).unlink, missing_ok=True)

    async def _keep_inactive(self, tx: Transaction, training: Training, reason: str) -> bool:
        """End a training without activating its adapter. Return False if it has ended otherwise meanwhile."""
        if moved := await store.move(tx, training, "not put on", reason):
            inactive = await store.trainings_unscoped(tx, agent_id=training.agent_id, state="not put on")
            for old in [one for one in inactive if one.is_quiet][_KEPT_VERSIONS:]:  # or each night could add one
                await store.discard(tx, self._jobs, old, "removed")
        return moved

    async def _prefix(self, tx: Transaction, training: Training) -> str:
        place = (await get_thread(tx, training.thread_id)).place
        return self._outbox.prefix(place) if place.gateway in self._gateways else "/"

    async def _how_to_activate(self, tx: Transaction, training: Training) -> str:
        kept = f"It is kept in the home's {training.folder(Path()).as_posix()}."
        if not (agent := self._planner.roster.get(training.agent_id)):
            return kept
        command, version = f"{await self._prefix(tx, training)}lora {agent.name}", f"v{training.version}"
        return f"{kept} {command} {version} puts it on, and {command} remove {version} deletes it."

    async def _prune(self, tx: Transaction, newest: Training) -> None:
        """Forget outdated files and discard the versions that were trained on them.

        Of the versions whose sources the newest one covers, keep only the latest few.
        """
        outdated = await older_versions(tx, newest.sources.keys())
        for old in await store.trainings_unscoped(tx, agent_id=newest.agent_id):
            if old.state in FINISHED and old.id != newest.id and not old.sources.keys().isdisjoint(outdated):
                await store.discard(tx, self._jobs, old, "removed")
        await self._planner.forgetting.forget(tx, set(outdated) - newest.sources.keys(), remake=False)
        own = await store.trainings_unscoped(tx, agent_id=newest.agent_id, thread_id=newest.thread_id)
        found = [one for one in own if one.state in ("on", "off")]
        for old in [one for one in found if one.sources.keys() <= newest.sources.keys()][_KEPT_VERSIONS:]:
            await store.discard(tx, self._jobs, old, "removed")

    async def _tell(self, tx: Transaction, training: Training, text: str, picture: bytes | None = None) -> None:
        await self._outbox.revise(tx, training.key("progress"), "")
        if not training.is_quiet:
            await self._outbox.put(tx, training.thread_id, training.key("outcome"), text)
            if picture:
                await self._outbox.put(tx, training.thread_id, training.key("curve"), CURVE, file=picture)

    async def _fail(self, tx: Transaction, job: Job, reason: str) -> None:
        await self._jobs.finish(tx, job)
        training = await store.get_training_unscoped(tx, job.ids["training"])
        if training.state != "queued":
            return
        if await asyncio.to_thread(training.has_adapter, self._home):
            await self._keep_inactive(tx, training, reason)
            heading = f"The LoRA v{training.version} is trained, and is not put on."
            await self._tell(tx, training, f"{heading} {reason} {await self._how_to_activate(tx, training)}")
        elif await store.discard(tx, self._jobs, training, "failed", reason):
            await self._tell(tx, training, f"Training failed, and nothing has changed. {reason}")

    async def _give_up(self, tx: Transaction, job: Job) -> None:
        reason = await tx.value("SELECT failure FROM jobs WHERE id = ?", (job.id,))
        await self._fail(tx, job, f"It broke off three times. {reason or ''}".strip())

    async def _clean_up(self, job: Job) -> None:
        """Stop a discarded training, delete its files, and remove its derived model from Ollama."""
        training = await store.get_training_unscoped(self._db, job.ids["training"])
        async with self._db.transaction() as tx:
            for own in (one for one in await self._jobs.queued(TRAIN, db=tx) if one.ids["training"] == training.id):
                await self._jobs.restart(tx, own, 0)
                await self._jobs.finish(tx, own)
        while (changed := self._jobs.next_change()) and training.id in self.progress:  # or it would write again
            await changed.wait()
        await asyncio.to_thread(shutil.rmtree, training.folder(self._home), ignore_errors=True)
        agent = self._planner.roster.get(training.agent_id)
        async with self._db.transaction() as tx:
            await self._outbox.revise(tx, training.key("progress"), "")
            if job.ids["tell"] and agent and not training.is_quiet:
                prefix = await self._prefix(tx, training)
                text = (
                    f"Something that {agent.name}'s LoRA v{training.version} learned from has been forgotten, so it is "
                    f"withdrawn with its data. To train on the rest, use {prefix}train {agent.name} again."
                )
                await self._outbox.put(tx, training.thread_id, f"withdrawn:{training.id}", text)
        served_as = (await store.get_training_unscoped(self._db, training.id)).served_as
        if served_as and (settings := self._pool.settings.get(training.model)):
            try:
                await ollama.unregister(settings, served_as)
            except ollama.Unreached:
                raise Postpone(_RETRY_SECONDS) from None
        async with self._db.transaction() as tx:
            await store.set_served_as(tx, training, "")
            await self._jobs.finish(tx, job)
