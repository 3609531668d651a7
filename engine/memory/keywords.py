"""Keyword search, with SQLite's FTS5.

FTS5 only lists the memories that hold a term. Its own ranking would read every match, and would measure rarity
across all threads, so that a large one could spoil the results of a small one.
"""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from engine.language.identify import LANGUAGES
from engine.language.stems import ANY_LANGUAGE, language_term, stem_terms
from engine.language.terms import is_lone_character, terms
from engine.memory.scope import Scope
from engine.storage.database import Reader, Transaction

_MAX_MATCHES = 1000
"""The most matches that are read for one term, newest first. This keeps search time constant as memory grows."""
_COMMON_TERMS_PAIRED = 3
_DERIVED = "_d"

Ids = NDArray[np.int64]


def name_term(term: str) -> str:
    """Return the index term for a word of a speaker's name. Ordinary terms have no underscore, so it is unforgeable."""
    return f"_n{term}"


def author_term(person_id: int) -> str:
    """Return the index term that marks a person's memories."""
    return f"_p{person_id}"


def partition_term(partition: int) -> str:
    """Return the index term that marks a partition's memories."""
    return f"_s{partition}"


def stored_terms(text: str, speaker: str, author_id: int | None, partition: int, *, derived: bool = False) -> str:
    """Return a memory's terms for the keyword index, with its stems and marks for its speaker, author and partition.

    Every term has a space on both sides, so that it can be looked for as " term ".
    """
    marks = [partition_term(partition), *speaker_terms(speaker, author_id), *[_DERIVED] * derived]
    return " ".join(["", *terms(text), *marks, *stem_terms(text), ""])


def speaker_terms(speaker: str, author_id: int | None) -> list[str]:
    """Return the index terms that mark who said something."""
    names = [name_term(term) for term in terms(speaker) if not is_lone_character(term)]
    return [*names, *([author_term(author_id)] if author_id else [])]


def _any(found: Iterable[str]) -> str:
    # Quoted, because FTS5 reads even a bound value as query syntax.
    return "(" + " OR ".join(f'"{term}"' for term in found) + ")"


@dataclass(frozen=True)
class Matches:
    """The result of a keyword search: the ids of the best memories in order, and how rare each term is."""

    best: list[int]
    rarity: dict[str, float]
    """Each term's inverse document frequency within the scope."""


