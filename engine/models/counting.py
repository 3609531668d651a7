"""Counting tokens: a cache of counts, and an estimate and a tokenizer for models that run on a server."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from engine.work.worker import Call

_COUNTS_KEPT = 20_000
_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|[!-~]|\s{2,4}|[\n\t]|[^\x00-\x7f]")


def estimate(text: str) -> int:
    """Estimate a text's tokens. It errs high, since a server may silently drop the start of an over-long prompt."""
    return math.ceil(sum(1 if piece.isascii() else len(piece.encode()) * 0.6 for piece in _PIECE.findall(text)))


class Counts:
    """A cache of token counts. Each turn counts the same persona and nearly the same transcript again."""

    def __init__(self) -> None:
        self._known: dict[int, int] = {}
        """The counts, least recently used first. The keys are hashes, so that no forgotten text stays here."""

    async def of(self, texts: Sequence[str], count_uncached: Callable[[list[str]], Awaitable[list[int]]]) -> list[int]:
        """Return the token count of each text, calling `count_uncached` for those that are not cached."""
        counts = {text: self._known.pop(hash(text)) for text in texts if hash(text) in self._known}
        if new := [text for text in dict.fromkeys(texts) if text not in counts]:
            counts |= zip(new, await count_uncached(new), strict=True)
        self._known |= {hash(text): count for text, count in counts.items()}
        while len(self._known) > _COUNTS_KEPT:
            del self._known[next(iter(self._known))]
        return [counts[text] for text in texts]


class Worker:
    """Holds a `tokenizer.json`, in a child process."""

    def __init__(self, source: str, home: str) -> None:
        self._source = source
        self._path = Path(home, Path(source).expanduser())
        self._tokenizer: Any = None

    def load(self, call: Call) -> None:
        """Load the tokenizer unless it is loaded, downloading it if necessary."""
        if self._tokenizer is not None:
            return
        from tokenizers import Tokenizer

        from engine.models.hub import fetch

        path = self._path / "tokenizer.json" if self._path.is_dir() else self._path
        if not path.exists():
            [path] = fetch(self._source, ["tokenizer.json"], call.report)
        try:
            self._tokenizer = Tokenizer.from_file(str(path))
        except Exception as error:  # the library has no narrower type
            raise CoterieError(f"{path.name} is not a tokenizer.json: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    def count(self, call: Call, texts: list[str]) -> list[int]:
        """Return the number of tokens in each text."""
        self.load(Call(lambda progress: None))
        return [len(self._tokenizer.encode(text, add_special_tokens=False)) for text in texts]
