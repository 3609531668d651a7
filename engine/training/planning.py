"""The plan that an operator confirms. Whatever cannot work is refused here, before anything is started."""

import asyncio
import base64
import json
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import psutil

from config.errors import CoterieError, counted
from config.paths import model_cache
from config.schema import Settings
from engine.chat.agents import Agent, Roster
from engine.chat.outbox import Outbox
from engine.chat.threads import Thread
from engine.context.dates import duration
from engine.context.passage_selection import spread
from engine.documents.files import write_file
from engine.documents.store import of_kind_unscoped, older_versions
from engine.memory.forgetting.forget import Forgetting
from engine.memory.layers.claims import successors
from engine.memory.memories import add_memory, all_exist, fetch_unscoped
from engine.memory.scope import Scope
from engine.models.counting import estimate
from engine.models.extras import ask_once, require_extra
from engine.models.usage import Meter
from engine.storage.database import Database, Reader
from engine.training import ollama
from engine.training.adapters import AdapterSelector, base_of
from engine.training.evaluation import one_line
from engine.training.examples import DataSet, Framing, build
from engine.training.questions import WORDINGS, Writer
from engine.training.selecting import Selection
from engine.training.sources import SourceCollector, Statement, TrainingData
from engine.training.store import QUESTIONS, TRAIN, Training, add_training, trainings_unscoped
from engine.training.trial import try_blank
from engine.work.clock import Clock
from engine.work.jobs import Jobs
from engine.work.priority_lock import Priority
from engine.work.progress import ignore_progress, size

WORKER = "engine.training.trainer.worker:Worker"
LEAST_EXAMPLES = 12
_SAMPLES = 2

Questions = dict[str, list[str]]
"""The questions about each statement, by the statement's text."""


@dataclass(frozen=True)
class Plan:
    """A training that is ready to start, with the text that describes it to the operator."""

    agent: Agent
    thread: Thread
    label: str
    collected: TrainingData
    questions: Questions
    """The questions that have been written already."""
    text: str


def require_enough(data: DataSet, collected: TrainingData) -> None:
    """Raise `CoterieError` if there are too few examples to train on, or none to hold out."""
    if (count := sum(bool(one.answer) for one in data.train)) < LEAST_EXAMPLES or not data.held_out:
        raise CoterieError(
            f"That gives {counted(count, 'example')}, and training needs {LEAST_EXAMPLES} and some to hold out: five "
            f"facts or more, or twenty replies. For less, a note or an upload works better.{_left_out(collected)}"
        )


def _left_out(collected: TrainingData) -> str:
    return "".join(f" Left out: {counted(count, 'item')} {reason}." for reason, count in collected.left_out.items())


def read_questions(folder: Path) -> Questions:
    """Return the questions that are saved in a training's folder, if any."""
    path = folder / QUESTIONS
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


