"""The files in which local models' prompt caches outlast a restart. Forgetting removes them without loading a model.

Each is a zip archive of a header and the model's states. Its checksums reveal any damage. These functions block.
"""

import json
import time
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from engine.storage.home import private_opener

_HEADER = "header.json"
_SUFFIX = ".zip"
_KEPT_SECONDS = 30 * 86_400
_UNREADABLE = (OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Header:
    """What a cache file holds the state of."""

    owner: str
    """A hash of the model and the adapter that computed it."""
    tokens: list[int]
    checkpoints: list[int]
    sources: list[int]
    """The ids of the memories that its prompt shows."""


def path_of(folder: Path, name: str) -> Path:
    """Return the path of the cache file with that name."""
    return folder / f"{name}{_SUFFIX}"


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if path.is_file()]


def _header(path: Path) -> Header | None:
    with suppress(*_UNREADABLE), zipfile.ZipFile(path) as archive:
        return Header(**json.loads(archive.read(_HEADER)))
    return None


def headers(folder: Path) -> dict[Path, Header]:
    """Return the header of each file that is complete and readable."""
    return {path: header for path in _files(folder) if path.suffix == _SUFFIX and (header := _header(path))}


def read(path: Path) -> tuple[Header, dict[int, bytes]] | None:
    """Return a file's header and its states by their length in tokens. Remove a damaged file, and return None."""
    with suppress(*_UNREADABLE), zipfile.ZipFile(path) as archive:
        header = Header(**json.loads(archive.read(_HEADER)))
        return header, {length: archive.read(str(length)) for length in (*header.checkpoints, len(header.tokens))}
    with suppress(OSError):
        path.unlink()
    return None


def write(path: Path, header: Header, states: Mapping[int, Any], limit_bytes: int) -> bool:
    """Write a file, after removing the oldest others to keep within the limit. Return False if it cannot be written."""
    part, size = path.with_suffix(".part"), sum(map(len, states.values()))
    if size > limit_bytes:
        return False
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.unlink(missing_ok=True)
        trim(path.parent, limit_bytes - size - len(text := json.dumps(asdict(header))))
        with (
            open(part, "wb", opener=private_opener) as file,
            zipfile.ZipFile(file, "w") as archive,
        ):
            archive.writestr(_HEADER, text)
            for length, state in states.items():
                archive.writestr(str(length), state)
        part.replace(path)
    except OSError:  # a full disk only costs time
        with suppress(OSError):
            part.unlink()
        return False
    return True


def trim(folder: Path, limit_bytes: float) -> None:
    """Remove the files that are a month old, and then the oldest until the rest are within the limit."""
    stats = {}
    for path in _files(folder):
        with suppress(FileNotFoundError):  # another model's process has removed it
            stats[path] = path.stat()
    for path in sorted(stats, key=lambda path: -stats[path].st_mtime):
        limit_bytes -= stats[path].st_size
        if limit_bytes < 0 or stats[path].st_mtime < time.time() - _KEPT_SECONDS:
            path.unlink(missing_ok=True)


def remove_others(folder: Path, kept: Collection[Path]) -> None:
    """Remove all files but these. That includes unfinished and damaged ones, since nobody can tell what they hold."""
    for path in _files(folder):
        if path not in kept:
            path.unlink(missing_ok=True)
