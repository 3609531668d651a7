"""Two ways to guess a model's next tokens: from what followed the same words earlier, and with a smaller model."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from config.errors import CoterieError
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.runtime import Runtime
from engine.models.local.sequences import Slot
from engine.models.local.speculation import Guess
from engine.models.local.vocabulary import Vocabulary

_LONGEST_NGRAM = 8
_READ_TOKENS = 512
_COMPARED_EVERY = 97


def ngram_guesses(sequence: Sequence[int]) -> Iterator[Guess]:
    """Yield, one after another, the token that most often followed the longest ending that occurs earlier too."""
    tokens = np.array(sequence)
    while len(ends := np.flatnonzero(tokens[:-1] == tokens[-1])):
        length = 1
        while length < _LONGEST_NGRAM:
            reaching = ends[ends >= length]
            if not len(longer := reaching[tokens[reaching - length] == tokens[-1 - length]]):
                break
            ends, length = longer, length + 1
        [(token, count)] = Counter(tokens[ends[::-1] + 1].tolist()).most_common(1)  # the latest wins a tie
        agreement = count / len(ends)
        yield Guess(token, (length, min(count, 3), round(agreement * 2)), agreement * length / (length + 2))
        tokens = np.append(tokens, token)


class DraftModel:
    """A smaller model with the same tokenizer, whose likeliest tokens are the guesses."""

    def __init__(self, runtime: Runtime, main: Vocabulary, cache_tokens: int, window: int) -> None:
        self._runtime = runtime
        self._size = min(main.size, runtime.vocabulary.size)  # models of one family pad theirs differently
        if any(main.piece(token) != runtime.vocabulary.piece(token) for token in range(0, self._size, _COMPARED_EVERY)):
            raise CoterieError("The draft_model has another tokenizer. Choose a smaller model of the same family.")
        if runtime.is_recurrent:
            raise CoterieError("The draft_model has recurrent layers, so it cannot take back a guess. Choose another.")
        self.cache = PrefixCache(runtime, cache_tokens, window)
        self._slot = Slot("", None, conversation=False)
        self._cancelled = threading.Event()

    def begin(self, slot: Slot, cancelled: threading.Event) -> None:
        """Start on a new output, which continues that slot's prompt."""
        self._slot, self._cancelled = slot._replace(adapter=None), cancelled

    def guesses(self, sequence: Sequence[int]) -> Iterator[Guess]:
        """Yield the tokens that this model would write next."""
        if max(sequence) >= self._size:
            return
        unread = list(sequence[self.cache.activate(self._slot, list(sequence)) :])
        while self.cache.read(unread, _READ_TOKENS, self._cancelled):
            logits = self._runtime.logits()[: self._size]
            token = int(logits.argmax())
            certainty = float(1 / np.exp(logits - logits[token]).sum())
            yield Guess(token, round(certainty * 5), certainty)
            unread = [token]
