"""Link a reminder or a skill to the messages that it came from."""

from collections.abc import Collection

from config.errors import CoterieError
from engine.memory.memories import AMONG_IDS, SourceRole, all_exist, with_ids
from engine.storage.database import Reader
from engine.tools.tool import ToolContext


async def ties(db: Reader, context: ToolContext, earlier: Collection[int] = ()) -> list[tuple[SourceRole, int]]:
    """Return the sources of a new reminder or skill, so that it is forgotten with any of them.

    A request that will expire by itself is left out, since that is no reason to lose what it made. Other sources always
    count, as they may hold other people's words.
    """
    if not await all_exist(db, origins := {*earlier, *context.drawn_on}) or not await all_exist(db, [context.said.id]):
        raise CoterieError("That has been forgotten meanwhile.")
    ephemeral = await db.one(f"SELECT 1 FROM memories WHERE ephemeral AND id {AMONG_IDS}", with_ids([context.said.id]))
    own: list[tuple[SourceRole, int]] = (
        [] if ephemeral or context.thread.channel.retention_days else [("copy", context.said.id)]
    )
    return [*own, *(("origin", id) for id in origins)]
