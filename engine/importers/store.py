"""Stores imported messages in bulk, as if they had been received live, whatever they came from."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from engine.chat.messages import add_past_messages, get_message, link_replies, seen_among
from engine.chat.outbox import delivered_among
from engine.chat.profiles import refused_until
from engine.documents.code import may_hold_code
from engine.documents.messages import remember_functions
from engine.memory.forgetting.expiry import expired_until
from engine.memory.keywords import partition_term, speaker_terms
from engine.memory.memories import add_imported_memories
from engine.memory.queues import EMBEDDING, KEYWORDS, STEMS, queue
from engine.memory.scope import partition
from engine.reflection import history
from engine.reflection.store import add_talk
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

_DAY_BEGINS_HOUR = 4

Counts = Counter[str]
"""How many messages were `added`, `known` already, or `unwanted` since they are forgotten, expired or by someone who
opted out. Some known ones have `changed`. An import may count other things too."""


class Route(NamedTuple):
    """Where a chat's messages go."""

    thread_id: int
    prefix: str = ""
    """What is put before their ids."""
    is_roleplay: bool = False
    twins: tuple[int, ...] = ()
    """Other threads of the same room. A message that one of them has seen belongs there."""
    namesakes: tuple[int, ...] = ()
    """Threads that may have held these messages under their own ids. What is forgotten there stays forgotten."""
    is_placed: bool = False
    """True for a copy that is placed as knowledge, which needs the agents' own posts too."""


class Sender(NamedTuple):
    """The person or the agent under whom a speaker's messages are stored."""

    name: str
    person_id: int | None = None
    agent_id: int | None = None
    is_human: bool = False
    account_id: int | None = None
    """Another person who may be the same one, and whose opt-out or erasure is honoured too."""


class Line(NamedTuple):
    """A message that is ready to be stored."""

    route: Route
    sender: Sender
    id: str
    time: float
    text: str
    reply_to: str | None
    act: str | None
    terms: str


class LineMaker:
    """Makes lines, with the keyword terms that a live message gets, but for the stems of other languages.

    Those take far longer, and a job adds them afterwards.
    """

    def __init__(self) -> None:
        self._marks: dict[tuple[int, Sender], str] = {}

    def line(
        self, route: Route, sender: Sender, id: str, time: float, text: str, reply_to: str | None, act: str | None,
        terms: str,
    ) -> Line:  # fmt: skip
        """Return a message as a line, given the ids that it has in its chat, and its terms from `BulkTerms`."""
        if not (marks := self._marks.get(key := (route.thread_id, sender))):
            own = partition_term(partition(route.thread_id)), *speaker_terms(sender.name, sender.person_id)
            marks = self._marks[key] = " ".join(own)
        prefix = route.prefix
        return Line(route, sender, prefix + id, time, text, reply_to and prefix + reply_to, act, f" {terms}{marks} ")


async def _seen(db: Reader, route: Route, lines: Sequence[Line]) -> dict[str, str | None]:
    """Map the ids that are not new to their stored texts, or to None where the message is not wanted."""
    ids, cut = [line.id for line in lines], len(route.prefix)
    seen = await seen_among(db, route.thread_id, ids)
    for twin in route.twins:
        seen = await seen_among(db, twin, ids) | seen
    for other in route.namesakes:
        there = await seen_among(db, other, [id[cut:] for id in ids])
        seen |= {route.prefix + id: None for id, text in there.items() if text is None}
    if posted := {line.id: line.text for line in lines if not (line.sender.is_human or cut or route.is_placed)}:
        seen |= {id: posted[id] for id in await delivered_among(db, posted)}
    return seen


async def sift(db: Reader, lines: Sequence[Line], now: float) -> tuple[list[Line], Counts]:
    """Return the lines that are new and wanted, and count the others."""
    routes: dict[Route, list[Line]] = {}
    for line in lines:
        routes.setdefault(line.route, []).append(line)
    senders = {line.sender for line in lines}
    people = await refused_until(db, {id for one in senders for id in (one.person_id, one.account_id) if id})
    refused = {one: max(people.get(one.person_id or 0, 0), people.get(one.account_id or 0, 0)) for one in senders}
    expired = await expired_until(db, {route.thread_id for route in routes}, now)
    seen: dict[int, dict[str, str | None]] = {}
    for route, own in routes.items():
        seen.setdefault(route.thread_id, {}).update(await _seen(db, route, own))
    new, counts = [], Counts()
    for line in lines:
        route, sender, id, time, text = line[:5]
        there = seen[route.thread_id]
        if not text:
            counts["empty"] += 1
        elif (people and 0 < refused[sender] >= time) or (expired and time < expired.get(route.thread_id, time)):
            counts["unwanted"] += 1
        elif id not in there:
            there[id] = text
            new.append(line)
        elif there[id] is None:
            counts["unwanted"] += 1
        else:
            counts.update(known=1, changed=there[id] != text)
    return new, counts


async def store(tx: Transaction, jobs: Jobs, import_id: int, lines: Sequence[Line], now: float, zone: tzinfo) -> Counts:
    """Store those of the lines that are new and wanted. Keywords find them as soon as this commits."""
    new, counts = await sift(tx, lines, now)
    if not new:
        return counts
    rows = [
        (route[0], id, by.person_id, by.agent_id, by.name, text, time, time)
        for route, by, id, time, text, _, _, _ in new
    ]
    first_message = await add_past_messages(tx, rows)
    first_memory = await add_imported_memories(tx, import_id, first_message, [line.terms for line in new])
    await link_replies(
        tx, [(first_message + number, line.reply_to) for number, line in enumerate(new) if line.reply_to]
    )
    for number in [number for number, line in enumerate(new) if may_hold_code(line.text)]:
        if message := await get_message(tx, first_message + number):
            await remember_functions(tx, jobs, message, first_memory + number)
    await add_talk(tx, [(first_memory + n, line.route.is_roleplay, line.act) for n, line in enumerate(new) if line.act])
    unread = (
        (route[0], time, route.is_roleplay, len(text) * (by.is_human or route.is_roleplay))
        for route, by, _, time, text, _, act, _ in new
        if not act
    )
    await history.hold(tx, import_id, unread, datetime(2020, 1, 1, _DAY_BEGINS_HOUR, tzinfo=zone).timestamp())
    return counts + Counts(added=len(new))


async def queue_indexing(tx: Transaction, jobs: Jobs, import_id: int, after_id: int) -> None:
    """Queue the stems and the vectors of an import's memories, whose ids are above `after_id`."""
    await jobs.add(tx, STEMS, f"{STEMS}:{import_id}", lane=KEYWORDS, cursor=after_id)
    await queue(tx, jobs, EMBEDDING)
