"""Searching memory more widely than a turn does, opening what a summary was made from, and adding a note."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from config.errors import CoterieError, counted
from engine.chat.profiles import has_opted_out, linked_ids
from engine.context.dates import short_day
from engine.context.evidence import describe_kind, excerpt
from engine.language.en import tool_cues
from engine.memory.layers.briefings import briefers
from engine.memory.layers.derived import origin_ids
from engine.memory.memories import Memory, add_memory, all_exist, fetch, find_note
from engine.retrieval.lookup import talk_around
from engine.retrieval.query import Query
from engine.retrieval.recall import Recall
from engine.storage.database import Database
from engine.tools.catalog import ToolParts
from engine.tools.tool import Result, Tool, ToolContext, brief, parameters
from engine.work.jobs import Jobs

_FOUND = 12
_OPENED = 30


@dataclass(frozen=True)
class MemoryTools:
    """The tools with which an agent searches its memory and adds notes to it."""

    db: Database
    jobs: Jobs
    recall: Recall

    async def _usable(self, context: ToolContext, memories: Sequence[Memory]) -> list[Memory]:
        """Return the memories except briefings, agent state and the request itself.

        A result can end up in another tool's arguments, where no briefing or private thought belongs.
        """
        secret = await briefers(self.db, [memory.id for memory in memories])
        return [one for one in memories if one.id not in secret and one.layer != "self" and one.id != context.said.id]

    async def _found(self, context: ToolContext, query: str) -> list[Memory]:
        asked = Query(query[:1000], context.now, await linked_ids(self.db, context.person_id), is_search=True)
        return await self._usable(
            context, [one.memory for one in await self.recall.everything(context.scope, asked, _FOUND * 2)]
        )

    def _listed(self, context: ToolContext, memories: Sequence[Memory], query: str) -> str:
        """Format memories as a list for the model, and record them as sources of the result."""
        context.drawn_on.update(memory.id for memory in memories)
        lines = []
        for one in memories:
            kind = f", {describe_kind(one)} m{one.id}" * bool(one.kind)
            by = f"{one.speaker}: " * bool(one.speaker)
            day = short_day(datetime.fromtimestamp(one.time, context.now.tzinfo))
            lines.append(f"- ({day}{kind}) {by}{' '.join(excerpt(one.text, query).split())}")
        return "\n".join(lines) or "Memory has nothing on it."

    async def search(self, context: ToolContext, query: str) -> Result:
        """Search all memory in scope, and list the best matches."""
        found = (await self._found(context, query))[:_FOUND]
        return Result(self._listed(context, found, query), f"searched memory for “{brief(query)}”.")

    async def open(self, context: ToolContext, about: str) -> Result:
        """List the messages that a summary or fact was made from, or those around a message, by id or subject."""
        if number := re.fullmatch(r"m?(\d{1,15})", about.strip()):
            found = await self._usable(context, [*(await fetch(self.db, context.scope, [int(number[1])])).values()])
        else:
            found = await self._found(context, about)
        origins = await origin_ids(self.db, [one.id for one in found if one.layer != "document"])
        if not (made := next((one for one in found if one.id in origins), None)):
            if found and found[0].message_id:
                around = await self._usable(context, await talk_around(self.db, context.scope, found[0]))
                line = f"opened {counted(len(around), 'message')} around m{found[0].id}."
                return Result(self._listed(context, around, about), line)
            return Result(
                self._listed(context, found[:_FOUND], about), "found no summary of that, and searched memory."
            )
        behind = await self._usable(context, [*(await fetch(self.db, context.scope, origins[made.id])).values()])
        said = sorted((one for one in behind if not one.kind), key=lambda one: one.position)[:_OPENED]
        return Result(self._listed(context, said, about), f"opened {counted(len(said), 'message')} behind m{made.id}.")

    async def remember(self, context: ToolContext, text: str) -> Result:
        """Store a note from the person, unless they have opted out."""
        if not (text := " ".join(text.split())) or len(text) > 2000:
            raise CoterieError("A note has 1 to 2,000 characters.")
        async with self.db.transaction() as tx:
            if await has_opted_out(tx, context.person_id):
                raise CoterieError(f"{context.said.speaker} has opted out of being remembered.")
            if not await all_exist(tx, origins := {context.said.id, *context.drawn_on}):
                raise CoterieError("That has been forgotten meanwhile.")
            note = await find_note(tx, context.thread.id, context.person_id, None, text) or await add_memory(
                tx, self.jobs, "fact", context.thread.id, context.said.speaker, text, context.said.time,
                position=context.said.position, author_id=context.person_id, sources=[("origin", id) for id in origins],
            )  # fmt: skip
        return Result("It is noted.", f"noted “{brief(text, 200)}” (m{note}).")

    def tools(self) -> list[Tool]:
        """Return the tools that search memory, open sources and store notes."""
        return [
            Tool(
                "search_memory",
                "Search all past conversations and documents, when asked to search or think back.",
                parameters({"query": "What to look for."}),
                self.search,
                cue=tool_cues.SEARCH_MEMORY,
                likes=("search your memory for everything that I said about it",),
                examples=[("think back, what did I tell you about my bees?", {"query": "my bees"})],
            ),
            Tool(
                "open_sources",
                "Show the original messages behind a summary or a fact.",
                parameters({"about": "Its subject, or its id, such as m12."}),
                self.open,
                cue=tool_cues.OPEN_SOURCES,
                likes=("show the original messages behind that summary",),
                examples=[("what were our exact words about the hive?", {"about": "the hive"})],
            ),
            Tool(
                "remember",
                "Save what you are told to remember, note or keep in mind. Not for questions.",
                parameters({"text": "The fact, in the person's own words."}),
                self.remember,
                cue=tool_cues.REMEMBER,
                likes=("make a note of this for the future",),
                examples=[
                    ("note that my hives are painted blue", {"text": "my hives are painted blue"}),
                    ("remember that my uncle keeps goats", {"text": "my uncle keeps goats"}),
                    ("bear in mind I'm afraid of wasps", {"text": "I'm afraid of wasps"}),
                ],
            ),
        ]


def tools(parts: ToolParts) -> list[Tool]:
    """Return the tools that search and add to memory."""
    return MemoryTools(parts.db, parts.jobs, parts.recall).tools()
