"""Who may use the dashboard, and as which viewer."""

from collections.abc import Mapping
from dataclasses import replace

from config.errors import CoterieError
from engine.chat import terminal
from engine.chat.gateway import Gateway, KnowsMembers
from engine.chat.logins import Session
from engine.chat.people import Author, Person, identify
from engine.chat.profiles import linked_ids, profiles
from engine.chat.rights import NotAllowed, Rank, Rights, rights_of
from engine.chat.threads import Place, get_thread, note_partner, open_thread, threads_outside_dms
from engine.memory.visibility import Viewer
from engine.services.base import Engine
from engine.services.browsing import NotFound


def require_dashboard(engine: Engine) -> None:
    """Raise `CoterieError` unless the dashboard is being served."""
    if not engine.logins.address:
        raise CoterieError("The dashboard is not running. The operator can open it with `coterie web`.")


async def new_link(engine: Engine, author: Author, dm: Place) -> str:
    """Return a one-time link for the person whose DM that is."""
    require_dashboard(engine)
    async with engine.db.transaction() as tx:
        person = await identify(tx, dm.gateway, author)
        thread = await note_partner(tx, await open_thread(tx, dm), person.id)
    return await engine.logins.new_link(person.id, thread.id)


async def viewer_of(engine: Engine, gateways: Mapping[str, Gateway], session: Session) -> Viewer:
    """Return a session's person with the rights that they have now.

    Whoever has the terminal sees all but other people's DMs. Anyone else sees what they would in their own DM.
    """
    dm, (account, *_) = await get_thread(engine.db, session.thread_id), await profiles(engine.db, session.person_id)
    gateway = gateways.get(dm.place.gateway)
    if gateway and dm.place.gateway == terminal.TERMINAL:
        threads = await threads_outside_dms(engine.db, await linked_ids(engine.db, account.id))
        return Viewer(
            person=Person(account.id, account.name, operator=True), rights=Rights(account.id, Rank.OPERATOR, ()),
            is_private=True, thread=dm, gateway=gateway, threads=frozenset(threads),
        )  # fmt: skip
    if not (gateway and isinstance(gateway, KnowsMembers) and gateway.reaches(dm.place)):
        raise NotAllowed(f"{dm.place.gateway.title()} is not connected, so your rights cannot be checked. Try later.")
    if not (author := await gateway.recognise(account.platform_id, account.name)):
        raise NotAllowed("You are no longer among the people whom Coterie serves.")
    rights = await rights_of(gateway, dm.place, author, account.id)
    person = Person(account.id, account.name, author.operator)
    return Viewer(person=person, rights=rights, is_private=True, thread=dm, gateway=gateway)


async def viewer_in(engine: Engine, gateways: Mapping[str, Gateway], viewer: Viewer, thread_id: int) -> Viewer:
    """Return the terminal's owner as if they were in one of their threads. Anyone else stays in their DM."""
    if viewer.threads is None:
        return viewer
    if thread_id not in viewer.threads:
        raise NotFound
    thread = await get_thread(engine.db, thread_id)
    return replace(viewer, thread=thread, gateway=gateways.get(thread.place.gateway, viewer.gateway), threads=None)
