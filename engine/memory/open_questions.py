"""Questions about the people and their world that memory could not answer."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

from engine.chat.messages import Message
from engine.chat.outbox import Outbox
from engine.chat.threads import get_thread
from engine.memory.memories import MEMORY_COLUMNS, MEMORY_TABLES, Memory, Sources, fetch_own, memory_id_of
from engine.memory.question import is_question
from engine.memory.scope import IN_SCOPE, Scope
from engine.memory.words import is_telling, terms
from engine.storage.database import Reader, Transaction

_MOST_CHARACTERS = 500
_MOST_LISTED = 500
_SAME = 0.66
_DAY_SECONDS = 86400

_FACTUAL = re.compile(
    r"(?i)\b(?:wh(?:at|en|ere|ich|o|ose)(?:['’]?s)?|how (?:old|many|much|long|often))\b"
    r"|(?:^|[,:] )(?:is|are|was|were|does|did|do|has|have) "
)
_NO_FACT = re.compile(
    r"(?i)\b(?:should|shall|would|could|can i|if|best|better|think|recommend|suggest|ideas?|tips?|mean|weather"
    r"|what(?:['’]s| is) (?:up|new|wrong|an?)|time is it)\b|(?<!do )(?<!did )\byou\b(?! know)|\byour\b"
    r"|\b(?:do|did) you\b(?! (?:know|remember|recall))"
)
_OURS = re.compile(
    r"(?i)\b(?:my|our|we|did i|do i|am i|was i|here"
    r"|th(?:is|e) (?:server|channel|room|club|group|team|guild|campaign))\b"
)
_OF_THE_WORLD = re.compile(r"(?i)\bthe (?:[\w-]+ ){1,2}(?:of|between|in) (?!the\b)|\b(?:most|least|\w{3,}est)\b")
_DEFINITE = re.compile(r"\b[Tt]he [a-z]|\b(?:is|are|was|does|did|has) [A-Z][a-z]+\b")
_ADMITS = re.compile(
    r"(?i)\b(?:do(?:n['’]t| not) (?:\w+ )?(?:know|recall|remember|have (?:that|this|any|the|a|access|enough|info\w*))"
    r"|not (?:sure|aware|certain)|no (?:idea|information|record|clue|knowledge|memory|way)|unaware"
    r"|(?:haven['’]t|hasn['’]t|wasn['’]t|never|not) (?:been )?(?:told|mentioned|informed|shared)"
    r"|can(?:['’]t|not) (?:say|recall|remember|tell|find))\b|不知道|わかりません"
)


class Concern(IntEnum):
    """How surely a message asks for something that only memory could tell."""

    NONE = 0
    PERHAPS = 1
    SURELY = 2


def question_in(text: str, agents: Collection[str]) -> str:
    """Its last question, without whom it is put to."""
    for name in agents:
        text = re.sub(rf"(?i)^\W*(?:(?:hey|hi) )?{re.escape(name)}\b\W*|[,@] ?{re.escape(name)}\b", "", text)
    questions = [part for part in re.split(r"(?<=[.!?])\s+|\n", text) if is_question(part)]
    return questions[-1] if questions and len(text) <= _MOST_CHARACTERS else ""


def concern(text: str, agents: Collection[str], people: Collection[str]) -> Concern:
    asked = question_in(text, agents)
    if not _FACTUAL.search(asked) or _NO_FACT.search(asked) or not any(map(is_telling, terms(asked))):
        return Concern.NONE
    if _OURS.search(asked) or not set(terms(" ".join(people))).isdisjoint(terms(asked)):
        return Concern.SURELY
    return Concern(bool(_DEFINITE.search(asked) and not _OF_THE_WORLD.search(asked)))


def admits_not_knowing(reply: str) -> bool:
    return bool(_ADMITS.search(reply))


def touches(text: str, names: Collection[str], said: Sequence[Memory]) -> bool:
    """Whether a statement among these has a telling word of the question."""
    wanted = set(filter(is_telling, terms(text))).difference(terms(" ".join(names)))
    return any(not wanted.isdisjoint(one.terms.split()) for one in said if one.text != text and not one.agent_id)


async def speakers_in(db: Reader, thread_id: int) -> list[str]:
    rows = await db.all(
        """SELECT DISTINCT speaker FROM (
               SELECT speaker, person_id FROM messages WHERE thread_id = ? ORDER BY position DESC LIMIT 500)
           WHERE person_id""",
        (thread_id,),
    )
    return [row[0] for row in rows]


async def file_question(tx: Transaction, memory_id: int, realms: Collection[str] | None = None) -> bool:
    await tx.run(
        "INSERT OR IGNORE INTO questions (memory_id, realms) SELECT id, ? FROM memories WHERE id = ? AND NOT passing",
        (None if realms is None else json.dumps(sorted(realms)), memory_id),
    )
    return await tx.one("SELECT 1 FROM questions WHERE memory_id = ?", (memory_id,)) is not None


async def note_reply(outbox: Outbox, tx: Transaction, line: Message, asking: Message, sources: Sources) -> None:
    """File the question if the agent says that it does not know, or if nothing in its prompt could have told it."""
    if not asking.person_id or not question_in(asking.text, [line.speaker]):
        return
    thread, people = await get_thread(tx, line.thread_id), await speakers_in(tx, line.thread_id)
    level, admitted = concern(asking.text, [line.speaker], people), admits_not_knowing(line.text)
    if thread.place.private:
        if admitted and level:
            key = f"share:{thread.id}:{int(line.time // _DAY_SECONDS)}"  # once a day
            offer = f"To pass that question to the moderators, send {outbox.prefix(thread.place)}questions share."
            await outbox.put(tx, thread.id, key, offer)
        return
    if not admitted and level == Concern.SURELY and not thread.channel.roleplay:
        read = await fetch_own(tx, None, [id for _, id in sources])
        recalled = any(("recalled", one.id) in sources and one.kind != "running" for one in read)
        admitted = not recalled and not touches(asking.text, [line.speaker, *people], read)
    if admitted and level:
        await file_question(tx, await memory_id_of(tx, asking.id))


@dataclass(frozen=True)
class Asking:
    number: int
    memory: Memory
    is_from_a_dm: bool


async def open_questions(
    db: Reader, scope: Scope, realms: Collection[str] | None, agents: Collection[str]
) -> list[list[Asking]]:
    """Those heard here, and those that people have passed from their DMs to these servers (None: to any).

    Like ones are merged only now, so that neither a wording nor a count tells of a thread that is out of scope.
    """
    rows = await db.all(
        f"""SELECT questions.id, realms IS NOT NULL, {MEMORY_COLUMNS} FROM questions CROSS JOIN {MEMORY_TABLES}
            WHERE memories.id = memory_id AND ({IN_SCOPE} OR (realms IS NOT NULL AND (:realms IS NULL OR EXISTS (
                SELECT 1 FROM json_each(realms) WHERE value IN (SELECT value FROM json_each(:realms))))))
            ORDER BY questions.id DESC LIMIT {_MOST_LISTED}""",
        {**scope.parameters, "realms": None if realms is None else json.dumps(list(realms))},
    )
    groups: list[tuple[set[str], list[Asking]]] = []
    for number, shared, *columns in reversed(rows):
        asking = Asking(number, Memory(*columns), bool(shared))
        topic = _topic(asking.memory, agents)
        alike = (group for other, group in groups if len(topic & other) > _SAME * len(topic | other))
        if (group := next(alike, None)) is None:
            groups.append((topic, group := []))
        group.append(asking)
    return sorted((group for _, group in groups), key=lambda group: -len(group))


def _topic(asking: Memory, agents: Collection[str]) -> set[str]:
    asked = question_in(asking.text, agents) or asking.text
    own = terms(asking.speaker) if re.search(r"(?i)\b(?:my|i)\b", asked) else []
    return {*filter(is_telling, terms(asked)), *own, *re.findall(r"\b(?:when|where|who)", asked.lower())}


async def close_questions(tx: Transaction, askings: Collection[Asking]) -> list[Asking]:
    """Those that were still open."""
    sql = "DELETE FROM questions WHERE id = ? RETURNING 1"
    return [asking for asking in askings if await tx.one(sql, (asking.number,))]
