"""Writes messages, notes, facts and summaries as JSON Lines that an import reads back, or as Markdown."""

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime, tzinfo
from itertools import groupby
from pathlib import Path

from config.errors import CoterieError
from engine.chat.messages import COTERIE, FOREIGN
from engine.chat.threads import Thread
from engine.importers.formats.coterie import EXTRAS, KINDS_BY_NAME, ClaimDetails, Extras, Where
from engine.memory.shared_knowledge import KNOWLEDGE_GATEWAY, thread_key
from engine.storage.home import private_opener

_NAMES = {kind: name for name, kind in KINDS_BY_NAME.items()}
_MARKDOWN = re.compile(r"([\\`*_\[\]<>#|~&!]|^[-+=]|(?<=\d)[.)](?= ))", re.MULTILINE)


def _id_of(table: str) -> str:
    """Return SQL for a message's id in the export. An agent's message has it in the outbox, unless it is unposted."""
    return f"""coalesce({table}.platform_id, (
        SELECT platform_id FROM outbox JOIN outbox_parts ON entry_id = outbox.id WHERE message_id = {table}.id
        ORDER BY part LIMIT 1), '{FOREIGN}' || {table}.time || ':' || {table}.id)"""


_MESSAGES = f"""
    SELECT {_id_of("messages")} AS id, messages.speaker, messages.time, messages.text, agent_id, bot, gateway,
        people.platform_id AS account, act,
        coalesce(roleplay, (SELECT max(roleplay) FROM unread_days WHERE import_id = memories.import_id
                            AND thread_id = :thread AND memories.position BETWEEN first AND last), 0) AS roleplay,
        (SELECT {_id_of("target")} FROM messages AS target WHERE target.id = messages.reply_to) AS reply_to
    FROM memories JOIN messages ON messages.id = message_id LEFT JOIN people ON people.id = person_id
    LEFT JOIN talk ON memory_id = memories.id
    WHERE memories.thread_id = :thread AND layer = 'episodic' AND NOT ephemeral AND messages.speaker != '{COTERIE}'
    ORDER BY memories.position, message_id"""
# Whatever comes of a secret, or of another thread, might be shown to the wrong people by whoever gets the file.
_LEARNED = f"""
    SELECT memories.id AS memory_id, kind, speaker, time, text, gateway, people.platform_id AS account, bot,
        subject, since, predicate, object, quote, topic, state, importance, fact_id,
        memories.id IN (SELECT memory_id FROM pins) AS pinned,
        coalesce((SELECT roleplay FROM talk WHERE talk.memory_id = said_id), 0) AS roleplay,
        (SELECT {_id_of("said")} FROM memories AS own JOIN messages AS said ON said.id = own.message_id
         WHERE own.id = said_id) AS stated_in,
        (SELECT json_group_array({_id_of("said")}) FROM sources JOIN memories AS own ON own.id = source_id
         JOIN messages AS said ON said.id = own.message_id
         WHERE sources.memory_id = memories.id AND role = 'origin' AND said.speaker != '{COTERIE}') AS sources,
        (SELECT json_group_array('m' || old_id) FROM replacements WHERE new_id = memories.id) AS replaces,
        EXISTS (SELECT 1 FROM replacements JOIN memories AS later ON later.id = new_id
                WHERE old_id = memories.id AND later.thread_id = :thread) AS is_replaced
    FROM memories LEFT JOIN people ON people.id = author_id LEFT JOIN claims ON claims.memory_id = memories.id
    WHERE thread_id = :thread AND layer IN ('fact', 'graph', 'summary') AND owner_id IS NULL AND briefed_by IS NULL
    AND coalesce(kind, '') IN (SELECT coalesce(value, '') FROM json_each(:kinds)) AND NOT ephemeral
    AND NOT EXISTS (SELECT 1 FROM replacements JOIN memories AS later ON later.id = new_id
                    WHERE old_id = memories.id AND later.kind = 'retraction')
    AND NOT EXISTS (SELECT 1 FROM sources JOIN memories AS own ON own.id = source_id
                    WHERE sources.memory_id = memories.id AND role = 'origin'
                    AND (own.thread_id != :thread OR own.briefed_by IS NOT NULL OR own.owner_id IS NOT NULL))
    ORDER BY memories.id"""

_Entry = tuple[sqlite3.Row, Extras]


