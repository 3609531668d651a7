"""What people decide about facts: that one is wrong, or that it is always to be kept in mind."""

from collections.abc import Collection, Sequence

from engine.memory.layers.claims import Claim, Parts, add_claim, add_replacements
from engine.memory.layers.decisions import record_decision, withdraw_decision
from engine.memory.layers.derived import made_from_unscoped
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
    await set_pinned(tx, claim.memory.id, False)
    await record_decision(tx, [claim.memory.id], "unwanted")


async def plans_from_unscoped(db: Reader, claims: Collection[Claim]) -> list[int]:
    """Return the ids of the goals and planned actions that came of these claims, which must not outlast them."""
    stated = [claim.parts.said_id for claim in claims if claim.parts.said_id and claim.parts.state != "lasting"]
    return [plan.id for plan in await made_from_unscoped(db, ["goal", "action"], stated)]


async def set_pinned(tx: Transaction, memory_id: int, is_pinned: bool) -> bool:
    """Pin or unpin a memory. Return False if it was so already."""
    sql = (
        "INSERT OR IGNORE INTO pins SELECT id FROM memories WHERE id = ?"
        if is_pinned
        else "DELETE FROM pins WHERE memory_id = ?"
    )
    await (record_decision if is_pinned else withdraw_decision)(tx, [memory_id], "pinned")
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


async def retracted_among(db: Reader, ids: Collection[int]) -> dict[int, float]:
    """Map each of these claims that someone has said to be wrong, in any thread, to the time of that."""
    sql = f"""SELECT old_id, max(time) FROM replacements JOIN memories ON id = new_id
              WHERE old_id {AMONG_IDS} AND kind = 'retraction' GROUP BY old_id"""
    return {row[0]: row[1] for row in await db.all(sql, with_ids(ids))}


async def decided_among(db: Reader, ids: Collection[int]) -> set[int]:
    """Return those of these claims that someone has pinned, or has said to be wrong."""
    return {*await retracted_among(db, ids), *await pinned_among(db, ids)}
