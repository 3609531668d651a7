"""What ties a reminder or a skill to the messages that it is from."""

from collections.abc import Collection

from config.errors import CoterieError
from engine.memory.memories import AMONG_IDS, SourceRole, all_exist, with_ids
from engine.storage.database import Reader
from engine.tools.tool import ToolContext


async def ties(db: Reader, context: ToolContext, earlier: Collection[int] = ()) -> list[tuple[SourceRole, int]]:
    """It goes when one is forgotten. Its own request merely running out is no reason, but others' words may be one."""
    if not await all_exist(db, origins := {*earlier, *context.drawn_on}) or not await all_exist(db, [context.said.id]):
        raise CoterieError("That has been forgotten meanwhile.")
    ephemeral = await db.one(f"SELECT 1 FROM memories WHERE ephemeral AND id {AMONG_IDS}", with_ids([context.said.id]))
    own: list[tuple[SourceRole, int]] = (
        [] if ephemeral or context.thread.channel.retention_days else [("copy", context.said.id)]
    )
    return [*own, *(("origin", id) for id in origins)]
