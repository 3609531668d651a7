"""Builds the prompt section on the people in the conversation: pins, notes, and what they have told of themselves.

The standing part goes before the transcript, where it stays cached. It takes in what is new only when that prefix
changes anyway, and until then the new things follow the transcript. Both parts are read from memory in every turn, so
what has been forgotten or is no longer in scope is gone at once.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from engine.context.evidence import Line, evidence_lines
from engine.context.prompt import Block, Gathered, Slot, TurnContext, wording
from engine.memory.memories import AMONG_IDS, with_ids
from engine.retrieval.profiles import ProfileEntry, profile_entries
from engine.storage.database import Database, Reader

_MOST_PEOPLE = 8
_COLD_SECONDS = 3600  # after such a pause, a prompt is seldom still in a server's cache


async def _speakers(db: Reader, context: TurnContext, messages: Sequence[int]) -> list[int]:
    """Return the people who wrote these messages, the latest first. In role-play there are only characters."""
    if context.thread.channel.roleplay:
        return []
    sql = f"""SELECT author_id FROM memories WHERE id {AMONG_IDS} AND author_id IS NOT NULL
              GROUP BY author_id ORDER BY max(id) DESC LIMIT {_MOST_PEOPLE}"""
    return list(dict.fromkeys(filter(None, [context.thread.partner_id, *await db.column(sql, with_ids(messages))])))


async def _standing_until(db: Reader, context: TurnContext, earlier: Sequence[int]) -> int | None:
    """Return the id of the newest memory that the standing part may hold, or None if it can be made anew."""
    row = await db.one(
        """SELECT first_id, newest_id, max(time, coalesce((SELECT time FROM memories WHERE id = ?), 0))
           FROM standing_profiles WHERE thread_id = ? AND agent_id = ?""",
        (earlier[-1] if earlier else 0, context.thread.id, context.agent.id),
    )
    if not (row and earlier and row[0] == earlier[0]):
        return None
    return int(row[1]) if context.limits.is_local or context.now.timestamp() - row[2] < _COLD_SECONDS else None


async def _renew(db: Database, context: TurnContext, earlier: Sequence[int]) -> int:
    """Let the standing part hold all that is stored now, and return the newest memory's id."""
    async with db.transaction() as tx:
        newest = int(await tx.value("SELECT coalesce(max(id), 0) FROM memories"))
        values = context.thread.id, context.agent.id, earlier[0] if earlier else 0, newest, context.now.timestamp()
        await tx.run("INSERT OR REPLACE INTO standing_profiles VALUES (?, ?, ?, ?, ?)", values)
    return newest


async def _fitting(context: TurnContext, lines: Sequence[Line], room: int) -> list[Line]:
    """Return as many of the lines as fit, taking them in order."""
    fitting = []
    for line, cost in zip(lines, await context.model.count([one.block.text for one in lines]), strict=True):
        if cost < room:
            fitting.append(line)
            room -= cost + 1
    return fitting


def _section(lines: Sequence[Line], heading: str, last_person: int | None = None) -> list[Block]:
    ordered = sorted(lines, key=lambda line: (line.memory.person_id or 0, line.memory.time, line.memory.id))
    if last_person:
        ordered.sort(key=lambda line: line.memory.person_id == last_person)
    return [Block(lines[0].block.slot, "user", wording(heading)), *(line.block for line in ordered)] if lines else []


def _stood_at(entry: ProfileEntry, newest_id: int) -> bool:
    """Return True if the entry held when that memory was the newest, and has not been called wrong since."""
    ended = entry.successor
    return entry.memory.id <= newest_id and (not ended or (ended.id > newest_id and not ended.is_retraction))


class _Parts(NamedTuple):
    """The profiles' lines before the transcript, and those after it."""

    standing: list[Line]
    later: list[Line]
    has_all_that_is_new: bool


async def _divide(db: Reader, context: TurnContext, transcript: Sequence[int], room: int, newest_id: int) -> _Parts:
    """Divide the profiles into how they stood when `newest_id` was stored, and what has come since."""
    asker = [] if context.thread.channel.roleplay or not context.asker.id else [context.asker.id]
    present = list(dict.fromkeys([*asker, *await _speakers(db, context, transcript)]))
    present_then = await _speakers(db, context, [id for id in transcript if id <= newest_id])
    entries = entries_then = await profile_entries(db, context.scope, present)
    if not set(present_then).issubset(present):  # whoever has spoken since must not push them out
        entries_then = await profile_entries(db, context.scope, present_then)
    stood = {
        one.memory: one for one in entries_then if one.person_id in (None, *present_then) and _stood_at(one, newest_id)
    }
    lines_then = await evidence_lines(db, context, [*stood], Slot.PROFILE, changes_until=newest_id)
    standing = await _fitting(context, lines_then, room)

    changed = [line.memory for line in standing if stood[line.memory].successor]
    added = [one.memory for one in entries if not one.successor and one.memory not in stood]
    askers_rest = [one.memory for one in lines_then if one not in standing and one.memory.person_id in asker]
    lines_now = await evidence_lines(db, context, [*changed, *added, *askers_rest], Slot.VIEW)
    lines_now = [line for line in lines_now if line.shown.id not in transcript or line.memory in stood]
    later = await _fitting(context, lines_now, room // 2)
    return _Parts(standing, later, all(line in later or line.memory in askers_rest for line in lines_now))


async def profiles(db: Database, context: TurnContext, gathered: Gathered) -> list[Block]:
    """Return the pins in scope, and the profiles of the people in the transcript."""
    transcript = [id for role, id in gathered.sources if role == "transcript"]
    earlier = [id for block in gathered.blocks if block.slot == Slot.TRANSCRIPT for _, id in block.sources]
    divide = partial(_divide, db, context, transcript, min(context.budgets.profile, gathered.room // 3))
    newest_id = await _standing_until(db, context, earlier)
    if newest_id is None or not (parts := await divide(newest_id)).has_all_that_is_new:
        parts = await divide(await _renew(db, context, earlier))
    # The lines on somebody who has just joined in were not prefilled, and would have all that follows read again.
    newcomer = None if context.asker.id in await _speakers(db, context, earlier) else context.asker.id
    return [*_section(parts.standing, "profiles"), *_section(parts.later, "profiles_since", newcomer)]
