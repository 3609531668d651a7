"""The database tables behind the vector index: each memory's vector, and the progress of embedding and indexing."""

from collections.abc import Collection, Mapping

from engine.memory.memories import AMONG_IDS, with_ids
from engine.storage.database import Transaction


async def set_embedder(tx: Transaction, name: str, probes: bytes) -> None:
    """Record the embedder's name and its vectors for the probe texts, which are used to detect a change of model."""
    await tx.run("UPDATE indexing SET embedder = ?, probes = ?", (name, probes))


async def add_vectors(tx: Transaction, embedder: str, vectors: Mapping[int, bytes]) -> None:
    """Store the next batch of vectors by memory id, except for memories that have been forgotten meanwhile."""
    sql = "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM memories WHERE id = ?"
    await tx.run_many(sql, [(embedder, vector, memory_id) for memory_id, vector in vectors.items()])
    await tx.run("UPDATE indexing SET embedded = ?", (max(vectors),))


async def restart_embedding(tx: Transaction) -> None:
    """Record that every memory needs a new vector, and that the index must be emptied."""
    await tx.run("UPDATE indexing SET embedded = 0, outdated = 1")


async def restart_feeding(tx: Transaction) -> None:
    """Record that the index must be emptied, and filled again from the stored vectors."""
    await tx.run("UPDATE indexing SET outdated = 1, fed = 0")


async def set_target(tx: Transaction, name: str, newest: int, *, was_cleared: bool) -> None:
    """Record which index is in use. If it lacks vectors that it was given, indexing resumes after its `newest` id."""
    sql = "UPDATE indexing SET target = ?, outdated = outdated AND NOT ?, fed = min(fed, ?)"
    await tx.run(sql, (name, was_cleared, newest))


async def set_fed(tx: Transaction, memory_id: int) -> None:
    """Record that the index holds every vector up to this memory's."""
    await tx.run("UPDATE indexing SET fed = ?", (memory_id,))


async def clear_stale(tx: Transaction, ids: Collection[int]) -> None:
    """Record that the vectors of these forgotten memories have left the index."""
    await tx.run(f"DELETE FROM stale_vectors WHERE memory_id {AMONG_IDS}", with_ids(ids))
