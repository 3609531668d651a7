"""Register a LoRA with Ollama as a derived model, since Ollama cannot swap adapters."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from config.errors import CoterieError
from config.models import ModelSettings

if TYPE_CHECKING:
    from httpx2 import AsyncClient, Response

_FIRST_WITHOUT_ADAPTERS = (0, 34, 1)
_FOLDERS = re.compile(r"(?:[A-Za-z]:)?[/\\]\S*[/\\]")
_MOST_QUOTED = 200


@asynccontextmanager
async def _client(url: str, settings: ModelSettings) -> AsyncIterator["AsyncClient"]:
    import httpx2

    headers = {"Authorization": f"Bearer {key}"} if (key := settings.secret("api_key")) else {}
    try:
        timeout = httpx2.Timeout(settings.timeout_seconds, connect=5)
        async with httpx2.AsyncClient(base_url=url.removesuffix("/v1"), headers=headers, timeout=timeout) as client:
            yield client
    except httpx2.HTTPStatusError as error:
        raise CoterieError(f"Ollama refused the LoRA ({_reason(error.response)}).") from None
    except httpx2.HTTPError:
        raise Unreached("The model server cannot be reached.") from None


class Unreached(CoterieError):
    """The model server cannot be reached."""


def _field(answer: "Response", name: str) -> str:
    try:
        return str(answer.json()[name])
    except (ValueError, KeyError, TypeError):
        return ""


def _reason(answer: "Response") -> str:
    """Return Ollama's own words, without the host's folders: they may be shown in a chat."""
    words = " ".join(_FOLDERS.sub("", _field(answer, "error")).split())[:_MOST_QUOTED]
    return f"HTTP {answer.status_code}: {words}" if words else f"HTTP {answer.status_code}"


def local_advice(key: str) -> str:
    """Return advice on running the model of that key locally, so that it can use a LoRA."""
    return (
        f'To wear a LoRA, run the model in Coterie: under [models.{key}], set backend = "llama.cpp", set model to a '
        "GGUF of it, keep trainable and remove base_url."
    )


async def require_adapters(key: str, settings: ModelSettings) -> None:
    """Refuse a server that is not Ollama, or is a version of it that takes no adapters."""
    for url in settings.base_url:
        async with _client(url, settings) as client:
            answer = await client.get("/api/version")
        if not answer.is_success:
            raise CoterieError(
                f"Only Ollama can be given a new LoRA while it runs. Make models.{key} local, or use Ollama."
            )
        version = tuple(map(int, re.findall(r"\d+", _field(answer, "version"))[:3]))
        if version >= _FIRST_WITHOUT_ADAPTERS:
            number = ".".join(map(str, version))
            raise CoterieError(f"Ollama {number} takes no LoRAs: 0.34.0 was the last that did. {local_advice(key)}")


async def register(settings: ModelSettings, name: str, adapter: Path) -> None:
    """Create the derived model `name` on each of the model's servers, and check that it runs."""
    data = await asyncio.to_thread(adapter.read_bytes)
    digest = f"sha256:{(await asyncio.to_thread(hashlib.sha256, data)).hexdigest()}"
    order = {"model": name, "from": settings.model, "adapters": {adapter.name: digest}, "stream": False}
    for url in settings.base_url:
        async with _client(url, settings) as client:
            (await client.post(f"/api/blobs/{digest}", content=data)).raise_for_status()
            (await client.post("/api/create", json=order)).raise_for_status()
            # Ollama finds out only when it loads them whether the two fit together.
            (await _write_a_token(client, name)).raise_for_status()


async def _write_a_token(client: "AsyncClient", name: str) -> "Response":
    order = {"model": name, "prompt": "Hello", "stream": False, "options": {"num_predict": 1}}
    return await client.post("/api/generate", json=order)


async def require_running(settings: ModelSettings) -> None:
    """Refuse a model that Ollama cannot run even without a LoRA."""
    for url in settings.base_url:
        async with _client(url, settings) as client:
            if not (answer := await _write_a_token(client, settings.model)).is_success:
                raise CoterieError(f"Ollama cannot run {settings.model} ({_reason(answer)}).")


async def unregister(settings: ModelSettings, name: str) -> None:
    """Unload and delete the derived model `name` on each of the model's servers."""
    for url in settings.base_url:
        async with _client(url, settings) as client:
            await client.post("/api/generate", json={"model": name, "keep_alive": 0})
            if (answer := await client.request("DELETE", "/api/delete", json={"model": name})).status_code != 404:
                answer.raise_for_status()
