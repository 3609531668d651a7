"""A model's tokenizer, with control tokens reachable from trusted text alone."""

import ctypes
import re
from collections.abc import Sequence
from typing import Any

import llama_cpp

from engine.models.request import Part

_STRUCTURAL = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)


class Vocabulary:
    def __init__(self, model: Any) -> None:
        self.handle = llama_cpp.llama_model_get_vocab(model)
        self.size: int = llama_cpp.llama_vocab_n_tokens(self.handle)
        self._bos = llama_cpp.llama_vocab_bos(self.handle)
        self.bos_text = self._text(self._bos)
        self.eos_text = self._text(llama_cpp.llama_vocab_eos(self.handle))
        self._markers = {
            text: token
            for token in range(self.size)
            if llama_cpp.llama_vocab_get_attr(self.handle, token) & _STRUCTURAL
            and len((text := self._text(token)).strip(" \n\t▁")) > 1  # some list runs of white space too
        }
        longest_first = sorted(self._markers, key=len, reverse=True)
        self._marker = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def _text(self, token: int) -> str:
        return llama_cpp.llama_vocab_get_text(self.handle, token).decode(errors="replace") if token >= 0 else ""

    def encode(self, parts: Sequence[Part]) -> list[int]:
        """Text between markers is tokenized in one run, so the result is what the model saw in training."""
        tokens: list[int] = []
        run = ""
        for part in parts:
            for number, piece in enumerate(self._marker.split(part.text) if part.trusted else [part.text]):
                if number % 2:
                    tokens += [*self.encode_text(run), self._markers[piece]]
                    run = ""
                else:
                    run += piece
        tokens += self.encode_text(run)
        if llama_cpp.llama_vocab_get_add_bos(self.handle) and tokens[:1] != [self._bos]:
            tokens.insert(0, self._bos)
        return tokens

    def encode_text(self, text: str) -> list[int]:
        # Told to parse no special tokens, llama.cpp still parses "user-defined" ones, such as SmolLM3's
        # <think>. So each marker is cut after its first character and the halves are tokenized apart.
        tokens: list[int] = []
        start = 0
        while marker := self._marker.search(text, start):
            tokens += self._tokenize(text[start : marker.start() + 1])
            start = marker.start() + 1
        return tokens + self._tokenize(text[start:])

    def _tokenize(self, text: str) -> list[int]:
        data = text.encode(errors="replace")
        room = 3 * len(data) + 4  # SentencePiece may spell a space as three byte tokens
        tokens = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(self.handle, data, len(data), tokens, room, False, False) if data else 0
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        """Markers are spelled out, so that the outbox sees where a thought or a turn ends."""
        buffer = ctypes.create_string_buffer(1024)
        length = llama_cpp.llama_token_to_piece(self.handle, token, buffer, len(buffer), 0, True)
        return buffer.raw[: max(length, 0)]

    def ends_turn(self, token: int) -> bool:
        return bool(llama_cpp.llama_vocab_is_eog(self.handle, token))
