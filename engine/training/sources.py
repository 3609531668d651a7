"""Collect training data from the chosen memories, leaving out what may not be trained on."""

import asyncio
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import NamedTuple

from engine.chat.agents import Agent
from engine.chat.people import fold
from engine.documents.files import Files
from engine.documents.store import get_document_unscoped, of_kind_unscoped
from engine.language.en.questions import is_question
from engine.language.sentences import sentences
from engine.language.terms import terms, words
from engine.memory.layers.briefings import briefers
from engine.memory.memories import AMONG_IDS, SELECT_MEMORIES, Memory, fetch_unscoped, with_ids
from engine.storage.database import Reader
from engine.training.chats import LONGEST_CHARACTERS, Line, read_chats
from engine.training.store import Chosen

FROM_DISCORD = "from Discord, whose policy forbids training without its permission (discord.training_permission)"
_OPTED_OUT = "from people who have opted out"
_TOO_LONG = f"of over {LONGEST_CHARACTERS:,} characters"
_SECRET = "from briefings"
_STATEMENT_CHARACTERS = 400
_LEAST_WORDS = 4
_BULLET = re.compile(r"^(?:[-*•+]|\d{1,3}[.)])\s+")
_ENDS = re.compile(r"[.!?。！？][\"”’)]?$")
_FIELD = re.compile(r"[^:.]{1,30}: ")
_PAUSE_SECONDS = 1800


class Statement(NamedTuple):
    """A sentence or table row to be learned."""

    text: str
    about: str = ""
    """The heading and the sentence before it, which explain words such as "it"."""


@dataclass
class TrainingData:
    """The training data that was collected from memories, with where it came from and what was left out."""

    statements: list[Statement] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    chats: list[list[Line]] = field(default_factory=list)
    chat_files: list[int] = field(default_factory=list)
    used: dict[int, str] = field(default_factory=dict)
    """The chosen memories that were used, each with its voice."""
    origins: set[int] = field(default_factory=set)
    """The ids of all the memories that the data came from."""
    left_out: Counter[str] = field(default_factory=Counter)


def statements_in(text: str, heading: str) -> list[Statement]:
    """Split a text into statements, leaving out questions and those that are very short or long."""
    found, prose = list[Statement](), ""
    lines = [line.strip() for line in text.split("\n") if line.strip() != heading]
    for is_table, group in groupby(lines, key=lambda line: " | " in line and not _ENDS.search(line)):
        own = list(group)
        if is_table and own[1:]:
            header, *rows = (line.split(" | ") for line in own)
            rows = [row for row in rows if len(row) <= len(header) and re.search(r"\w", "".join(row))]
            found += [Statement("; ".join(map(": ".join, zip(header, row, strict=False))), heading) for row in rows]
            continue
        for before, line in pairwise(["", *own]):
            item = _BULLET.sub("", line)
            is_wrapped = (
                item == line and before and not _ENDS.search(before) and (line[:1].islower() or len(before) > 25)
            )
            prose += f" {item}" if is_wrapped and not _FIELD.match(line) else f"\n{item}"
    for before, sentence in pairwise(["", *sentences(prose)]):
        if not is_question(sentence):
            found.append(Statement(sentence, f"{heading}. {before}".strip(". ")[:_STATEMENT_CHARACTERS]))
    return [one for one in found if len(one.text) <= _STATEMENT_CHARACTERS and len(words(one.text)) >= _LEAST_WORDS]


