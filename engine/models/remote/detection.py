"""Asking a server what it is, and what window and LoRAs it really serves."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal
from urllib.parse import urlencode

from config.models import ModelSettings, Sampling

Kind = Literal["llama-server", "vLLM", "Ollama", "LM Studio", "KoboldCpp", "other"]
Ask = Callable[..., Awaitable[Any]]
"""Takes a path from the server's root, and optionally a body to post. Returns JSON, or None if it is refused."""

_OLLAMA_SAMPLING = {"temperature": 0.8, "top_p": 0.9}
_WINDOW_FIELDS = ("context_length", "context_window", "max_context_length")
_ODD_ANSWER = (LookupError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Server:
    """What a server has reported about itself and the model."""

    kind: Kind = "other"
    window: int | None = None
    loras: Mapping[str, int] = field(default_factory=dict)
    """The LoRAs that it serves, by name, with llama-server's id for each."""
    sampling: dict[str, float] = field(default_factory=dict)
    """The model's own settings on Ollama, whose OpenAI route replaces an unset `temperature` or `top_p` with 1."""
    always_reasons: bool = False


async def detect_server(models: Any, ask: Ask, settings: ModelSettings) -> Server:
    """Detect the kind of server, its context window and its LoRAs. `models` is its answer to /v1/models."""
    with suppress(*_ODD_ANSWER):
        listed = {entry["id"]: entry for entry in models["data"]}
        owners = {entry.get("owned_by") for entry in listed.values()}
        if "llamacpp" in owners:
            return await _llama_server(ask, settings.model)
        if "vllm" in owners:
            loras = {name: 0 for name, entry in listed.items() if entry.get("parent")}
            return Server("vLLM", _number(listed.get(settings.model), "max_model_len"), loras)
        if "koboldcpp" in owners:  # it also imitates Ollama's routes, with a made-up window
            return Server("KoboldCpp", _number(await ask("/api/extra/true_max_context_length"), "value"))
        if settings.is_paid and "library" not in owners:  # a hosted service is asked nothing outside its API
            # OpenRouter, Groq and Mistral each list the window under a name of their own.
            windows = (_number(listed.get(settings.model), name) for name in _WINDOW_FIELDS)
            return Server(window=next(filter(None, windows), None))
        if (running := await ask("/api/ps")) and "models" in running:
            return await _ollama(ask, running, settings.model)
        if (own := await ask("/api/v0/models")) and "data" in own:
            entry = next((entry for entry in own["data"] if entry["id"] == settings.model), None)
            return Server("LM Studio", _number(entry, "loaded_context_length"))
    return Server()


def _number(value: Any, *keys: str) -> int | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, int) and value > 0 else None


async def _llama_server(ask: Ask, model: str) -> Server:
    which = f"?{urlencode({'model': model})}"  # for one that routes between several
    window = _number(await ask(f"/props{which}"), "default_generation_settings", "n_ctx")
    # A Windows path splits at either kind of slash.
    loras = {PureWindowsPath(lora["path"]).stem: lora["id"] for lora in await ask(f"/lora-adapters{which}") or ()}
    return Server("llama-server", window, loras)


async def _ollama(ask: Ask, running: Any, model: str) -> Server:
    def window() -> int | None:
        names = model.lower(), f"{model.lower()}:latest"
        return _number(next((m for m in running["models"] or () if m["name"].lower() in names), None), "context_length")

    if not window():  # it states a window only for a loaded model, and a request without a prompt loads it
        await ask("/api/generate", {"model": model, "stream": False})
        running = await ask("/api/ps")
    shown = await ask("/api/show", {"model": model}) or {}
    lines = [line.split() for line in str(shown.get("parameters", "")).splitlines()]
    own = {line[0]: float(line[1]) for line in lines if len(line) == 2 and line[0] in Sampling.model_fields}
    is_gpt_oss = (shown.get("details") or {}).get("family") in ("gptoss", "gpt-oss")
    return Server("Ollama", window(), sampling=_OLLAMA_SAMPLING | own, always_reasons=is_gpt_oss)
