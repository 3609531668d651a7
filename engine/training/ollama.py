"""Making a LoRA a derived model on Ollama, which cannot swap one."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2

from config.errors import CoterieError
from config.models import ModelSettings


@asynccontextmanager
async def _client(url: str, settings: ModelSettings) -> AsyncIterator[httpx2.AsyncClient]:
    headers = {"Authorization": f"Bearer {key}"} if (key := settings.secret("api_key")) else {}
    try:
        timeout = httpx2.Timeout(settings.timeout_seconds, connect=5)
        async with httpx2.AsyncClient(base_url=url.removesuffix("/v1"), headers=headers, timeout=timeout) as client:
            yield client
    except httpx2.HTTPStatusError as error:
        raise CoterieError(f"Ollama refused the LoRA (HTTP {error.response.status_code}).") from None
    except httpx2.HTTPError:
        raise Unreached("The model server cannot be reached.") from None


class Unreached(CoterieError):
    pass


async def is_ollama(settings: ModelSettings) -> bool:
    for url in settings.base_url:
        async with _client(url, settings) as client:
            if not (await client.get("/api/version")).is_success:
                return False
    return True


async def register(settings: ModelSettings, name: str, adapter: Path) -> None:
    data = await asyncio.to_thread(adapter.read_bytes)
    digest = f"sha256:{(await asyncio.to_thread(hashlib.sha256, data)).hexdigest()}"
    order = {"model": name, "from": settings.model, "adapters": {adapter.name: digest}, "stream": False}
    for url in settings.base_url:
        async with _client(url, settings) as client:
            (await client.post(f"/api/blobs/{digest}", content=data)).raise_for_status()
            (await client.post("/api/create", json=order)).raise_for_status()
            # Ollama finds out only when it loads them whether the two fit together.
            trial = {"model": name, "prompt": "Hello", "stream": False, "options": {"num_predict": 1}}
            (await client.post("/api/generate", json=trial)).raise_for_status()


async def unregister(settings: ModelSettings, name: str) -> None:
    for url in settings.base_url:
        async with _client(url, settings) as client:
            await client.post("/api/generate", json={"model": name, "keep_alive": 0})
            if (answer := await client.request("DELETE", "/api/delete", json={"model": name})).status_code != 404:
                answer.raise_for_status()
