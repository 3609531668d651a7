"""The peers, each given the same GGUF file, threads and sampling, and the finished prompts of Coterie's calls."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.first_token.timing import Call
from benchmarks.servers import OLLAMA_MODEL, serve_llama, serve_ollama
from engine.models.local.sampling import Sampler

Ask = Callable[[Call], Call]
Settings = Mapping[str, object]

_SLOTS = 12
_WINDOW = 4096
_MOST_TOKENS = 400


@dataclass(frozen=True)
class Setup:
    gguf: Path
    threads: int
    folder: Path
    prompt: Callable[[Call], str]
    slots: dict[str, int] = field(default_factory=dict)
    """llama-server's slot for each conversation and each kind of sub-context."""


def _stream(http: httpx2.Client, path: str, body: dict[str, Any], part: str, asked: Call) -> tuple[Call, Any]:
    call, event = replace(asked, start=time.perf_counter(), first=0, text=""), dict[str, Any]()
    with http.stream("POST", path, json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if "{" in line and ((event := json.loads(line.removeprefix("data: ")))[part] or not call.first):
                call.text, call.last = call.text + event[part], time.perf_counter()
                call.first = call.first or call.last
    return call, event


def _sampling(call: Call) -> dict[str, Any]:
    return asdict(Sampler()) | call.sampling


@contextmanager
def llama_server(setup: Setup, settings: Settings, *, restores: bool = False) -> Iterator[Ask]:
    """Serve with a slot for each conversation, and reuse of chunks that have moved. Slots are saved at the end."""
    options = {
        "--model": setup.gguf, "--threads": setup.threads, "--parallel": _SLOTS, "--ctx-size": _WINDOW * _SLOTS,
        "--cache-reuse": 16, "--slot-save-path": setup.folder, **settings,
    }  # fmt: skip
    with serve_llama(options, setup.folder) as http:

        def each_slot(action: str) -> None:
            for slot in set(setup.slots.values()):
                http.post(f"/slots/{slot}?action={action}", json={"filename": f"slot-{slot}"}).raise_for_status()

        def ask(asked: Call) -> Call:
            slot = setup.slots.setdefault(asked.key or asked.messages[0][1], len(setup.slots) % _SLOTS)
            body = {"prompt": setup.prompt(asked), "stream": True, "cache_prompt": True, "id_slot": slot}
            body |= _sampling(asked) | {"n_predict": asked.max_tokens or _MOST_TOKENS}
            body |= {"json_schema": json.loads(asked.schema)} if asked.schema else {}
            call, last = _stream(http, "/completion", body, "content", asked)
            return replace(call, read=last["timings"]["prompt_n"])

        each_slot("restore") if restores else setup.slots.clear()
        yield ask
        each_slot("save")


@contextmanager
def ollama(setup: Setup, settings: Settings, *, restores: bool = False) -> Iterator[Ask]:
    """Serve, and never unload. Ollama cannot save slots, and has no speculation for a GGUF model.

    Its choice of slots for several users crashes on SmolLM3. The other choice takes the slot that shares most with the
    prompt, which is always the same one.
    """
    log = setup.folder / "ollama.log"
    variables = {"KEEP_ALIVE": -1, "CONTEXT_LENGTH": _WINDOW, "DEBUG": 1, **settings}
    with serve_ollama(setup.gguf, setup.threads, variables, setup.folder) as http:
        http.post("/api/generate", json={"model": OLLAMA_MODEL}).raise_for_status()

        def ask(asked: Call) -> Call:
            options = _sampling(asked) | {"num_predict": asked.max_tokens or _MOST_TOKENS}
            body = {"model": OLLAMA_MODEL, "prompt": setup.prompt(asked), "raw": True, "options": options}
            body |= {"format": json.loads(asked.schema)} if asked.schema else {}
            call, _ = _stream(http, "/api/generate", body, "response", asked)
            # Its API counts cached tokens as read; only its log tells them apart.
            return replace(call, read=int(re.findall(r"loading cache slot.* remaining=(\d+)", log.read_text())[-1]))

        yield ask


@dataclass(frozen=True)
class Peer:
    serve: Callable[..., AbstractContextManager[Ask]]
    attention: tuple[Settings, ...]
    """The settings to choose among for reading and writing."""
    speculation: tuple[Settings, ...] = ()
    """The further settings to choose among for reflection."""
    keeps_one_prompt: bool = False
    """If so, it reads nearly every prompt whole, and a sample of the turns says as much as all of them."""


def _ngrams(kind: str, lookup: int, draft: int) -> Settings:
    return {"--spec-type": f"ngram-{kind}", f"--spec-ngram-{kind}-size-n": lookup, f"--spec-ngram-{kind}-size-m": draft}


PEERS = {
    "llama-server": Peer(
        llama_server,
        ({"--flash-attn": "on"}, {"--flash-attn": "off"}, {"--flash-attn": "on", "--no-repack": None}),
        ({}, _ngrams("simple", 3, 3), _ngrams("map-k", 4, 7)),
    ),
    "Ollama": Peer(ollama, ({"FLASH_ATTENTION": 1}, {"FLASH_ATTENTION": 0}), keeps_one_prompt=True),
}
