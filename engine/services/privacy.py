"""A person's say over what is held about them. Each service covers the viewer alone, under all their linked ids.

What these return comes from every thread that the person has written in, so a front end delivers it to them alone.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any, NamedTuple

from config.errors import CoterieError
from engine.chat import profiles
from engine.chat.agents import Agent
from engine.chat.outbox import ANSWER
from engine.chat.personas import personas_of
from engine.chat.profiles import Profile, linked_ids
from engine.chat.threads import dms_of
from engine.memory import personal_data
from engine.memory.forgetting.forget import Forgotten
from engine.memory.layers.agent_state import views_of_unscoped
from engine.memory.visibility import Viewer
from engine.services.base import Engine
from engine.study.flashcards import cards_unscoped


class Overview(NamedTuple):
    """What is held about a person, in brief."""

    accounts: list[Profile]
    counts: list[tuple[str, str, str, int]]
    """Each has a gateway, a place, a kind of memory and how many there are."""
    views: list[tuple[Agent | None, str, str]]
    """Each has the agent, unless that is deleted, the place that the view is from, and its text."""
    may_be_profiled: bool


async def overview(engine: Engine, viewer: Viewer) -> Overview:
    """Return the viewer's accounts, how much is held of them where, and the agents' views of them."""
    viewer.require_private()
    db, accounts = engine.db, await profiles.profiles(engine.db, viewer.person.id)
    ids = [account.id for account in accounts]
    views = [(engine.roster.get(id), place, text) for _, id, place, text in await views_of_unscoped(db, ids)]
    may_be_profiled = await profiles.may_be_profiled(db, viewer.person.id)
    return Overview(accounts, await personal_data.tally_unscoped(db, ids), views, may_be_profiled)


async def export(engine: Engine, viewer: Viewer) -> dict[str, Any]:
    """Return all that is held about the viewer, ready to be written as JSON."""
    viewer.require_private()
    accounts = await profiles.profiles(engine.db, viewer.person.id)
    held = await personal_data.everything_unscoped(engine.db, [account.id for account in accounts])
    ids = [account.id for account in accounts]
    more = {
        "personas": [one._asdict() for one in await personas_of(engine.db, ids)],
        "quizzed": [{"question": one.question, "misses": one.misses} for one in await cards_unscoped(engine.db, ids)],
    }
    own = {"ids": [asdict(one) | {"opted_out": bool(one.opted_out)} for one in accounts], "memories": held}
    return own | {key: rows for key, rows in more.items() if rows}


async def erase(engine: Engine, viewer: Viewer, until: float) -> tuple[Forgotten, bool]:
    """Erase all that the viewer has said, and their DMs. Return what went, and whether they have opted out.

    `until` is the present time by the platform's clock, which is the one that dates their next message.
    """
    ids = await linked_ids(engine.db, viewer.person.id)
    async with engine.db.transaction() as tx:
        await engine.rounds.stop_for(tx, ids)
        forgotten = await engine.memory.forgetting.erase(tx, ids, until)
    return forgotten, (await profiles.profiles(engine.db, viewer.person.id))[0].opted_out


async def set_opted_out(engine: Engine, viewer: Viewer, *, out: bool) -> None:
    """Stop or resume remembering what the viewer says."""
    async with engine.db.transaction() as tx:
        await profiles.set_opted_out(tx, viewer.person.id, out)


async def allow_views(engine: Engine, viewer: Viewer, *, on: bool) -> None:
    """Let agents form a view of the viewer, or forbid that and erase the views that they have."""
    ids = await linked_ids(engine.db, viewer.person.id)
    async with engine.db.transaction() as tx:
        await profiles.choose(tx, [viewer.person.id] if on else ids, "profiled", on)
        held = [] if on else [view[0] for view in await views_of_unscoped(tx, ids, older=True)]
        await engine.memory.forgetting.forget(tx, held, with_leaked_replies=False)


async def allow_speaking_first(engine: Engine, viewer: Viewer, *, on: bool) -> None:
    """Let agents write to the viewer unasked, or forbid that."""
    async with engine.db.transaction() as tx:
        await profiles.choose(tx, await linked_ids(tx, viewer.person.id), "approachable", on)


async def set_zone(engine: Engine, viewer: Viewer, zone: str | None) -> None:
    """Set or clear the viewer's time zone, and move their reminders to match."""
    async with engine.db.transaction() as tx:
        await profiles.set_zone(tx, viewer.person.id, zone)
        await engine.tools.reminders.move(tx, viewer.person.id)


async def new_link_code(engine: Engine, viewer: Viewer) -> str:
    """Return a one-time code with which an account on another platform can be linked to the viewer's."""
    viewer.require_private()
    async with engine.db.transaction() as tx:
        return await profiles.new_code(tx, viewer.person.id, engine.clock())


async def spend_link_code(engine: Engine, viewer: Viewer, code: str) -> tuple[Profile, list[Profile]] | None:
    """Use up a code. Return the account that made it and all that are linked with that, or None for a bad code."""
    async with engine.db.transaction() as tx:
        other = await profiles.spend_code(tx, code, engine.clock())
    if not viewer.is_private:
        raise CoterieError("Everyone here can read that code, so it is no good now. Get another, and send it in a DM.")
    if other and other.gateway == viewer.thread.place.gateway:
        raise CoterieError("That code was made on this platform. Get another, and use it on a different one.")
    return (other, await profiles.profiles(engine.db, other.id)) if other else None


async def link(engine: Engine, viewer: Viewer, other: Profile, key: str, notice: Callable[[Profile], str]) -> None:
    """Link the viewer with the account that `spend_link_code` returned, and post `notice` in that account's DMs."""
    async with engine.db.transaction() as tx:
        await profiles.link(tx, viewer.person.id, other.id)
        own, *_ = await profiles.profiles(tx, viewer.person.id)
        for dm in await dms_of(tx, [other.id]):
            if not dm.place.parent:
                await engine.outbox.put(tx, dm.id, f"{ANSWER}{dm.id}:{key}:linked", notice(own))


async def unlink(engine: Engine, viewer: Viewer) -> bool:
    """Part the viewer's linked accounts. Return False if there were none."""
    if len(await profiles.profiles(engine.db, viewer.person.id)) < 2:
        return False
    async with engine.db.transaction() as tx:
        await profiles.unlink(tx, viewer.person.id)
    return True
