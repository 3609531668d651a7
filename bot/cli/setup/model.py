"""Finding the agents a model: on a server that is running, at a provider, or one that fits this machine."""

import asyncio
import os
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx2

from bot.cli.setup.offer import MOST_LISTED, chat_models, local_servers, served_here
from bot.cli.setup.prompter import Prompter
from bot.cli.setup.recommending import fitting, memory_for_models, usable_gpu_bytes
from config.errors import CoterieError, suggestion
from engine.models.extras import has_extra, how_to_install
from engine.work.progress import size

SERVERS = local_servers()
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
        return chat_models(answer.json())
    except (ValueError, LookupError, TypeError):
        raise CoterieError("That server lists no models. Its address usually ends in /v1.") from None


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
    return await asyncio.to_thread(served_here, SERVERS)


def _local(prompter: Prompter, model: str | None) -> dict[str, Any]:
    if not has_extra("llama"):
        raise CoterieError(f"Start Ollama, or give --base-url. For a model inside Coterie: {how_to_install('llama')}")
    memory, gpu = memory_for_models(), usable_gpu_bytes()
    models = fitting(memory, gpu)[0 if prompter.is_interactive else -1 :]  # a larger download is never begun unasked
    options = [f"{one.name}, a download of {size(one.download_bytes)}" for one in models]
    chosen = model or models[prompter.choose("These fit this machine. The first is the largest.", options)].name
    room = f"{size(memory)} of memory{f' and {size(gpu)} on the GPU' if gpu else ''}"
    prompter.tell(f"The model is {chosen}, with {room} for it. The first chat gets it ready.")
    return {"backend": "llama.cpp", "model": os.path.abspath(chosen) if os.path.exists(chosen) else chosen}


async def choose_model(
    prompter: Prompter, base_url: str | None, model: str | None, key_env: str | None, *, local: bool
) -> dict[str, Any]:
    """Return the config table of a model that has been found to exist, asking for what is not given."""
    if not base_url and not local:
        found = [one for one in await running_models() if not model or _is_name_of(model, one[2])][:MOST_LISTED]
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
    model = model or prompter.text("The model's name", "--model", names[0] if 0 < len(names) <= MOST_LISTED else None)
    if not await _has_model(base_url, key, model, names):
        raise CoterieError(f"That server has no model {model}. {suggestion(model, names)}")
    prompter.tell(f"The model is {model}.")
    return {"backend": "openai", "model": model, "base_url": base_url, "api_key_env": key_env}
