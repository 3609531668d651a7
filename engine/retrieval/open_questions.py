"""Recording the questions that memory could not answer, so that moderators can answer them."""

import json
from collections.abc import Collection
from dataclasses import dataclass

from engine.chat.messages import Message
from engine.chat.outbox import Outbox
from engine.chat.threads import get_thread
from engine.language.en.memory_questions import admits_not_knowing
from engine.language.en.questions import question_words, says_i_or_my
from engine.language.terms import is_content_word, listed_words, may_be_foreign, terms, words
from engine.memory.memories import MEMORY_COLUMNS, MEMORY_TABLES, Memory, Sources, fetch_unscoped, memory_id_of
from engine.memory.scope import IN_SCOPE, Scope
from engine.retrieval.needs_memory import Concern, concern, question_in, shares_content_word
from engine.storage.database import Reader, Transaction
from engine.work.clock import DAY_SECONDS

_MOST_LISTED = 500


async def speakers_in(db: Reader, thread_id: int) -> list[str]:
    """Return the names of the people who have written in a thread lately."""
    return await db.column(
        """SELECT DISTINCT speaker FROM (
               SELECT speaker, person_id FROM messages WHERE thread_id = ? ORDER BY position DESC LIMIT 500)
           WHERE person_id""",
        (thread_id,),
    )


async def file_question(tx: Transaction, memory_id: int, realms: Collection[str] | None = None) -> bool:
    """Record a message as an open question, unless it is ephemeral, and return True if it is now recorded.

    For a question from a DM, `realms` names the servers whose moderators may see it.
    """
    await tx.run(
        "INSERT OR IGNORE INTO questions (memory_id, realms) SELECT id, ? FROM memories WHERE id = ? AND NOT ephemeral",
        (None if realms is None else json.dumps(sorted(realms)), memory_id),
    )
    return await tx.one("SELECT 1 FROM questions WHERE memory_id = ?", (memory_id,)) is not None


async def note_reply(outbox: Outbox, tx: Transaction, line: Message, asking: Message, sources: Sources) -> None:
    """Record the question if the agent's reply admits to not knowing, or if nothing in its prompt had the answer.

    In a DM, only offer to pass the question to the moderators.
    """
    if not asking.person_id or not question_in(asking.text, [line.speaker]):
        return
    thread, people = await get_thread(tx, line.thread_id), await speakers_in(tx, line.thread_id)
    level, admitted = concern(asking.text, [line.speaker], people), admits_not_knowing(line.text)
    if thread.place.private:
        if admitted and level:
            key = f"share:{thread.id}:{int(line.time // DAY_SECONDS)}"  # once a day
            offer = f"To pass that question to the moderators, send {outbox.prefix(thread.place)}questions share."
            await outbox.put(tx, thread.id, key, offer)
        return
    if not admitted and level == Concern.SURELY and not thread.channel.roleplay:
        read = await fetch_unscoped(tx, [id for _, id in sources])
        recalled = any(("recalled", one.id) in sources and one.layer not in ("working", "self") for one in read)
        admitted = not recalled and not shares_content_word(asking.text, [line.speaker, *people], read)
    if admitted and level:
        await file_question(tx, await memory_id_of(tx, asking.id))


@dataclass(frozen=True)
class Asking:
    """One occasion on which an open question was asked."""

    number: int
    memory: Memory
    is_from_a_dm: bool


async def open_questions(
    db: Reader, scope: Scope, realms: Collection[str] | None, agents: Collection[str]
) -> list[list[Asking]]:
    """Return the open questions in scope, and those shared from DMs with these servers (None means any server).

    They are grouped by topic, the most asked first. Grouping happens only here, so that neither a wording nor a count
    reveals anything about a thread that is out of scope.
    """
    rows = await db.all(
        f"""SELECT questions.id, realms IS NOT NULL, {MEMORY_COLUMNS} FROM questions CROSS JOIN {MEMORY_TABLES}
            WHERE memories.id = memory_id AND ({IN_SCOPE} OR (realms IS NOT NULL AND (:realms IS NULL OR EXISTS (
                SELECT 1 FROM json_each(realms) WHERE value IN (SELECT value FROM json_each(:realms))))))
            ORDER BY questions.id DESC LIMIT {_MOST_LISTED}""",
        {**scope.parameters, "realms": None if realms is None else json.dumps(list(realms))},
    )
    groups: dict[frozenset[str], list[Asking]] = {}
    for number, shared, *columns in reversed(rows):
        asking = Asking(number, Memory(*columns), bool(shared))
        groups.setdefault(_topic(asking.memory, agents), []).append(asking)
    return sorted(groups.values(), key=lambda group: -len(group))


def _topic(asking: Memory, agents: Collection[str]) -> frozenset[str]:
    """Return the terms by which questions are grouped. All must match: "admin password" is not "password"."""
    asked = question_in(asking.text, agents) or asking.text
    is_own = says_i_or_my(asked) or (may_be_foreign(asked) and not listed_words("personal").isdisjoint(words(asked)))
    own = [f"_{asking.person_id}"] if is_own else []
    return frozenset([*filter(is_content_word, terms(asked)), *own, *question_words(asked)])


async def close_questions(tx: Transaction, askings: Collection[Asking]) -> list[Asking]:
    """Close these questions, and return those that were still open."""
    sql = "DELETE FROM questions WHERE id = ? RETURNING 1"
    return [asking for asking in askings if await tx.one(sql, (asking.number,))]
