"""Writes reflection's tables: conversations, their messages, tags, pending work and the day's token count."""

from collections.abc import Collection, Sequence

from engine.memory.layers.decisions import IS_DECIDED
from engine.memory.memories import AMONG_IDS, Memory, with_ids
from engine.storage.database import Transaction

UNUSABLE = "unusable"
"""In place of a message's act: the model wrote nothing usable about it."""


async def add_talk(tx: Transaction, messages: Collection[tuple[int, bool, str | None]]) -> None:
    """Hand imported messages to reflection. Each is a memory's id, whether it is role-play, and its act if known."""
    await tx.run_many(
        """INSERT OR IGNORE INTO talk (memory_id, thread_id, position, roleplay, act)
           SELECT id, thread_id, position, ?2, ?3 FROM memories WHERE id = ?1""",
        messages,
    )


async def add_conversation(tx: Transaction, messages: Sequence[Memory]) -> int:
    """Store consecutive messages of one thread as a conversation, and return its id."""
    sql = "INSERT INTO conversations (thread_id, kind, first, last) VALUES (?, '', ?, ?) RETURNING id"
    new_id: int = await tx.value(sql, (messages[0].thread_id, messages[0].position, messages[-1].position))
    await tx.run_many("UPDATE talk SET conversation_id = ? WHERE memory_id = ?", [(new_id, one.id) for one in messages])
    return new_id


async def classify_conversation(tx: Transaction, conversation_id: int, kind: str) -> None:
    """Record what kind of conversation it is, such as "small talk"."""
    await tx.run("UPDATE conversations SET kind = ? WHERE id = ?", (kind, conversation_id))


async def rejoin_conversations(tx: Transaction, thread_id: int, limit: int) -> set[int]:
    """Put a thread's edited messages back into their conversations, and return the ids of those conversations."""
    rows = await tx.all(
        """UPDATE talk SET conversation_id = (
               SELECT id FROM (SELECT id, last FROM conversations WHERE thread_id = ?1 AND first <= position
                               ORDER BY first DESC LIMIT 1) WHERE last >= position)
           WHERE memory_id IN (SELECT memory_id FROM talk WHERE conversation_id IS NULL AND thread_id = ?1
                               AND position <= (SELECT max(last) FROM conversations WHERE thread_id = ?1)
                               ORDER BY position LIMIT ?2)
           RETURNING conversation_id""",
        (thread_id, limit),
    )
    return {row[0] for row in rows} - {None}


async def mark_read(tx: Transaction, ids: Collection[int], act: str | None) -> None:
    """Record what the model has found these messages to be. With None, they are to be read again."""
    await tx.run_many("UPDATE talk SET act = ? WHERE memory_id = ?", [(act, id) for id in ids])


async def mark_unread(tx: Transaction, threads: Collection[int], act: str | None = None) -> list[tuple[int, int]]:
    """Have these threads' messages read again, or only those with this act. Return their conversations and threads.

    A message about whose facts someone has decided is left alone: another model may word them beyond recognition.
    """
    rows = await tx.all(
        f"""UPDATE talk SET act = NULL WHERE thread_id {AMONG_IDS} AND conversation_id IS NOT NULL
            AND iif(:act IS NULL, NOT {IS_DECIDED}, act = :act) RETURNING conversation_id, thread_id""",
        {**with_ids(threads), "act": act},
    )
    return sorted({(conversation_id, thread_id) for conversation_id, thread_id in rows})


async def count_rejected(tx: Transaction, memory_id: int, notes: int, *, is_first: bool) -> None:
    """Record how many of the model's notes on a message could not be used. Those on its later parts are added."""
    await tx.run("UPDATE talk SET rejected = ? + iif(?, 0, rejected) WHERE memory_id = ?", (notes, is_first, memory_id))


async def replace_tags(tx: Transaction, ids: Collection[int], tags: Collection[tuple[int, str, str]]) -> None:
    """Replace the tags of these memories. Each new tag is a memory's id, a kind and a value."""
    await tx.run_many("DELETE FROM tags WHERE memory_id = ?", [(id,) for id in ids])
    await tx.run_many("INSERT OR IGNORE INTO tags VALUES (?, ?, ?)", tags)


async def mark_pending(tx: Transaction, memory_id: int, thread_id: int, jobs: Sequence[str]) -> None:
    """Record that jobs of these kinds have still to deal with a memory."""
    rows = [(memory_id, job, thread_id) for job in jobs]
    await tx.run_many("INSERT OR IGNORE INTO pending_work VALUES (?, ?, ?)", rows)


async def mark_done(tx: Transaction, job: str, ids: Collection[int]) -> None:
    """Record that a kind of job has dealt with these memories."""
    await tx.run_many("DELETE FROM pending_work WHERE memory_id = ? AND job = ?", [(id, job) for id in ids])


async def spend_tokens(tx: Transaction, day: str, tokens: int) -> None:
    """Add to the tokens that reflection has used on a day. A negative number gives some back."""
    await tx.run("UPDATE reflection SET tokens = max(tokens * (day = ?1) + ?2, 0), day = ?1", (day, tokens))


async def begin_night(tx: Transaction, night: str) -> bool:
    """Record that the nightly jobs are queued for this date. Return False if they were already."""
    return bool(await tx.one("UPDATE reflection SET last_night = ?1 WHERE last_night != ?1 RETURNING 1", (night,)))
