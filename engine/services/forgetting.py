"""Finding what a person wants forgotten, forgetting it, and a channel's retention period."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from config.errors import CoterieError
from engine.chat.messages import find_message
from engine.chat.profiles import linked_ids
from engine.chat.rights import NotAllowed, Rank
from engine.chat.threads import set_channel
from engine.language.terms import terms
from engine.memory.forgetting.expiry import older_than
from engine.memory.forgetting.forget import Forgotten, originals
from engine.memory.keywords import keywords_in
from engine.memory.layers.claims import claims_among_unscoped
from engine.memory.layers.corrections import plans_from_unscoped
from engine.memory.layers.derived import saying_the_same
from engine.memory.memories import Memory, fetch, fetch_unscoped, memory_of, recent_messages
from engine.memory.queues import EXPIRY, queue
from engine.memory.visibility import Viewer, owns_or_moderates, showable
from engine.retrieval.candidates import surroundings
from engine.services.base import Engine, viewer_scope
from engine.services.browsing import PAGE, one_memory, quotes_of
from engine.services.quotes import Quote, quotes
from engine.storage.database import Transaction
from engine.work.clock import DAY_SECONDS

MOST_MATCHES = 500
_QUOTED = 8
_BURST_SECONDS = 30


class Matches(NamedTuple):
    """What a search has found that the viewer may have forgotten."""

    ids: list[int]
    """All of it, to be passed to `forget`."""
    quoted: list[Quote]
    """The first few."""
    elsewhere: int
    """How many are out of scope, and so can be forgotten from here but not shown."""
    beside: list[Quote]
    """What was said in the same burst. It is not among `ids`."""
    is_capped: bool
    """True if the search stopped at `MOST_MATCHES`."""


class Outcome(NamedTuple):
    """What was forgotten, and of what sort the chosen memories were."""

    forgotten: Forgotten
    any_posted: bool
    all_derived: bool


async def _erasable(engine: Engine, viewer: Viewer, memories: Sequence[Memory]) -> list[Memory]:
    return [memory for memory in memories if await owns_or_moderates(engine.db, viewer, memory)]


async def _same_burst(engine: Engine, viewer: Viewer, memories: Sequence[Memory]) -> list[Memory]:
    """Return what the same people said just around these. The secret is often in the message after the words."""
    runs, _ = await surroundings(engine.db, [memory.id for memory in memories])
    near = await fetch(engine.db, await viewer_scope(engine, viewer), {id for run in runs for id in run})
    return [
        one
        for one in sorted(near.values())
        if any(
            (one.person_id, one.thread_id) == (said.person_id, said.thread_id)
            and abs(one.time - said.time) <= _BURST_SECONDS
            for said in memories
            if said.person_id
        )
    ]


async def _matches(
    engine: Engine, viewer: Viewer, found: Sequence[Memory], elsewhere: Sequence[Memory] = (), *, is_named: bool = True
) -> Matches:
    """Narrow what was found to what the viewer may forget. To name only other people's memories is an error."""
    found = await showable(engine.db, viewer, found)
    allowed = await _erasable(engine, viewer, found)
    if found and is_named and not (allowed or elsewhere):
        raise NotAllowed("You can forget only your own words, or what was said in a channel that you moderate.")
    chosen = [*allowed, *elsewhere]
    ids = [memory.id for memory in chosen]
    beside = [memory for memory in await _same_burst(engine, viewer, chosen[:_QUOTED]) if memory.id not in ids]
    return Matches(
        ids,
        await quotes(engine, viewer, allowed[:_QUOTED]),
        len(elsewhere),
        await quotes(engine, viewer, beside, _QUOTED),
        len(found) >= MOST_MATCHES,
    )


async def find_by_ids(engine: Engine, viewer: Viewer, ids: Collection[int]) -> Matches:
    """Find memories by id. The viewer's own are found wherever they are, and so are all for the operator."""
    found = await fetch(engine.db, await viewer_scope(engine, viewer), ids)
    authors = None if viewer.rights.allows(Rank.OPERATOR) else await linked_ids(engine.db, viewer.person.id)
    elsewhere = await fetch_unscoped(engine.db, set(ids) - found.keys(), authors)
    return await _matches(engine, viewer, list(found.values()), elsewhere)


