"""One model's part of the prompt cache on disk: which sequences are written, when, and which is the best to load."""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from engine.models import cache_files
from engine.models.cache_files import Header
from engine.models.local.plan import digest, file_stamps
from engine.models.local.runtime import Adapter, Runtime
from engine.models.local.sequences import Saved, Slot, reusable_length, shared_length

LEAST_GAIN_TOKENS = 32
"""Reading fewer tokens than this again is about as quick as loading or writing a file."""
# A file is written whole and can have 100 MB, so one write after every message would wear out an SSD.
_REWRITE_SECONDS = 300
_REWRITE_TOKENS = 256
_LEAST_FREE_BYTES = 2e9


def stamp(path: str) -> object:
    """Return a value that changes whenever the model or the LoRA at that path does."""
    own = Path(path)
    return path, file_stamps(own) if own.is_dir() else (own.stat().st_size, own.stat().st_mtime_ns)


class DiskCache:
    """Keeps a file for each slot. A file that is missing, damaged or from another model is a miss."""

    def __init__(self, folder: Path, limit_bytes: int, runtime: Runtime, model: object) -> None:
        """`model` is a JSON value that changes with anything that would change the model's states."""
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._runtime = runtime
        self._model = model
        self._owners: dict[Adapter | None, str] = {}
        self._headers = cache_files.headers(folder)
        self._written: dict[Path, float] = {}
        self._forgotten: set[int] = set()

    def _owner(self, adapter: Adapter | None) -> str:
        if adapter not in self._owners:  # only once, as the runtime too reads an adapter's file only once
            self._owners[adapter] = digest(self._model, adapter and (stamp(adapter.path), adapter.scale))
        return self._owners[adapter]

    def _path(self, slot: Slot) -> Path:
        return cache_files.path_of(self._folder, digest(self._owner(slot.adapter), slot.key))

    def _reusable(self, header: Header, tokens: list[int]) -> int:
        return reusable_length(header, shared_length(header.tokens, tokens), self._runtime.is_recurrent)

    def _held(self, slot: Slot, tokens: list[int]) -> int:
        """Return how many of these tokens the slot's own file has."""
        header = self._headers.get(path := self._path(slot))
        return self._reusable(header, tokens) if header and path.exists() else 0

    def load(self, adapter: Adapter | None, tokens: list[int], known: int) -> Saved | None:
        """Return the sequence that has the most of these tokens, if that is well over the `known` ones."""
        if len(tokens) < known + LEAST_GAIN_TOKENS:
            return None
        owner = self._owner(adapter)
        lengths = {path: self._reusable(one, tokens) for path, one in self._headers.items() if one.owner == owner}
        for path in sorted(lengths, key=lambda path: -lengths[path]):
            if lengths[path] < known + LEAST_GAIN_TOKENS:
                break
            if found := cache_files.read(path):
                with suppress(OSError):
                    os.utime(path)  # so that the files in use are the last to go
                header, states = found[0], {at: self._runtime.from_bytes(data) for at, data in found[1].items()}
                return Saved(header.tokens, states.pop(len(header.tokens)), states)
            del self._headers[path]
        return None

    def is_due(self, slot: Slot, tokens: list[int], *, at_once: bool) -> bool:
        """Return True if the slot's file lacks enough of the tokens. Unless `at_once`, a recent one may lack more."""
        is_recent = time.monotonic() - self._written.get(self._path(slot), -_REWRITE_SECONDS) < _REWRITE_SECONDS
        least = _REWRITE_TOKENS if is_recent and not at_once else LEAST_GAIN_TOKENS
        return len(tokens) - self._held(slot, tokens) >= least

    def store(self, slot: Slot, saved: Saved) -> None:
        """Write the slot's file, unless it would show a forgotten memory or leave the disk nearly full."""
        if not self._forgotten.isdisjoint(saved.sources) or (whole := self._runtime.to_bytes(saved.state)) is None:
            return
        if shutil.disk_usage(self._folder.parent).free - len(whole) < _LEAST_FREE_BYTES:
            return
        earlier = {at: self._runtime.to_bytes(one) for at, one in saved.checkpoints.items() if at < len(saved.tokens)}
        header = Header(self._owner(slot.adapter), list(saved.tokens), list(earlier), sorted(saved.sources))
        if cache_files.write(path := self._path(slot), header, earlier | {len(saved.tokens): whole}, self._limit_bytes):
            self._headers[path], self._written[path] = header, time.monotonic()

    def forget(self, memory_ids: Collection[int]) -> None:
        """Never again write a sequence that shows one of these memories. One may be on its way here already."""
        self._forgotten.update(memory_ids)
