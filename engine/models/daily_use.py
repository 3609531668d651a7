"""How much each model is used on each day. Counts are saved now and then, so that no reply waits for the disk."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from engine.storage.database import Database, DiskFull

_SAVE_SECONDS = 60


class Use(NamedTuple):
    """One model's calls and tokens on one day."""

    day: str
    model: str
    calls: int
    prompt: int
    written: int


@dataclass
class DailyUse:
    """Counts every model call."""

    _db: Database
    _unsaved: list[Use] = field(default_factory=list)

    def count(self, day: str, model: str, prompt: int, written: int) -> None:
        """Count one call."""
        self._unsaved.append(Use(day, model, 1, prompt, written))

    async def save(self) -> None:
        """Store what has been counted. If the disk is full, it is kept for the next time."""
        if not self._unsaved:
            return
        with suppress(DiskFull):
            async with self._db.transaction() as tx:
                rows = self._unsaved[:]
                await tx.run_many(
                    """INSERT INTO daily_use VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
                       SET calls = calls + ?3, prompt = prompt + ?4, written = written + ?5""",
                    rows,
                )
                tx.after_commit.append(lambda: self._unsaved.__delitem__(slice(len(rows))))

    async def serve(self) -> None:
        """Save regularly, until cancelled."""
        while True:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.save()

    async def since(self, day: str) -> list[Use]:
        """Return the use from that day on. One day and model may have several rows."""
        rows = await self._db.all("SELECT * FROM daily_use WHERE day >= ?", (day,))
        return [*map(Use._make, rows), *(one for one in self._unsaved if one.day >= day)]
