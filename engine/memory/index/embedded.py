"""The vector index that needs no server: one file of fixed-size rows, in the order of their ids.

A search compares one bit per dimension for everything in scope, and then 8-bit vectors for the nearest few thousand.
Since there is no graph or clustering, a narrow scope loses no accuracy, and a forgotten row can be wiped in place.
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
    """Return the number of 64-bit words that hold one bit per dimension."""
    return -(-dimensions // 64)


def _head_type(dimensions: int) -> np.dtype[np.void]:
    return np.dtype([("magic", "S8"), ("dimensions", "<i8"), ("centre", "<f4", (_words(dimensions) * 64,))])


def _row_type(dimensions: int) -> np.dtype[np.void]:
    labels = [("id", "<i8"), ("partition", "<i8"), ("position", "<f8"), ("scale", "<f8")]
    return np.dtype([*labels, ("signs", "<u8", (_words(dimensions),)), ("vector", "i1", (_words(dimensions) * 64,))])


def _padded(vectors: Vectors) -> Vectors:
    return np.pad(vectors, ((0, 0), (0, -vectors.shape[1] % 64)))


def _signs(vectors: NDArray[Any], centre: Vectors) -> NDArray[np.uint64]:
    """Quantise vectors to one bit per dimension, which is set if the value is above the centre's.

    Comparing with zero would not do, because a component that all vectors share would give them all the same bits.
    """
    return np.packbits(vectors > centre, axis=1).view("<u8")


def _dequantised(rows: NDArray[np.void]) -> NDArray[Any]:
    """Convert the rows' 8-bit vectors back to floats."""
    return np.asarray(rows["vector"] * rows["scale"].astype(np.float32)[:, None])


class _Columns:
    """The columns that every search scans in full, held in RAM with spare capacity for new rows."""

    def __init__(self, words: int) -> None:
        self.count = 0
        self.partition_numbers: dict[int, int] = {_WIPED: 0}
        self._table = np.empty((3 + words, 0), np.uint64)

    def append(self, rows: NDArray[np.void]) -> None:
        """Copy the id, partition, position and sign bits of these rows to the end of the columns."""
        end = self.count + len(rows)
        if end > self._table.shape[1]:
            table = np.empty((len(self._table), end * 5 // 4), np.uint64)
            table[:, : self.count] = self._table[:, : self.count]
            self._table = table
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = rows[start : start + _ROWS_AT_ONCE]
            partitions, inverse = np.unique(some["partition"], return_inverse=True)
            indices = np.array(
                [
                    self.partition_numbers.setdefault(partition, len(self.partition_numbers))
                    for partition in partitions.tolist()
                ]
            )
            block = self._table[:, self.count + start : self.count + start + len(some)]
            block[0], block[1], block[2] = some["id"], indices[inverse], some["position"].view(np.uint64)
            block[3:] = some["signs"].T
        self.count = end

    @property
    def ids(self) -> NDArray[np.int64]:
        return self._table[0, : self.count].view(np.int64)

    @property
    def partitions(self) -> NDArray[np.int64]:
        """Each row's partition, as its number in `partition_numbers`."""
        return self._table[1, : self.count].view(np.int64)

    @property
    def signs(self) -> NDArray[np.uint64]:
        return self._table[3:, : self.count]

    def allowed(self, scope: Scope) -> NDArray[np.bool_]:
        """Return a mask of the rows whose partition and position are in scope."""
        after = np.array([scope.partitions.get(partition, np.inf) for partition in self.partition_numbers])
        if not scope.late:
            return (after < np.inf).take(self.partitions)
        return self._table[2, : self.count].view(np.float64) > after.take(self.partitions)

    def distances(self, signs: NDArray[np.uint64]) -> NDArray[np.uint16]:
        """Return the Hamming distance from each row's sign bits to the given ones."""
        total = np.zeros(self.count, np.uint16)

        def count(piece: slice) -> None:
            for column, word in zip(self.signs, signs, strict=True):
                total[piece] += np.bitwise_count(column[piece] ^ word)

        # Work in pieces that fit in the processor's cache. NumPy releases the GIL, so threads run in parallel.
        pieces = [slice(start, start + 4 * _ROWS_AT_ONCE) for start in range(0, self.count, 4 * _ROWS_AT_ONCE)]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
            list((threads.map if len(pieces) > 2 else map)(count, pieces))
        return total


class EmbeddedIndex:
    """A `VectorIndex` that is stored in one memory-mapped file in the home."""

    name = "embedded"

    def __init__(self, home: Path) -> None:
        self._path = home / FILE_NAME
        self._lock = threading.Lock()  # not asyncio's: a thread goes on after its task is cancelled
        self._reset(0)

    def _reset(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._head = np.zeros((), _head_type(dimensions))
        self._rows: NDArray[np.void] = np.empty(0, _row_type(dimensions))
        self._columns = _Columns(_words(dimensions))

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        def locked() -> T:
            with self._lock:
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
        """Load the file and return its highest id. If it is missing, damaged or mostly wiped, start empty."""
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
        # Recentre each time that the index has grown fourfold, so that the amortised cost per row is constant.
        if len(self._rows) > _SHORTLIST / 4 and (len(self._rows).bit_length() + 1) // 2 > (kept.bit_length() + 1) // 2:
            self._recentre()

    def _recentre(self) -> None:
        """Recompute the centre, and every row's sign bits.

        A crash halfway leaves some bits computed from the old centre, which only costs a little accuracy.
        """
        self._head["centre"] = _dequantised(self._rows[:: len(self._rows) // _ROWS_AT_ONCE + 1]).mean(axis=0)
        self._write(0, self._head.tobytes(), last=False)
        for start in range(0, len(self._rows), _ROWS_AT_ONCE):
            piece = slice(start, start + _ROWS_AT_ONCE)
            signs = self._rows["signs"][piece] = _signs(_dequantised(self._rows[piece]), self._head["centre"])
            self._columns.signs[:, piece] = signs.T

    def _remove(self, ids: Sequence[int]) -> None:
        if isinstance(self._rows, np.memmap):
            indices = np.searchsorted(self._columns.ids, ids).clip(max=self._columns.count - 1)
            indices = indices[self._columns.ids[indices] == ids]
            for field in ("partition", "position", "scale", "signs", "vector"):
                self._rows[field][indices] = 0
            self._columns.partitions[indices] = self._columns.signs[:, indices] = 0
            self._rows.flush()

    def _search(self, scope: Scope, query: Vectors, limit: int) -> list[int]:
        if not self._columns.count or len(query) != self._dimensions:
            return []
        [query], allowed = _padded(query[None]), self._columns.allowed(scope)
        count = int(np.count_nonzero(allowed))
        if count > (wanted := max(_SHORTLIST, int(count * _SHORTLIST_SHARE), limit * 4)):
            distances = self._columns.distances(_signs(query[None], self._head["centre"])[0])
            step = max(count // (wanted * 4), 1)  # a sample is enough to find the distance threshold
            sample = distances[::step][allowed[::step]]
            if len(sample) > wanted // step:
                allowed &= distances <= np.partition(sample, wanted // step)[wanted // step]
        indices = np.flatnonzero(allowed)[-4 * wanted :]  # there are more only if thousands are tied
        rows = np.asarray(self._rows)
        scores = np.einsum("ij,j->i", rows["vector"][indices], query) * rows["scale"][indices]
        return list(self._columns.ids[indices[np.argsort(-scores)[:limit]]].tolist())
