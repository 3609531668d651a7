"""Store tool calls. Each is an action of its agent, and is forgotten with the message that asked for it."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from engine.chat.people import Author
from engine.chat.threads import Place
from engine.memory.layers.agent_state import Details, add_agent_state, set_outcome
from engine.memory.memories import AMONG_IDS, add_sources, with_ids
from engine.memory.scope import IN_SCOPE, Scope
from engine.storage.database import Reader, Transaction
from engine.tools.tool import Arguments, Result, ToolContext, brief, shortened, shown_call
from engine.work.jobs import Jobs

Stage = Literal["asked", "approved", "refused", "started", "done", "failed"]
"""The first three apply only to calls that need confirmation. A call that stays "started" is never run again."""

_MOST_READ = 50
_FOR_MESSAGES = f"calls.message_id {AMONG_IDS} AND owner_id = :agent"
_OUTCOMES: dict[Stage, str] = {
    "asked": "It was not confirmed, so it was not done.",
    "approved": "It has not been done yet.",
    "refused": "It was not confirmed, so it was not done.",
    "started": "It was interrupted. Whether it took effect is not known.",
}


@dataclass(frozen=True)
class Call:
    """A stored tool call, with its stage and its result."""

    id: int
    message_id: int
    agent_id: int
    time: float
    tool: str
    arguments: Arguments
    stage: Stage
    result: str
    pages: Sequence[tuple[str, str]]

    @property
    def outcome(self) -> str:
        """The call's result, or a sentence that says why it has none."""
        return _OUTCOMES.get(self.stage, self.result)


async def _calls(db: Reader, condition: str, values: Mapping[str, object]) -> list[Call]:
    """Return the latest calls that match the condition, oldest first."""
    rows = await db.all(
        f"""SELECT id, calls.message_id, owner_id, time, tool, arguments, stage, result, pages
            FROM calls CROSS JOIN memories ON id = memory_id WHERE {condition} ORDER BY id DESC LIMIT {_MOST_READ}""",
        values,
    )
    return [
        Call(**{**dict(zip(Call.__annotations__, row, strict=True)), "arguments": json.loads(row["arguments"]),
                "pages": [tuple(page) for page in json.loads(row["pages"])]})
        for row in reversed(rows)
    ]  # fmt: skip


async def calls_for(db: Reader, scope: Scope, agent_id: int, message_ids: Collection[int]) -> list[Call]:
    """Return the calls in scope that an agent made for these messages, oldest first."""
    values = {**scope.parameters, **with_ids(message_ids), "agent": agent_id}
    return await _calls(db, f"{_FOR_MESSAGES} AND {IN_SCOPE}", values)


async def calls_for_unscoped(db: Reader, agent_id: int, message_ids: Collection[int]) -> list[Call]:
    """Return all the calls that an agent made for these messages, so that none is repeated. Not for a prompt."""
    return await _calls(db, _FOR_MESSAGES, {**with_ids(message_ids), "agent": agent_id})


async def unconfirmed_unscoped(db: Reader, place: Place, author: Author) -> list[Call]:
    """Return the calls that a person has been asked to confirm in a place, unless they have talked on since."""
    condition = """stage = 'asked' AND thread_id IN (
            SELECT id FROM threads WHERE gateway = :gateway AND server = :server AND platform_id = :platform_id)
        AND author_id IN (SELECT id FROM people WHERE gateway = :gateway AND platform_id = :person)
        AND NOT EXISTS (SELECT 1 FROM messages WHERE messages.thread_id = memories.thread_id
                        AND messages.position > memories.position AND person_id = author_id)"""
    return await _calls(db, condition, {**vars(place), "person": author.platform_id})


async def add_call(
    tx: Transaction, jobs: Jobs, context: ToolContext, tool: str, arguments: Arguments, stage: Stage
) -> int:
    """Store a new tool call as an action of the agent, and return its id."""
    details = Details(
        "done", task="tool", outcome=f"{context.agent.name} has no result of {brief(shown_call(tool, arguments))}."
    )
    # Its arguments can be from earlier messages, which has the same readers, or from an earlier result.
    call_id = await add_agent_state(
        tx, jobs, "action", brief(shown_call(tool, arguments), 200), {context.said.id, *context.drawn_on},
        context.thread.id, context.now.timestamp(), owner_id=context.agent.id, about=context.said, details=details,
    )  # fmt: skip
    await tx.run(
        "INSERT INTO calls (memory_id, message_id, tool, arguments, stage) VALUES (?, ?, ?, ?, ?)",
        (call_id, context.said.message_id, tool, json.dumps(arguments), stage),
    )
    return call_id


async def move_call(tx: Transaction, call_id: int, old: Stage, new: Stage) -> bool:
    """Change a call's stage. Return False if it is no longer at the stage `old`, or has been forgotten."""
    sql = "UPDATE calls SET stage = ? WHERE memory_id = ? AND stage = ? RETURNING 1"
    return await tx.one(sql, (new, call_id, old)) is not None


async def end_call(tx: Transaction, call_id: int, context: ToolContext, result: Result) -> bool:
    """Store the result of a started call. Return False if it has ended already, or is forgotten."""
    if not await move_call(tx, call_id, "started", "failed" if result.failed else "done"):
        return False
    pages = [(address, shortened(text)) for address, text in result.pages]
    await tx.run(
        "UPDATE calls SET result = ?, pages = ? WHERE memory_id = ?",
        (shortened(result.text), json.dumps(pages), call_id),
    )
    await set_outcome(tx, call_id, "done", f"{context.agent.name} {result.line}")
    await add_sources(tx, call_id, [("origin", id) for id in context.drawn_on])
    return True
