"""Loads messages as utterances for reflection, and formats them as a transcript."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo
from functools import cached_property
from zoneinfo import ZoneInfo

from engine.chat.messages import COTERIE
from engine.chat.personas import NARRATOR
from engine.context.speakers import Speakers
from engine.language.sentences import sentences
from engine.language.terms import is_content_word, listed_terms, terms
from engine.memory.memories import MEMORY_COLUMNS, MEMORY_TABLES, SELECT_MEMORIES, Memory
from engine.models.counting import estimate
from engine.storage.database import Reader

LONG_CHARACTERS = 1500
"""A longer message is a conversation by itself."""
_GIST_CHARACTERS = 240
_QUOTATION = re.compile(r"(?m)^[ \t]*>.*$")


def substance(text: str) -> set[str]:
    """Return the text's content terms, without small talk, laughter and short numbers."""
    return {
        term for term in terms(text) if is_content_word(term) and not re.fullmatch(r"(?:ha|he|lo)+[hl]?|\d\d?", term)
    } - (listed_terms("chitchat"))


@dataclass(frozen=True)
class Utterance:
    """A message, or part of one, with what reflection needs to know about it."""

    memory: Memory
    text: str
    """The message's text, or one part of it if the message is long."""
    day: date
    """The message's date in its author's time zone."""
    roleplay: bool
    is_human: bool
    reply_to: int | None
    act: str | None = None
    """What the model has found it to be, such as "question". None until it has been read."""
    is_persona: bool = False
    """True if its speaker's name is that of a character or of the narrator, and not the player's own."""

    @cached_property
    def own_text(self) -> str:
        """Its text without the lines that quote other people."""
        return _QUOTATION.sub("", self.text).strip()

    @cached_property
    def questions(self) -> list[str]:
        """Its sentences that end in a question mark."""
        return [sentence for sentence in sentences(self.text) if sentence.rstrip('!！)"”')[-1:] in tuple("?？؟")]

    @cached_property
    def gist(self) -> str:
        """Its beginning and its last question, which is as much of an agent's line as reflection needs."""
        if len(self.text) <= _GIST_CHARACTERS:
            return self.text
        question = self.questions[-1][-_GIST_CHARACTERS // 2 :] if self.questions else ""
        return f"{self.text[:_GIST_CHARACTERS].rpartition(' ')[0] or self.text[:80]}… {question}".strip()


async def _load_utterances(
    db: Reader, zone: tzinfo, condition: str, parameters: Sequence[object], limit: int = -1
) -> list[Utterance]:
    rows = await db.all(
        f"""SELECT {MEMORY_COLUMNS}, roleplay, zone, bot, reply_to, act, memories.speaker != people.name AND (
                memories.speaker = '{NARRATOR}' OR EXISTS (SELECT 1 FROM personas
                WHERE personas.person_id = author_id AND personas.name = memories.speaker))
            FROM talk CROSS JOIN {MEMORY_TABLES}
            LEFT JOIN people ON people.id = author_id WHERE memories.id = memory_id AND {condition}
            ORDER BY talk.position, memory_id LIMIT {limit}""",
        parameters,
    )
    found = []
    for *columns, roleplay, own_zone, bot, reply_to, act, is_persona in rows:
        memory = Memory(*columns)
        day = datetime.fromtimestamp(memory.time, ZoneInfo(own_zone) if own_zone else zone).date()
        # An announcement names the person whom it is about, who did not say it.
        is_human = bot == 0 and not memory.agent_id and memory.speaker != COTERIE
        found.append(Utterance(memory, memory.text, day, bool(roleplay), is_human, reply_to, act, bool(is_persona)))
    return found


async def conversation_unscoped(db: Reader, zone: tzinfo, conversation_id: int) -> list[Utterance]:
    """Return the messages of a conversation, oldest first, as all the queries in this module do."""
    return await _load_utterances(db, zone, "conversation_id = ?", (conversation_id,))


async def unsegmented_unscoped(db: Reader, zone: tzinfo, thread_id: int, limit: int) -> list[Utterance]:
    """Return a thread's first messages that belong to no conversation yet."""
    return await _load_utterances(db, zone, "conversation_id IS NULL AND talk.thread_id = ?", (thread_id,), limit)


async def talk_behind_unscoped(db: Reader, zone: tzinfo, summary_id: int) -> list[Utterance]:
    """Return the conversation that a summary was made from."""
    condition = """conversation_id = (SELECT conversation_id FROM sources JOIN talk ON talk.memory_id = source_id
                                      WHERE sources.memory_id = ? AND role = 'origin' LIMIT 1)"""
    return await _load_utterances(db, zone, condition, (summary_id,))


async def talk_until_unscoped(db: Reader, zone: tzinfo, end: Memory, seconds: float, limit: int) -> list[Utterance]:
    """Return the last messages of a thread up to and including `end`, from at most `seconds` before it."""
    condition = """memory_id IN (SELECT id FROM memories WHERE thread_id = ?1 AND layer = 'episodic'
                                 AND position BETWEEN ?2 - ?3 AND ?2 ORDER BY position DESC LIMIT ?4)"""
    return await _load_utterances(db, zone, condition, (end.thread_id, end.position, seconds, limit))


async def answered_by_unscoped(db: Reader, zone: tzinfo, said: Utterance, seconds: float) -> list[Utterance]:
    """Return the message that `said` replies to, or else the one at most `seconds` before it, if there is one."""
    if said.reply_to:
        return await _load_utterances(db, zone, "message_id = ?", (said.reply_to,))
    condition = """memory_id = (SELECT id FROM memories WHERE thread_id = ?1 AND layer = 'episodic' AND position < ?2
                                AND position > ?2 - ?3 ORDER BY position DESC LIMIT 1)"""
    return await _load_utterances(db, zone, condition, (said.memory.thread_id, said.memory.position, seconds))


async def exchanges_unscoped(
    db: Reader, zone: tzinfo, thread_id: int, speaker: int, agent_id: int, lines: int
) -> list[Utterance]:
    """Return a speaker's messages that an agent answered or that answer it, among the agents' last `lines`."""
    condition = """talk.thread_id = ?1 AND coalesce(messages.person_id, -messages.agent_id) = ?2 AND message_id IN (
        SELECT iif(line.agent_id = ?3, other.id, line.id) FROM (
            SELECT * FROM messages WHERE thread_id = ?1 AND agent_id ORDER BY position DESC LIMIT ?4) AS line
        JOIN messages AS other ON other.id = line.reply_to WHERE ?3 IN (line.agent_id, other.agent_id))"""
    return await _load_utterances(db, zone, condition, (thread_id, speaker, agent_id, lines))


async def pending_unscoped(db: Reader, job: str, thread_id: int, limit: int) -> list[Memory]:
    """Return the memories of a thread that this kind of job has still to deal with, oldest first."""
    return await db.records(
        Memory,
        f"""{SELECT_MEMORIES} WHERE memories.id IN (SELECT memory_id FROM pending_work WHERE job = ? AND thread_id = ?)
            ORDER BY memories.position, memories.id LIMIT ?""",
        (job, thread_id, limit),
    )


def labels(talk: Sequence[Utterance]) -> Speakers:
    """Return a `Speakers` with every speaker already labelled, so that no line can imitate a later speaker."""
    speakers = Speakers({said.memory.speaker for said in talk if said.memory.agent_id})
    for said in talk:
        speakers.label(said.memory)
    return speakers


def transcript(talk: Sequence[Utterance]) -> str:
    """Format the utterances as "speaker: text" lines for a prompt."""
    speakers = labels(talk)
    return "\n".join(speakers.line(said.memory, said.text) for said in talk)


def parts_of(said: Utterance, tokens: int) -> list[Utterance]:
    """Split a long utterance into parts that fit in `tokens`, between sentences where possible."""
    if (whole := estimate(said.text)) <= tokens:
        return [said]
    size, texts = len(said.text) * tokens // whole * 4 // 5, [""]
    for sentence in sentences(said.own_text):
        for piece in (sentence[start : start + size] for start in range(0, len(sentence), size)):
            texts[-1:] = [texts[-1], piece] if len(texts[-1]) + len(piece) > size else [f"{texts[-1]} {piece}".strip()]
    return [replace(said, text=text) for text in texts if text]


def chunks(talk: Sequence[Utterance], tokens: int) -> list[list[Utterance]]:
    """Group the utterances into chunks of about `tokens` at most. Most conversations make one chunk."""
    found: list[list[Utterance]] = []
    used = tokens
    for part in (part for said in talk for part in parts_of(said, tokens)):
        if (used := used + (cost := estimate(part.text) + 4)) > tokens:
            found.append([])
            used = cost
        found[-1].append(part)
    return found
