"""The memory budget for local models. Each loaded model is a child process, so unloading it frees all its memory."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from config.models import PoolSettings
from engine.models.request import LoadPolicy, ModelError
from engine.work.child import Child
from engine.work.clock import Clock
from engine.work.progress import size
from engine.work.tasks import detached

log = logging.getLogger(__name__)

_SHARE_OF_RAM = 0.8
_SHARE_FOR_CACHES = 0.8  # the rest is for a LoRA that is loaded later
_SWEEP_SECONDS = 30
_SAVING_SECONDS = 4
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(eq=False)
class Resident:
    """A model's child process, with the memory that the budget reserves for it while it is loaded."""

    name: str
    child: Child
    """The process. Its worker loads the model when it is constructed, and has a `ready` method."""
    planned_bytes: int
    saves_on_unload: bool = False
    """True if its worker has an `unload` method, which is given a few seconds before the process is ended."""
    users: int = 0
    last_used: float = 0
    loading: asyncio.Task[None] | None = None

    @property
    def is_loaded(self) -> bool:
        return bool(self.child.pid and self.loading and self.loading.done())

    @property
    def process_bytes(self) -> int:
        with suppress(psutil.Error):
            if pid := self.child.pid:
                return int(psutil.Process(pid).memory_info().rss)
        return 0


def _ram() -> int:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text("ascii")))
    return int(min(limits))


class Budget:
    """Keeps the loaded models within the memory limit, by unloading the least recently used idle ones."""

    def __init__(self, settings: PoolSettings, clock: Clock) -> None:
        self.limit = int(settings.memory_gb * 1e9 if settings.memory_gb else _ram() * _SHARE_OF_RAM)
        self.disk_limit = int(settings.disk_cache_gb * 1e9)
        """The most bytes of cached prompts on disk."""
        self.residents: list[Resident] = []
        """The models that are loaded or loading."""
        self._needs: dict[str, int] = {}
        self._idle_seconds = settings.idle_minutes * 60
        self._clock = clock
        self._lock = asyncio.Lock()
        self._released = asyncio.Event()

    def require(self, name: str, needed: int, fix: str) -> None:
        """Record the bytes that a model needs, or raise `ModelError`, suggesting `fix`, if it can never fit."""
        if needed > self.limit:
            raise ModelError(
                f"{name} needs about {size(needed)}, and the memory budget is {size(self.limit)}. "
                f"Raise pool.memory_gb, or {fix}."
            )
        self._needs[name] = needed

    def spare_for(self, name: str) -> int:
        """Return the bytes for a model's cache: its share of what is left with as many models loaded as fit."""
        together = [self._needs[name]]
        for needed in sorted(needed for other, needed in self._needs.items() if other != name):
            if sum(together) + needed <= self.limit:
                together.append(needed)
        return int((self.limit - sum(together)) * _SHARE_FOR_CACHES / len(together))

    @asynccontextmanager
    async def hold(self, resident: Resident, claim: LoadPolicy) -> AsyncIterator[None]:
        """Load the model if necessary, and keep it from being evicted during the block."""
        resident.users += 1
        try:
            while True:
                released = self._released
                if await self._admit(resident, evict=claim != LoadPolicy.SPARE):
                    break
                if claim != LoadPolicy.WAIT:
                    raise ModelError(f"{resident.name} does not fit beside the models in use. Raise pool.memory_gb.")
                await released.wait()
            if not resident.loading or (resident.loading.done() and not resident.child.pid):  # or it has crashed
                resident.loading = detached(self._load(resident))
            await asyncio.shield(resident.loading)  # loading continues if a prefill is interrupted
            yield
        finally:
            resident.users -= 1
            resident.last_used = self._clock()
            self._released.set()
            self._released = asyncio.Event()

    async def _admit(self, resident: Resident, evict: bool) -> bool:
        """Reserve memory for the model, unloading idle ones if `evict` is set. Return False if it does not fit."""
        async with self._lock:
            others = [other for other in self.residents if other is not resident]
            shortfall = resident.planned_bytes + sum(other.planned_bytes for other in others) - self.limit
            idle = sorted((other for other in others if evict and not other.users), key=lambda other: other.last_used)
            if shortfall > sum(other.planned_bytes for other in idle):
                return False
            for other in idle:
                if shortfall > 0 and not other.users:
                    await self._unload(other)
                    shortfall -= other.planned_bytes
            if shortfall <= 0 and resident not in self.residents:
                self.residents.append(resident)
            return shortfall <= 0

    async def _load(self, resident: Resident) -> None:
        try:
            await resident.child.call("ready")
        except Exception:
            await resident.child.aclose()
            if resident in self.residents:
                self.residents.remove(resident)
            raise

    async def _unload(self, resident: Resident) -> None:
        log.debug("Unloading %s.", resident.name)
        try:
            if resident.saves_on_unload and resident.is_loaded:
                # Waited for without being cancelled: a cancelled call has ten more seconds to end.
                await asyncio.wait([detached(resident.child.call("unload"))], timeout=_SAVING_SECONDS)
        finally:
            self.residents.remove(resident)
            if loading := resident.loading:
                resident.loading = None
                loading.cancel()
            await resident.child.aclose()

    async def release(self, resident: Resident) -> None:
        """Unload the model if it is loaded."""
        async with self._lock:
            if resident in self.residents:
                await self._unload(resident)

    async def sweep(self) -> None:
        """Unload the models that have been idle for too long."""
        async with self._lock:
            for resident in list(self.residents):
                idle = not resident.users and 0 < self._idle_seconds <= self._clock() - resident.last_used
                if idle and resident in self.residents:
                    await self._unload(resident)

    async def serve(self) -> None:
        """Unload idle models at intervals, until cancelled."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            await self.sweep()