@dataclass(frozen=True)
class Planner:
    """Plans trainings from a selection of memories, and queues them."""

    settings: Settings
    db: Database
    outbox: Outbox
    clock: Clock
    meter: Meter
    jobs: Jobs
    roster: Roster
    collector: SourceCollector
    adapters: AdapterSelector
    forgetting: Forgetting

    def worker_arguments(self, model: str) -> dict[str, Any]:
        """Return the arguments with which the trainer's child process is started for a model."""
        own = self.settings.models[model].model_dump(mode="json", exclude={"api_key"})
        return {"settings": own, "home": str(self.adapters.home), "rank": self.settings.training.rank}

    def writer(self, agent: Agent, thread: Thread, priority: Priority) -> Writer:
        """Return the question writer for an agent's training."""
        return Writer(self.meter, self.settings.training.model or agent.model, thread, priority)

    def quizzed(self, collected: TrainingData) -> list[Statement]:
        """Return the statements that get questions, spread evenly through the source if there are too many."""
        return spread(collected.statements)[: self.settings.training.most_statements]

    def data_set(
        self, agent: Agent, thread: Thread, collected: TrainingData, questions: Mapping[str, Sequence[str]]
    ) -> DataSet:
        """Build the agent's data set from the training data and the questions about its statements."""
        others = [one.name for one in self.roster.cast(thread) if one.id != agent.id]
        framing = Framing(agent, others, datetime.fromtimestamp(self.clock(), self.settings.zone))
        own = {one.text: questions[one.text] for one in self.quizzed(collected) if questions.get(one.text)}
        return build(framing, own, collected.texts, collected.chats)

    async def require_trainable(self, agent: Agent) -> None:
        """Raise `CoterieError` if the agent's model cannot be trained here, or its server takes no LoRAs."""
        settings, key = self.settings.models[agent.model], f"models.{agent.model}"
        if not base_of(settings):
            raise CoterieError(
                f"{agent.name}'s model is on a server, and there is nothing here to train. For Ollama, set "
                f"{key}.trainable to the same model's hub name. Or give {agent.name} a local model."
            )
        require_extra("torch", "Training")
        if not settings.is_local:
            await ollama.require_adapters(agent.model, settings)

    async def _needs(self, agent: Agent) -> dict[str, Any]:
        """Return the resources that training needs.

        Raise `CoterieError` if they are lacking or a trial adapter fails.
        """
        [needs] = await ask_once(
            f"models.{agent.model}", WORKER, self.worker_arguments(agent.model), "needs", ignore_progress
        )
        budget = self.meter.pool.budget
        free = min(budget.limit - sum(one.planned_bytes for one in budget.residents), psutil.virtual_memory().available)
        if needs["memory"] > (free := free if needs["gpu_free"] is None else needs["gpu_free"]):
            raise CoterieError(
                f"Training needs about {size(needs['memory'])} of memory ({needs['device']}), and {size(max(free, 0))} "
                "is free beside the loaded models. Use a smaller model, free some, or raise pool.memory_gb."
            )
        for folder, wanted in ((self.adapters.home, needs["disk"]), (model_cache(), needs["download"] + needs["disk"])):
            if folder.exists() and wanted > (spare := shutil.disk_usage(folder).free):
                raise CoterieError(f"Training needs {size(wanted)} of disk, and {size(spare)} is free. Make room.")
        if blank := needs.get("blank_adapter"):
            await try_blank(self.meter.pool, agent.model, base64.b64decode(blank))
        return dict(needs)

    async def plan(
        self, agent: Agent, thread: Thread, scope: Scope, selection: Selection, *, voice: str = "", fresh: bool = False
    ) -> Plan:
        """Plan a training. Unless it is `fresh`, it also covers all that the active LoRA was trained on."""
        await self.require_trainable(agent)
        if await trainings_unscoped(self.db, agent_id=agent.id, state="queued"):
            raise CoterieError(f"{agent.name} is being trained already. Wait for that, or cancel it.")
        chosen = {id: selection.voices.get(id, voice) for id in selection.ids}
        if not (new := await self.collector.gather(agent, chosen)).used:
            raise CoterieError(f"There is nothing to learn in {selection.label}.{_left_out(new)}")
        present = await self.adapters.current(agent, scope)
        active, collected = None if fresh else present, new
        if active:
            kept = await still_true(self.db, scope, active)
            outdated = await older_versions(self.db, chosen.keys())
            collected = await self.collector.gather(agent, {id: kept[id] for id in kept.keys() - outdated} | chosen)
        known = await asyncio.to_thread(read_questions, active.folder(self.adapters.home)) if active else {}
        questions = {one.text: known[one.text] for one in self.quizzed(collected) if one.text in known}
        unwritten = [one for one in self.quizzed(collected) if one.text not in questions]
        guessed = {one.text: [f"{n} {one.text}" for n in range(WORDINGS)] for one in unwritten}
        require_enough(
            data := await asyncio.to_thread(self.data_set, agent, thread, collected, guessed | questions), collected
        )
        needs, writer, seconds = await self._needs(agent), self.writer(agent, thread, Priority.REPLY), 0.0
        for statement in unwritten[:_SAMPLES]:  # the last one's time counts: the first may have had to load the model
            began = time.monotonic()
            questions[statement.text] = await writer.questions(statement)
            seconds = (time.monotonic() - began) * (len(unwritten) - _SAMPLES)
        seconds += needs["token_seconds"] * _tokens(data) * (self.settings.training.epochs + 1)
        shown = [(asked, text) for text, own in questions.items() for asked in own[:1]][-_SAMPLES:]
        facts = {"", *guessed, *questions}
        shown += [(one.asked, one.answer) for one in data.train if one.messages and one.answer not in facts][:_SAMPLES]
        label = selection.label + (f", on top of v{active.version}" if active else "")
        lines = [
            f"{agent.name} would study {label}: about {counted(len(data.train), 'example')}, "
            f"and {len(data.held_out)} held out.",
            *(f"> {one_line(asked)} → {one_line(answer)}" for asked, answer in shown),
            f"It takes about {duration(seconds + 30)} and {size(needs['memory'])} of memory ({needs['device']})."
            + f" First, {size(needs['download'])} is downloaded." * bool(needs["download"])
            + f" Only {len(self.quizzed(collected)):,} of its {len(collected.statements):,} sentences get questions."
            * (len(collected.statements) > len(self.quizzed(collected)))
            + f" It takes the place of the LoRA {agent.lora}." * bool(agent.lora)
            + f" It takes the place of v{present and present.version}, without what that knows."
            * bool(present and fresh)
            + _left_out(collected),
        ]
        return Plan(agent, thread, label, collected, questions, "\n".join(lines))

    async def start(self, plan: Plan, *, is_quiet: bool = False) -> Training:
        """Store a planned training and queue its job."""
        agent, collected, now = plan.agent, plan.collected, self.clock()
        async with self.db.transaction() as tx:
            if not await all_exist(tx, collected.origins):
                raise CoterieError("Some of that has been forgotten meanwhile. Ask for a new plan.")
            if await trainings_unscoped(tx, agent_id=agent.id, state="queued"):
                raise CoterieError(f"{agent.name} is being trained already.")
            # In the partition of a source, so that where it was asked for does not narrow where it is active.
            [first] = await fetch_unscoped(tx, [min(collected.used)])
            memory_id = await add_memory(
                tx, self.jobs, "self", first.thread_id, "", plan.label, now, owner_id=agent.id, kind="lora",
                sources=[("origin", id) for id in collected.origins],
            )  # fmt: skip
            base = base_of(self.settings.models[agent.model])
            training = await add_training(
                tx, memory_id, agent, plan.thread.id, base, collected.used, now, is_quiet=is_quiet
            )
            for file_id in collected.chat_files:  # as passages, raw records would only clutter recall
                records = [one.memory.id for one in await of_kind_unscoped(tx, file_id, "passage")]
                await self.forgetting.forget(tx, records, with_leaked_replies=False, remake=False)
            await asyncio.to_thread(write_json, training.folder(self.adapters.home) / QUESTIONS, plan.questions)
            ids = {"training": training.id, "thread": plan.thread.id}
            await self.jobs.add(tx, TRAIN, f"{TRAIN}:{training.id}", lane=TRAIN, ids=ids)
        return training


def write_json(path: Path, value: object) -> None:
    """Write a JSON file in a training's folder, creating the folder of all trainings as a private one."""
    path.parent.parent.mkdir(mode=0o700, exist_ok=True)
    write_file(path, json.dumps(value, ensure_ascii=False).encode())


async def still_true(db: Reader, scope: Scope, training: Training) -> dict[int, str]:
    """Return a training's sources, except the facts that have been replaced since."""
    ended = await successors(db, scope, training.sources.keys())
    return {id: voice for id, voice in training.sources.items() if id not in ended}


def _tokens(data: DataSet) -> int:
    """Estimate how many tokens one epoch processes. The persona is processed once for about four examples."""
    rest = sum(estimate("".join(text for _, text in one.messages[1:]) + one.answer) for one in data.train)
    return int(rest * 0.6 + sum(estimate(text) for one in data.train for _, text in one.messages[:1]) / 4)
