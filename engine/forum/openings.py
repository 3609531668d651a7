"""Records each time that an agent speaks first, which is called an opening."""

from collections.abc import Collection

from engine.memory.layers.agent_state import set_outcome
from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Reader, Transaction


async def record_opening(
    tx: Transaction, round_id: int, thread_id: int, person_id: int, action_id: int, now: float
) -> None:
    """Record that a round was opened for an agent to speak first to this person."""
    await tx.run("INSERT INTO openings VALUES (?, ?, ?, ?, ?)", (round_id, thread_id, person_id, action_id, now))


async def cancel_opening(tx: Transaction, round_id: int) -> bool:
    """Plan a failed round's action again if an agent was to speak first in it, and return whether one was."""
    if row := await tx.one("DELETE FROM openings WHERE round_id = ? RETURNING action_id", (round_id,)):
        await set_outcome(tx, row[0], "planned", None)
    return row is not None


async def has_unanswered_opening(db: Reader, people: Collection[int]) -> bool:
    """Return True if these people have written nothing, anywhere, since an agent last spoke first to them."""
    sql = f"""SELECT 1 FROM (SELECT max(time) AS last FROM openings WHERE person_id {AMONG_IDS}) WHERE last
              AND NOT EXISTS (SELECT 1 FROM memories JOIN messages ON messages.id = message_id
                              WHERE author_id {AMONG_IDS} AND messages.person_id AND memories.time > last)"""
    return await db.one(sql, with_ids(people)) is not None