def _where(db: sqlite3.Connection, thread: Thread, channels: Mapping[str, Thread]) -> tuple[Where, str]:
    """Return a thread's place as the export has it, and its name."""
    # A thread's id means nothing in another home, so knowledge that is placed in a channel names the channel.
    target = channels.get(thread.place.server) if thread.place.gateway == KNOWLEDGE_GATEWAY else None
    own = target or thread
    partner = db.execute("SELECT gateway, platform_id FROM people WHERE id = ?", (own.partner_id,)).fetchone()
    place = own.place
    where = Where(
        gateway=place.gateway, server=place.server, id=place.platform_id, private=place.private, parent=place.parent,
        partner=partner and (partner[0], partner[1]), isolated=own.channel.isolated,
        knowledge=thread.place.name if target else "",
    )  # fmt: skip
    return where, place.name


def _account(row: sqlite3.Row) -> tuple[str, str] | None:
    return (row["gateway"], row["account"]) if row["account"] else None


def _entries(db: sqlite3.Connection, thread: Thread, where: Where) -> Iterator[_Entry]:
    for row in db.execute(_MESSAGES, {"thread": thread.id}):
        yield row, Extras(
            where=where, kind="message", account=_account(row), reply_to=row["reply_to"], roleplay=row["roleplay"],
            role="character" if row["agent_id"] else "bot" if row["bot"] else "person", act=row["act"],
        )  # fmt: skip
    for row in db.execute(_LEARNED, {"thread": thread.id, "kinds": json.dumps(list(_NAMES))}):
        claim = None
        if row["subject"] is not None:
            links = {"ends_with": row["fact_id"] and f"m{row['fact_id']}", "replaces": json.loads(row["replaces"])}
            claim = ClaimDetails.model_validate(dict(row) | links)
        yield row, Extras(
            where=where, kind=_NAMES[row["kind"]], account=_account(row), role="bot" if row["bot"] else "person",
            roleplay=row["roleplay"], sources=json.loads(row["sources"]), pinned=row["pinned"], claim=claim,
        )  # fmt: skip


def _json_lines(name: str, entries: Iterable[_Entry], zone: tzinfo) -> Iterator[str]:
    for row, extras in entries:
        line = {
            "id": row["id"] if extras.kind == "message" else f"m{row['memory_id']}",
            "channel": name,
            "author": row["speaker"],
            "time": datetime.fromtimestamp(row["time"], UTC).isoformat().replace("+00:00", "Z"),
            "text": row["text"],
            EXTRAS: extras.model_dump(exclude_defaults=True),
        }
        yield json.dumps(line, ensure_ascii=False) + "\n"


def _as_text(text: str) -> str:
    """Return text with its Markdown escaped and its lines kept inside one list item."""
    return "\\\n  ".join(_MARKDOWN.sub(r"\\\1", line.strip()) for line in text.splitlines() if line.strip())


def _markdown(name: str, entries: Iterable[_Entry], zone: tzinfo) -> Iterator[str]:
    def heading(entry: _Entry) -> str:
        row, extras = entry
        is_message = extras.kind == "message"
        return str(datetime.fromtimestamp(row["time"], zone).date()) if is_message else "What the agents have learned"

    for number, (title, own) in enumerate(groupby(entries, heading)):
        yield f"# {_as_text(name)}\n\n" * (not number) + f"## {title}\n\n"
        for row, extras in own:
            moment = datetime.fromtimestamp(row["time"], zone)
            if extras.kind == "message":
                yield f"- {moment:%H:%M} **{_as_text(row['speaker'])}:** {_as_text(row['text'])}\n"
            else:
                by = f" by {_as_text(row['speaker'])}" * (extras.kind == "note")
                label = f"{extras.kind}{by}{', no longer true' * row['is_replaced']}"
                yield f"- {moment.date()} ({label}) {_as_text(row['text'])}\n"
        yield "\n"


def write_export(
    record: Path, threads: Sequence[Thread], everywhere: Sequence[Thread], target: Path, zone: tzinfo, *, markdown: bool
) -> Counter[str]:
    """Write these threads to a new file, from one snapshot of the record. Return how many lines of each kind it has."""
    counts, channels = Counter[str](), {thread_key(thread): thread for thread in everywhere}
    part = target.with_name(f"{target.name}.part")

    def counted(entries: Iterable[_Entry]) -> Iterator[_Entry]:
        for entry in entries:
            counts[entry[1].kind.partition(" ")[0]] += 1
            yield entry

    if target.exists():
        raise CoterieError(f"{target} already exists. Give another file name.")
    try:
        with closing(sqlite3.connect(record)) as db, open(part, "w", encoding="utf-8", opener=private_opener) as file:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN")
            for thread in threads:
                where, name = _where(db, thread, channels)
                file.writelines(
                    (_markdown if markdown else _json_lines)(name, counted(_entries(db, thread, where)), zone)
                )
        part.replace(target)
    except OSError as error:
        raise CoterieError(f"{target} cannot be written: {error.strerror}.") from None
    finally:
        if part.is_file():
            part.unlink()
    return counts
