"""What people make of an agent's line, in words or with a reaction."""

import re
from collections.abc import Collection

from config.text import storable
from engine.chat.messages import copies_of
from engine.chat.people import Author, identify
from engine.chat.profiles import has_opted_out
from engine.memory.memories import AMONG_IDS, memory_id_of, with_ids
from engine.storage.database import Database, Reader, Transaction

_APPROVING = "👍❤♥😂🤣🎉✅✔💯🙏👏🔥⭐😍🥰😊👌🙌"
_DISAPPROVING = "👎❌😡😠🤦🙄😕🚫"
_MARK_CHARACTERS = 64
_STYLES = re.compile("[\ufe0f\U0001f3fb-\U0001f3ff]")


def _mark(emoji: str) -> str:
    return ":" + _STYLES.sub("", storable(emoji))[:_MARK_CHARACTERS]  # so that no reaction passes for a correction


async def add_feedback(
    tx: Transaction, line_id: int, person_id: int, mark: str, value: int, source_id: int | None, event_id: str | None
) -> None:
    await tx.run(
        "INSERT OR REPLACE INTO feedback SELECT id, ?, ?, ?, ?, ? FROM memories WHERE id = ?",
        (person_id, mark, value, source_id, event_id, line_id),
    )


async def react(
    db: Database, gateway: str, platform_id: str, author: Author, emoji: str, event_id: str | None = None
) -> None:
    """Only people's reactions to agents' lines are kept."""
    lines = [line for line in await copies_of(db, gateway, platform_id) if line.agent_id]
    if not lines or author.bot or not (face := (mark := _mark(emoji))[1:2]):
        return
    async with db.transaction() as tx:
        # A reaction may come without a name, which must not take the place of a known one.
        sql = "SELECT id FROM people WHERE gateway = ? AND platform_id = ?"
        person_id = await tx.value(sql, (gateway, author.platform_id)) or (await identify(tx, gateway, author)).id
        if not await has_opted_out(tx, person_id):
            value = (face in _APPROVING) - (face in _DISAPPROVING)
            await add_feedback(tx, await memory_id_of(tx, lines[0].id), person_id, mark, value, None, event_id)


async def unreact(db: Database, gateway: str, platform_id: str, author_id: str, emoji: str) -> None:
    for line in [line for line in await copies_of(db, gateway, platform_id) if line.agent_id]:
        async with db.transaction() as tx:
            await tx.run(
                """DELETE FROM feedback WHERE line_id = ? AND mark = ?
                   AND person_id = (SELECT id FROM people WHERE gateway = ? AND platform_id = ?)""",
                (await memory_id_of(tx, line.id), _mark(emoji), gateway, author_id),
            )


async def withdraw_reaction(db: Database, event_id: str) -> None:
    if await db.one("SELECT 1 FROM feedback WHERE event_id = ?", (event_id,)):
        async with db.transaction() as tx:
            await tx.run("DELETE FROM feedback WHERE event_id = ?", (event_id,))


async def erase_feedback(tx: Transaction, people: Collection[int]) -> None:
    """Delete all the feedback that these people have given."""
    await tx.run(f"DELETE FROM feedback WHERE person_id {AMONG_IDS}", with_ids(people))


async def tally_feedback(db: Reader, thread_id: int) -> tuple[int, int]:
    """For and against."""
    [(approving, disapproving)] = await db.all(
        """SELECT total(value > 0), total(value < 0) FROM feedback CROSS JOIN memories ON id = line_id
           WHERE thread_id = ?""",
        (thread_id,),
    )
    return int(approving), int(disapproving)
