"""Finding agents' replies that repeat text which is being forgotten. No model is called, so this is immediate."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from engine.language.terms import is_content_word, plain, terms, text_terms
from engine.storage.database import Reader

_REVEALING_SHARE = 0.6
_LEAST_DIGITS = 3


class LeakedReply(NamedTuple):
    """An agent's reply that repeats text which is being forgotten."""

    memory_id: int
    message_id: int
    is_plain: bool
    """True if the leak is certain: the reply answers the forgotten text, or has a number or several words of it."""


def repeated(secret: Collection[str], text: str) -> set[str]:
    """Return the terms of `secret` that occur in the text. A number matches however its digits are spaced."""
    digits = re.sub(r"(?<=\d)[\W_]{1,3}(?=\d)", "", plain(text))
    numbers = {term for term in secret if term.isdecimal() and len(term) >= _LEAST_DIGITS and term in digits}
    return numbers | set(terms(text)).intersection(secret)


def gives_away(shared: Collection[str], secret: Collection[str]) -> bool:
    """Return True if the shared terms reveal the secret: they include a content word, or are most of its terms."""
    return any(map(is_content_word, shared)) or len(shared) >= max(_REVEALING_SHARE * len(secret), 2)


async def repeats_ephemeral(db: Reader, text: str, source_ids: Collection[int]) -> bool:
    """Return True if a new reply repeats words that only its ephemeral sources supplied."""
    sql = "SELECT text, ephemeral FROM memories WHERE id IN (SELECT value FROM json_each(?))"
    rows = await db.all(sql, (json.dumps(list(source_ids)),))
    if not (secret := set(terms(" ".join(said for said, ephemeral in rows if ephemeral)))):
        return False
    supplied = terms(" ".join(said for said, ephemeral in rows if not ephemeral))
    return gives_away(repeated(secret, text).difference(supplied), secret)


async def _partly_secret(db: Reader, to_delete: Collection[int]) -> dict[int, set[str]]:
    """Return the secret terms of each summary that is being deleted although some of its messages remain.

    A summary is deleted with any of its messages, but only the terms that came from those alone are being forgotten.
    """
    rows = await db.all(
        """SELECT memory_id, made.terms, origin.id, origin.terms, origin.author_id FROM sources
           JOIN memories AS made ON made.id = memory_id
           JOIN memories AS origin ON origin.id = source_id WHERE role = 'origin' AND origin.kind IS NULL
           AND memory_id IN (SELECT value FROM json_each(?)) AND made.layer NOT IN ('fact', 'graph')""",
        (json.dumps(list(to_delete)),),
    )
    gone, staying = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    for memory_id, own, origin_id, said, author_id in rows:
        shared = set(text_terms(own or "")) & set((said or "").split())
        if origin_id in to_delete:
            gone[memory_id] |= shared
        else:  # an agent's message does not count, since it may have repeated the forgotten one
            staying[memory_id] |= shared if author_id else set()
    return {memory_id: gone[memory_id] - kept for memory_id, kept in staying.items()}


async def find_leaked_replies(
    db: Reader, to_delete: Collection[int], kept: str, character_text: Callable[[int], str]
) -> list[LeakedReply]:
    """Return the replies that had one of these memories in their prompt, and use words that only it supplied.

    A reply that repeats such a reply counts too. The words of `kept` are not being forgotten. `character_text` returns
    an agent's persona and lorebook.
    """
    secret_terms: dict[int, set[str] | None] = dict.fromkeys(to_delete) | await _partly_secret(db, to_delete)
    """The secret terms of each memory. For a leaked reply, those that it repeated. None means all its terms."""
    leaks: list[LeakedReply] = []
    newest = list(to_delete)
    while newest:
        readers = await db.all(
            """SELECT DISTINCT memory_id FROM sources WHERE role != 'origin'
               AND source_id IN (SELECT value FROM json_each(?1))
               AND memory_id NOT IN (SELECT value FROM json_each(?1)) ORDER BY memory_id""",
            (json.dumps(newest),),
        )
        newest = []
        for [reply_id] in readers:
            if reply_id not in secret_terms and (
                found := await _find_leak(db, reply_id, secret_terms, kept, character_text)
            ):
                leak, secret_terms[reply_id] = found
                newest.append(reply_id)
                leaks.append(leak)
    return leaks


async def _find_leak(
    db: Reader, reply_id: int, secret_terms: dict[int, set[str] | None], kept: str, character_text: Callable[[int], str]
) -> tuple[LeakedReply, set[str]] | None:
    """Return the leak and the secret terms that it repeats, or None if this reply leaks nothing."""
    reply = await db.one(
        """SELECT messages.*, json_extract(channel, '$.scene') AS scene, topic FROM memories
           JOIN messages ON messages.id = message_id JOIN threads ON threads.id = messages.thread_id
           LEFT JOIN rounds ON rounds.id = round_id WHERE memories.id = ? AND agent_id""",
        (reply_id,),
    )
    if not reply:
        return None
    sources = await db.all(
        """SELECT memories.id, role, message_id, agent_id, memories.speaker, memories.text, terms FROM sources
           JOIN memories ON memories.id = source_id LEFT JOIN messages ON messages.id = message_id
           WHERE memory_id = ?""",
        (reply_id,),
    )
    forgotten = [source for source in sources if source["id"] in secret_terms]
    secrets = [set(terms(one["text"])) if (own := secret_terms[one["id"]]) is None else own for one in forgotten]
    if not (shared := repeated(set().union(*secrets), reply["text"])):
        return None
    first = min(source["id"] for source in forgotten)
    other_texts = [
        kept,
        character_text(reply["agent_id"]),
        reply["speaker"],
        reply["scene"] or "",
        reply["topic"] or "",
    ]
    shared.difference_update(terms(" ".join([*other_texts, *{source["speaker"] for source in sources}])))
    for source in sources:
        # An agent's later message is no independent source, since it may have repeated the forgotten one.
        if (
            source["id"] not in secret_terms
            and source["role"] != "inherited"
            and (not source["agent_id"] or source["id"] < first)
        ):
            shared.difference_update((source["terms"] or "").split())
    if not (taken := {term for secret in secrets if gives_away(shared & secret, secret) for term in shared & secret}):
        return None
    answers = any(source["message_id"] == reply["reply_to"] for source in forgotten if source["message_id"])
    is_plain = answers or sum(map(is_content_word, taken)) > 1 or any(re.search(r"\d{3}", term) for term in taken)
    return LeakedReply(reply_id, reply["id"], is_plain), taken
