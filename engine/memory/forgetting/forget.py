"""Forgetting. It commits at once, for every layer and for what was made from it; `scrubbing` follows."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.chat.profiles import erase_profiles, linked_ids
from engine.chat.threads import Thread, anonymise_dms, clear_scenes
from engine.language.terms import is_content_word, terms
from engine.memory.forgetting.scrubbing import Scrubbing
from engine.memory.layers.feedback import erase_feedback
from engine.memory.leaked_replies import find_echoes, gives_away, repeated
from engine.memory.memories import AMONG_IDS, delete_memories, with_ids
from engine.memory.queues import FEEDING, queue
from engine.memory.shared_knowledge import annexes, thread_key
from engine.models.pool import Pool
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

GRAPH_FILE = "graph-"
"""Begins the name of a picture of the graph."""
_WITHHELD = "Something in this answer has been forgotten since. Ask again."
_FEW = 500
"""Of more memories than this, no text is read: whatever may hold some of it is simply dropped."""
Hook = Callable[[Transaction, Collection[int]], Awaitable[None]]
"""Clears an owner's table of what belongs to the threads or people with these ids."""


@dataclass(frozen=True)
class Forgotten:
    chosen: int = 0
    derived: int = 0
    replies: int = 0


async def _column(db: Reader, sql: str, ids: Collection[int]) -> list[Any]:
    return await db.column(sql, with_ids(ids))


async def _made_from(db: Reader, ids: Collection[int], *, copies: bool) -> list[int]:
    roles = "'origin', 'copy'" if copies else "'origin'"
    return await _column(db, f"SELECT memory_id FROM sources WHERE role IN ({roles}) AND source_id {AMONG_IDS}", ids)


async def originals(db: Reader, ids: Collection[int]) -> list[int]:
    """Of those that are a platform thread's copy of its starter."""
    return await _column(db, f"SELECT source_id FROM sources WHERE role = 'copy' AND memory_id {AMONG_IDS}", ids)


async def _note_origins(tx: Transaction, again: Collection[int], never_again: Collection[int]) -> None:
    origins = f"""SELECT source_id, coalesce(kind, layer) FROM sources JOIN memories ON id = memory_id
                  WHERE role = 'origin' AND memory_id {AMONG_IDS}"""
    await tx.run(f"INSERT OR IGNORE INTO to_remake {origins}", with_ids(again))
    await tx.run(f"INSERT OR IGNORE INTO not_to_remake {origins}", with_ids(never_again))


async def mark_remade(tx: Transaction, origins: Collection[tuple[int, str]]) -> None:
    """Record that reflection has queued the remaking of what was lost, for each origin's id and the lost kind."""
    await tx.run_many("DELETE FROM to_remake WHERE source_id = ? AND kind = ?", origins)


