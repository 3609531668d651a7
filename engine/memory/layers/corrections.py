"""What people decide about facts: that one is wrong, or that it is always to be kept in mind."""

from collections.abc import Collection, Sequence

from engine.memory.forgetting.forget import never_remake
from engine.memory.layers.claims import Claim, Parts, add_claim, add_replacements
from engine.memory.memories import AMONG_IDS, SELECT_MEMORIES, Memory, add_memory, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs


async def retract(
    tx: Transaction, jobs: Jobs, claim: Claim, thread_id: int, time: float, origins: Sequence[Memory] = ()
) -> None:
    """Mark a claim as wrong wherever that thread is visible. The mark has nobody's words, so it gives none away."""
    memory_id = await add_memory(
        tx, jobs, "fact", thread_id, "", "Marked as wrong.", time, kind="retraction",
        sources=[("origin", one.id) for one in (claim.memory, *origins)],
    )  # fmt: skip
    await add_claim(tx, memory_id, Parts(0, time, "", claim.parts.subject_id))
    await add_replacements(tx, [(claim.memory.id, memory_id)], with_history=False)
    await never_remake(tx, [claim.memory.id])


async def set_pinned(tx: Transaction, memory_id: int, is_pinned: bool) -> bool:
    """Pin or unpin a memory. Return False if it was so already."""
    sql = (
        "INSERT OR IGNORE INTO pins SELECT id FROM memories WHERE id = ?"
        if is_pinned
        else "DELETE FROM pins WHERE memory_id = ?"
    )
    return await tx.one(f"{sql} RETURNING 1", (memory_id,)) is not None


async def pinned_among(db: Reader, ids: Collection[int]) -> set[int]:
    """Return those of these memories that are pinned."""
    return set(await db.column(f"SELECT memory_id FROM pins WHERE memory_id {AMONG_IDS}", with_ids(ids)))


async def pinned(db: Reader, scope: Scope) -> list[Memory]:
    """Return the pinned memories in scope, newest first."""
    sql = (
        f"{SELECT_MEMORIES} WHERE memories.id IN (SELECT memory_id FROM pins) AND {IN_SCOPE} ORDER BY memories.id DESC"
    )
    return await db.records(Memory, sql, scope.parameters)


async def decided_among(db: Reader, ids: Collection[int]) -> set[int]:
    """Return those of these claims that someone has pinned, or has said to be wrong."""
    sql = (
        f"SELECT old_id FROM replacements JOIN memories ON id = new_id WHERE old_id {AMONG_IDS} AND kind = 'retraction'"
    )
    return {*await db.column(sql, with_ids(ids)), *await pinned_among(db, ids)}
