"""What the prompt cache holds, in memory and on disk: sequences of tokens, each with the model's state after it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from engine.models.cache_files import Header
from engine.models.local.runtime import Adapter


class Slot(NamedTuple):
    """The key of one cached sequence."""

    key: str
    adapter: Adapter | None
    conversation: bool
    """False for a sub-context. Those have their own share of the cache, so that they evict no conversation."""


class Saved(NamedTuple):
    """A copy of one sequence."""

    tokens: list[int]
    state: Any
    checkpoints: dict[int, Any]
    """A recurrent model's earlier states, by the length in tokens at which each was taken."""
    sources: frozenset[int] = frozenset()
    """The ids of the memories that its prompt shows. Without them, forgetting could not find it on disk."""


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Return the length of the common prefix of two sequences."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def last_stop(stops: Iterable[int], length: int) -> int:
    """Return the greatest of the lengths that a recurrent sequence can go back to, up to `length`, or else 0."""
    return max((at for at in stops if at <= length), default=0)


def reusable_length(held: Saved | Header, length: int, is_recurrent: bool) -> int:
    """Return how many tokens are left when a sequence, in memory or in a file, is cut to at most this length."""
    return last_stop([*held.checkpoints, len(held.tokens)], length) if is_recurrent else length
