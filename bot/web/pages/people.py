"""People and other entities: their profiles and graphs, and merging, splitting, exporting and erasing them."""

import asyncio
import json

from aiohttp import web

from bot.web.pictures import graph
from bot.web.visit import Routes, Visit, download_headers
from commands.memory.forgetting import describe
from config.errors import CoterieError
from engine.chat.people import fold
from engine.chat.rights import Rank
from engine.language.terms import terms
from engine.memory.browsing import Filters
from engine.services import people
from engine.services.browsing import browse
from engine.services.people import Profile

routes = Routes()

_LISTED = 60


async def _entities(visit: Visit) -> list[tuple[int, str, str]]:
    words = visit.text("q", 300)
    return await people.find_entities(visit.app, visit.viewer, words) if terms(words) or not words else []


@routes.get("/people", members=True)
async def everyone(visit: Visit) -> web.Response:
    """List those who write here, and what they talk about."""
    wanted = fold(visit.text("q", 300))
    found = [one for one in await people.list_people(visit.app, visit.viewer) if wanted in fold(one.name)]
    return visit.page("people", people=found[:_LISTED], more=len(found[_LISTED:]), entities=await _entities(visit))


async def _profile(visit: Visit, profile: Profile) -> web.Response:
    nodes, edges = await asyncio.to_thread(graph, profile)
    written = (
        await browse(visit.app, visit.viewer, Filters(profile.writer.id, layer="fact")) if profile.writer else None
    )
    return visit.page(
        "profile",
        profile=profile,
        notes=[one for one in written.quotes if not one.memory.kind] if written else [],
        nodes=nodes,
        edges=edges,
        is_capped=len(profile.claims) == people.MOST_CLAIMS,
        is_operator=visit.viewer.rights.allows(Rank.OPERATOR),
        others=[one for one in await _entities(visit) if one[0] != profile.entity_id] if visit.text("q") else None,
    )


@routes.get("/people/{person}", members=True)
async def person(visit: Visit) -> web.Response:
    """Show what is known about someone who writes here."""
    return await _profile(visit, await people.person_profile(visit.app, visit.viewer, visit.number("person")))


@routes.get("/people/entities/{entity}", members=True)
async def entity(visit: Visit) -> web.Response:
    """Show what is known about a person, pet, place or thing."""
    return await _profile(visit, await people.entity_profile(visit.app, visit.viewer, visit.number("entity")))


@routes.post("/people/entities/{entity}/merge", members=True)
async def merge(visit: Visit) -> web.Response:
    """Make two entities one."""
    kept = await people.merge(visit.app, visit.viewer, visit.number("entity"), visit.number("other"))
    return visit.done(f"/people/entities/{kept}", "Merged. If that was wrong, split them again.")


@routes.post("/people/entities/{entity}/split", members=True)
async def split(visit: Visit) -> web.Response:
    """Move the ticked claims to a new entity."""
    chosen = [int(id) for id in visit.texts("claim") if id.isdecimal() and len(id) < 20]
    new_id = await people.split(visit.app, visit.viewer, visit.number("entity"), chosen)
    return visit.done(f"/people/entities/{new_id}", "Split. These facts are now about someone or something else.")


@routes.post("/people/{person}/export", members=True)
async def export(visit: Visit) -> web.Response:
    """Send what is held about a person, as JSON."""
    held = await people.export_person(visit.app, visit.viewer, visit.number("person"))
    body = await asyncio.to_thread(json.dumps, held, ensure_ascii=False, indent=1)
    return web.Response(body=body.encode(), headers=download_headers("coterie-export.json"))


@routes.post("/people/{person}/erase", members=True)
async def erase(visit: Visit) -> web.Response:
    """Erase a person, once their name has been typed."""
    profile = await people.person_profile(visit.app, visit.viewer, visit.number("person"))
    if fold(visit.text("name")) != fold(profile.name):
        raise CoterieError(f"To erase {profile.name}, type that name.")
    forgotten = await people.erase_person(visit.app, visit.viewer, visit.number("person"))
    return visit.done("/people", f"Erased: {describe(forgotten)}.")
