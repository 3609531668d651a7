"""The peers, each given the same GGUF file, threads, window and finished prompt text."""

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from json import loads
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.first_token.timing import Timing
from benchmarks.servers import OLLAMA_MODEL, serve_llama, serve_ollama
from engine.models.local.prefix_cache import shared_length
from engine.models.local.sampling import Sampler

Peer = Callable[[str], Timing]

_GREEDY = {"temperature": 0, "repeat_penalty": Sampler().repeat_penalty}


@dataclass(frozen=True)
class Setup:
    gguf: Path
    threads: int
    window: int
    reply_tokens: int
    agents: int
    folder: Path


def _stream(http: httpx2.Client, path: str, body: dict[str, Any], field: str) -> tuple[Timing, Any]:
    timing, event = Timing(), None
    with http.stream("POST", path, json=body) as response:
        for line in filter(None, response.raise_for_status().iter_lines()):
            if (event := loads(line.removeprefix("data: ")))[field]:
                timing.tick()
    if not timing.tokens:  # its first token ended the turn
        timing.tick()
    return timing, event


@contextmanager
def llama_server(setup: Setup, flash_attention: bool) -> Iterator[Peer]:
    """A slot for each agent, and reuse of cached chunks that have moved."""
    options = {
        "--model": setup.gguf, "--threads": setup.threads, "--parallel": setup.agents,
        "--ctx-size": setup.window * setup.agents, "--cache-reuse": 16,
        "--flash-attn": "on" if flash_attention else "off",
    }  # fmt: skip
    with serve_llama(options, setup.folder) as http:
        turns = itertools.count()

        def ask(prompt: str) -> Timing:
            body = {"prompt": prompt, "stream": True, "cache_prompt": True, "n_predict": setup.reply_tokens, **_GREEDY}
            timing, last = _stream(http, "/completion", body | {"id_slot": next(turns) % setup.agents}, "content")
            timing.read = last["timings"]["prompt_n"]
            return timing

        yield ask


@contextmanager
def ollama(setup: Setup, flash_attention: bool) -> Iterator[Peer]:
    """A slot for each agent, chosen as for several users, and never unloaded."""
    log = setup.folder / "ollama.log"
    settings = {
        "NUM_PARALLEL": setup.agents, "MULTIUSER_CACHE": 1, "KEEP_ALIVE": -1,
        "CONTEXT_LENGTH": setup.window, "FLASH_ATTENTION": int(flash_attention), "DEBUG": 1,
        "NEW_ENGINE": 1,  # the older one crashes when it copies a cache slot for several users
    }  # fmt: skip
    with serve_ollama(setup.gguf, setup.threads, settings, setup.folder) as http:
        http.post("/api/generate", json={"model": OLLAMA_MODEL}).raise_for_status()

        def ask(prompt: str) -> Timing:
            options = {"num_predict": setup.reply_tokens, **_GREEDY}
            timing, _ = _stream(
                http,
                "/api/generate",
                {"model": OLLAMA_MODEL, "prompt": prompt, "raw": True, "options": options},
                "response",
            )
            # Its API counts cached tokens as read; only its log tells them apart.
            timing.read = int(re.findall(r"loading cache slot.* remaining=(\d+)", log.read_text())[-1])
            return timing

        yield ask


@contextmanager
def llama_cpp_python(setup: Setup, flash_attention: bool) -> Iterator[Peer]:
    """Its `Llama` class as it comes, which keeps what the previous call has read."""
    from llama_cpp import Llama

    threads = {"n_threads": setup.threads, "n_threads_batch": setup.threads}
    with closing(
        Llama(str(setup.gguf), n_ctx=setup.window, flash_attn=flash_attention, verbose=False, **threads)
    ) as llama:

        def ask(prompt: str) -> Timing:
            tokens = llama.tokenize(prompt.encode(), special=True)
            timing = Timing(read=len(tokens) - shared_length(llama.input_ids[: llama.n_tokens].tolist(), tokens))
            for chunk in llama.create_completion(prompt, max_tokens=setup.reply_tokens, stream=True, **_GREEDY):
                if chunk["choices"][0]["text"] or not timing.tokens:
                    timing.tick()
            return timing

        yield ask


PEERS = {"llama-server": llama_server, "Ollama": ollama, "llama-cpp-python": llama_cpp_python}
