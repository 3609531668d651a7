"""The `memories` table, which holds every layer, and the `sources` table, which links memories to each other."""

import asyncio
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from engine.chat.messages import Message, delete_messages
from engine.chat.profiles import has_opted_out
from engine.chat.threads import BEGINNING
from engine.language.stems import ANY_LANGUAGE, stem_terms
from engine.memory.keywords import partition_term, stored_terms
from engine.memory.kinds import KINDS
from engine.memory.leaked_replies import repeats_ephemeral
from engine.memory.queues import EMBEDDING, EXPIRY, queue
from engine.memory.scope import DOCUMENTS, IN_SCOPE, Scope, partition
from engine.storage.database import Database, Reader, Transaction
from engine.work.jobs import Job, Jobs

SourceRole = Literal["origin", "recalled", "transcript", "copy", "inherited"]
"""How a memory relates to one of its sources.

"origin": it was derived from the source. "recalled" and "transcript": the source was in that part of its prompt.
"copy": it is the source's copy in a platform thread, or a file that came with the source. "inherited": its prompt held
a message, since deleted, that had this source.
"""
Sources = Collection[tuple[SourceRole, int]]

Kind = str
"""What a derived memory is: a name from `kinds.KINDS`, or "superseded"."""


class Memory(NamedTuple):
    """One recallable item of any layer: a message, a note, or something derived from them."""

    id: int
    layer: str
    thread_id: int
    speaker: str
    text: str
    time: float
    position: float
    message_id: int | None
    platform_id: str | None
    person_id: int | None
    agent_id: int | None
    terms: str
    kind: Kind | None

    @property
    def is_broad(self) -> bool:
        """Whether it condenses many messages, as a summary or a theme does, rather than making one statement."""
        return self.layer in ("summary", "theme", "self") and self.kind != "lesson"

    @property
    def is_claim(self) -> bool:
        """Whether it is a statement that a later one can replace, such as a fact or a relation."""
        return self.kind in KINDS and KINDS[self.kind].is_claim

    @property
    def is_private(self) -> bool:
        """Whether commands show it only in private. An older version of an agent's own state always is."""
        return KINDS[self.kind].visibility == "private" if self.kind in KINDS else self.layer == "self"


MEMORY_COLUMNS = """memories.id, layer, memories.thread_id, memories.speaker, memories.text, memories.time,
    memories.position, message_id, messages.platform_id, author_id, agent_id, coalesce(terms, ''), memories.kind"""
MEMORY_TABLES = "memories LEFT JOIN messages ON messages.id = message_id"
SELECT_MEMORIES = f"SELECT {MEMORY_COLUMNS} FROM {MEMORY_TABLES}"
AMONG_IDS = "IN (SELECT value FROM json_each(:ids))"
_TERMS_BATCH = 500


def with_ids(ids: Iterable[int]) -> dict[str, str]:
    """Return the SQL parameter that `AMONG_IDS` needs."""
    return {"ids": json.dumps(list(ids))}


