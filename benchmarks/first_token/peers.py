"""The peers, each given the same GGUF file, threads and sampling, and the finished prompts of Coterie's calls."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.first_token.timing import Call, Count
from benchmarks.servers import OLLAMA_MODEL, serve_llama, serve_ollama
from engine.models.local.sampling import Sampler

Ask = Callable[[Call], Call]
Settings = Mapping[str, object]

_WINDOW = 3072
_MOST_TOKENS = 400


@dataclass(frozen=True)
class Setup:
    gguf: Path
    threads: int
    folder: Path
    prompt: Callable[[Call], str]
    count: Count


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
def llama_server(setup: Setup, settings: Settings, size: int, saved: dict[str, int] | None = None) -> Iterator[Ask]:
    """Serve with `size` slots, one for each conversation and kind of sub-context, and reuse chunks that have moved.

    With `saved`, the slots that it lists are restored at the start, and all are saved and listed there at the end.
    """
    slots = {} if saved is None else saved
    options = {
        "--model": setup.gguf, "--threads": setup.threads, "--parallel": size, "--ctx-size": _WINDOW * size,
        "--cache-reuse": 16, "--slot-save-path": setup.folder, **settings,
    }  # fmt: skip
    with serve_llama(options, setup.folder) as http:

        def each_slot(action: str) -> None:
            for slot in set((saved or {}).values()):
                http.post(f"/slots/{slot}?action={action}", json={"filename": f"slot-{slot}"}).raise_for_status()

        def ask(asked: Call) -> Call:
            slot = slots.setdefault(asked.key or asked.messages[0][1], len(slots) % size)
            body = {"prompt": setup.prompt(asked), "stream": True, "cache_prompt": True, "id_slot": slot}
            body |= _sampling(asked) | {"n_predict": asked.max_tokens or _MOST_TOKENS}
            body |= {"json_schema": json.loads(asked.schema)} if asked.schema else {}
            call, last = _stream(http, "/completion", body, "content", asked)
            return replace(call, read=last["timings"]["prompt_n"])

        each_slot("restore")
        yield ask
        each_slot("save")


@contextmanager
def ollama(setup: Setup, settings: Settings) -> Iterator[Ask]:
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
