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
from engine.training.sources import Material, SourceCollector, Statement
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
"""By statement."""


@dataclass(frozen=True)
class Plan:
    agent: Agent
    thread: Thread
    label: str
    material: Material
    questions: Questions
    """Those that are written already."""
    text: str


def require_enough(data: DataSet, material: Material) -> None:
    if (count := sum(bool(one.answer) for one in data.train)) < LEAST_EXAMPLES or not data.held_out:
        raise CoterieError(
            f"That gives {counted(count, 'example')}, and training needs {LEAST_EXAMPLES} and some to hold out: five "
            f"facts or more, or twenty replies. For less, a note or an upload works better.{_left_out(material)}"
        )


def _left_out(material: Material) -> str:
    return "".join(f" Left out: {counted(count, 'item')} {reason}." for reason, count in material.left_out.items())


def read_questions(folder: Path) -> Questions:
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
        own = self.settings.models[model].model_dump(mode="json", exclude={"api_key"})
        return {"settings": own, "home": str(self.adapters.home), "rank": self.settings.training.rank}

    def writer(self, agent: Agent, thread: Thread, priority: Priority) -> Writer:
        return Writer(self.meter, self.settings.training.model or agent.model, thread, priority)

    def quizzed(self, material: Material) -> list[Statement]:
        return spread(material.statements)[: self.settings.training.most_statements]

    def data_set(
        self, agent: Agent, thread: Thread, material: Material, questions: Mapping[str, Sequence[str]]
    ) -> DataSet:
        others = [one.name for one in self.roster.cast(thread) if one.id != agent.id]
        framing = Framing(agent, others, datetime.fromtimestamp(self.clock(), self.settings.zone))
        own = {one.text: questions[one.text] for one in self.quizzed(material) if questions.get(one.text)}
        return build(framing, own, material.texts, material.chats)

    async def require_trainable(self, agent: Agent) -> None:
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
        worn, material = None if fresh else present, new
        if worn:
            kept = await still_true(self.db, scope, worn)
            outdated = await older_versions(self.db, chosen.keys())
            material = await self.collector.gather(agent, {id: kept[id] for id in kept.keys() - outdated} | chosen)
        known = await asyncio.to_thread(read_questions, worn.folder(self.adapters.home)) if worn else {}
        questions = {one.text: known[one.text] for one in self.quizzed(material) if one.text in known}
        unwritten = [one for one in self.quizzed(material) if one.text not in questions]
        guessed = {one.text: [f"{n} {one.text}" for n in range(WORDINGS)] for one in unwritten}
        require_enough(
            data := await asyncio.to_thread(self.data_set, agent, thread, material, guessed | questions), material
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
        label = selection.label + (f", on top of v{worn.version}" if worn else "")
        lines = [
            f"{agent.name} would study {label}: about {counted(len(data.train), 'example')}, "
            f"and {len(data.held_out)} held out.",
            *(f"> {one_line(asked)} → {one_line(answer)}" for asked, answer in shown),
            f"It takes about {duration(seconds + 30)} and {size(needs['memory'])} of memory ({needs['device']})."
            + f" First, {size(needs['download'])} is downloaded." * bool(needs["download"])
            + f" Only {len(self.quizzed(material)):,} of its {len(material.statements):,} sentences get questions."
            * (len(material.statements) > len(self.quizzed(material)))
            + f" It takes the place of the LoRA {agent.lora}." * bool(agent.lora)
            + f" It takes the place of v{present and present.version}, without what that knows."
            * bool(present and fresh)
            + _left_out(material),
        ]
        return Plan(agent, thread, label, material, questions, "\n".join(lines))

    async def start(self, plan: Plan, *, is_quiet: bool = False) -> Training:
        """Store a planned training and queue its job."""
        agent, material, now = plan.agent, plan.material, self.clock()
        async with self.db.transaction() as tx:
            if not await all_exist(tx, material.origins):
                raise CoterieError("Some of that has been forgotten meanwhile. Ask for a new plan.")
            if await trainings_unscoped(tx, agent_id=agent.id, state="queued"):
                raise CoterieError(f"{agent.name} is being trained already.")
            # In the partition of a source, so that where it was asked for does not narrow where it is worn.
            [first] = await fetch_unscoped(tx, [min(material.used)])
            memory_id = await add_memory(
                tx, self.jobs, "self", first.thread_id, "", plan.label, now, owner_id=agent.id, kind="lora",
                sources=[("origin", id) for id in material.origins],
            )  # fmt: skip
            base = base_of(self.settings.models[agent.model])
            training = await add_training(
                tx, memory_id, agent, plan.thread.id, base, material.used, now, is_quiet=is_quiet
            )
            for file_id in material.chat_files:  # as passages, raw records would only clutter recall
                records = [one.memory.id for one in await of_kind_unscoped(tx, file_id, "passage")]
                await self.forgetting.forget(tx, records, with_leaked_replies=False, remake=False)
            await asyncio.to_thread(write_json, training.folder(self.adapters.home) / QUESTIONS, plan.questions)
            ids = {"training": training.id, "thread": plan.thread.id}
            await self.jobs.add(tx, TRAIN, f"{TRAIN}:{training.id}", lane=TRAIN, ids=ids)
        return training


def write_json(path: Path, value: object) -> None:
    path.parent.parent.mkdir(mode=0o700, exist_ok=True)
    write_file(path, json.dumps(value, ensure_ascii=False).encode())


async def still_true(db: Reader, scope: Scope, training: Training) -> dict[int, str]:
    """Its sources, less the facts that have been replaced since."""
    ended = await successors(db, scope, training.sources.keys())
    return {id: voice for id, voice in training.sources.items() if id not in ended}


def _tokens(data: DataSet) -> int:
    """That one epoch reads. The character is read once for about four examples."""
    rest = sum(estimate("".join(text for _, text in one.messages[1:]) + one.answer) for one in data.train)
    return int(rest * 0.6 + sum(estimate(text) for one in data.train for _, text in one.messages[:1]) / 4)
