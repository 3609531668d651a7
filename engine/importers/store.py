"""Storing imported messages like ones that were received live, whatever format they came from."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from engine.chat.messages import add_message, find_message, mark_seen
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
    """One message of a chat export, in the form that every importer produces."""

    id: str
    """The id is unique within its channel, so importing the message again adds nothing."""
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
    """Messages that were forgotten earlier, whose author has opted out, or that are past the retention period."""
    changed: int = 0
    """Already imported messages whose text in the file differs from the stored text."""


async def store_history(
    db: Database, jobs: Jobs, lines: Sequence[ImportedMessage], now: float, report: Report, target: Target | None = None
) -> Outcome:
    """Store messages in one transaction, so that a crash leaves all of them or none.

    With a `target`, they go into knowledge threads, and can be recalled wherever that target is visible.
    """
    outcome = Outcome()
    async with db.transaction() as tx:
        threads = {
            place: await open_thread(tx, target.knowledge_place(place.name) if target else place)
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
            elif await mark_seen(tx, thread.id, line.id):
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
    """Return the time up to which a person's messages must not be imported, because they opted out or were erased."""
    return math.inf if await has_opted_out(db, person_id) else await erased_until(db, person_id)


async def _forgotten(db: Reader, channels: Collection[str]) -> set[tuple[str, str]]:
    """Return the channel and id of each message that was once stored and then deleted, under any import target."""
    rows = await db.all(
        """SELECT threads.platform_id, seen.platform_id FROM threads CROSS JOIN seen ON thread_id = threads.id
           WHERE threads.platform_id IN (SELECT value FROM json_each(?))
           AND NOT EXISTS (SELECT 1 FROM messages WHERE thread_id = threads.id AND platform_id = seen.platform_id)""",
        (json.dumps(list(channels)),),
    )
    return {(channel, id) for channel, id in rows}
