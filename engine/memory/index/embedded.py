"""The vector index that needs no server: one file of fixed-size rows, in the order of their ids.

A search compares one bit a dimension for everything in scope, and 8-bit vectors for the nearest few thousand. With
no graph or clusters, a narrow scope costs no accuracy, and a forgotten row can be wiped where it lies.
"""

import asyncio
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from config.errors import CoterieError
from engine.memory.index import Entry
from engine.memory.scope import Scope
from engine.models.vectors import Vectors

FILE_NAME = "vectors.index"
_MAGIC = b"coterie1"
_SHORTLIST = 3000
_SHORTLIST_SHARE = 1 / 150
_ROWS_AT_ONCE = 16384
_MOST_THREADS = 4
_WIPED = 0  # no memory has this partition

T = TypeVar("T")


def _words(dimensions: int) -> int:
    return -(-dimensions // 64)


def _head_type(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("magic", "S8"), ("dimensions", "<i8"), ("centre", "<f4", (_words(dimensions) * 64,))])


def _row_type(dimensions: int) -> np.dtype[np.void]:
    labels = [("id", "<i8"), ("partition", "<i8"), ("position", "<f8"), ("scale", "<f8")]
    return np.dtype([*labels, ("signs", "<u8", (_words(dimensions),)), ("vector", "i1", (_words(dimensions) * 64,))])


def _padded(vectors: Vectors) -> Vectors:
    return np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % 64)))


def _signs(vectors: NDArray[Any], centre: Vectors) -> NDArray[np.uint64]:
    """Around the centre, because what all vectors share would give them all the same bits."""
    return np.packbits(vectors > centre, axis=1).view("<u8")


def _restored(rows: NDArray[np.void]) -> NDArray[Any]:
    return np.asarray(rows["vector"] * rows["scale"].astype(np.float32)[:, None])


