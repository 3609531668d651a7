"""Failures that a person can act on. Their text is shown as it is; any other exception is a bug."""

import os
import sqlite3
import traceback
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

LOG_TEXT = "COTERIE_LOG_TEXT"
"""While this variable is set, the log may quote messages."""


class CoterieError(Exception):
    """A failure to show to a person. Its message names the cause and any fix, and never holds a secret."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like the word, ignoring case, or None if none is close."""
    by_folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=0.6)
    return by_folded[matches[0]] if matches else None


def listed(names: Sequence[str], last: str = "or") -> str:
    """Join names into a phrase such as "a, b or c"."""
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the nearest known name, or else lists the choices."""
    names = list(known)
    if match := nearest(word, names):
        return f"Did you mean {match}?"
    return f"Choose {listed(names[:20])}." if names else "There are none yet."


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the right number, such as "1 memory" or "2 memories"."""
    return f"{count:,} {noun if count == 1 else noun[:-1] + 'ies' if noun[-2:] in ('ry', 'ly') else noun + 's'}"


def trace(error: BaseException) -> str:
    """Return the tracebacks of an error and its causes, for the log.

    Error messages that could quote a chat message or a secret are left out, unless `LOG_TEXT` is set.
    """
    parts: list[str] = []
    pending, seen = [error], set[int]()
    while pending and len(parts) < 10:
        if id(one := pending.pop()) not in seen:
            seen.add(id(one))
            is_plain = isinstance(one, CoterieError | sqlite3.OperationalError | sqlite3.IntegrityError)
            told = str(one) if is_plain else one.strerror if isinstance(one, OSError) else None
            frames = "".join(traceback.format_tb(one.__traceback__))
            parts.insert(0, f"Traceback (most recent call last):\n{frames}{type(one).__name__}: {told or '…'}")
            pending += [*filter(None, [one.__cause__ or one.__context__]), *getattr(one, "exceptions", ())]
    return "".join(traceback.format_exception(error)) if os.environ.get(LOG_TEXT) else "\n".join(parts)
