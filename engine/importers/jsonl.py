"""Reading a JSON Lines history, and storing it as if it had been said."""

import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from config.errors import CoterieError, nearest
from config.text import decode, storable
from engine.chat.messages import MAX_MESSAGE_CHARACTERS, add_message, find_message, first_sight
from engine.chat.people import Author, identify
from engine.chat.profiles import erased_until, has_opted_out
from engine.chat.threads import Place, open_thread
from engine.documents.messages import remember_message
from engine.memory.shared_knowledge import Target
from engine.storage.database import Database, Reader
from engine.work.jobs import Jobs
from engine.work.progress import Progress, Report

MAX_FILE_BYTES = 500_000_000
_FIELDS = ("id", "channel", "author", "time", "text")
_FAULTS_SHOWN = 10


@dataclass(frozen=True)
class Line:
    number: int
    id: str
    place: Place
    author: Author
    time: float
    text: str


@dataclass
class Outcome:
    added: int = 0
    known: int = 0
    empty: int = 0
    unwanted: int = 0
    """They have been forgotten, their author has opted out, or they are past the channel's retention period."""
    changed: int = 0
    """Known ids whose text differs from what is stored."""


def read_history(
    path: Path, zone: tzinfo, now: float, place: Callable[[str], Place], author: Callable[[str], Author]
) -> list[Line]:
    """All lines, or an error that names the bad ones."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CoterieError(f"{path} is over {MAX_FILE_BYTES // 10**6} MB. Split it and import the parts.")
    lines: dict[tuple[str, str], Line] = {}
    faults = []
    # Not splitlines(): JSON strings may hold U+2028 and the like.
    for number, raw in enumerate(decode(path.read_bytes(), str(path)).split("\n"), start=1):
        if not (raw := raw.strip().lstrip("\ufeff")):  # joined files each bring a byte-order mark
            continue
        try:
            fields = _fields(raw)
            line = Line(
                number, _label(fields, "id"), place(_label(fields, "channel")), author(_label(fields, "author")),
                _time(fields["time"], zone, now), _text(fields["text"]),
            )  # fmt: skip
            first = lines.setdefault((line.place.platform_id, line.id), line)
            if (first.author, first.time, first.text) != (line.author, line.time, line.text):
                raise CoterieError(f"line {first.number} has the same id in this channel, and another message")
        except CoterieError as error:
            faults.append(f"{path}, line {number}: {str(error).rstrip('.')}.")
            if len(faults) == _FAULTS_SHOWN or (len(faults) == 1 and not lines and raw[0] == "["):
                break
    if faults:
        raise CoterieError("\n".join([*faults, "Nothing was imported."]))
    return list(lines.values())


def _fields(raw: str) -> dict[str, Any]:
    shape = f"each line must be one JSON object with {', '.join(_FIELDS)}"
    try:
        fields = json.loads(raw, strict=False)
    except json.JSONDecodeError as error:
        raise CoterieError(f"not valid JSON ({error.msg}, column {error.colno}); {shape}") from None
    except (ValueError, RecursionError):
        raise CoterieError(shape) from None
    if not isinstance(fields, dict):
        raise CoterieError(shape)
    for name in _FIELDS:
        if name not in fields:
            match = nearest(name, fields.keys() - _FIELDS)
            raise CoterieError(f'"{name}" is missing' + (f' (there is "{match}"; rename it)' if match else ""))
    return fields


def _label(fields: dict[str, Any], name: str) -> str:
    value = fields[name]
    if type(value) not in (str, int) or not 0 < len(label := storable(str(value)).strip()) <= 255:
        raise CoterieError(f'"{name}" must be text of 1 to 255 characters, or a whole number')
    return label


def _text(value: object) -> str:
    if value is None:  # a picture or a sticker
        return ""
    if not isinstance(value, str):
        raise CoterieError('"text" must be text in quotes')
    if len(value) > MAX_MESSAGE_CHARACTERS:
        raise CoterieError(f'"text" is over {MAX_MESSAGE_CHARACTERS:,} characters')
    return storable(value)


def _time(value: object, zone: tzinfo, now: float) -> float:
    text = str(value).strip().upper()
    try:
        # Only these lengths: any other number is a year, a spreadsheet's day or a date without its dashes.
        if count := re.fullmatch(r"(?:([0-9]{9,10})|[0-9]{13})(?:\.[0-9]+)?", text):
            seconds = float(text) / (1 if count[1] else 1000)
        elif re.match(r"[1-9][0-9]{3}-|[0-9]{8}T", text):
            moment = datetime.fromisoformat(text.replace(" UTC", "Z"))
            seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        else:
            raise ValueError
    except (ValueError, OverflowError, OSError):
        raise CoterieError(
            f'"time" is {json.dumps(value)[:40]}. Write it as "2026-03-04T18:30:00Z", or as seconds since 1970'
        ) from None
    if seconds > now + 86400:  # it would stand after everything that is said until then
        raise CoterieError(f'"time" is {json.dumps(value)[:40]}, which is in the future')
    return seconds


async def store_history(
    db: Database, jobs: Jobs, lines: Sequence[Line], now: float, report: Report, target: Target | None = None
) -> Outcome:
    """One transaction, so that a kill leaves all of it or none. With a target, it is known there instead."""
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
