"""What ties a reminder or a skill to the messages that it is from."""

from collections.abc import Collection

from config.errors import CoterieError
from engine.memory.memories import AMONG_IDS, SourceRole, all_exist, with_ids
from engine.storage.database import Reader
from engine.tools.tool import Use


async def ties(db: Reader, use: Use, earlier: Collection[int] = ()) -> list[tuple[SourceRole, int]]:
    """It goes when one is forgotten. Its own request merely running out is no reason, but others' words may be one."""
    if not await all_exist(db, origins := {*earlier, *use.drawn_on}) or not await all_exist(db, [use.said.id]):
        raise CoterieError("That has been forgotten meanwhile.")
    passing = await db.one(f"SELECT 1 FROM memories WHERE passing AND id {AMONG_IDS}", with_ids([use.said.id]))
    own: list[tuple[SourceRole, int]] = [] if passing or use.thread.channel.retention_days else [("copy", use.said.id)]
    return [*own, *(("origin", id) for id in origins)]
