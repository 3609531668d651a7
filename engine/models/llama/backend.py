"""The llama.cpp back end, as the bot's process sees it. The model itself lives in a child."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from config.schema import ModelSettings
from engine.models.request import ModelError, OnUsage, Request
from engine.work.child import Child, ChildError
from engine.work.progress import Report, unheard


class LlamaModel:
    def __init__(self, key: str, settings: ModelSettings, home: Path) -> None:
        if not all(map(find_spec, ["llama_cpp", "gguf"])):
            raise ModelError(
                f"models.{key} runs on llama.cpp, which this install lacks. In the Coterie checkout, run "
                '`python3 bootstrap.py chat` or `pip install ".[llama]"`. For Ollama or a hosted model, '
                f'set backend = "openai" in {home / "coterie.toml"}.'
            )
        self._key = key
        self._settings = settings
        self._home = home
        self._child: Child | None = None
        self._preparing = asyncio.Lock()

    async def prepare(self, report: Report) -> None:
        await self._ready(report)

    async def _ready(self, report: Report = unheard) -> Child:
        async with self._preparing:
            if self._child is None:
                arguments = {"settings": self._settings.model_dump(mode="json")}
                # A child of its own, so that all the memory of a conversion goes back afterwards.
                finder = Child("Preparing the model", "engine.models.llama.files:Finder", arguments)
                try:
                    path = await finder.work("find", report, home=str(self._home))
                except ChildError as error:
                    raise ModelError(f"models.{self._key}.model: {error}") from None
                finally:
                    await finder.aclose()
                self._child = Child("The model", "engine.models.llama.worker:Worker", arguments | {"path": path})
            return self._child

    async def count(self, texts: Sequence[str]) -> list[int]:
        return list(await (await self._ready()).call("count", texts=list(texts)))

    async def count_request(self, request: Request) -> int:
        return len(await self.tokenize(request))

    async def tokenize(self, request: Request) -> list[int]:
        messages: list[dict[str, Any]] = [asdict(message) for message in request.messages]
        child = await self._ready()
        return list(
            await child.call("tokenize", messages=messages, now=request.now.isoformat(), opening=request.opening)
        )

    async def stream(self, request: Request, on_usage: OnUsage | None = None) -> AsyncGenerator[str]:
        try:
            tokens = await self.tokenize(request)
            child = await self._ready()
            async with aclosing(child.stream("generate", prompt=tokens, cache_key=request.cache_key)) as pieces:
                yield request.opening
                async for piece in pieces:
                    yield piece
        except ChildError as error:
            raise ModelError(str(error)) from None

    async def aclose(self) -> None:
        if self._child:
            await self._child.aclose()
