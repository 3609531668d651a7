"""The keyword terms of very many texts. Each word's terms are worked out once, which is ten times as fast."""

import string

from engine.language.terms import terms

_CACHED_WORDS = 100_000
_SEPARATORS = string.punctuation.replace("'", "").replace("_", "")
_PLAIN_ASCII = bytes.maketrans(
    (string.ascii_uppercase + _SEPARATORS).encode(), (string.ascii_lowercase + " " * len(_SEPARATORS)).encode()
)
"""Takes out what makes no difference to a word's terms, so that "Bees," and "bees" are one entry of the cache."""


class BulkTerms(dict[str, str]):
    """A cache of words' terms. Keep it for one task only, since it holds words that may be forgotten later."""

    def __missing__(self, word: str) -> str:
        if len(self) > _CACHED_WORDS:
            self.clear()
        found = self[word] = "".join(f"{term} " for term in terms(word))
        return found

    def of(self, text: str) -> str:
        """Return what `terms` gives for the text, with a space after each."""
        return "".join(map(self.__getitem__, text.encode().translate(_PLAIN_ASCII).decode().split()))
