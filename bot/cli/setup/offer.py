"""Offering a first chat the models that this machine already serves.

`bootstrap.py` asks before it installs anything, so this uses only the standard library.
"""

import json
import os
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MOST_LISTED = 12
_USUAL_SERVERS = {
    "Ollama": "http://127.0.0.1:11434/v1",
    "LM Studio": "http://127.0.0.1:1234/v1",
    "llama-server": "http://127.0.0.1:8080/v1",
    "KoboldCpp": "http://127.0.0.1:5001/v1",
}
_MOST_BYTES = 2**20


def local_servers() -> dict[str, str]:
    """Return by name the addresses where a model server may be: those in COTERIE_MODEL_SERVERS, or the usual ones."""
    if (given := os.environ.get("COTERIE_MODEL_SERVERS")) is None:
        return dict(_USUAL_SERVERS)
    return {url: url.rstrip("/") for url in given.replace(",", " ").split()}


def chat_models(listed: Any) -> list[str]:
    """Return the models in a server's list that can chat, as far as their names tell."""
    names = [str(entry["id"]) for entry in (listed if isinstance(listed, list) else listed["data"]) or ()]
    return [name for name in names if not any(word in name.lower() for word in ("embed", "minilm", "bge-", "whisper"))]


def _served(url: str) -> list[str]:
    from http.client import HTTPException
    from urllib.request import ProxyHandler, build_opener

    try:
        with build_opener(ProxyHandler({})).open(f"{url}/models", timeout=1) as answer:
            return [name for name in chat_models(json.loads(answer.read(_MOST_BYTES))) if name.isprintable()]
    except (OSError, HTTPException, ValueError, LookupError, TypeError):  # any program may have that port
        return []


def served_here(servers: dict[str, str]) -> list[tuple[str, str, str]]:
    """Return the server, its address and the name of each model that these servers have."""
    with ThreadPoolExecutor() as pool:
        lists = zip(servers.items(), pool.map(_served, servers.values()), strict=True)
        return [(server, url, model) for (server, url), models in lists for model in models]


def _tell(lines: Iterable[str], end: str = "\n") -> None:
    print("\n".join(lines), end=end, file=sys.stderr, flush=True)


def offer_served_model() -> tuple[str, str] | None:
    """Return the address and name of the served model that is chosen. Piped input is left unread, and chooses none."""
    if not (found := served_here(local_servers())[:MOST_LISTED]):
        return None
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        server, _, model = found[0]
        _tell([f"{server} already has {model}. To use that and download no model, run `coterie init`."])
        return None
    options = [*(f"{model} on {server}" for server, _, model in found), "A model inside Coterie, which is a download"]
    _tell(["This machine already serves a model. Which shall the agents use?"])
    _tell(f"  {number}. {text}" for number, text in enumerate(options, 1))
    choices = {str(number): (url, model) for number, (_, url, model) in enumerate(found, 1)}
    while True:
        _tell(["Number [1]: "], end="")
        if not (typed := sys.stdin.readline()):  # Ctrl-D
            raise KeyboardInterrupt
        if (number := typed.strip() or "1") in choices or number == str(len(options)):
            return choices.get(number)
