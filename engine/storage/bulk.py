"""Inserting thousands of rows, which takes half as long with many rows to a statement."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

_ROWS_AT_ONCE = 500


def bulk_insert(insert: str, rows: Sequence[Sequence[Any]]) -> Iterator[tuple[str, Sequence[Sequence[Any]]]]:
    """Complete an INSERT that ends before its VALUES. Yield each statement, and the parameters for `executemany`."""
    # Only two lengths of statement, since SQLite keeps every one that it has compiled.
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    marks = f"({', '.join('?' * len(rows[0]))})" if rows else ""
    if groups := [[*chain.from_iterable(rows[n : n + _ROWS_AT_ONCE])] for n in range(0, whole, _ROWS_AT_ONCE)]:
        yield f"{insert} VALUES {', '.join([marks] * _ROWS_AT_ONCE)}", groups
    if rows[whole:]:
        yield f"{insert} VALUES {marks}", rows[whole:]
