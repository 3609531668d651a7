"""What ties a reminder or a skill to the message that asked for it."""

from config.errors import CoterieError
from engine.memory.memories import SourceRole, all_exist
from engine.storage.database import Reader
from engine.tools.tool import Use


async def ties(db: Reader, use: Use) -> list[tuple[SourceRole, int]]:
    """It goes when that message is forgotten, though not when the message merely runs out."""
    if not await all_exist(db, {use.said.id, *use.drawn_on}):
        raise CoterieError("That has been forgotten meanwhile.")
    passing = await db.value("SELECT passing FROM memories WHERE id = ?", (use.said.id,))
    own: list[tuple[SourceRole, int]] = [] if passing or use.thread.channel.retention_days else [("copy", use.said.id)]
    return [*own, *(("origin", id) for id in use.drawn_on)]
