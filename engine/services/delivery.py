"""How far the outbox has got with an entry. It reads no text, so it takes no `Viewer`."""

from engine.storage.database import Reader


async def entry_id(db: Reader, key: str) -> int:
    """Return the id of the outbox entry with that key, or 0 if there is none."""
    return int(await db.value("SELECT id FROM outbox WHERE key = ?", (key,)) or 0)


async def parts_posted(db: Reader, entry_id: int) -> int:
    """Return how many parts of the entry the platform has taken."""
    return int(await db.value("SELECT count(platform_id) FROM outbox_parts WHERE entry_id = ?", (entry_id,)))
