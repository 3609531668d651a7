"""Finding the agents a model: on a server that is running, at a provider, or one that fits this machine."""

import asyncio
import os
import time
from typing import Any

import httpx2

from bot.setup.asking import Asking
from config.errors import CoterieError, suggestion
from config.models import PoolSettings
from engine.models.budget import Budget
from engine.models.extras import has_extra, how_to_install
from engine.work.progress import size

SERVERS = {
    "Ollama": "http://127.0.0.1:11434/v1",
    "LM Studio": "http://127.0.0.1:1234/v1",
    "llama-server": "http://127.0.0.1:8080/v1",
}
_LOCAL = (("HuggingFaceTB/SmolLM3-3B", 3.6e9), ("HuggingFaceTB/SmolLM2-360M-Instruct", 0))
"""With the memory that each needs, the best first."""
_LISTED = 12


async def served(url: str, key: str | None = None, seconds: float = 15) -> list[str]:
    """Its models that can chat, as far as their names tell."""
    if key and not (key.isascii() and key.isprintable()):
        raise CoterieError("That key has a character that no key has, such as a curly quote. Copy it again.")
    try:
        async with httpx2.AsyncClient(timeout=seconds, trust_env=url.startswith("https")) as client:
            answer = await client.get(f"{url}/models", headers={"Authorization": f"Bearer {key}"} if key else {})
        if answer.status_code in (401, 403):
            raise CoterieError("That server rejected the key." if key else "That server wants a key: --api-key-env.")
        names = [str(entry["id"]) for entry in answer.json()["data"] or ()]
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise CoterieError("That server cannot be reached. Check its address, and that it is running.") from None
    except (ValueError, LookupError, TypeError):
        raise CoterieError("That server lists no models. Its address usually ends in /v1.") from None
    return [name for name in names if not any(word in name.lower() for word in ("embed", "minilm", "bge-", "whisper"))]


async def _running() -> list[tuple[str, str, str]]:
    lists = await asyncio.gather(*(served(url, seconds=1) for url in SERVERS.values()), return_exceptions=True)
    found = zip(SERVERS.items(), lists, strict=True)
    return [(name, url, model) for (name, url), models in found if isinstance(models, list) for model in models]


def _local(asking: Asking, model: str | None) -> dict[str, Any]:
    if not has_extra("llama"):
        raise CoterieError(f"Start Ollama, or give --base-url. For a model inside Coterie: {how_to_install('llama')}")
    memory = Budget(PoolSettings(), time.time).limit
    chosen = model or next(name for name, needed in _LOCAL if needed <= memory)
    asking.tell(f"The model is {chosen}, with {size(memory)} of memory for it. The first chat gets it ready.")
    return {"backend": "llama.cpp", "model": os.path.abspath(chosen) if os.path.exists(chosen) else chosen}


async def choose_model(
    asking: Asking, base_url: str | None, model: str | None, key_env: str | None, *, local: bool
) -> dict[str, Any]:
    if not base_url and not local:
        found = [one for one in await _running() if not model or model in (one[2], one[2].removesuffix(":latest"))][
            :_LISTED
        ]
        options = [
            *(f"{name} on {server}" for server, _, name in found),
            "A model inside Coterie",
            "Another server, or a provider",
        ]
        if (choice := asking.choose("Which model?", options)) < len(found):
            asking.tell(f"The model is {options[choice]}.")
            return {"backend": "openai", "model": found[choice][2], "base_url": found[choice][1]}
        if choice > len(found):
            base_url = asking.text("Its address", "--base-url", "https://api.openai.com/v1")
    if not base_url:
        return await asyncio.to_thread(_local, asking, model)
    base_url = base_url.rstrip("/")
    key_env = asking.secret("Its key, if it wants one", "COTERIE_MODEL_KEY", key_env, required=False)
    names = await served(base_url, os.environ[key_env].strip() if key_env else None)
    model = model or asking.text("The model's name", "--model", names[0] if 0 < len(names) <= _LISTED else None)
    if not {model, f"{model}:latest"} & {*names}:
        raise CoterieError(f"That server has no model {model}. {suggestion(model, names)}")
    asking.tell(f"The model is {model}.")
    return {"backend": "openai", "model": model, "base_url": base_url, "api_key_env": key_env}