@dataclass(frozen=True)
class Keywords:
    """The keyword index, restricted to the partitions of one scope."""

    db: Reader
    size: int
    restriction: str
    stems: Mapping[str, Collection[str]] = field(default_factory=dict)
    """For a query's terms, the stems that count as the same word."""

    def _forms(self, wanted: Iterable[str]) -> str:
        return _any(form for term in wanted for form in (term, *self.stems.get(term, ())))

    async def _match_lists(self, queries: Sequence[str], limit: int) -> list[Ids]:
        """Return the ids that match each FTS5 query, newest first."""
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
        """Split the index into original memories and derived ones. The second is None if there are none.

        They are searched separately so that a word does not seem more common because reflection has repeated it.
        """
        [derived_ids] = await self._match_lists([_any([_DERIVED])], _MAX_MATCHES)
        if not (count := int(self._count(derived_ids))):
            return self, None
        original = replace(self, size=max(self.size - count, 1), restriction=f' NOT "{_DERIVED}"{self.restriction}')
        return original, replace(self, size=count, restriction=f' AND "{_DERIVED}"{self.restriction}')

    async def speakers(self, candidates: Sequence[str]) -> list[str]:
        """Return the candidate terms that are part of a speaker's name."""
        lists = await self._match_lists([_any([name_term(term)]) for term in candidates], 1)
        return [term for term, found in zip(candidates, lists, strict=True) if len(found)]

    async def languages(self) -> list[str]:
        """Return the codes of the languages other than English that some memory is in."""
        if not len((await self._match_lists([_any([ANY_LANGUAGE])], 1))[0]):
            return []
        lists = await self._match_lists([_any([language_term(code)]) for code in LANGUAGES], 1)
        return [code for code, found in zip(LANGUAGES, lists, strict=True) if len(found)]

    async def holding(
        self, wanted: Collection[str], authors: Collection[int], limit: int, *, every: bool = True
    ) -> list[int]:
        """Return the ids of memories that have all the terms, or any of them if not `every`, newest first.

        If `authors` is not empty, only their memories are returned.
        """
        parts = [_any([term]) for term in wanted] if every else [_any(wanted)]
        parts += [_any(map(author_term, authors))] if authors else []
        return list((await self._match_lists([" AND ".join(parts)], limit))[0].tolist()) if wanted else []

    async def search(self, weights: Mapping[str, float], limit: int) -> Matches:
        """Return the best `limit` memories, scored by the weight and rarity of the terms that they contain."""
        lists = dict(
            zip(weights, await self._match_lists([self._forms([term]) for term in weights], _MAX_MATCHES), strict=True)
        )
        counts = {term: self._count(found) for term, found in lists.items()}
        rarity = {term: math.log(1 + (self.size - count + 0.5) / (count + 0.5)) for term, count in counts.items()}
        await self._add_older(lists, sorted((term for term in counts if counts[term]), key=lambda term: counts[term]))
        ids, places = np.unique(np.concatenate([np.empty(0, np.int64), *lists.values()]), return_inverse=True)
        gains = np.repeat([weights[term] * rarity[term] for term in lists], [len(found) for found in lists.values()])
        scores = np.bincount(places, gains, len(ids))
        # The newest memory wins a tie.
        return Matches(ids[np.argsort(scores, kind="stable")[::-1][:limit]].tolist(), rarity)

    def _count(self, found: Ids) -> float:
        """Return how many memories have a term, given its matches. If that list was cut short, it is an estimate."""
        if len(found) < _MAX_MATCHES:
            return min(len(found), self.size)
        # Assume that the term is as frequent in older memories as in those that were read.
        return float(min(_MAX_MATCHES * found[0] / (found[0] - found[-1] + 1), self.size))

    async def _add_older(self, lists: dict[str, Ids], by_rarity: Sequence[str]) -> None:
        """Extend the truncated match lists of common terms with older memories that also contain a rarer term."""
        common = [term for term in by_rarity if len(lists[term]) == _MAX_MATCHES]
        rare = [term for term in by_rarity if term not in common]
        within = np.cumsum([len(lists[term]) for term in rare]) <= _MAX_MATCHES
        partners = rare[: within.sum()] or common[:1]
        paired = [term for term in common if term not in partners][:_COMMON_TERMS_PAIRED]
        queries = [f"{self._forms([term])} AND {self._forms(partners)}" for term in paired]
        for term, found in zip(paired, await self._match_lists(queries, _MAX_MATCHES) if paired else [], strict=True):
            for holder in (term, *(() if rare else partners)):
                lists[holder] = np.union1d(lists[holder], found)


async def keywords_in(db: Reader, scope: Scope) -> Keywords:
    """Return the keyword index, restricted to the scope's partitions."""
    sizes = {row[0]: row[1] for row in await db.all("SELECT partition, size FROM partitions WHERE size")}
    inside, outside = sizes.keys() & scope.partitions.keys(), sizes.keys() - scope.partitions.keys()
    size = sum(sizes[partition] for partition in inside)
    # NOT visits every excluded match, whereas AND skips ahead, so NOT is faster only for a few small partitions.
    if len(outside) < len(inside) and size * 2 >= sum(sizes.values()):
        return Keywords(db, size, f" NOT {_any(map(partition_term, outside))}" if outside else "")
    return Keywords(db, size, f" AND {_any(map(partition_term, inside))}")


async def merge_segments(tx: Transaction) -> None:
    """Merge the keyword index's segments. Until then, FTS5 keeps the terms of deleted memories."""
    await tx.run("INSERT INTO keywords (keywords) VALUES ('optimize')")
