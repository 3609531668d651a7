"""Running the project's checks, for `bootstrap.py test`."""

import os
import subprocess
from pathlib import Path

from bot.cli.install.display import say
from bot.cli.install.places import ROOT, cache_folder, program


def check(environment: Path, pytest_arguments: list[str]) -> int:
    """Run all checks, or pytest alone if it has arguments, and return the exit code."""
    caches = cache_folder() / "checks"
    variables = {
        **os.environ,
        "HYPOTHESIS_STORAGE_DIRECTORY": str(caches / "hypothesis"),
        # Tests start hundreds of processes, and each would compile torch's or NumPy's source again.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(caches / "bytecode"),
    }
    static = [
        ["ruff", "check", "--no-cache", "."],
        ["ruff", "format", "--no-cache", "--check", "."],
        ["mypy", f"--cache-dir={caches / 'mypy'}"],
        ["lint-imports", "--no-cache"],
    ]
    pytest = [
        "pytest",
        "-o",
        f"cache_dir={caches / 'pytest'}",
        *(pytest_arguments or ["--numprocesses=3", "--dist=worksteal"]),
    ]
    for name, *arguments in [pytest] if pytest_arguments else [*static, pytest]:
        say(f"Running {name} {arguments[0] if name == 'ruff' else ''}".rstrip())
        if code := subprocess.call([program(environment, name), *arguments], cwd=ROOT, env=variables):
            return code
    return 0
