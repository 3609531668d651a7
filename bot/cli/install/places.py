"""Where the set-up keeps things."""

import os
import platform
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
WINDOWS = os.name == "nt"


def cache_folder() -> Path:
    """Return the folder that holds environments, builds and models."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("COTERIE_CACHE") or base / "coterie").expanduser().resolve()


def environment_folder(name: str) -> Path:
    """Return the folder of the Python environment of that name."""
    return cache_folder() / "environments" / f"{name}-{platform.python_version()}"


def program(environment: Path, name: str) -> str:
    """Return the path of a program in an environment."""
    return str(environment / ("Scripts" if WINDOWS else "bin") / name)


def usual_home() -> Path:
    """Return the default home, as `config.paths` does once platformdirs is installed."""
    if WINDOWS:
        return Path(os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local") / "coterie"
    data = "Library/Application Support" if sys.platform == "darwin" else ".local/share"
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / data) / "coterie"


def bytecode_variables() -> dict[str, str]:
    """Return the variables that let Python keep its bytecode, since the install compiles none ahead of use."""
    if not os.environ.get("PYTHONDONTWRITEBYTECODE"):
        return {}
    # Whoever sets that wants none beside the source, not every start to compile every library again.
    return {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache_folder() / "bytecode")}
