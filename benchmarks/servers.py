"""Starting a real Ollama or llama-server on loopback. Both have to be on the PATH."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import httpx2

OLLAMA_MODEL = "served"
_SPINNING = {"OMP_WAIT_POLICY": "active"}  # conda-forge's Ollama, on LLVM's OpenMP, is a quarter slower without


@contextmanager
def _serving(command: Callable[[int], tuple[Sequence[str], Mapping[str, str]]], log: Path) -> Iterator[httpx2.Client]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    arguments, variables = command(port)
    with log.open("w") as output:
        process = subprocess.Popen(arguments, env={**os.environ, **variables}, stdout=output, stderr=output)
    try:
        fresh = httpx2.Limits(max_keepalive_connections=0)  # llama-server hangs up after a stream without saying so
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False, limits=fresh) as http:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    if http.get("/v1/models").is_success:
                        break
                time.sleep(0.2)
            else:
                raise SystemExit(f"{arguments[0]} did not start:\n{log.read_text()[-2000:]}")
            yield http
    finally:
        process.terminate()
        process.wait()


def serve_llama(options: Mapping[str, object], folder: Path) -> AbstractContextManager[httpx2.Client]:
    command = ["llama-server", *(str(part) for option in options.items() for part in option if part is not None)]
    command += ["--host", "127.0.0.1"]
    return _serving(lambda port: ([*command, "--port", str(port)], {}), folder / "llama-server.log")


@contextmanager
def serve_ollama(gguf: Path, threads: int, settings: Mapping[str, object], folder: Path) -> Iterator[httpx2.Client]:
    """`settings` are its variables, without OLLAMA_. Its log is ollama.log in the folder."""
    variables = {f"OLLAMA_{name}": str(value) for name, value in settings.items()}
    variables |= _SPINNING | {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "ollama"), "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(f'FROM "{gguf}"\nPARAMETER num_thread {threads}\n')
    with _serving(
        lambda port: (["ollama", "serve"], variables | {"OLLAMA_HOST": f"127.0.0.1:{port}"}), folder / "ollama.log"
    ) as http:
        create = ["ollama", "create", OLLAMA_MODEL, "-f", str(folder / "Modelfile")]
        subprocess.run(create, env=os.environ | {"OLLAMA_HOST": str(http.base_url)}, check=True, capture_output=True)
        yield http