@dataclass(frozen=True)
class SourceCollector:
    """Turns chosen memories into training data."""

    db: Reader
    files: Files
    barred_gateways: Callable[[], Sequence[str]]

    async def _barred(self, ids: Sequence[int]) -> dict[int, str]:
        """Return why each of these memories may not be trained on, if so. A barred origin bars what is made from it."""
        rows = await self.db.all(
            f"""WITH own (id, source_id) AS (
                    SELECT value, value FROM json_each(:ids) UNION SELECT memory_id, source_id FROM sources
                    WHERE role = 'origin' AND memory_id {AMONG_IDS})
                SELECT own.id, max(ephemeral OR coalesce(opted_out, 0)),
                    max(EXISTS (SELECT 1 FROM json_each(:barred) WHERE value IN (threads.gateway, people.gateway))
                        AND kind IS NOT 'passage' AND coalesce(lineage, '') NOT LIKE 'http%://%')
                FROM own JOIN memories ON memories.id = source_id JOIN threads ON threads.id = thread_id
                LEFT JOIN people ON people.id = author_id LEFT JOIN documents ON documents.id = source_id
                GROUP BY own.id""",
            with_ids(ids) | {"barred": json.dumps(self.barred_gateways())},
        )
        barred = {id: FROM_DISCORD for id, _, is_barred in rows if is_barred}
        barred |= {id: _OPTED_OUT for id, is_unwanted, _ in rows if is_unwanted}
        return barred | dict.fromkeys(await briefers(self.db, ids), _SECRET)

    async def gather(self, agent: Agent, chosen: Chosen) -> TrainingData:
        """Collect the training data for `chosen`, which a scope has allowed, less what has been forgotten since."""
        collected, barred = TrainingData(), await self._barred(list(chosen))
        collected.left_out.update(barred.values())
        memories = sorted(await fetch_unscoped(self.db, chosen.keys() - barred.keys()), key=lambda one: one.id)
        for memory in (one for one in memories if not one.agent_id):
            if memory.kind == "file":
                await self._add_file(collected, memory, chosen[memory.id] or agent.name)
            elif memory.kind == "passage":
                collected.statements += statements_in(memory.text, memory.speaker)
            elif memory.kind:
                collected.statements.append(Statement(memory.text))
            else:  # name the speaker, or "my" would refer to nobody
                own = statements_in(memory.text, "")
                collected.statements += [Statement(f"{memory.speaker} said: {one.text}") for one in own]
            collected.used[memory.id] = chosen[memory.id]
        await self._add_replies(collected, [one for one in memories if one.agent_id])
        collected.origins.update(collected.used)
        collected.statements = list({" ".join(terms(one.text)): one for one in collected.statements}.values())
        collected.texts = list(dict.fromkeys(collected.texts))
        return collected

    async def _add_file(self, collected: TrainingData, file: Memory, voice: str) -> None:
        document = await get_document_unscoped(self.db, file.id)
        if document and document.format == "JSON":
            data = await asyncio.to_thread(self.files.path(document.upload_id).read_bytes)
            names = {fold(row[0]) for row in await self.db.all("SELECT name FROM people WHERE opted_out")}
            if (chats := await asyncio.to_thread(read_chats, data, document.name, voice, names)) is not None:
                collected.chats += chats.found
                collected.chat_files.append(file.id)
                collected.left_out += Counter({_OPTED_OUT: chats.opted_out, _TOO_LONG: chats.too_long})
                return
        for found in await of_kind_unscoped(self.db, file.id, "passage"):
            collected.origins.add(found.memory.id)
            collected.texts.append(found.memory.text)
            if document and document.format != "code":
                collected.statements += statements_in(found.memory.text, found.memory.speaker or document.title)

    async def _add_replies(self, collected: TrainingData, replies: Sequence[Memory]) -> None:
        """Add each reply to the chats with the message that it answers. A long pause starts a new conversation."""
        answered = await self.db.all(
            f"""SELECT own.id, asked.id FROM memories AS own JOIN messages ON messages.id = own.message_id
                JOIN memories AS asked ON asked.message_id = reply_to WHERE own.id {AMONG_IDS}""",
            with_ids(one.id for one in replies),
        )
        ids = {row[0]: row[1] for row in answered}
        barred = await self._barred([*ids.values()])
        rows = await self.db.all(f"{SELECT_MEMORIES} WHERE memories.id {AMONG_IDS}", with_ids(ids.values()))
        questions, last = {row[0]: Memory(*row) for row in rows}, None
        for reply in sorted((one for one in replies if one.id in ids), key=lambda one: (one.thread_id, one.position)):
            if (asked := questions[ids[reply.id]]).id in barred:
                collected.left_out[barred[asked.id]] += 1
                continue
            if not last or last.thread_id != reply.thread_id or reply.time - last.time > _PAUSE_SECONDS:
                collected.chats.append([])
            collected.chats[-1] += [Line(asked.speaker, asked.text, False), Line("", reply.text, True)]
            collected.used[reply.id], last = "", reply
            collected.origins.add(asked.id)
