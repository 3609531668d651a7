"""Finding the agents' replies that repeat what is being forgotten. No model is asked, so this is immediate."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from engine.language.terms import is_content_word, plain, terms, text_terms
from engine.storage.database import Reader

_MOST_OF_IT = 0.6
_LEAST_DIGITS = 3


class LeakedReply(NamedTuple):
    memory_id: int
    message_id: int
    is_plain: bool
    """Beyond doubt: it has a number or several words of the secret, or it answers it."""


def repeated(secret: Collection[str], text: str) -> set[str]:
    """Those of the terms that the text has. A number counts however it is spaced."""
    digits = re.sub(r"(?<=\d)[\W_]{1,3}(?=\d)", "", plain(text))
    numbers = {term for term in secret if term.isdecimal() and len(term) >= _LEAST_DIGITS and term in digits}
    return numbers | set(terms(text)).intersection(secret)


def gives_away(shared: Collection[str], secret: Collection[str]) -> bool:
    return any(map(is_content_word, shared)) or len(shared) >= max(_MOST_OF_IT * len(secret), 2)


async def repeats_ephemeral(db: Reader, text: str, source_ids: Collection[int]) -> bool:
    """Whether a new reply takes words from someone who has opted out."""
    sql = "SELECT text, ephemeral FROM memories WHERE id IN (SELECT value FROM json_each(?))"
    rows = await db.all(sql, (json.dumps(list(source_ids)),))
    if not (secret := set(terms(" ".join(said for said, ephemeral in rows if ephemeral)))):
        return False
    supplied = terms(" ".join(said for said, ephemeral in rows if not ephemeral))
    return gives_away(repeated(secret, text).difference(supplied), secret)


async def _partly_secret(db: Reader, doomed: Collection[int]) -> dict[int, set[str]]:
    """A summary goes with any of its messages, but only what it has from those alone is being forgotten."""
    rows = await db.all(
        """SELECT memory_id, made.terms, origin.id, origin.terms, origin.author_id FROM sources
           JOIN memories AS made ON made.id = memory_id
           JOIN memories AS origin ON origin.id = source_id WHERE role = 'origin' AND origin.kind IS NULL
           AND memory_id IN (SELECT value FROM json_each(?)) AND made.layer NOT IN ('fact', 'graph')""",
        (json.dumps(list(doomed)),),
    )
    gone, staying = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    for memory_id, own, origin_id, said, author_id in rows:
        shared = set(text_terms(own or "")) & set((said or "").split())
        if origin_id in doomed:
            gone[memory_id] |= shared
        else:  # an agent's line is no witness: it may have its words from the same place
            staying[memory_id] |= shared if author_id else set()
    return {memory_id: gone[memory_id] - kept for memory_id, kept in staying.items()}


async def find_echoes(
    db: Reader, doomed: Collection[int], kept: str, character: Callable[[int], str]
) -> list[LeakedReply]:
    """Replies that had one of these in their prompt, and use words of it that nothing else there supplied.

    A reply that repeats such a reply counts too. The words of `kept` are not being forgotten.
    """
    carried: dict[int, set[str] | None] = dict.fromkeys(doomed) | await _partly_secret(db, doomed)
    """Of an echo, only the words that it repeated are secret. None: all of them are."""
    echoes: list[LeakedReply] = []
    newest = list(doomed)
    while newest:
        readers = await db.all(
            """SELECT DISTINCT memory_id FROM sources WHERE role != 'origin'
               AND source_id IN (SELECT value FROM json_each(?1))
               AND memory_id NOT IN (SELECT value FROM json_each(?1)) ORDER BY memory_id""",
            (json.dumps(newest),),
        )
        newest = []
        for [reply_id] in readers:
            if reply_id not in carried and (found := await _examine(db, reply_id, carried, kept, character)):
                echo, carried[reply_id] = found
                newest.append(reply_id)
                echoes.append(echo)
    return echoes


async def _examine(
    db: Reader, reply_id: int, carried: dict[int, set[str] | None], kept: str, character: Callable[[int], str]
) -> tuple[LeakedReply, set[str]] | None:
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
    forgotten = [source for source in sources if source["id"] in carried]
    secrets = [set(terms(one["text"])) if (own := carried[one["id"]]) is None else own for one in forgotten]
    if not (shared := repeated(set().union(*secrets), reply["text"])):
        return None
    first = min(source["id"] for source in forgotten)
    standing = [kept, character(reply["agent_id"]), reply["speaker"], reply["scene"] or "", reply["topic"] or ""]
    shared.difference_update(terms(" ".join([*standing, *{source["speaker"] for source in sources}])))
    for source in sources:
        # An agent's later line is no witness: it may have its words from the same place.
        if (
            source["id"] not in carried
            and source["role"] != "inherited"
            and (not source["agent_id"] or source["id"] < first)
        ):
            shared.difference_update((source["terms"] or "").split())
    if not (taken := {term for secret in secrets if gives_away(shared & secret, secret) for term in shared & secret}):
        return None
    answers = any(source["message_id"] == reply["reply_to"] for source in forgotten if source["message_id"])
    is_plain = answers or sum(map(is_content_word, taken)) > 1 or any(re.search(r"\d{3}", term) for term in taken)
    return LeakedReply(reply_id, reply["id"], is_plain), taken
