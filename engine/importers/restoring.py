"""Restores the notes, facts and summaries of Coterie's own export, once its messages are stored."""

import asyncio
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from engine.chat.profiles import refused_until
from engine.importers import imports
from engine.importers.formats.coterie import KINDS_BY_NAME, ClaimDetails, Extras
from engine.importers.manifest import open_staged
from engine.importers.planning import Plan
from engine.importers.store import Counts, Route, Sender
from engine.memory.kinds import KINDS
from engine.memory.layers.claims import Parts, add_claim, add_replacements
from engine.memory.layers.corrections import set_pinned
from engine.memory.layers.decisions import decision_on
from engine.memory.layers.derived import is_unwanted
from engine.memory.layers.entities import find_entity_unscoped, store_entity
from engine.memory.memories import SELECT_MEMORIES, Memory, add_memory, fetch_unscoped, mark_imported
from engine.storage.database import Database, Transaction
from engine.work.jobs import Jobs

_BATCH = 100
_PLACE_TOPICS = ("home", "work", "study")


@dataclass
class _Restorer:
    jobs: Jobs
    import_id: int
    ids: dict[str, int] = field(default_factory=dict)
    """The memory for each of the export's ids."""
    replaced: list[tuple[str, str]] = field(default_factory=list)

    async def restore(
        self, tx: Transaction, route: Route, sender: Sender, id: str, time: float, text: str, extras: Extras
    ) -> str:
        """Store one line unless it is known or unwanted, and return what it counts as."""
        kind, claim = KINDS_BY_NAME[extras.kind], extras.claim
        sql = f"{SELECT_MEMORIES} WHERE messages.thread_id = ? AND platform_id = ?"
        found = {one: await tx.records(Memory, sql, (route.thread_id, route.prefix + one)) for one in extras.sources}
        origins = [memory for own in found.values() for memory in own]
        sql = """SELECT id FROM memories WHERE thread_id = ? AND layer = ? AND kind IS ? AND text = ?
                 AND abs(time - ?) < 1 AND author_id IS ?"""
        layer = KINDS[kind].layer if kind else "fact"
        if known := await tx.value(sql, (route.thread_id, layer, kind, text, time, sender.person_id)):
            self.ids[id] = known
            return "learned known"
        said = next(iter(found.get((claim and claim.stated_in) or "", ())), None)
        refused = await refused_until(tx, [sender.person_id or 0])
        if len(origins) < len(found) or any(time <= until for until in refused.values()):
            return "learned unwanted"
        if (said and await decision_on(tx, said, text) == "unwanted") or (
            kind and origins and not claim and await is_unwanted(tx, kind, origins)
        ):
            return "learned unwanted"
        self.ids[id] = new = await add_memory(
            tx, self.jobs, layer, route.thread_id, sender.name, text, time,
            position=min((origin.position for origin in origins), default=time), author_id=sender.person_id, kind=kind,
            sources=[("origin", origin.id) for origin in origins],
        )  # fmt: skip
        await mark_imported(tx, new, self.import_id)
        if claim:
            await self._add_claim(tx, new, said, claim, route.is_roleplay)
            self.replaced += [(old, id) for old in claim.replaces]
        if extras.pinned:
            await set_pinned(tx, new, True)
        return "learned"

    async def _add_claim(
        self, tx: Transaction, memory_id: int, said: Memory | None, claim: ClaimDetails, roleplay: bool
    ) -> None:
        [by] = [said] if said else await fetch_unscoped(tx, [memory_id])
        subject = await find_entity_unscoped(tx, claim.subject, by, roleplay=roleplay)
        object_id = None
        if claim.object:
            is_place = claim.topic in _PLACE_TOPICS
            found = await find_entity_unscoped(tx, claim.object, by, roleplay=roleplay, is_place=is_place)
            object_id = await store_entity(tx, found)
        parts = Parts(
            by.person_id or -(by.agent_id or 0), claim.since, claim.subject, await store_entity(tx, subject),
            claim.predicate, claim.object, object_id, said.id if said else None, self.ids.get(claim.ends_with or ""),
            claim.quote, claim.topic, claim.state, claim.importance, subject.person_id not in (None, by.person_id),
        )  # fmt: skip
        await add_claim(tx, memory_id, parts)


async def restore_learned(db: Database, jobs: Jobs, import_id: int, path: Path, plan: Plan) -> None:
    """Restore a staging file's notes, facts and summaries. Doing so again, as after a kill, adds nothing."""
    restorer, last = _Restorer(jobs, import_id), 0

    def read() -> list[Any]:
        with closing(open_staged(path)) as staged:
            return staged.execute("SELECT rowid, * FROM learned WHERE rowid > ? LIMIT ?", (last, _BATCH)).fetchall()

    while rows := await asyncio.to_thread(read):
        await jobs.wait_for_replies()
        async with db.transaction() as tx:
            if not await imports.is_running(tx, import_id):
                return
            counts = Counts()
            for _, chat, speaker, id, time, text, details in rows:
                if route := plan.routes.get(chat):
                    sender, extras = plan.senders[speaker], Extras.model_validate_json(details)
                    counts[await restorer.restore(tx, route, sender, id, time, text, extras)] += 1
            await imports.record_step(tx, import_id, counts)
        last = rows[-1][0]
    async with db.transaction() as tx:
        ids = restorer.ids
        alive = {memory.id for memory in await fetch_unscoped(tx, ids.values())} if restorer.replaced else set()
        pairs = [(ids[old], ids[new]) for old, new in restorer.replaced if {ids.get(old), ids[new]} <= alive]
        await add_replacements(tx, pairs, with_history=False)