class Forgetting:
    """The one way in which anything is forgotten.

    A module above `memory/` whose table holds people's words, and does not cascade from `memories`, adds a hook to
    `on_threads`, `on_people` or `on_expiry`. Each hook runs in the transaction that forgets.
    """

    def __init__(self, jobs: Jobs, roster: Roster, outbox: Outbox, pool: Pool, scrubbing: Scrubbing) -> None:
        self._jobs = jobs
        self._roster = roster
        self._outbox = outbox
        self._pool = pool
        self._scrubbing = scrubbing
        self._clearing: set[asyncio.Task[None]] = set()
        self.on_threads: list[Hook] = []
        self.on_people: list[Hook] = []
        self.on_expiry: list[Callable[[Transaction, float], Awaitable[None]]] = []

    async def forget(
        self,
        tx: Transaction,
        ids: Collection[int],
        *,
        echoes: bool = True,
        retract: bool = False,
        kept: str = "",
        remake: bool = True,
    ) -> Forgotten:
        """Forget memories and all that was derived from them, and return how many went.

        With `echoes`, replies that repeat them go too, and with `retract`, the plain ones from the platform as well.

        `kept` is the text that an edit leaves standing. The message itself then stays, to be remembered anew.
        With `remake`, reflection is owed what was derived from them, made again from its other origins.
        """
        if not (chosen := set(await _column(tx, f"SELECT id FROM memories WHERE id {AMONG_IDS}", ids))):
            return Forgotten()
        doomed = await self._with_derived(tx, chosen, copies=not kept)
        replies = await find_echoes(tx, doomed, kept, self._character) if echoes else []
        doomed |= await self._with_derived(tx, {reply.memory_id for reply in replies}, copies=True)
        for reply in replies:
            if retract and reply.is_plain:
                await self._outbox.revise_line(tx, reply.message_id, "")
        sql = f"SELECT text FROM memories WHERE id {AMONG_IDS}"
        texts = await _column(tx, sql, doomed) if len(doomed) <= _FEW else None
        await self._withhold_answers(tx, doomed, texts)
        await _note_origins(tx, doomed - chosen if remake else (), chosen)
        sql = f"SELECT message_id FROM memories WHERE id {AMONG_IDS} AND message_id IS NOT NULL"
        messages = await _column(tx, sql, doomed - chosen if kept else doomed)
        await self._outbox.empty_lines(tx, messages)
        await delete_memories(tx, doomed, messages)
        await queue(tx, self._jobs, FEEDING)
        await self._scrubbing.queue(tx)
        tx.after_commit.append(lambda: self._clear_caches(texts))
        return Forgotten(len(chosen), len(doomed) - len(chosen) - len(replies), len(replies))

    async def _with_derived(self, tx: Transaction, ids: set[int], *, copies: bool) -> set[int]:
        made = await _made_from(tx, ids, copies=copies)
        return {*ids, *made, *await _made_from(tx, made, copies=False)}

    def _character(self, agent_id: int) -> str:
        agent = self._roster.get(agent_id)
        book = agent and agent.card and agent.card.character_book
        return " ".join([agent.persona if agent else "", *(entry.content for entry in (book.entries if book else ()))])

    async def _withhold_answers(self, tx: Transaction, doomed: Collection[int], texts: list[str] | None) -> None:
        if not (waiting := await self._outbox.waiting_answers(tx)):
            return
        secrets = [set(terms(text)) for text in texts or ()]
        authors = await _column(tx, f"SELECT DISTINCT author_id FROM memories WHERE id {AMONG_IDS}", doomed)
        for key, text, has_file, partner_id in waiting:
            if has_file and text.startswith(GRAPH_FILE):
                affected = True
            elif has_file:  # the only other file with memories in it is a person's own export, which goes to their DM
                affected = partner_id and not (await linked_ids(tx, partner_id)).isdisjoint(authors)
            else:
                affected = texts is None or any(gives_away(repeated(secret, text), secret) for secret in secrets)
            if affected:
                await self._outbox.withhold(tx, key, _WITHHELD)

    def _clear_caches(self, texts: list[str] | None) -> None:
        telling = texts and [
            text for text in texts if len(found := terms(text)) > 1 or any(map(is_content_word, found))
        ]
        task = asyncio.create_task(self._pool.forget(telling))
        self._clearing.add(task)
        task.add_done_callback(self._clearing.discard)

    async def forget_threads(
        self, tx: Transaction, threads: Sequence[Thread], annexed_to: Collection[str] = ()
    ) -> None:
        """Forget all that was said in these threads, and all the knowledge that was placed there."""
        ids = [thread.id for thread in (*threads, *await annexes(tx, {*annexed_to, *map(thread_key, threads)}))]
        await self.forget(tx, await _column(tx, f"SELECT id FROM memories WHERE thread_id {AMONG_IDS}", ids))
        await self._outbox.empty_threads(tx, ids)
        for hook in self.on_threads:
            await hook(tx, ids)
        await clear_scenes(tx, ids)

    async def erase(self, tx: Transaction, people: Collection[int], until: float) -> Forgotten:
        """Forget all these people's words, all of their DMs, and the answers that call them by name."""
        dms = f"(SELECT id FROM threads WHERE partner_id {AMONG_IDS})"
        sql = f"SELECT id FROM memories WHERE author_id {AMONG_IDS} OR thread_id IN {dms}"
        by_name = f"""SELECT memories.id FROM memories AS own JOIN messages AS reply ON reply.reply_to = own.message_id
                      JOIN memories ON memories.message_id = reply.id
                      WHERE own.author_id {AMONG_IDS} AND reply.agent_id AND instr(reply.text, own.speaker)"""
        forgotten = await self.forget(tx, await _column(tx, f"{sql} UNION {by_name}", people))
        await erase_feedback(tx, people)
        for hook in self.on_people:
            await hook(tx, people)
        await anonymise_dms(tx, people)
        await erase_profiles(tx, people, until)
        await self._scrubbing.queue(tx)
        return forgotten

    async def aclose(self) -> None:
        for task in self._clearing:
            task.cancel()
        await asyncio.gather(*self._clearing, return_exceptions=True)
