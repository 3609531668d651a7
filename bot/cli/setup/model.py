"""Finding the agents a model: on a server that is running, at a provider, or one that fits this machine."""

import asyncio
import os
import re
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2

from bot.cli.setup.prompter import Prompter
from config.errors import CoterieError, suggestion
from config.models import PoolSettings
from engine.models.budget import Budget
from engine.models.extras import has_extra, how_to_install
from engine.work.progress import size

SERVERS = {
    "Ollama": "http://127.0.0.1:11434/v1",
    "LM Studio": "http://127.0.0.1:1234/v1",
    "llama-server": "http://127.0.0.1:8080/v1",
    "KoboldCpp": "http://127.0.0.1:5001/v1",
}
_LOCAL = (("HuggingFaceTB/SmolLM3-3B", 3.6e9), ("HuggingFaceTB/SmolLM2-360M-Instruct", 0))
"""With the memory that each needs, the best first."""
_LISTED = 12
_ANTHROPIC_VERSION = "2023-06-01"
_ROUTING_SUFFIX = re.compile(r":(?:nitro|floor|online|exacto)$")


async def _get(url: str, key: str | None, seconds: float) -> httpx2.Response:
    if key and not (key.isascii() and key.isprintable()):
        raise CoterieError("That key has a character that no key has, such as a curly quote. Copy it again.")
    try:
        async with httpx2.AsyncClient(timeout=seconds, trust_env=url.startswith("https")) as client:
            answer = await client.get(url, headers={"Authorization": f"Bearer {key}"} if key else {})
            if key and answer.status_code in (400, 401):  # Anthropic lists its models only to its own headers
                own = await client.get(url, headers={"x-api-key": key, "anthropic-version": _ANTHROPIC_VERSION})
                answer = own if own.is_success else answer
            return answer
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise CoterieError("That server cannot be reached. Check its address, and that it is running.") from None


async def served(url: str, key: str | None = None, seconds: float = 15) -> list[str]:
    """Return the server's models that can chat, as far as their names tell."""
    answer = await _get(f"{url}/models", key, seconds)
    if answer.status_code in (401, 403) or (answer.status_code == 400 and "key" in answer.text.lower()):  # as Gemini
        raise CoterieError("That server rejected the key." if key else "That server wants a key: --api-key-env.")
    try:
        listed = answer.json()
        names = [str(entry["id"]) for entry in (listed if isinstance(listed, list) else listed["data"]) or ()]
    except (ValueError, LookupError, TypeError):
        raise CoterieError("That server lists no models. Its address usually ends in /v1.") from None
    return [name for name in names if not any(word in name.lower() for word in ("embed", "minilm", "bge-", "whisper"))]


def _is_name_of(typed: str, listed: str) -> bool:
    """Return True if people write that listed model so: Gemini's list adds "models/", and Ollama's ":latest"."""
    return typed in (listed, listed.removesuffix(":latest"), listed.removeprefix("models/").removeprefix("koboldcpp/"))


async def _has_model(url: str, key: str | None, model: str, names: list[str]) -> bool:
    """A list leaves out aliases, OpenRouter's routing suffixes, and whatever is past its first page."""
    if any(_is_name_of(_ROUTING_SUFFIX.sub("", model), name) for name in names):
        return True
    answer = await _get(f"{url}/models/{quote(model)}", key, 15)
    with suppress(ValueError, TypeError):
        return answer.is_success and "id" in answer.json()
    return False


async def running_models() -> list[tuple[str, str, str]]:
    """Return the server, its address and the name of each model that is served on this machine."""
    lists = await asyncio.gather(*(served(url, seconds=1) for url in SERVERS.values()), return_exceptions=True)
    found = zip(SERVERS.items(), lists, strict=True)
    return [(name, url, model) for (name, url), models in found if isinstance(models, list) for model in models]


def _local(prompter: Prompter, model: str | None) -> dict[str, Any]:
    if not has_extra("llama"):
        raise CoterieError(f"Start Ollama, or give --base-url. For a model inside Coterie: {how_to_install('llama')}")
    memory = Budget(PoolSettings(), time.time).limit
    chosen = model or next(name for name, needed in _LOCAL if needed <= memory)
    prompter.tell(f"The model is {chosen}, with {size(memory)} of memory for it. The first chat gets it ready.")
    return {"backend": "llama.cpp", "model": os.path.abspath(chosen) if os.path.exists(chosen) else chosen}


async def choose_model(
    prompter: Prompter, base_url: str | None, model: str | None, key_env: str | None, *, local: bool
) -> dict[str, Any]:
    """Return the config table of a model that has been found to exist, asking for what is not given."""
    if not base_url and not local:
        found = [one for one in await running_models() if not model or _is_name_of(model, one[2])][:_LISTED]
        options = [
            *(f"{name} on {server}" for server, _, name in found),
            "A model inside Coterie",
            "Another server, or a provider",
        ]
        if (choice := prompter.choose("Which model?", options)) < len(found):
            prompter.tell(f"The model is {options[choice]}.")
            return {"backend": "openai", "model": found[choice][2], "base_url": found[choice][1]}
        if choice > len(found):
            base_url = prompter.text("Its address", "--base-url", "https://api.openai.com/v1")
    if not base_url:
        return await asyncio.to_thread(_local, prompter, model)
    base_url = base_url.rstrip("/")
    key_env = prompter.secret("Its key, if it wants one", "COTERIE_MODEL_KEY", key_env, required=False)
    key = os.environ[key_env].strip() if key_env else None
    names = await served(base_url, key)
    model = model or prompter.text("The model's name", "--model", names[0] if 0 < len(names) <= _LISTED else None)
    if not await _has_model(base_url, key, model, names):
        raise CoterieError(f"That server has no model {model}. {suggestion(model, names)}")
    prompter.tell(f"The model is {model}.")
    return {"backend": "openai", "model": model, "base_url": base_url, "api_key_env": key_env}
