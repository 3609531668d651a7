"""What people have decided about the facts that a message states, kept with the message.

An edit or a deletion nearby makes reflection read a message anew. Its facts are then new memories, and get the same
decisions. A fact is recognised by the words that it shares with the message, so nothing more than the message is kept.
"""

from collections.abc import Collection
from typing import Literal

from engine.language.terms import is_content_word, terms
from engine.memory.memories import AMONG_IDS, Memory, with_ids
from engine.storage.database import Reader, Transaction

Decision = Literal["pinned", "unwanted"]
"""A fact is unwanted if someone has had it forgotten, or has marked it as wrong."""

IS_DECIDED = "EXISTS (SELECT 1 FROM decisions JOIN memories USING (message_id) WHERE memories.id = talk.memory_id)"
"""An SQL condition on `talk`: someone has decided about one of the message's facts."""


def _shared_terms(fact: str, speaker: str, said: str) -> set[str]:
    return set(filter(is_content_word, terms(fact))).intersection(terms(said)).difference(terms(speaker))


async def _rows(db: Reader, ids: Collection[int], decision: Decision) -> list[tuple[int, str, Decision]]:
    """Return a row of `decisions` for each message in which the speaker of one of these claims has stated it."""
    rows = await db.all(
        f"""SELECT messages.id, claim.text, said.speaker, said.text FROM claims
            JOIN memories AS claim ON claim.id = claims.memory_id
            JOIN sources ON sources.memory_id = claim.id AND role = 'origin'
            JOIN memories AS said ON said.id = source_id JOIN messages ON messages.id = said.message_id
            WHERE claims.memory_id {AMONG_IDS} AND said.id NOT {AMONG_IDS}
            AND coalesce(person_id, -agent_id) = voice""",
        with_ids(ids),
    )
    return [(message_id, " ".join(sorted(_shared_terms(*texts))), decision) for message_id, *texts in rows]


async def record_decision(tx: Transaction, ids: Collection[int], decision: Decision) -> None:
    """Record a decision about those of these memories that are claims."""
    await tx.run_many("INSERT OR REPLACE INTO decisions VALUES (?, ?, ?)", await _rows(tx, ids, decision))


async def withdraw_decision(tx: Transaction, ids: Collection[int], decision: Decision) -> None:
    """Undo `record_decision`."""
    sql = "DELETE FROM decisions WHERE message_id = ? AND terms = ? AND decision = ?"
    await tx.run_many(sql, await _rows(tx, ids, decision))


async def decision_on(db: Reader, said: Memory, fact: str) -> Decision | None:
    """Return the decision about the fact from this message that has most of its words in common with this one."""
    own = set(terms(fact))
    rows = await db.all("SELECT terms, decision FROM decisions WHERE message_id = ?", (said.message_id,))
    # A fact that had none of the message's words could be any of its facts.
    shares = [(len(own.intersection(known.split())) / len(known.split()) if known else 0.5, one) for known, one in rows]
    share, decision = max(shares, default=(0, None))
    return decision if share >= 0.5 else None


async def drop_edited_decisions(tx: Transaction, message_id: int, old_text: str, new_text: str) -> None:
    """Delete the decisions about facts whose words an edit has taken out of their message."""
    gone = set(terms(old_text)).difference(terms(new_text))
    known = await tx.column("SELECT terms FROM decisions WHERE message_id = ?", (message_id,))
    edited = [(message_id, one) for one in known if gone.intersection(one.split() or gone)]
    await tx.run_many("DELETE FROM decisions WHERE message_id = ? AND terms = ?", edited)
