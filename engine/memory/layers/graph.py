"""The knowledge graph. An entity's names are only in its relations, so it is visible only where one of them is."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from engine.language.scripts import UNSPACED
from engine.language.terms import terms, words
from engine.memory.layers.claims import ALIAS, Claim, entity_key, own_names_unscoped, relations_naming, successors
from engine.memory.layers.entities import person_entity
from engine.memory.scope import Scope
from engine.storage.database import Reader

_MOST_READ = 200
_MOST_NAMES = 300
_NAME_WORDS = 3
_NAME_CHARACTERS = 6
_MOST_ANSWERS = 6

OwnKeys = Mapping[str, Collection[int]]
"""The keys of one person's names, each with the ids of that person's entities, which tell them from a namesake."""


@dataclass(frozen=True)
class Edge:
    """A relation between two entities, with the time at which it was replaced, if it has been."""

    claim: Claim
    until: float | None

    @property
    def names(self) -> tuple[str, str]:
        return self.claim.parts.subject, self.claim.parts.object or ""

    @property
    def keys(self) -> tuple[str, str]:
        return entity_key(self.names[0]), entity_key(self.names[1])

    @property
    def ids(self) -> tuple[int, int | None]:
        return self.claim.parts.subject_id, self.claim.parts.object_id

    @property
    def is_alias(self) -> bool:
        return self.claim.parts.predicate == ALIAS

    def far_key(self, near: Collection[str]) -> str:
        """Return the object's key if the subject is among `near`, and otherwise the subject's."""
        return self.keys[self.keys[0] in near]

    def far_id(self, near: Collection[str]) -> int | None:
        """Return the id of the entity that `far_key` names."""
        return self.ids[self.keys[0] in near]


@dataclass(frozen=True)
class Around:
    """The part of the graph that is directly connected to some entities."""

    keys: frozenset[str]
    """The keys of the requested entities that are in the graph, and of their aliases."""
    edges: list[Edge]


async def own_keys_unscoped(db: Reader, people: Collection[int]) -> OwnKeys:
    """Return the keys of the names that these people have had, each with the ids of the entities that they are."""
    ids = [(await person_entity(db, person_id)).id for person_id in people]
    return {entity_key(name): ids for name in await own_names_unscoped(db, people)}


def _is_namesakes(edge: Edge, wanted: Collection[str], own: OwnKeys) -> bool:
    ends = [(key, id) for key, id in zip(edge.keys, edge.ids, strict=True) if key in wanted]
    return bool(ends) and all(key in own and id not in own[key] for key, id in ends)


async def around(db: Reader, scope: Scope, keys: Iterable[str], own: OwnKeys | None = None) -> Around:
    """Return the relations in scope that name these keys or their aliases, or the one person of the `own` keys."""
    wanted = set(keys)
    own = {key: ids for key, ids in (own or {}).items() if key not in wanted}
    wanted, found = wanted | own.keys(), list[Edge]()
    for _ in range(3):  # a nickname, the name behind it, and that name in full
        found = [Edge(claim, None) for claim in await relations_naming(db, scope, wanted, _MOST_READ)]
        found = [edge for edge in found if not _is_namesakes(edge, wanted, own)]
        if wanted == (wanted := wanted | _other_names(wanted, found)):
            break
    found = [edge for edge in found if not wanted.isdisjoint(edge.keys)]
    ended = await successors(db, scope, [edge.claim.memory.id for edge in found]) if found else {}
    # Remove duplicates: a relation that was stated in two threads is stored in both.
    edges = {
        (edge.ids, edge.claim.parts.predicate): Edge(edge.claim, successor.since if successor else None)
        for edge in reversed(found)
        if not ((successor := ended.get(edge.claim.memory.id)) and successor.is_retraction)
    }
    known = wanted.intersection(key for edge in found for key in edge.keys)
    return Around(frozenset(known), list(reversed(edges.values())))


def _other_names(keys: Collection[str], edges: Sequence[Edge]) -> set[str]:
    """Return the stated aliases of these keys, and the first and full names of anyone whose first name is unique."""
    found = {key for edge in edges if edge.is_alias and any(one in keys for one in edge.keys) for key in edge.keys}
    full = {entity_key(name) for edge in edges for name in edge.names if name.istitle() and len(name.split()) == 2}
    for name in full:
        first = name.partition(" ")[0]
        if (first in keys or name in keys) and sum(other.startswith(f"{first} ") for other in full) == 1:
            found |= {first, name}
    return found


def _possible_names(text: str) -> list[str]:
    """Return the short runs of words or characters in a text, any of which may be an entity's key."""
    found = words(text)
    spans = [
        " ".join(found[start : start + size + 1]) for start in range(len(found)) for size in range(_NAME_WORDS)
    ] + [
        run[start : start + size + 1]
        for run in re.findall(f"[{UNSPACED}]+", text)
        for start in range(len(run))
        for size in range(1, _NAME_CHARACTERS)
    ]
    return list(dict.fromkeys(spans))[:_MOST_NAMES]


async def answering(db: Reader, scope: Scope, text: str, topic: Collection[str], own: OwnKeys) -> list[int]:
    """Return the ids of the relations, within two steps of a name in the question, that cover the rest of its topic."""
    near = await around(db, scope, _possible_names(text), own)
    if not (wanted := set(topic).difference(terms(" ".join(near.keys)))):
        return []

    def covered(edge: Edge) -> set[str]:
        return set() if edge.until or edge.is_alias else wanted.intersection(terms(edge.claim.parts.predicate or ""))

    first = [edge for edge in near.edges if covered(edge)][:_MOST_ANSWERS]
    whole, further = [edge for edge in first if covered(edge) == wanted], list[Edge]()
    for edge in first:
        beyond = await around(db, scope, [edge.far_key(near.keys)])
        onward = [one for one in beyond.edges if covered(one) and near.keys.isdisjoint(one.keys)]
        onward = [one for one in onward if edge.far_id(near.keys) in one.ids]  # not a namesake's
        if onward := [one for one in onward if covered(one) | covered(edge) == wanted]:
            further += [edge, *onward]
    answers = [*whole, *further]
    aliases = [edge for edge in near.edges if edge.is_alias and set(edge.keys) & set(words(text))] if answers else []
    return list(dict.fromkeys(edge.claim.memory.id for edge in [*answers[:_MOST_ANSWERS], *aliases[:1]]))
