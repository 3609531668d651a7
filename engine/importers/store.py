"""Storing an imported history as if it had been said, whatever format it was read from."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.chat.messages import add_message, find_message, first_sight
from engine.chat.people import Author, identify
from engine.chat.profiles import erased_until, has_opted_out
from engine.chat.threads import Place, open_thread
from engine.documents.messages import remember_message
from engine.memory.shared_knowledge import Target
from engine.storage.database import Database, Reader
from engine.work.jobs import Jobs
from engine.work.progress import Progress, Report


@dataclass(frozen=True)
class ImportedMessage:
    """One message of an export, as the reader of any format gives it."""

    id: str
    """Unique within its place, so that importing it again adds nothing."""
    place: Place
    author: Author
    time: float
    text: str


@dataclass
class Outcome:
    """How many messages of an import were added, and why the others were not."""

    added: int = 0
    known: int = 0
    empty: int = 0
    unwanted: int = 0
    """They have been forgotten, their author has opted out, or they are past the channel's retention period."""
    changed: int = 0
    """Known ids whose text differs from what is stored."""


async def store_history(
    db: Database, jobs: Jobs, lines: Sequence[ImportedMessage], now: float, report: Report, target: Target | None = None
) -> Outcome:
    """Store messages in one transaction, so that a kill leaves all or none. With a target, they are known there."""
    outcome = Outcome()
    async with db.transaction() as tx:
        threads = {
            place: await open_thread(tx, target.annex(place.name) if target else place)
            for place in dict.fromkeys(line.place for line in lines)
        }
        people = {
            (gateway, author): await identify(tx, gateway, author)
            for gateway, author in dict.fromkeys((line.place.gateway, line.author) for line in lines)
        }
        refused_until = {person.id: await _refused_until(tx, person.id) for person in people.values()}
        forgotten = await _forgotten(tx, {thread.place.platform_id for thread in threads.values()})
        for done, line in enumerate(lines, start=1):
            thread, person = threads[line.place], people[line.place.gateway, line.author]
            if not line.text.strip():
                outcome.empty += 1
            elif (
                line.time <= refused_until[person.id]
                or thread.channel.has_expired(line.time, now)
                or (thread.place.platform_id, line.id) in forgotten
            ):
                outcome.unwanted += 1
            elif await first_sight(tx, thread.id, line.id):
                message = await add_message(
                    tx, thread.id, person, line.text, line.time, platform_id=line.id, backdated=True
                )
                await remember_message(tx, jobs, message)
                outcome.added += 1
            else:
                stored = await find_message(tx, thread.id, line.id)
                outcome.known += 1
                outcome.changed += bool(stored and stored.text != line.text)
            if done % 200 == 0 or done == len(lines):
                report(Progress("Storing", done, len(lines), "messages"))
    return outcome


async def _refused_until(db: Reader, person_id: int) -> float:
    return math.inf if await has_opted_out(db, person_id) else await erased_until(db, person_id)


async def _forgotten(db: Reader, channels: Collection[str]) -> set[tuple[str, str]]:
    """The channel and id of what was stored and is no longer, wherever a history of those channels was aimed."""
    rows = await db.all(
        """SELECT threads.platform_id, seen.platform_id FROM threads CROSS JOIN seen ON thread_id = threads.id
           WHERE threads.platform_id IN (SELECT value FROM json_each(?))
           AND NOT EXISTS (SELECT 1 FROM messages WHERE thread_id = threads.id AND platform_id = seen.platform_id)""",
        (json.dumps(list(channels)),),
    )
    return {(channel, id) for channel, id in rows}
