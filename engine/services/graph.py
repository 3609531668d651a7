"""The knowledge graph around one name."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from engine.chat.profiles import linked_ids
from engine.memory.layers.claims import entity_key
from engine.memory.layers.graph import Around, Edge, OwnKeys, around, own_keys_unscoped
from engine.memory.visibility import Viewer, showable
from engine.services.base import Engine, viewer_scope

_NEAR = 10
_FURTHER = 8


class Neighbourhood(NamedTuple):
    """An entity's name and keys, its other names, and the links within two steps of it."""

    name: str
    keys: frozenset[str]
    aliases: list[Edge]
    links: list[Edge]
    left_out: int
    """How many more direct links there are."""
    is_ambiguous: bool
    """True if the name may mean several entities, such as two people's friends."""


async def _around(engine: Engine, viewer: Viewer, keys: Iterable[str], own: OwnKeys | None = None) -> Around:
    found = await around(engine.db, await viewer_scope(engine, viewer), keys, own)
    shown = await showable(engine.db, viewer, [edge.claim.memory for edge in found.edges])
    return replace(found, edges=[edge for edge in found.edges if edge.claim.memory in shown])


async def neighbourhood(engine: Engine, viewer: Viewer, name: str | None) -> Neighbourhood | None:
    """Return what the name is linked with, or with no name, the viewer. Return None if no link is known."""
    own = await own_keys_unscoped(engine.db, await linked_ids(engine.db, viewer.person.id)) if name is None else None
    near = await _around(engine, viewer, filter(None, [entity_key(name or "")]), own)
    if not near.edges:
        return None
    links = sorted((edge for edge in near.edges if not edge.is_alias), key=lambda edge: edge.until is not None)
    beyond = await _around(engine, viewer, {edge.far_key(near.keys) for edge in links[:_NEAR] if not edge.until})
    neighbours = {edge.far_id(near.keys) for edge in links[:_NEAR]}
    further = [edge for edge in beyond.edges if near.keys.isdisjoint(edge.keys) and not (edge.until or edge.is_alias)]
    further = [edge for edge in further if neighbours.intersection(edge.ids)]
    meant = {id for edge in links for key, id in zip(edge.keys, edge.ids, strict=True) if key in near.keys}
    title = next(one for edge in near.edges for one in edge.names if entity_key(one) in near.keys)
    aliases = [edge for edge in near.edges if edge.is_alias]
    return Neighbourhood(
        title, near.keys, aliases, [*links[:_NEAR], *further[:_FURTHER]], len(links[_NEAR:]), len(meant) > 1
    )
