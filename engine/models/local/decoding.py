"""The loop that writes a model's output, several tokens at a time where they are forced or can be guessed."""

import time
from collections.abc import Callable, Generator

import numpy as np
from numpy.typing import NDArray

from engine.models.local.generation import Generation
from engine.models.local.prefix_cache import PrefixCache
from engine.models.local.sequences import shared_length
from engine.models.local.speculation import Speculator

Choose = Callable[[NDArray[np.float32]], int]


def decode(
    cache: PrefixCache, generation: Generation, choose: Choose, speculator: Speculator | None, window: int
) -> Generator[list[int]]:
    """Yield the output's tokens as they are decided, after the cache has read the prompt.

    Without a speculator, the model processes one token at a time. Close this, so that unused guesses leave the cache.
    """
    ahead: list[int] = []  # the guesses that the model has processed, and the output has not yet reached
    try:
        while not generation.is_over:
            token = generation.next_token(lambda: choose(generation.mask(cache.logits(len(ahead)))))  # noqa: B023
            if token is None:
                return
            generation.add(token)
            new = [token, *generation.add_forced()]
            yield new
            guessed = shared_length(new, ahead)
            ahead, pending = ahead[guessed:], new[guessed:]
            if speculator:
                speculator.observe(new, guessed)
            if generation.is_over or not pending:
                continue
            cache.unwrite(len(ahead))
            ahead = []
            if speculator:
                sequence = cache.tokens + pending
                draft = speculator.draft(sequence, len(pending), window - len(sequence), generation.allowed_length)
                start = time.perf_counter()
                cache.write(*pending, *draft, guesses=len(draft))
                speculator.measure(len(pending), len(draft), time.perf_counter() - start)
                ahead = draft
            else:
                for one in pending:
                    cache.write(one)
    finally:
        cache.unwrite(len(ahead))
