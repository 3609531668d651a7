"""Forgetting memories of any layer, and all that was derived from them.

The rows are deleted in the caller's transaction. `scrubbing` later removes their bytes from the files.
"""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from engine.chat.agents import Roster
from engine.chat.outbox import Outbox
from engine.chat.profiles import erase_profiles, linked_ids
from engine.chat.threads import Thread, anonymise_dms, clear_scenes
from engine.language.terms import terms
from engine.memory.forgetting.prompt_caches import PromptCaches
from engine.memory.forgetting.scrubbing import Scrubbing
from engine.memory.layers.decisions import record_decision
from engine.memory.layers.feedback import erase_feedback
from engine.memory.leaked_replies import LeakedReply, find_leaked_replies, gives_away, repeated
from engine.memory.memories import AMONG_IDS, delete_memories, with_ids
from engine.memory.queues import FEEDING, queue
from engine.memory.shared_knowledge import knowledge_threads, thread_key
from engine.storage.database import Reader, Transaction
from engine.work.jobs import Jobs

GRAPH_FILE = "graph-"
"""The prefix of the file name of a picture of the knowledge graph."""
_WITHHELD = "Something in this answer has been forgotten since. Ask again."
_MAX_TEXTS_COMPARED = 500
"""When more memories than this are forgotten, their text is not compared: all that might contain it is dropped."""
Hook = Callable[[Transaction, Collection[int]], Awaitable[None]]
"""A function that deletes another module's rows for the threads or people with the given ids."""


@dataclass(frozen=True)
class Forgotten:
    """How many memories were forgotten: those chosen, those derived from them, and leaked replies."""

    chosen: int = 0
    derived: int = 0
    replies: int = 0


async def _column(db: Reader, sql: str, ids: Collection[int]) -> list[Any]:
    return await db.column(sql, with_ids(ids))


async def _derived_ids(db: Reader, ids: Collection[int], *, copies: bool) -> list[int]:
    """Return the ids of the memories that were derived from `ids`, and with `copies`, of their copies too."""
    roles = "'origin', 'copy'" if copies else "'origin'"
    return await _column(db, f"SELECT memory_id FROM sources WHERE role IN ({roles}) AND source_id {AMONG_IDS}", ids)


async def originals(db: Reader, ids: Collection[int]) -> list[int]:
    """Return the ids of the memories that these are copies of, such as the message that started a platform thread."""
    return await _column(db, f"SELECT source_id FROM sources WHERE role = 'copy' AND memory_id {AMONG_IDS}", ids)


async def _note_origins(tx: Transaction, again: Collection[int], never_again: Collection[int]) -> None:
    """Record the origins of forgotten memories, so that reflection rebuilds `again` and never `never_again`."""
    origins = f"""SELECT source_id, coalesce(kind, layer) FROM sources JOIN memories ON id = memory_id
                  WHERE role = 'origin' AND memory_id {AMONG_IDS}"""
    await tx.run(f"INSERT OR IGNORE INTO to_remake {origins}", with_ids(again))
    await tx.run(f"INSERT OR IGNORE INTO not_to_remake {origins}", with_ids(never_again))
    await record_decision(tx, never_again, "unwanted")


async def mark_remade(tx: Transaction, origins: Collection[tuple[int, str]]) -> None:
    """Record that reflection has queued a rebuild for each pair of an origin's id and a forgotten kind."""
    await tx.run_many("DELETE FROM to_remake WHERE source_id = ? AND kind = ?", origins)


