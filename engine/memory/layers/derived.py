"""Storing and reading the memories that reflection derives from others.

A derived memory is stored in the same thread as all its origins, so it is visible to the same people and agents.
"""

from collections.abc import Collection, Sequence

from engine.language.terms import text_terms
from engine.memory.kinds import KINDS, kinds_that
from engine.memory.layers.claims import delete_claims
from engine.memory.memories import AMONG_IDS, SELECT_MEMORIES, Kind, Memory, add_memory, retire_memories, with_ids
from engine.memory.queues import FEEDING, queue
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

_NEWEST = "ORDER BY memories.position DESC, memories.id DESC"


async def derive(
    tx: Transaction, jobs: Jobs, kind: Kind, text: str, origins: Sequence[Memory], *, by: Memory | None = None
) -> int:
    """Store a memory derived from `origins`, and return its id. It takes its speaker and time from `by`, if given."""
    # It takes its first origin's position, so that an agent who joined a role-play after that cannot recall it.
    return await add_memory(
        tx, jobs, KINDS[kind].layer, origins[0].thread_id, by.speaker if by else "", text,
        by.time if by else max(origin.time for origin in origins),
        position=min(origin.position for origin in origins), author_id=by.person_id if by else None, kind=kind,
        sources=[("origin", origin.id) for origin in origins],
    )  # fmt: skip


async def is_unwanted(db: Reader, kind: Kind, origins: Collection[Memory]) -> bool:
    """Return True if someone has had a memory of this kind forgotten that was derived from all these origins."""
    ids = {origin.id for origin in origins}
    sql = f"SELECT count(*) FROM not_to_remake WHERE kind = :kind AND source_id {AMONG_IDS}"
    return bool(await db.value(sql, {"kind": kind, **with_ids(ids)}) == len(ids))


async def made_from_unscoped(db: Reader, kinds: Collection[Kind], ids: Collection[int]) -> list[Memory]:
    """Return the memories of these kinds that have one of `ids` as an origin."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.id IN (
                SELECT memory_id FROM sources WHERE role = 'origin' AND source_id {AMONG_IDS})""",
        with_ids(ids),
    )
    return [memory for memory in map(Memory._make, rows) if memory.kind in kinds]


async def origin_ids(db: Reader, ids: Collection[int]) -> dict[int, set[int]]:
    """Map each of these memories that has origins to the ids of its origins."""
    rows = await db.all(
        f"SELECT memory_id, group_concat(source_id) FROM sources WHERE role = 'origin' AND memory_id {AMONG_IDS} "
        "GROUP BY memory_id",
        with_ids(ids),
    )
    return {memory_id: set(map(int, listed.split(","))) for memory_id, listed in rows}


async def saying_the_same(db: Reader, memories: Collection[Memory]) -> list[int]:
    """Return the ids of the claims that share an origin with one of these claims and have no terms that it lacks."""
    claims = {memory.id: set(text_terms(memory.terms)) for memory in memories if memory.is_claim}
    return [
        other.id
        for id, origins in (await origin_ids(db, claims)).items()
        for other in await made_from_unscoped(db, kinds_that(lambda spec: spec.is_claim), origins)
        if claims[id].issuperset(text_terms(other.terms))
    ]


async def latest(db: Reader, scope: Scope, kind: Kind, limit: int) -> list[Memory]:
    """Return the memories of one kind from the scope's own thread that are in scope, newest first."""
    sql = f"{SELECT_MEMORIES} WHERE kind = :kind AND memories.thread_id = :here AND {IN_SCOPE} {_NEWEST} LIMIT {limit}"
    return await db.records(Memory, sql, {**scope.parameters, "kind": kind})


async def newest_derived_id(db: Reader, after: int) -> int:
    """Return the id of the newest memory that is not a message, or `after` if there is none since that one."""
    sql = "SELECT id FROM memories WHERE id > ? AND +message_id IS NULL ORDER BY id DESC LIMIT 1"
    return int(await db.value(sql, (after,)) or after)


async def latest_unscoped(db: Reader, kind: Kind, thread_id: int, limit: int) -> list[Memory]:
    """Return a thread's memories of one kind, newest first. What is made of them must stay in that thread."""
    sql = f"{SELECT_MEMORIES} WHERE kind = ? AND memories.thread_id = ? {_NEWEST} LIMIT ?"
    return await db.records(Memory, sql, (kind, thread_id, limit))


async def supersede(tx: Transaction, jobs: Jobs, ids: Collection[int]) -> None:
    """Retire older versions of derived memories, so that they are no longer recalled or counted as claims."""
    await retire_memories(tx, ids)
    await delete_claims(tx, ids)
    await queue(tx, jobs, FEEDING)
