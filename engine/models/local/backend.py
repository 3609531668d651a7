"""The main process's side of a local model. The model itself runs in a child process."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from config.models import LoraSettings, ModelSettings
from engine.models.budget import Budget, Resident
from engine.models.counting import Counts
from engine.models.extras import as_model_error, ask_once, require_extra
from engine.models.limits import is_set
from engine.models.local.footprint import cached_token_bytes, working_bytes
from engine.models.request import LoadPolicy, ModelError, OnUsage, Output, Request, Usage
from engine.storage.home import PROMPT_CACHE
from engine.work.child import Child
from engine.work.priority_lock import Priority
from engine.work.progress import Report, ignore_progress
from engine.work.tasks import detached

log = logging.getLogger(__name__)

_EXTRAS = {"llama.cpp": "llama", "transformers": "torch"}
_FRAGMENT_CHARACTERS = 30
_MOST_FRAGMENTS = 5000
_WINDOW_SHARE = 24
"""A window that nobody has set may take this part of the memory budget. It is held up to three times over."""
_SMALLER = "lower its context_tokens, or choose a smaller model or quantization"


class LocalModel:
    """A `Model` that llama.cpp or transformers runs in a child process, within the memory budget."""

    def __init__(self, key: str, settings: ModelSettings, home: Path, budget: Budget) -> None:
        self._name = f"models.{key}"
        try:
            require_extra(_EXTRAS[settings.backend], self._name)
        except ModelError as error:
            raise ModelError(f'{error} For Ollama or a hosted model, set backend = "openai" in coterie.toml.') from None
        self._package = f"engine.models.{_EXTRAS[settings.backend]}"
        self._settings = settings
        self._home = home
        self._budget = budget
        self._preparing = asyncio.Lock()
        self._planning: asyncio.Task[dict[str, Any]] | None = None
        self._draft_plan: dict[str, Any] | None = None
        self._least_bytes = 0
        self._window = settings.context_tokens
        self._resident: Resident | None = None
        self._adapters: dict[LoraSettings, str] = {}
        self._counts = Counts()

    async def prepare(self, report: Report, lora: LoraSettings | None = None) -> None:
        await self._plan(report)
        await self._adapter(lora, report)

    async def _find(
        self, what: str, method: str, report: Report, changes: dict[str, Any] | None = None, **arguments: Any
    ) -> Any:
        own = {"settings": self._settings.model_dump(mode="json") | (changes or {}), "home": str(self._home)}
        return await ask_once(what, f"{self._package}.finder:Finder", own, method, report, **arguments)

    async def _plan(self, report: Report = ignore_progress) -> dict[str, Any]:
        task = self._planning
        if not task or (task.done() and (task.cancelled() or task.exception())):
            task = self._planning = detached(self._make_plan(report))
        return await asyncio.shield(task)  # a download continues if its turn or prefill is cancelled

    async def _make_plan(self, report: Report) -> dict[str, Any]:
        spare = 0 if is_set(self._settings, "context_tokens") else self._budget.limit // _WINDOW_SHARE
        [plan] = await self._find(self._name, "plan", report, window_bytes=spare)
        self._window = plan["window"]
        if plan["window"] < self._settings.context_tokens:
            log.warning("%s was trained on %d tokens, so that is its window.", self._name, plan["window"])
        self._draft_plan = await self._plan_draft(plan, report)
        self._reserve(sum(working_bytes(one) for one in (plan, self._draft_plan) if one))
        return dict(plan)

    async def _plan_draft(self, plan: dict[str, Any], report: Report) -> dict[str, Any] | None:
        """Return the draft model's plan, or None if there is none or it does not fit beside the model."""
        if not (self._settings.draft_model and self._settings.speculate):
            return None
        own = {"model": self._settings.draft_model, "file": None, "quantization": None, "chat_template": "chatml"}
        [draft] = await self._find(f"{self._name}.draft_model", "plan", report, own)
        draft |= {"window": plan["window"], "copy_bytes": 0}  # past its own window, it only guesses worse
        if working_bytes(plan) + working_bytes(draft) > self._budget.limit:
            log.warning("%s.draft_model does not fit in pool.memory_gb beside the model, and is not used.", self._name)
            return None
        return dict(draft)

    def _reserve(self, more_bytes: int) -> None:
        self._budget.require(self._name, self._least_bytes + more_bytes, _SMALLER)
        self._least_bytes += more_bytes
        if self._resident:
            self._resident.planned_bytes = min(self._resident.planned_bytes + more_bytes, self._budget.limit)

    async def _adapter(self, lora: LoraSettings | None, report: Report = ignore_progress) -> tuple[str, float] | None:
        if not lora:
            return None
        if lora not in self._adapters:
            async with self._preparing:
                if lora not in self._adapters:
                    what = f"The LoRA {Path(lora.source).name}"
                    path, size = await self._find(what, "lora", report, plan=await self._plan(), lora=lora.model_dump())
                    self._reserve(size)
                    self._adapters[lora] = path
        return self._adapters[lora], lora.scale

    def _new_resident(self, plan: dict[str, Any]) -> Resident:
        """Return the model's process. Spare memory goes to its cache first, and then to a copy of its weights."""
        spare, draft = self._budget.spare_for(self._name), self._draft_plan
        token_bytes = sum(cached_token_bytes(one) for one in (plan, draft) if one)
        cached = min(self._settings.cache_tokens, spare // token_bytes)
        copy_bytes = plan["copy_bytes"] if cached * token_bytes + plan["copy_bytes"] <= spare else 0
        disk = (str(self._home / PROMPT_CACHE), self._budget.disk_limit) if self._budget.disk_limit else None
        arguments = {
            "package": self._package, "plan": plan | {"copy_bytes": copy_bytes}, "draft_plan": draft,
            "settings": self._settings.model_dump(mode="json"), "cache_tokens": cached, "disk": disk,
        }  # fmt: skip
        child = Child("The model", "engine.models.local.worker:Worker", arguments)
        return Resident(self._name, child, self._least_bytes + cached * token_bytes + copy_bytes, bool(disk))

    @asynccontextmanager
    async def _child(self, claim: LoadPolicy = LoadPolicy.WAIT) -> AsyncIterator[Child]:
        plan = await self._plan()
        if not self._resident:  # only now, when the other models' needs are known too
            self._resident = self._new_resident(plan)
        with as_model_error():
            async with self._budget.hold(self._resident, claim):
                yield self._resident.child

    @asynccontextmanager
    async def loaded(self, claim: LoadPolicy = LoadPolicy.WAIT) -> AsyncIterator[int]:
        async with self._child(claim):
            window = (await self._plan())["window"]
            yield window - min(self._settings.reasoning_tokens, window // 4) * self._settings.reasoning

    async def count(self, texts: Sequence[str]) -> list[int]:
        async def count_uncached(new: list[str]) -> list[int]:
            async with self._child() as child:
                return list(await child.call("count", texts=new))

        return await self._counts.of(texts, count_uncached)

    async def count_request(self, request: Request) -> int:
        return len(await self.tokenize(request))

    def _prompt(self, request: Request) -> dict[str, Any]:
        return {
            "messages": [
                {"role": message.role, "parts": [vars(part) for part in message.parts]} for message in request.messages
            ],
            "stable_parts": request.stable_parts,
            "sources": sorted(request.sources),
            "now": request.now.isoformat(),
            "opening": "" if request.grammar else request.opening,
            "reasoning": self._settings.reasoning and not (request.grammar or request.opening),
        }

    async def tokenize(self, request: Request) -> list[int]:
        """Return the tokens of the request's prompt, with the chat template applied."""
        async with self._child() as child:
            return list(await child.call("tokenize", prompt=self._prompt(request)))

    async def prefill(self, request: Request, on_usage: OnUsage | None = None) -> float:
        arguments: dict[str, Any] = {"prompt": self._prompt(request), "adapter": await self._adapter(request.lora)}
        arguments["is_awaited"] = request.priority == Priority.REPLY
        async with self._child() as child:
            *usage, share = [item async for item in child.stream("prefill", cache_key=request.cache_key, **arguments)]
        if on_usage and usage:
            on_usage(Usage(**usage[0]))
        return float(share)

    def reasoning_tokens(self, request: Request) -> int:
        """Return the same allowance even with reasoning off, since a fine-tune may reason in plain text anyway."""
        return min(self._settings.reasoning_tokens, self._window // 4)

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        arguments = {
            "prompt": self._prompt(request),
            "cache_key": request.cache_key,
            "adapter": await self._adapter(request.lora),
            "sampling": self._settings.chosen() | request.sampling.chosen(),
            "grammar": request.grammar and asdict(request.grammar),
            "max_tokens": request.max_tokens or self._settings.reply_tokens,
            "reasoning_tokens": self.reasoning_tokens(request),
            "background": request.priority == Priority.BACKGROUND,
        }
        async with self._child() as child, aclosing(child.stream("generate", **arguments)) as items:
            async for item in items:
                if "output" in item:
                    yield Output(**item["output"] | {"dropped": tuple(item["output"].get("dropped", ()))})
                elif on_usage:
                    on_usage(Usage(**item["usage"]))

    def capabilities(self) -> list[str]:
        return []

    def relearn(self) -> None:
        """Do nothing, since a local model's format is read from its own files each time that it loads."""

    async def forget(self, texts: Sequence[str] | None, memory_ids: Collection[int] = ()) -> None:
        if self._resident and self._resident.is_loaded:
            with as_model_error():
                await self._resident.child.call("forget", fragments=_fragments(texts), memory_ids=list(memory_ids))

    async def aclose(self) -> None:
        if self._planning:
            self._planning.cancel()
            await asyncio.wait([self._planning])
        if self._resident:
            await self._budget.release(self._resident)


def _fragments(texts: Sequence[str] | None) -> list[str] | None:
    """Return short pieces of the texts to search cached prompts for, or None to drop the whole cache.

    A prompt may hold only an excerpt of a text, or indent its lines. None is also returned if there are too many
    pieces.
    """
    found = [
        line[start : start + _FRAGMENT_CHARACTERS]
        for text in texts or ()
        for number, line in enumerate(map(str.strip, text.strip().splitlines()))
        for start in range(0, max(len(line) - _FRAGMENT_CHARACTERS + 1, number == 0), _FRAGMENT_CHARACTERS)
    ]
    return None if texts is None or len(found) > _MOST_FRAGMENTS else found