async def add_memory(
    tx: Transaction,
    jobs: Jobs,
    layer: str,
    thread_id: int,
    speaker: str,
    text: str,
    time: float,
    *,
    position: float | None = None,
    message_id: int | None = None,
    author_id: int | None = None,
    owner_id: int | None = None,
    briefing: bool = False,
    ephemeral: bool = False,
    kind: Kind | None = None,
    sources: Sources = (),
    marks: Iterable[str] = (),
) -> int:
    """Store a memory and return its id.

    Keyword search finds it as soon as this commits, by its text or by the extra terms in `marks`. Vector search finds
    it once the indexing jobs have run.
    """
    spoken = bool(message_id or author_id) and not briefing and layer != "document"
    own_partition = partition(thread_id, owner_id, briefing=briefing) + DOCUMENTS * (layer == "document")
    terms = stored_terms(text, speaker if spoken else "", author_id, own_partition, derived=bool(kind))
    terms += "".join(f"{mark} " for mark in marks)
    memory_id: int = await tx.value(
        """INSERT INTO memories (layer, thread_id, owner_id, message_id, author_id, briefed_by,
                                 speaker, text, time, position, ephemeral, terms, kind)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        (
            layer, thread_id, owner_id, message_id, author_id, author_id if briefing else None,
            speaker, text, time, time if position is None else position, ephemeral, terms, kind,
        ),
    )  # fmt: skip
    await queue(tx, jobs, EXPIRY if ephemeral else EMBEDDING)
    if sources:
        await add_sources(tx, memory_id, sources)
    return memory_id


async def add_sources(tx: Transaction, memory_id: int, sources: Sources) -> None:
    """Record a memory's sources, skipping any that no longer exist."""
    await tx.run(
        """INSERT OR IGNORE INTO sources (memory_id, source_id, role)
           SELECT ?, memories.id, json_extract(value, '$[0]') FROM json_each(?)
           JOIN memories ON memories.id = json_extract(value, '$[1]')""",
        (memory_id, json.dumps(list(sources))),
    )
    # Also record its origins' origins, so that neither scope nor forgetting has to follow a chain.
    await tx.run(
        """INSERT OR IGNORE INTO sources (memory_id, source_id, role)
           SELECT own.memory_id, further.source_id, 'origin' FROM sources AS own
           JOIN sources AS further ON further.memory_id = own.source_id AND further.role = 'origin'
           WHERE own.memory_id = ? AND own.role = 'origin'""",
        (memory_id,),
    )


async def add_message_memory(tx: Transaction, jobs: Jobs, message: Message, sources: Sources) -> tuple[int, bool]:
    """Store a message in the episodic layer. Return the memory's id, and whether it is ephemeral."""
    if message.person_id:
        ephemeral = await has_opted_out(tx, message.person_id)
    else:  # a reply reveals too much of an ephemeral question to be kept for longer
        ephemeral = bool(await tx.value("SELECT ephemeral FROM memories WHERE message_id = ?", (message.reply_to,)))
        ephemeral = ephemeral or await repeats_ephemeral(tx, message.text, [source_id for _, source_id in sources])
    memory_id = await add_memory(
        tx, jobs, "episodic", message.thread_id, message.speaker, message.text, message.time,
        position=message.position, message_id=message.id, author_id=message.person_id, ephemeral=ephemeral,
        sources=sources,
    )  # fmt: skip
    return memory_id, ephemeral


async def add_imported_memories(tx: Transaction, import_id: int, first_message_id: int, terms: Sequence[str]) -> int:
    """Store consecutive messages in the episodic layer, given their terms. Return the first of their consecutive ids.

    It is one statement, since the keyword index writes a new segment for each.
    """
    newest: int = await tx.value("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'memories'")
    await tx.run(
        """INSERT INTO memories
           (layer, thread_id, message_id, author_id, speaker, text, time, position, terms, import_id)
           SELECT 'episodic', thread_id, messages.id, person_id, speaker, text, time, position, value, ?
           FROM json_each(?) CROSS JOIN messages ON messages.id = ? + key""",
        (import_id, json.dumps(terms, ensure_ascii=False), first_message_id),
    )
    return newest + 1


async def mark_imported(tx: Transaction, memory_id: int, import_id: int) -> None:
    """Record that a memory came from an import, so that it is undone with that."""
    await tx.run("UPDATE memories SET import_id = ? WHERE id = ?", (import_id, memory_id))


async def add_passage_memories(
    tx: Transaction, jobs: Jobs, file_id: int, passages: Iterable[tuple[str, str, str]]
) -> list[int]:
    """Store passages (heading, text, terms) with their file's partition and time, and return their ids in order."""
    newest = await tx.value("SELECT max(id) FROM memories")
    own = partition_term(await tx.value("SELECT partition FROM memories WHERE id = ?", (file_id,)))
    await tx.run_many(
        """INSERT INTO memories (layer, kind, thread_id, owner_id, briefed_by, time, position, speaker, text, terms)
           SELECT layer, 'passage', thread_id, owner_id, briefed_by, time, position, ?, ?, ?
           FROM memories WHERE id = ?""",
        [(heading, text, f" {terms} {own} ", file_id) for heading, text, terms in passages],
    )
    await tx.run("INSERT INTO sources SELECT id, ?, 'origin' FROM memories WHERE id > ?", (file_id, newest))
    await queue(tx, jobs, EMBEDDING)
    return await tx.column("SELECT id FROM memories WHERE id > ? ORDER BY id", (newest,))


async def add_readers(tx: Transaction, source_id: int, readers: Iterable[tuple[int, SourceRole]]) -> None:
    """Record one memory as a source of several others, each given as an id and a role, if they still exist."""
    rows = [(source_id, role, id) for id, role in readers]
    await tx.run_many("INSERT INTO sources SELECT id, ?, ? FROM memories WHERE id = ?", rows)


async def retire_memories(tx: Transaction, ids: Collection[int]) -> None:
    """Delete older versions. One that is a source is kept as "superseded", so that forgetting finds leaked replies."""
    unread = "NOT EXISTS (SELECT 1 FROM sources WHERE source_id = memories.id)"
    await tx.run(f"DELETE FROM memories WHERE id {AMONG_IDS} AND {unread}", with_ids(ids))
    await tx.run(f"UPDATE memories SET kind = 'superseded' WHERE id {AMONG_IDS}", with_ids(ids))


async def delete_memories(tx: Transaction, ids: Collection[int], message_ids: Collection[int]) -> None:
    """Delete memories, and the given messages with them. Only `Forgetting` calls this."""
    # A later reply may repeat another secret from a message that is deleted now, so it inherits that one's sources.
    await tx.run(
        f"""INSERT OR IGNORE INTO sources SELECT later.memory_id, own.source_id, 'inherited' FROM sources AS later
            CROSS JOIN sources AS own ON own.memory_id = later.source_id
            WHERE later.source_id {AMONG_IDS} AND later.role != 'origin' AND later.memory_id NOT {AMONG_IDS}
            AND own.source_id NOT {AMONG_IDS}""",
        with_ids(ids),
    )
    await delete_messages(tx, message_ids)
    await tx.run(f"DELETE FROM memories WHERE id {AMONG_IDS}", with_ids(ids))


async def fill_terms(db: Database, jobs: Jobs, job: Job) -> None:
    """Give keyword terms to one batch of memories. A migration queues this job when it leaves some without."""
    async with db.transaction() as tx:
        rows = await tx.all(
            """SELECT id, text, iif(briefed_by, '', speaker), author_id, partition FROM memories
               WHERE id > ? AND terms IS NULL ORDER BY id LIMIT ?""",
            (job.cursor, _TERMS_BATCH),
        )
        await tx.run_many(
            "UPDATE memories SET terms = ? WHERE id = ?", [(stored_terms(*row[1:]), row[0]) for row in rows]
        )
        await (jobs.advance(tx, job, rows[-1][0], 0) if len(rows) == _TERMS_BATCH else jobs.finish(tx, job))


async def add_stems(db: Database, jobs: Jobs, job: Job) -> None:
    """Add stems to the terms of one batch of memories. An import or a migration queues this for those without."""
    await jobs.wait_for_replies()
    rows = await db.all("SELECT id, text FROM memories WHERE id > ? ORDER BY id LIMIT ?", (job.cursor, _TERMS_BATCH))
    stems = await asyncio.to_thread(lambda: [(" ".join(stem_terms(text)), id) for id, text in rows])
    async with db.transaction() as tx:
        await tx.run_many(
            f"UPDATE memories SET terms = terms || ? || ' ' WHERE id = ? AND NOT instr(terms, ' {ANY_LANGUAGE} ')",
            [row for row in stems if row[0]],
        )
        await (jobs.advance(tx, job, rows[-1][0], 0) if len(rows) == _TERMS_BATCH else jobs.finish(tx, job))


async def find_note(db: Reader, thread_id: int, author_id: int, owner_id: int | None, text: str) -> int | None:
    """Return the id of the note in this thread that has exactly this author, owner and text, or None."""
    found: int | None = await db.value(
        """SELECT id FROM memories WHERE thread_id = ? AND layer = 'fact' AND author_id = ? AND owner_id IS ?
           AND briefed_by IS NULL AND kind IS NULL AND text = ?""",
        (thread_id, author_id, owner_id, text),
    )
    return found


async def notes_by(db: Reader, scope: Scope, authors: Collection[int]) -> list[Memory]:
    """Return the notes in scope that these people have asked to have remembered, oldest first."""
    sql = f"""{SELECT_MEMORIES} WHERE author_id {AMONG_IDS} AND layer = 'fact' AND memories.kind IS NULL
              AND briefed_by IS NULL AND {IN_SCOPE} ORDER BY memories.id"""
    return await db.records(Memory, sql, {**scope.parameters, **with_ids(authors)})


async def fetch(db: Reader, scope: Scope, ids: Collection[int]) -> dict[int, Memory]:
    """Return those of `ids` that exist and are in scope, by id. This check overrides whatever an index proposed."""
    sql = f"{SELECT_MEMORIES} WHERE memories.id {AMONG_IDS} AND {IN_SCOPE}"
    return {row[0]: Memory(*row) for row in await db.all(sql, {**scope.parameters, **with_ids(ids)})}


async def fetch_unscoped(db: Reader, ids: Collection[int], authors: Collection[int] | None = None) -> list[Memory]:
    """Return those of `ids` by these authors, or by anyone, from any thread. Do not show them to anyone."""
    found = await db.records(Memory, f"{SELECT_MEMORIES} WHERE memories.id {AMONG_IDS}", with_ids(ids))
    return [memory for memory in found if authors is None or memory.person_id in authors]


async def all_exist(db: Reader, ids: Collection[int]) -> bool:
    """Return True if none of these memories has been deleted. The ids must be distinct."""
    return bool(await db.value(f"SELECT count(*) FROM memories WHERE id {AMONG_IDS}", with_ids(ids)) == len(ids))


async def memory_id_of(db: Reader, message_id: int) -> int:
    """Return the id of a message's memory, or 0 if it has none."""
    return int(await db.value("SELECT id FROM memories WHERE message_id = ?", (message_id,)) or 0)


async def memory_of(db: Reader, scope: Scope, message_id: int) -> Memory | None:
    """Return a message's memory, or None if it has none in scope."""
    row = await db.one(
        f"{SELECT_MEMORIES} WHERE message_id = :id AND {IN_SCOPE}", {**scope.parameters, "id": message_id}
    )
    return Memory(*row) if row else None


async def recent_messages(db: Reader, scope: Scope, limit: int, since: float = BEGINNING) -> list[Memory]:
    """Return the newest messages of the scope's own thread that are in scope, oldest first."""
    rows = await db.all(
        f"""{SELECT_MEMORIES} WHERE memories.thread_id = :here AND layer = 'episodic' AND {IN_SCOPE}
            AND memories.position >= :since ORDER BY memories.position DESC, message_id DESC LIMIT :limit""",
        {**scope.parameters, "limit": limit, "since": since},
    )
    return [Memory(*row) for row in reversed(rows)]


async def origins(db: Reader, memory_id: int, limit: int) -> list[tuple[int, int]]:
    """Return the thread id and message id of the first `limit` messages that a memory was derived from."""
    rows = await db.all(
        """SELECT thread_id, message_id FROM sources JOIN memories ON id = source_id
           WHERE memory_id = ? AND role = 'origin' AND message_id IS NOT NULL ORDER BY id LIMIT ?""",
        (memory_id, limit),
    )
    return [(thread_id, message_id) for thread_id, message_id in rows]


async def source_names(db: Reader, memory: Memory) -> list[str]:
    """Return the platform ids of the messages that a memory was derived from, or else the memory's own.

    One that has no platform id is named "memory-" followed by its memory id.
    """
    rows = await db.all(
        f"""SELECT coalesce(platform_id, 'memory-' || memories.id) FROM {MEMORY_TABLES} WHERE kind IS NULL
            AND memories.id IN (SELECT source_id FROM sources WHERE memory_id = ? AND role = 'origin')
            ORDER BY memories.position""",
        (memory.id,),
    )
    return [row[0] for row in rows] or [memory.platform_id or f"memory-{memory.id}"]


async def prompt_sources(db: Reader, message_id: int) -> list[tuple[SourceRole, int]]:
    """Return the role and id of each memory that was in a reply's prompt."""
    sql = "SELECT role, source_id FROM sources WHERE memory_id = (SELECT id FROM memories WHERE message_id = ?)"
    return [(role, source_id) for role, source_id in await db.all(sql, (message_id,))]


async def prompt_threads(db: Reader, message_id: int) -> set[int]:
    """Return the ids of the threads of all the memories in a reply's prompt, and of their origins."""
    ids = with_ids(source_id for role, source_id in await prompt_sources(db, message_id) if role != "inherited")
    rows = await db.all(
        f"""SELECT DISTINCT thread_id FROM memories WHERE id {AMONG_IDS}
            OR id IN (SELECT source_id FROM sources WHERE role = 'origin' AND memory_id {AMONG_IDS})""",
        ids,
    )
    return {row[0] for row in rows}
