"""A model's tokenizer, in which only trusted text can produce control tokens."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from engine.models.request import Part

_RUNS_KEPT = 512


class Vocabulary(ABC):
    """The base class of both local back ends' tokenizers."""

    bos_text: str
    eos_text: str
    size: int

    def __init__(self, markers: Mapping[str, int], first_token: int | None) -> None:
        # Some list runs of white space among their special tokens.
        self._markers = {text: token for text, token in markers.items() if len(text.strip(" \n\t▁")) > 1}
        longest_first = sorted(self._markers, key=len, reverse=True)
        self._marker = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self._first_token = first_token
        # Cached, so that the persona and each run of messages between an agent's own are tokenized only once.
        self._encode_run = lru_cache(_RUNS_KEPT)(self.encode_text)

    def encode(self, parts: Sequence[Part]) -> list[int]:
        """Tokenize a prompt. The text between two markers is tokenized as one run, as it was in training."""
        tokens: list[int] = []
        run = ""
        for part in parts:
            for number, piece in enumerate(self._marker.split(part.text) if part.trusted else [part.text]):
                if number % 2:
                    tokens += [*self._encode_run(run), self._markers[piece]]
                    run = ""
                else:
                    run += piece
        tokens += self._encode_run(run)
        if self._first_token is not None and tokens[:1] != [self._first_token]:
            tokens.insert(0, self._first_token)
        return tokens

    def is_special(self, text: str) -> bool:
        """Return True if the text is exactly one special token."""
        return text in self._markers

    def special_tokens(self, trusted_text: str) -> list[int]:
        """Return the special tokens that the text spells, in order."""
        return [self._markers[marker] for marker in self._marker.findall(trusted_text)]

    def encode_markup(self, trusted_text: str) -> list[int]:
        """Tokenize markup that goes into the middle of a sequence, where no first token belongs."""
        return [token for token in self.encode([Part(trusted_text, trusted=True)]) if token != self._first_token]

    def encode_text(self, text: str) -> list[int]:
        """Tokenize untrusted text, so that a marker in it never becomes a special token."""
        # Told to parse no special tokens, tokenizers still parse "user-defined" ones, such as SmolLM3's
        # <think>. So each marker is cut after its first character and the halves are tokenized apart.
        tokens: list[int] = []
        start = 0
        while marker := self._marker.search(text, start):
            tokens += self._tokenize(text[start : marker.start() + 1])
            start = marker.start() + 1
        return tokens + self._tokenize(text[start:])

    @abstractmethod
    def _tokenize(self, text: str) -> list[int]: ...

    @abstractmethod
    def piece(self, token: int) -> bytes:
        """Return a token's bytes. Markers are spelled out, so that the output can be split at them."""

    @abstractmethod
    def ends_turn(self, token: int) -> bool:
        """Return True if the token ends the model's turn."""

    @property
    @abstractmethod
    def for_grammars(self) -> Any:
        """This vocabulary as an llguidance tokenizer."""