class Forgetting:
    """Forgets memories, threads and people. Everything that is forgotten goes through this class.

    A module above `memory/` whose table holds people's words, and does not cascade from `memories`, adds a hook to
    `on_threads`, `on_people` or `on_expiry`. Each hook runs in the transaction that forgets.
    """

    def __init__(self, jobs: Jobs, roster: Roster, outbox: Outbox, caches: PromptCaches, scrubbing: Scrubbing) -> None:
        self._jobs = jobs
        self._roster = roster
        self._outbox = outbox
        self._caches = caches
        self._scrubbing = scrubbing
        self.on_threads: list[Hook] = []
        self.on_people: list[Hook] = []
        self.on_expiry: list[Callable[[Transaction, float], Awaitable[None]]] = []

    async def forget(
        self,
        tx: Transaction,
        ids: Collection[int],
        *,
        with_leaked_replies: bool = True,
        retract: bool = False,
        kept: str = "",
        remake: bool = True,
    ) -> Forgotten:
        """Forget memories and all that was derived from them, and return how many were deleted.

        With `with_leaked_replies`, replies that repeat them are forgotten too. With `retract`, those that clearly do so
        are also deleted from the platform.

        For an edited message, `kept` is its new text. The message itself then stays, and the caller remembers it again.

        With `remake`, reflection later rebuilds the derived memories from their remaining origins.
        """
        if not (chosen := set(await _column(tx, f"SELECT id FROM memories WHERE id {AMONG_IDS}", ids))):
            return Forgotten()
        to_delete, replies = await self.reach(tx, chosen, kept, with_leaked_replies=with_leaked_replies)
        for reply in replies:
            if retract and reply.is_plain:
                await self._outbox.revise_line(tx, reply.message_id, "")
        sql = f"SELECT text FROM memories WHERE id {AMONG_IDS}"
        texts = await _column(tx, sql, to_delete) if len(to_delete) <= _MAX_TEXTS_COMPARED else None
        await self._withhold_answers(tx, to_delete, texts)
        await _note_origins(tx, to_delete - chosen if remake else (), chosen)
        sql = f"SELECT message_id FROM memories WHERE id {AMONG_IDS} AND message_id IS NOT NULL"
        messages = await _column(tx, sql, to_delete - chosen if kept else to_delete)
        await self._outbox.empty_lines(tx, messages)
        await delete_memories(tx, to_delete, messages)
        await queue(tx, self._jobs, FEEDING)
        await self._scrubbing.queue(tx)
        tx.after_commit.append(lambda: self._caches.forget(to_delete, texts))
        return Forgotten(len(chosen), len(to_delete) - len(chosen) - len(replies), len(replies))

    async def reach(
        self, tx: Transaction, chosen: set[int], kept: str = "", *, with_leaked_replies: bool = True
    ) -> tuple[set[int], Sequence[LeakedReply]]:
        """Return the ids of all that `forget` would delete, and the replies among that. Nothing is changed."""
        ids = await self._with_derived(tx, chosen, copies=not kept)
        replies = await find_leaked_replies(tx, ids, kept, self._character_text) if with_leaked_replies else []
        return ids | await self._with_derived(tx, {reply.memory_id for reply in replies}, copies=True), replies

    async def _with_derived(self, tx: Transaction, ids: set[int], *, copies: bool) -> set[int]:
        made = await _derived_ids(tx, ids, copies=copies)
        return {*ids, *made, *await _derived_ids(tx, made, copies=False)}

    def _character_text(self, agent_id: int) -> str:
        """Return the text of an agent's persona and lorebook."""
        agent = self._roster.get(agent_id)
        book = agent and agent.card and agent.card.character_book
        return " ".join([agent.persona if agent else "", *(entry.content for entry in (book.entries if book else ()))])

    async def _withhold_answers(self, tx: Transaction, to_delete: Collection[int], texts: list[str] | None) -> None:
        """Replace undelivered answers that may contain forgotten text with a notice. `texts` is None if unknown."""
        if not (waiting := await self._outbox.waiting_answers(tx)):
            return
        secrets = [set(terms(text)) for text in texts or ()]
        authors = await _column(tx, f"SELECT DISTINCT author_id FROM memories WHERE id {AMONG_IDS}", to_delete)
        for key, text, has_file, partner_id in waiting:
            if has_file and text.startswith(GRAPH_FILE):
                affected = True
            elif has_file:  # the only other file with memories in it is a person's own export, which goes to their DM
                affected = partner_id and not (await linked_ids(tx, partner_id)).isdisjoint(authors)
            else:
                affected = texts is None or any(gives_away(repeated(secret, text), secret) for secret in secrets)
            if affected:
                await self._outbox.withhold(tx, key, _WITHHELD)

    async def forget_threads(
        self, tx: Transaction, threads: Sequence[Thread], target_keys: Collection[str] = ()
    ) -> None:
        """Forget everything in these threads, and the knowledge placed in them or at the targets in `target_keys`."""
        ids = [
            thread.id for thread in (*threads, *await knowledge_threads(tx, {*target_keys, *map(thread_key, threads)}))
        ]
        await self.forget(tx, await _column(tx, f"SELECT id FROM memories WHERE thread_id {AMONG_IDS}", ids))
        await self._outbox.empty_threads(tx, ids)
        for hook in self.on_threads:
            await hook(tx, ids)
        await clear_scenes(tx, ids)

    async def erase(self, tx: Transaction, people: Collection[int], until: float) -> Forgotten:
        """Forget everything that these people wrote, all of their DMs, and replies to them that use their name."""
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
        tx.after_commit.append(self._caches.forget_conversations)
        return forgotten
