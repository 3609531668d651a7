"""Small models for classifying, reranking and speech. They share the language models' memory budget and processor."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from config.models import PoolSettings
from config.paths import repository_folder
from engine.models import cross_encoder
from engine.models.budget import Budget, Resident
from engine.models.extras import as_model_error, ask_once, require_extra
from engine.models.request import LoadPolicy, ModelError
from engine.work.child import Child
from engine.work.priority_lock import Interrupted, Priority, PriorityLock
from engine.work.progress import ignore_progress

_FINDER, _WORKER = "engine.models.torch.classifier_finder:Finder", "engine.models.torch.classifiers:Worker"
_WHISPER_WORKER = "engine.models.torch.whisper:Worker"
_LIGHT_WORKER = "engine.models.cross_encoder:Worker"

_Task = Literal["ner", "sentiment", "entailment", "reranker", "whisper"]
_Plan = tuple[str, dict[str, str], int]
"""A worker, its arguments, and the bytes of memory that it needs."""
_HEADS = {"ner": "ForTokenClassification", "whisper": "WhisperForConditionalGeneration"}


@dataclass(frozen=True)
class Entity:
    """A name that the NER model has found in a text."""

    text: str
    kind: str
    """The model's own label, such as PER or LOC."""


class SubModels:
    """Runs the sub-models, loading each when it is needed. A method raises `ModelError` if its model is unavailable.

    A call with `Priority.REPLY` is part of a turn, which already holds the local models' lock, so it does not wait for
    it.
    """

    def __init__(self, settings: PoolSettings, home: Path, budget: Budget, gate: PriorityLock) -> None:
        self._settings = settings
        self._home = home
        self._budget = budget
        self._gate = gate
        self._residents: dict[_Task, Resident] = {}
        self._preparing = asyncio.Lock()

    async def entities(self, texts: Sequence[str], priority: Priority) -> list[list[Entity]]:
        """Return the named entities in each text."""
        found = await self._run("ner", "entities", texts, priority)
        return [
            [Entity(text[start:end], kind) for kind, start, end in spans]
            for text, spans in zip(texts, found, strict=True)
        ]

    async def sentiment(self, texts: Sequence[str], priority: Priority) -> list[float]:
        """Return each text's sentiment, from -1 (negative) to 1 (positive)."""
        rows = await self._run("sentiment", "classify", texts, priority)
        return [_probability("sentiment", row, "positive") - _probability("sentiment", row, "negative") for row in rows]

    async def entailment(self, pairs: Sequence[tuple[str, str]], priority: Priority) -> list[float]:
        """Score each pair of a premise and a claim, from -1 (the claim is contradicted) to 1 (it follows)."""
        rows = await self._run("entailment", "classify", pairs, priority)
        return [
            _probability("entailment", row, "entailment") - _probability("entailment", row, "contradiction")
            for row in rows
        ]

    async def transcribe(self, samples: str) -> str:
        """Return the words in up to 30 seconds of 16-bit sound at 16 kHz, given in base64.

        Someone is waiting for this, so it has priority over reflection.
        """
        return str((await self._run("whisper", "transcribe", [samples], Priority.PREFILL))[0])

    def is_loaded(self, task: _Task) -> bool:
        """Return True if the model for that task is loaded now."""
        return task in self._residents and self._residents[task].is_loaded

    async def load_reranker(self) -> None:
        """Load the reranker into free memory only, since it is not worth unloading a language model for."""
        resident = await self._resident("reranker")
        with as_model_error("pool.reranker"):
            async with self._budget.hold(resident, LoadPolicy.SPARE):
                pass

    async def rerank(self, query: str, passages: Sequence[str], priority: Priority = Priority.REPLY) -> list[float]:
        """Return a score for how well each passage matches the query. Higher is better."""
        rows = await self._run("reranker", "classify", [(query, passage) for passage in passages], priority)
        return [list(row.values())[-1] for row in rows]

    async def _run(self, task: _Task, method: str, inputs: Sequence[Any], priority: Priority) -> list[Any]:
        async def call(claim: LoadPolicy) -> list[Any]:
            with as_model_error(f"pool.{task}"):
                async with self._budget.hold(resident, claim):
                    return list(await resident.child.call(method, inputs=list(inputs)))

        if not inputs:
            return []
        resident = await self._resident(task)
        if priority == Priority.REPLY:
            return await call(LoadPolicy.EVICT)
        while True:
            with suppress(Interrupted):
                async with self._gate.enter(priority):
                    return await call(LoadPolicy.WAIT)

    async def _resident(self, task: _Task) -> Resident:
        if task in self._residents:
            return self._residents[task]
        async with self._preparing:
            if task not in self._residents:
                require_extra("audio" if task == "whisper" else "torch", name := f"pool.{task}")
                worker, arguments, needed = await self._plan(task)
                self._budget.require(name, needed, "name a smaller model")
                self._residents[task] = Resident(name, Child("The sub-model", worker, arguments), needed)
        return self._residents[task]

    async def _plan(self, task: _Task) -> _Plan:
        """Return how to run the model for that task, after downloading it if necessary."""
        if plan := await asyncio.to_thread(self._plan_without_torch, task):
            return plan
        head = _HEADS.get(task, "ForSequenceClassification")
        wanted = {"name": getattr(self._settings, task), "home": str(self._home), "head": head}
        folder, needed = await ask_once(f"pool.{task}", _FINDER, {}, "plan", ignore_progress, **wanted)
        with_torch = _WHISPER_WORKER if task == "whisper" else _WORKER, {"folder": folder, "head": head}, needed
        return await asyncio.to_thread(self._plan_without_torch, task) or with_torch

    def _plan_without_torch(self, task: _Task) -> _Plan | None:
        """Return a plan if the task is reranking, and its model is on this machine and can run in NumPy."""
        if task != "reranker":
            return None
        local = self._home / Path(self._settings.reranker).expanduser()
        folder = local if local.exists() else repository_folder(self._settings.reranker)
        needed = cross_encoder.memory_bytes(folder)
        return (_LIGHT_WORKER, {"folder": str(folder)}, needed) if needed else None

    async def aclose(self) -> None:
        """Unload all sub-models."""
        for resident in self._residents.values():
            await self._budget.release(resident)


def _probability(task: _Task, logits: dict[str, float], label: str) -> float:
    if label not in logits:
        raise ModelError(f'pool.{task} has no label called "{label}". Name a model that has.')
    return float(np.exp(logits[label] - np.logaddexp.reduce(list(logits.values()))))
