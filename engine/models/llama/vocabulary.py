"""A GGUF file's tokenizer."""

import ctypes
from functools import cached_property
from typing import Any

import llama_cpp
from llguidance.llamacpp import lltokenizer_from_vocab

from engine.models.local.vocabulary import Vocabulary

_STRUCTURAL = (
    llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
)


class LlamaVocabulary(Vocabulary):
    """The `Vocabulary` of a model loaded by llama.cpp."""

    def __init__(self, model: Any) -> None:
        self._handle = llama_cpp.llama_model_get_vocab(model)
        self.size = llama_cpp.llama_vocab_n_tokens(self._handle)
        bos = llama_cpp.llama_vocab_bos(self._handle)
        self.bos_text = self._text(bos)
        self.eos_text = self._text(llama_cpp.llama_vocab_eos(self._handle))
        markers = [t for t in range(self.size) if llama_cpp.llama_vocab_get_attr(self._handle, t) & _STRUCTURAL]
        first_token = bos if llama_cpp.llama_vocab_get_add_bos(self._handle) else None
        super().__init__({self._text(token): token for token in markers}, first_token)

    def _text(self, token: int) -> str:
        return llama_cpp.llama_vocab_get_text(self._handle, token).decode(errors="replace") if token >= 0 else ""

    def _tokenize(self, text: str) -> list[int]:
        data = text.encode(errors="replace")
        room = 3 * len(data) + 4  # SentencePiece may spell a space as three byte tokens
        tokens = (llama_cpp.llama_token * room)()
        count = llama_cpp.llama_tokenize(self._handle, data, len(data), tokens, room, False, False) if data else 0
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        buffer = ctypes.create_string_buffer(1024)
        length = llama_cpp.llama_token_to_piece(self._handle, token, buffer, len(buffer), 0, True)
        return buffer.raw[: max(length, 0)]

    def ends_turn(self, token: int) -> bool:
        return bool(llama_cpp.llama_vocab_is_eog(self._handle, token))

    @cached_property
    def for_grammars(self) -> Any:
        return lltokenizer_from_vocab(self._handle)