async def find_by_words(engine: Engine, viewer: Viewer, words: str) -> Matches:
    """Find the memories that hold all of these words, newest first."""
    db, scope = engine.db, await viewer_scope(engine, viewer)
    if not (wanted := set(terms(words))):
        raise CoterieError(
            "Those words are too common to search by. Give one that stands out, or reply to the message."
        )
    keywords = await keywords_in(db, scope)
    ids = await keywords.holding(wanted, await linked_ids(db, viewer.person.id), MOST_MATCHES)
    if viewer.rights.moderated or viewer.rights.allows(Rank.MODERATOR):
        ids += await keywords.holding(wanted, (), MOST_MATCHES)
    ephemeral = [said for said in await recent_messages(db, scope, MOST_MATCHES) if wanted <= set(said.terms.split())]
    found = await fetch(db, scope, ids) | {said.id: said for said in ephemeral}
    return await _matches(engine, viewer, sorted(found.values(), key=lambda memory: -memory.id), is_named=False)


async def find_by_message(engine: Engine, viewer: Viewer, platform_id: str | None) -> Matches:
    """Find that message of the viewer's thread, or with no id, the viewer's last one."""
    db, scope = engine.db, await viewer_scope(engine, viewer)
    if platform_id:
        message = await find_message(db, viewer.thread.id, platform_id)
        memory = message and await memory_of(db, scope, message.id)
        return await _matches(engine, viewer, [memory] if memory else [])
    own = [said for said in await recent_messages(db, scope, MOST_MATCHES) if said.person_id == viewer.person.id]
    return await _matches(engine, viewer, own[-1:])


async def _chosen(tx: Transaction, allowed: Sequence[Memory]) -> list[int]:
    """Return the ids of these memories, of their originals and twins, and of the plans that were made from them."""
    chosen = [memory.id for memory in allowed]
    chosen += [*await originals(tx, chosen), *await saying_the_same(tx, allowed)]
    return [*chosen, *await plans_from_unscoped(tx, await claims_among_unscoped(tx, chosen))]


async def going_with(engine: Engine, viewer: Viewer, memory_id: int) -> tuple[list[Quote], int]:
    """Return what forgetting a memory would take with it: the first that the viewer can see, and how many others."""
    if not (allowed := await _erasable(engine, viewer, [(await one_memory(engine, viewer, memory_id)).memory])):
        raise NotAllowed("You can forget only your own words, or what was said in a channel that you moderate.")
    async with engine.db.transaction() as tx:
        ids, _ = await engine.memory.forgetting.reach(tx, set(await _chosen(tx, allowed)))
    shown = await quotes_of(engine, viewer, sorted(ids - {memory_id})[:PAGE])
    return shown, len(ids) - 1 - len(shown)


async def forget(engine: Engine, viewer: Viewer, ids: Collection[int]) -> Outcome:
    """Forget for good those of the memories that are the viewer's own or from a thread that they moderate."""
    allowed = await _erasable(engine, viewer, await fetch_unscoped(engine.db, ids))
    async with engine.db.transaction() as tx:
        forgotten = await engine.memory.forgetting.forget(tx, await _chosen(tx, allowed))
    return Outcome(forgotten, any(one.message_id for one in allowed), all(one.kind for one in allowed))


async def count_expiring(engine: Engine, viewer: Viewer, days: int) -> int:
    """Return how many messages of the viewer's thread that retention period would forget at once."""
    viewer.rights.require(Rank.MODERATOR, "set the retention period")
    return await older_than(engine.db, viewer.thread, engine.clock() - days * DAY_SECONDS) if days else 0


async def set_retention(engine: Engine, viewer: Viewer, days: int) -> None:
    """Have the thread's messages forgotten after that many days, starting now. With 0, they are kept."""
    viewer.rights.require(Rank.MODERATOR, "set the retention period")
    async with engine.db.transaction() as tx:
        await set_channel(tx, viewer.thread, retention_days=days)
        await queue(tx, engine.jobs, EXPIRY)
    await engine.memory.expiry.sweep()
