"""A model whose answers are kept by prompt, so that a quality benchmark resumes where it was stopped."""

import hashlib
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from config.models import ModelSettings
from config.paths import model_cache
from engine.models.budget import Budget
from engine.models.pool import make_model
from engine.models.request import Model, OnUsage, Output, Request, Usage


class _Remembering:
    def __init__(self, model: Model, settings: ModelSettings, usage: list[Usage]) -> None:
        self._model = model
        self._identity = settings.model_dump_json(exclude={"input_price", "output_price"})
        self._usage = usage

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[Output]:
        messages = [(message.role, message.text) for message in request.messages]
        grammar = request.grammar and asdict(request.grammar)
        asked = json.dumps([self._identity, messages, request.opening, grammar, request.reasoning_tokens])
        path = model_cache() / "benchmark-answers" / f"{hashlib.sha256(asked.encode()).hexdigest()}.json"
        if not path.exists():
            reported: list[Usage] = []
            async with aclosing(self._model.stream(request, reported.append)) as outputs:
                last = [output async for output in outputs][-1]
            usage = reported[-1] if reported else Usage(await self._model.count_request(request))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".new").write_text(json.dumps([last.text, last.cut_off, asdict(usage)]), "utf-8")
            path.with_suffix(".new").replace(path)
        text, cut_off, counts = json.loads(path.read_text("utf-8"))
        written = counts["written"] or (await self._model.count([text]))[0]  # a local model does not report it
        self._usage.append(Usage(**counts | {"written": written}))
        yield Output(text, cut_off=cut_off)


class Models:
    """Pass it to `open_app`. `usage` has each request's, as it was when the model really answered it."""

    def __init__(self) -> None:
        self.usage: list[Usage] = []

    def __call__(self, key: str, settings: ModelSettings, home: Path, budget: Budget) -> Model:
        return cast(Model, _Remembering(make_model(key, settings, home, budget), settings, self.usage))
