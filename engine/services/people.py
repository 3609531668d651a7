"""People and the other entities that facts are about: reading about one, and merging, splitting or erasing them."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from config.errors import CoterieError
from engine.chat.profiles import linked_ids
from engine.chat.rights import Rank
from engine.memory import browsing, personal_data
from engine.memory.browsing import Filters, Writer
from engine.memory.forgetting.forget import Forgotten
from engine.memory.layers.claims import Claim, Parts, claims_among, claims_on, move_claims
from engine.memory.layers.entities import Entity, person_entity, person_of, store_entity
from engine.memory.visibility import Viewer
from engine.services import privacy
from engine.services.base import Engine, viewer_scope
from engine.services.browsing import NotFound, browse, quotes_of
from engine.services.quotes import Quote, quotes

MOST_CLAIMS = 100
_EXPORTED_AT_ONCE = 2000


class Stated(NamedTuple):
    """A fact or a relation."""

    quote: Quote
    parts: Parts


class Profile(NamedTuple):
    """What the viewer can see about a person or another entity."""

    name: str
    entity_id: int
    """0 for a person about whom nothing has been noted."""
    writer: Writer | None
    claims: list[Stated]
    """The newest `MOST_CLAIMS`, newest first."""


async def list_people(engine: Engine, viewer: Viewer) -> list[Writer]:
    """Return the people who have written where the viewer can see it, the latest first."""
    return await browsing.writers(engine.db, await viewer_scope(engine, viewer))


async def _shown(engine: Engine, viewer: Viewer, claims: list[Claim]) -> list[Stated]:
    parts = {one.memory.id: one.parts for one in claims}
    return [Stated(one, parts[one.memory.id]) for one in await quotes(engine, viewer, [one.memory for one in claims])]


def _names(claims: list[Stated]) -> list[tuple[int, str]]:
    """Return the id and the name of each claim's subject and object."""
    ends = [end for _, one in claims for end in ((one.subject_id, one.subject), (one.object_id, one.object))]
    return [(id, name) for id, name in ends if id and name]


async def find_entities(engine: Engine, viewer: Viewer, words: str = "") -> list[tuple[int, str, str]]:
    """Return the entities of the newest claims that hold the words: each with its id, its name and one such claim."""
    pages = [await browse(engine, viewer, Filters(layer=layer), words) for layer in ("fact", "graph")]
    ids = [one.memory.id for page in pages for one in page.quotes]
    claims = await _shown(engine, viewer, await claims_among(engine.db, await viewer_scope(engine, viewer), ids))
    found = {id: (id, name, one.quote.memory.text) for one in reversed(claims) for id, name in _names([one])}
    return sorted(found.values(), key=lambda one: one[1].casefold())


async def _writer(engine: Engine, viewer: Viewer, person_id: int | None) -> Writer | None:
    found = await browsing.writers(engine.db, await viewer_scope(engine, viewer), person_id) if person_id else []
    return next(iter(found), None)


async def entity_profile(engine: Engine, viewer: Viewer, entity_id: int) -> Profile:
    """Return what is known about an entity, or raise `NotFound`."""
    scope, writer = (
        await viewer_scope(engine, viewer),
        await _writer(engine, viewer, await person_of(engine.db, entity_id)),
    )
    found = await claims_on(engine.db, scope, entity_id, writer.id if writer else None, MOST_CLAIMS)
    claims = await _shown(engine, viewer, found)
    names = Counter(name for id, name in _names(claims) if id == entity_id)
    if not (writer or names):
        raise NotFound
    return Profile(writer.name if writer else names.most_common(1)[0][0], entity_id, writer, claims)


async def person_profile(engine: Engine, viewer: Viewer, person_id: int) -> Profile:
    """Return what is known about someone who has written where the viewer can see it, or raise `NotFound`."""
    if not (writer := await _writer(engine, viewer, person_id)):
        raise NotFound
    entity_id, scope = (await person_entity(engine.db, person_id)).id, await viewer_scope(engine, viewer)
    claims = await _shown(engine, viewer, await claims_on(engine.db, scope, entity_id, person_id, MOST_CLAIMS))
    return Profile(writer.name, entity_id, writer, claims)


async def merge(engine: Engine, viewer: Viewer, one_id: int, other_id: int) -> int:
    """Have the visible claims about two entities be about one, and return its id. A person who writes here is kept."""
    viewer.rights.require(Rank.OPERATOR, "merge entities")
    if one_id == other_id:
        raise CoterieError("Choose another one to merge it with.")
    for id in (one_id, other_id):
        await entity_profile(engine, viewer, id)
    people = {id: await person_of(engine.db, id) for id in (one_id, other_id)}
    if all(people.values()):
        raise CoterieError("Both write here. Only they can say that they are one person, with /me link.")
    kept, merged = (other_id, one_id) if people[other_id] else (one_id, other_id)
    claims = await claims_on(engine.db, await viewer_scope(engine, viewer), merged, None, -1)
    async with engine.db.transaction() as tx:
        await move_claims(tx, [one.memory.id for one in claims], merged, kept, people[kept])
    return kept


async def split(engine: Engine, viewer: Viewer, entity_id: int, claim_ids: Collection[int]) -> int:
    """Have some of an entity's claims be about a new entity, and return its id."""
    viewer.rights.require(Rank.OPERATOR, "split an entity")
    claims = (await entity_profile(engine, viewer, entity_id)).claims
    own = [one.quote.memory.id for one in claims if entity_id in (one.parts.subject_id, one.parts.object_id)]
    if not (chosen := set(own).intersection(claim_ids)):
        raise CoterieError("Tick the facts that are about someone or something else.")
    async with engine.db.transaction() as tx:
        new_id = await store_entity(tx, Entity())
        await move_claims(tx, chosen, entity_id, new_id, None)
    return new_id


async def _require_say(engine: Engine, viewer: Viewer, person_id: int, action: str) -> bool:
    """Return True if the person is the viewer. For anyone else, the viewer must be the operator."""
    if person_id in await linked_ids(engine.db, viewer.person.id):
        return True
    await person_profile(engine, viewer, person_id)
    viewer.rights.require(Rank.OPERATOR, action)
    return False


async def export_person(engine: Engine, viewer: Viewer, person_id: int) -> dict[str, Any]:
    """Return all that is held about the viewer, or what the operator can see of someone else, for writing as JSON."""
    if await _require_say(engine, viewer, person_id, "export another person"):
        return await privacy.export(engine, viewer)
    held, shown = await personal_data.everything_unscoped(engine.db, [person_id]), set[str]()
    for start in range(0, len(held), _EXPORTED_AT_ONCE):
        ids = [int(row["id"][1:]) for row in held[start : start + _EXPORTED_AT_ONCE]]
        shown |= {f"m{one.memory.id}" for one in await quotes_of(engine, viewer, ids)}
    # When a fact ended may have been said in a DM.
    return {"memories": [{key: row[key] for key in row if key != "until"} for row in held if row["id"] in shown]}


async def erase_person(engine: Engine, viewer: Viewer, person_id: int) -> Forgotten:
    """Erase all that a person has said, and their DMs."""
    await _require_say(engine, viewer, person_id, "erase another person")
    ids = await linked_ids(engine.db, person_id)
    async with engine.db.transaction() as tx:
        await engine.rounds.stop_for(tx, ids)
        return await engine.memory.forgetting.erase(tx, ids, engine.clock())