class _Columns:
    """What every search reads in full, side by side in RAM, with room to grow."""

    def __init__(self, words: int) -> None:
        self.count = 0
        self.places: dict[int, int] = {_WIPED: 0}
        self._table = np.empty((3 + words, 0), np.uint64)

    def append(self, rows: NDArray[np.void]) -> None:
        end = self.count + len(rows)
        if end > self._table.shape[1]:
            table = np.empty((len(self._table), end * 5 // 4), np.uint64)
            table[:, : self.count] = self._table[:, : self.count]
            self._table = table
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            partitions, inverse = np.unique(some["partition"], return_inverse=True)
            places = np.array(
                [self.places.setdefault(partition, len(self.places)) for partition in partitions.tolist()]
            )
            block = self._table[:, self.count + start : self.count + start + len(some)]
            block[0], block[1], block[2] = some["id"], places[inverse], some["position"].view(np.uint64)
            block[3:] = some["signs"].T
        self.count = end

    @property
    def ids(self) -> NDArray[np.int64]:
        return self._table[0, : self.count].view(np.int64)

    @property
    def partitions(self) -> NDArray[np.int64]:
        """By their number in `places`."""
        return self._table[1, : self.count].view(np.int64)

    @property
    def signs(self) -> NDArray[np.uint64]:
        return self._table[3:, : self.count]

    def allowed(self, scope: Scope) -> NDArray[np.bool_]:
        after = np.array([scope.partitions.get(partition, np.inf) for partition in self.places])
        if not scope.late:
            return (after < np.inf).take(self.partitions)
        return self._table[2, : self.count].view(np.float64) > after.take(self.partitions)

    def distances(self, signs: NDArray[np.uint64]) -> NDArray[np.uint16]:
        total = np.zeros(self.count, np.uint16)

        def count(piece: slice) -> None:
            for column, word in zip(self.signs, signs, strict=True):
                total[piece] += np.bitwise_count(column[piece] ^ word)

        # In pieces that stay in the processor's cache. NumPy lets go of the interpreter's lock meanwhile.
        pieces = [slice(start, start + 4 * _ROWS_AT_ONCE) for start in range(0, self.count, 4 * _ROWS_AT_ONCE)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
            list((threads.map if len(pieces) > 2 else map)(count, pieces))
        return total


class EmbeddedIndex:
    name = "embedded"

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME
        self._using = threading.Lock()  # not asyncio's: a thread goes on after its task is cancelled
        self._reset(0)

    def _reset(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._head = np.zeros((), _head_type(dimensions))
        self._rows: NDArray[np.void] = np.empty(0, _row_type(dimensions))
        self._columns = _Columns(_words(dimensions))

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        def locked() -> T:
            with self._using:
                return work(*arguments)

        try:
            return await asyncio.to_thread(locked)
        except OSError as error:
            raise CoterieError(f"{self._path.name} cannot be used: {error.strerror}.") from None

    async def open(self) -> int:
        return await self._run(self._open)

    async def clear(self) -> None:
        await self._run(self._clear)

    async def add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        await self._run(self._add, entries, vectors)

    async def remove(self, ids: Sequence[int]) -> None:
        await self._run(self._remove, ids)

    async def search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        return await self._run(self._search, scope, query, limit)

    async def aclose(self) -> None:
        await self._run(self._reset, 0)

    def _open(self) -> int:
        """A file that is missing, damaged or mostly wiped starts again, and the record refills it."""
        self._reset(0)
        if self._path.exists():
            with self._path.open("rb") as file:
                magic, dimensions = file.read(8), int.from_bytes(file.read(8), "little")
            if (
                magic == _MAGIC
                and 0 < dimensions <= 2**16
                and self._path.stat().st_size > _head_type(dimensions).itemsize
            ):
                self._reset(dimensions)
                self._head = np.fromfile(self._path, self._head.dtype, 1).reshape(())
                self._map((self._path.stat().st_size - self._head.nbytes) // self._rows.itemsize)
                self._columns.append(self._rows)
        ids = self._columns.ids
        if not len(ids) or (np.diff(ids) <= 0).any() or np.count_nonzero(self._columns.partitions) * 2 < len(ids):
            self._clear()
            return 0
        return int(ids[-1])

    def _clear(self) -> None:
        self._reset(0)
        self._path.unlink(missing_ok=True)

    def _map(self, count: int) -> None:
        kind = self._rows.dtype
        self._rows = np.memmap(self._path, kind, "r+", self._head.nbytes, (count,)) if count else np.empty(0, kind)

    def _write(self, offset: int, data: bytes, *, last: bool) -> None:
        with self._path.open("r+b") as file:
            file.seek(offset)
            file.write(data)
            if last:
                file.truncate()
            file.flush()
            os.fsync(file.fileno())

    def _add(self, entries: Sequence[Entry], vectors: Vectors) -> None:
        if not self._dimensions:
            self._reset(vectors.shape[1])
            self._head["magic"], self._head["dimensions"] = _MAGIC, self._dimensions
            self._path.touch(mode=0o600)
            self._write(0, self._head.tobytes(), last=True)
        rows, vectors = np.zeros(len(entries), self._rows.dtype), _padded(vectors)
        rows["id"], _, rows["partition"], rows["position"] = zip(*entries, strict=True)
        rows["scale"] = np.abs(vectors).max(axis=1).clip(1e-9) / 127
        rows["vector"] = np.rint(vectors / rows["scale"][:, None])
        rows["signs"] = _signs(vectors, self._head["centre"])
        kept = self._columns.count = int(np.searchsorted(self._columns.ids, entries[0].id))
        self._map(0)  # Windows does not resize a mapped file
        self._write(self._head.nbytes + kept * rows.itemsize, rows.tobytes(), last=True)
        self._map(kept + len(rows))
        self._columns.append(rows)
        # Each time that it has grown fourfold, which costs a constant amount for each row.
        if len(self._rows) > _SHORTLIST / 4 and (len(self._rows).bit_length() + 1) // 2 > (kept.bit_length() + 1) // 2:
            self._recentre()

    def _recentre(self) -> None:
        """A kill halfway leaves some bits taken around the old centre, which is only a little worse."""
        self._head["centre"] = _restored(self._rows[:: len(self._rows) // _ROWS_AT_ONCE + 1]).mean(axis=0)
        self._write(0, self._head.tobytes(), last=False)
        for start in range(0, len(self._rows), _ROWS_AT_ONCE):
            piece = slice(start, start + _ROWS_AT_ONCE)
            signs = self._rows["signs"][piece] = _signs(_restored(self._rows[piece]), self._head["centre"])
            self._columns.signs[:, piece] = signs.T

    def _remove(self, ids: Sequence[int]) -> None:
        if isinstance(self._rows, np.memmap):
            places = np.searchsorted(self._columns.ids, ids).clip(max=self._columns.count - 1)
            places = places[self._columns.ids[places] == ids]
            for field in ("partition", "position", "scale", "signs", "vector"):
                self._rows[field][places] = 0
            self._columns.partitions[places] = self._columns.signs[:, places] = 0
            self._rows.flush()

    def _search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        if not self._columns.count or len(query) != self._dimensions:
            return []
        [query], allowed = _padded(query[None]), self._columns.allowed(scope)
        count = int(np.count_nonzero(allowed))
        if count > (wanted := max(_SHORTLIST, int(count * _SHORTLIST_SHARE), limit * 4)):
            distances = self._columns.distances(_signs(query[None], self._head["centre"])[0])
            step = max(count // (wanted * 4), 1)  # a sample is enough to find the cut
            sample = distances[::step][allowed[::step]]
            if len(sample) > wanted // step:
                allowed &= distances <= np.partition(sample, wanted // step)[wanted // step]
        places = np.flatnonzero(allowed)[-4 * wanted :]  # more only if thousands are the same
        rows = np.asarray(self._rows)
        scores = np.einsum("ij,j->i", rows["vector"][places], query) * rows["scale"][places]
        return list(self._columns.ids[places[np.argsort(-scores)[:limit]]].tolist())
