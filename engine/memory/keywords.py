"""Keyword search, with SQLite's FTS5.

FTS5 only lists the memories that hold a term. Its own ranking would read every match, and would measure rarity
across all threads, so that a large one could spoil the results of a small one.
"""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.language.terms import is_lone_character, terms
from engine.memory.scope import Scope
from engine.storage.database import Reader, Transaction

_LISTED = 1000
"""The most matches read for one term, newest first. This is what keeps the time from growing with the home."""
_COMMON_TERMS_PAIRED = 3
_DERIVED = "_d"

Ids = NDArray[np.int64]


def name_term(term: str) -> str:
    """Terms of text have no underscore, so nobody can type one of these."""
    return f"_n{term}"


def author_term(person_id: int) -> str:
    return f"_p{person_id}"


def partition_term(partition: int) -> str:
    return f"_s{partition}"


def stored_terms(text: str, speaker: str, author_id: int | None, partition: int, *, derived: bool = False) -> str:
    """Between spaces, so that a term can be looked for as " term "."""
    names = [name_term(term) for term in terms(speaker) if not is_lone_character(term)]
    marks = [*([author_term(author_id)] if author_id else []), *[_DERIVED] * derived]
    return " ".join(["", *terms(text), partition_term(partition), *names, *marks, ""])


def _any(found: Iterable[str]) -> str:
    # Quoted, because FTS5 reads even a bound value as query syntax.
    return "(" + " OR ".join(f'"{term}"' for term in found) + ")"


@dataclass(frozen=True)
class Matches:
    best: list[int]
    rarity: dict[str, float]
    """Of each term, within the scope."""


@dataclass(frozen=True)
class Keywords:
    """The keyword index, as one scope sees it."""

    db: Reader
    size: int
    restriction: str

    async def _lists(self, queries: Sequence[str], limit: int) -> list[Ids]:
        rows = await self.db.all(
            """SELECT (SELECT group_concat(rowid) FROM (
                   SELECT rowid FROM keywords WHERE keywords MATCH value ORDER BY rowid DESC LIMIT ?))
               FROM json_each(?) ORDER BY key""",
            (limit, json.dumps([f"({query}){self.restriction}" for query in queries] if self.size else [])),
        )
        return [np.fromstring(row[0] or "", np.int64, sep=",") for row in rows] or [np.empty(0, np.int64)] * len(
            queries
        )

    async def apart(self) -> tuple["Keywords", "Keywords | None"]:
        """What was said, and what reflection has made of it, if anything: a word is no commoner for being repeated."""
        [made] = await self._lists([_any([_DERIVED])], _LISTED)
        if not (count := int(self._count(made))):
            return self, None
        said = Keywords(self.db, max(self.size - count, 1), f' NOT "{_DERIVED}"{self.restriction}')
        return said, Keywords(self.db, count, f' AND "{_DERIVED}"{self.restriction}')

    async def speakers(self, candidates: Sequence[str]) -> list[str]:
        """Those of the terms that are part of the name of someone who has spoken."""
        lists = await self._lists([_any([name_term(term)]) for term in candidates], 1)
        return [term for term, found in zip(candidates, lists, strict=True) if len(found)]

    async def holding(
        self, wanted: Collection[str], authors: Collection[int], limit: int, *, every: bool = True
    ) -> list[int]:
        """Memories with `every` one of these terms or with any, newest first. If there are `authors`, only theirs."""
        parts = [_any([term]) for term in wanted] if every else [_any(wanted)]
        parts += [_any(map(author_term, authors))] if authors else []
        return list((await self._lists([" AND ".join(parts)], limit))[0].tolist()) if wanted else []

    async def search(self, weights: Mapping[str, float], limit: int) -> Matches:
        lists = dict(zip(weights, await self._lists([_any([term]) for term in weights], _LISTED), strict=True))
        counts = {term: self._count(found) for term, found in lists.items()}
        rarity = {term: math.log(1 + (self.size - count + 0.5) / (count + 0.5)) for term, count in counts.items()}
        await self._add_older(lists, sorted((term for term in counts if counts[term]), key=lambda term: counts[term]))
        ids, places = np.unique(np.concatenate([np.empty(0, np.int64), *lists.values()]), return_inverse=True)
        gains = np.repeat([weights[term] * rarity[term] for term in lists], [len(found) for found in lists.values()])
        scores = np.bincount(places, gains, len(ids))
        # Among equals, the newest.
        return Matches(ids[np.argsort(scores, kind="stable")[::-1][:limit]].tolist(), rarity)

    def _count(self, found: Ids) -> float:
        if len(found) < _LISTED:
            return min(len(found), self.size)
        # As dense among the older memories as among those that were read.
        return float(min(_LISTED * found[0] / (found[0] - found[-1] + 1), self.size))

    async def _add_older(self, lists: dict[str, Ids], by_rarity: Sequence[str]) -> None:
        """A common term's list stops short, so it is also looked for where a rarer one is, however long ago."""
        common = [term for term in by_rarity if len(lists[term]) == _LISTED]
        rare = [term for term in by_rarity if term not in common]
        within = np.cumsum([len(lists[term]) for term in rare]) <= _LISTED
        partners = rare[: within.sum()] or common[:1]
        paired = [term for term in common if term not in partners][:_COMMON_TERMS_PAIRED]
        queries = [f"{_any([term])} AND {_any(partners)}" for term in paired]
        for term, found in zip(paired, await self._lists(queries, _LISTED) if paired else [], strict=True):
            for holder in (term, *(() if rare else partners)):
                lists[holder] = np.union1d(lists[holder], found)


async def keywords_in(db: Reader, scope: Scope) -> Keywords:
    sizes = {row[0]: row[1] for row in await db.all("SELECT partition, size FROM partitions WHERE size")}
    inside, outside = sizes.keys() & scope.partitions.keys(), sizes.keys() - scope.partitions.keys()
    size = sum(sizes[partition] for partition in inside)
    # NOT steps over each excluded match, where AND leaps, so it only pays for a few small partitions.
    if len(outside) < len(inside) and size * 2 >= sum(sizes.values()):
        return Keywords(db, size, f" NOT {_any(map(partition_term, outside))}" if outside else "")
    return Keywords(db, size, f" AND {_any(map(partition_term, inside))}")


async def merge_segments(tx: Transaction) -> None:
    """Merge the keyword index's segments. Until then, FTS5 keeps the terms of deleted memories."""
    await tx.run("INSERT INTO keywords (keywords) VALUES ('optimize')")
