"""Running the project's checks, for `bootstrap.py test`."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bot.cli.install.display import say
from bot.cli.install.places import ROOT, cache_folder, program


def check(environment: Path, pytest_arguments: list[str]) -> int:
    """Run the usual checks, or pytest alone if it has arguments, and return the exit code."""
    caches = cache_folder() / "checks"
    variables = {
        **os.environ,
        "HYPOTHESIS_STORAGE_DIRECTORY": str(caches / "hypothesis"),
        # Tests start hundreds of processes, and each would compile torch's or NumPy's source again.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(caches / "bytecode"),
    }
    pytest = ["pytest", "-o", f"cache_dir={caches / 'pytest'}"]

    def run(name: str, *arguments: str, aside: bool = False) -> "subprocess.CompletedProcess[str]":
        say(f"Running {name} {arguments[0] if name == 'ruff' else ''}".rstrip())
        output = subprocess.PIPE if aside else None
        command = [program(environment, name), *arguments]
        return subprocess.run(command, cwd=ROOT, env=variables, stdout=output, text=True)

    if pytest_arguments:
        return run(*pytest, *pytest_arguments).returncode
    for quick in (["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"]):
        if code := run(*quick, "--no-cache").returncode:
            return code
    with ThreadPoolExecutor(1) as pool:  # on a new machine mypy takes a minute, and uses only one core
        typing = pool.submit(run, "mypy", f"--cache-dir={caches / 'mypy'}", aside=True)
        code = run(*pytest, "-m", "not extended", "--numprocesses=3", "--dist=worksteal").returncode
    print(f"mypy: {typing.result().stdout}", end="")
    return code or typing.result().returncode
