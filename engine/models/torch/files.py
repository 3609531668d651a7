"""Finding or downloading a model's folder for transformers, without importing transformers, which is slow."""

import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from safetensors import SafetensorError, safe_open

from config.errors import CoterieError
from engine.models import hub
from engine.models.local.plan import is_hub_name
from engine.work.progress import Report

PROCESS_BYTES = 900_000_000
"""The memory that torch and transformers themselves take."""

_WEIGHTS = re.compile(r"model[^/]*\.safetensors")
_SIDE_FILES = re.compile(r"[^/]+\.(?:json|jinja|model)|vocab\.txt|merges\.txt")


def find_folder(name: str, home: Path, report: Report, check: Callable[[Path], object]) -> Path:
    """Return a model's folder, downloading it if necessary.

    `check` is called with the folder once config.json has arrived, so that it can refuse before the large download.
    """
    if (local := home / Path(name).expanduser()).exists():
        return local
    if not is_hub_name(name):
        raise CoterieError(f'{local.name} does not exist. Name a folder, or a hub model as "owner/name".')
    folder = hub.repository_folder(name)
    listing = folder / "transformers-files"  # saved, so that later starts need no network
    if not listing.exists() or not all((folder / file).exists() for file in listing.read_text("utf-8").splitlines()):
        files = hub.list_files(name)
        if not any(map(_WEIGHTS.fullmatch, files)):
            raise CoterieError(f'{name} has no safetensors weights. For GGUF files, set backend = "llama.cpp".')
        hub.fetch(name, ["config.json"], lambda progress: None)
        check(folder)
        wanted = [file for file in files if _WEIGHTS.fullmatch(file) or _SIDE_FILES.fullmatch(file)]
        hub.download([files[file] for file in wanted], report)
        listing.write_text("\n".join(wanted), "utf-8")
    return folder


def shapes(files: Iterable[Path]) -> dict[str, list[int]]:
    """Return the shape of each tensor in these safetensors files, by name."""
    found: dict[str, list[int]] = {}
    for path in files:
        try:
            with safe_open(path, "numpy") as tensors:
                found |= {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118
        except SafetensorError:
            raise CoterieError(f"{path.name} is cut off or damaged. Get the file again.") from None
    if not found:
        raise CoterieError("It has no safetensors weights. Pickles are not read.")
    return found


def weight_files(folder: Path) -> list[Path]:
    """Return the safetensors files that hold a model's weights."""
    return sorted(folder.glob("model*.safetensors"))


def weight_bytes(files: list[Path], each: int = 4) -> int:
    """Return the memory that the weights take, at `each` bytes for a parameter."""
    return int(sum(map(math.prod, shapes(files).values())) * each)
