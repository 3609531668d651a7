"""People's feedback on an agent's messages, given in words or with a reaction."""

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
    """Return the stored form of a reaction: a colon, and the emoji without its skin tone or variation selector."""
    return ":" + _STYLES.sub("", storable(emoji))[:_MARK_CHARACTERS]  # the colon tells it from a "correction"


async def add_feedback(
    tx: Transaction, line_id: int, person_id: int, mark: str, value: int, source_id: int | None, event_id: str | None
) -> None:
    """Store a person's feedback on the memory `line_id`, if it still exists. A positive `value` is approval."""
    await tx.run(
        "INSERT OR REPLACE INTO feedback SELECT id, ?, ?, ?, ?, ? FROM memories WHERE id = ?",
        (person_id, mark, value, source_id, event_id, line_id),
    )


async def react(
    db: Database, gateway: str, platform_id: str, author: Author, emoji: str, event_id: str | None = None
) -> None:
    """Store a reaction as feedback, if it is to an agent's message and from a person who has not opted out."""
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
    """Delete the feedback for a reaction that was removed, identified by its message, author and emoji."""
    for line in [line for line in await copies_of(db, gateway, platform_id) if line.agent_id]:
        async with db.transaction() as tx:
            await tx.run(
                """DELETE FROM feedback WHERE line_id = ? AND mark = ?
                   AND person_id = (SELECT id FROM people WHERE gateway = ? AND platform_id = ?)""",
                (await memory_id_of(tx, line.id), _mark(emoji), gateway, author_id),
            )


async def withdraw_reaction(db: Database, event_id: str) -> None:
    """Delete the feedback for a reaction that was removed, identified by the platform's id for the reaction."""
    if await db.one("SELECT 1 FROM feedback WHERE event_id = ?", (event_id,)):
        async with db.transaction() as tx:
            await tx.run("DELETE FROM feedback WHERE event_id = ?", (event_id,))


async def erase_feedback(tx: Transaction, people: Collection[int]) -> None:
    """Delete all the feedback that these people have given."""
    await tx.run(f"DELETE FROM feedback WHERE person_id {AMONG_IDS}", with_ids(people))


async def tally_feedback(db: Reader, thread_id: int) -> tuple[int, int]:
    """Return the counts of approving and of disapproving feedback in a thread."""
    [(approving, disapproving)] = await db.all(
        """SELECT total(value > 0), total(value < 0) FROM feedback CROSS JOIN memories ON id = line_id
           WHERE thread_id = ?""",
        (thread_id,),
    )
    return int(approving), int(disapproving)
