"""Writing what is remembered to a file."""

import asyncio
from collections import Counter
from pathlib import Path

from config.errors import CoterieError, suggestion
from engine.chat.people import fold
from engine.chat.rights import Rank
from engine.chat.threads import all_threads
from engine.importers.exporting import write_export
from engine.memory.visibility import Viewer
from engine.services.base import Engine


async def export_history(
    engine: Engine, viewer: Viewer, target: Path, *, channel: str | None, with_dms: bool, markdown: bool
) -> tuple[Counter[str], int]:
    """Write all threads, or the channels with one name and their threads. Return the counts, and the DMs left out."""
    viewer.rights.require(Rank.OPERATOR, "export history")
    viewer.require_private()
    every = await all_threads(engine.db)
    threads = [one for one in every if with_dms or not one.place.private]
    if channel is not None:
        bare = fold(channel.lstrip("#"))
        named = [
            one.place for one in threads if bare in (fold(one.place.name.lstrip("#")), fold(one.place.platform_id))
        ]
        if not named:
            raise CoterieError(
                f"No channel is called {channel[:60]}. {suggestion(channel, [one.place.name for one in threads])}"
            )
        ids = {(place.realm, place.platform_id) for place in named}
        threads = [
            one for one in threads if ids & {(one.place.realm, id) for id in (one.place.platform_id, one.place.parent)}
        ]
    counts = await asyncio.to_thread(
        write_export, engine.db.path, threads, every, target, engine.settings.zone, markdown=markdown
    )
    sql = "SELECT count(*) FROM threads WHERE private AND EXISTS (SELECT 1 FROM messages WHERE thread_id = threads.id)"
    return counts, 0 if with_dms or channel else await engine.db.value(sql)
