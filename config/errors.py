"""Failures that a person can act on. Their text is shown as it is; any other exception is a bug."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class CoterieError(Exception):
    """Its message names the cause and, where there is one, the fix. It never holds a secret."""


def nearest(word: str, known: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold()[:100], by_folded, n=1, cutoff=0.6)
    return by_folded[matches[0]] if matches else None


def listed(names: Sequence[str], last: str = "or") -> str:
    """Names as a phrase: "a, b or c"."""
    return f"{', '.join(names[:-1])} {last} {names[-1]}" if len(names) > 1 else "".join(names)


def suggestion(word: str, known: Iterable[str]) -> str:
    names = list(known)
    if match := nearest(word, names):
        return f"Did you mean {match}?"
    return f"Choose {listed(names[:20])}." if names else "There are none yet."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else noun[:-1] + 'ies' if noun[-2:] in ('ry', 'ly') else noun + 's'}"
