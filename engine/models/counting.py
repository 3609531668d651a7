"""Counting tokens for a model that runs elsewhere."""

import math
import re
from pathlib import Path
from typing import Any

from config.errors import CoterieError
from engine.work.worker import Call

_PIECE = re.compile(r"[A-Z]?[a-z]{1,5}|[!-~]|\s{2,4}|[\n\t]|[^\x00-\x7f]")


def estimate(text: str) -> int:
    """Errs high, since a server may drop the start of an over-long prompt without a word."""
    return math.ceil(sum(1 if piece.isascii() else len(piece.encode()) * 0.6 for piece in _PIECE.findall(text)))


class Worker:
    """Holds a `tokenizer.json`, in a child process."""

    def __init__(self, source: str, home: str) -> None:
        self._source = source
        self._path = Path(home, Path(source).expanduser())
        self._tokenizer: Any = None

    def load(self, call: Call) -> None:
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
        if self._tokenizer is None:
            self.load(Call(lambda progress: None))
        return [len(self._tokenizer.encode(text, add_special_tokens=False)) for text in texts]
