"""Sampling the next token. Both runtimes use this code, so that a setting means the same on each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_PENALISED_TOKENS = 64
_LIKELIEST = 16


def with_fewer_objects(
    logits: NDArray[np.float32], piece: Callable[[int], bytes], least_certainty: float
) -> NDArray[np.float32]:
    """Lower the logits of the tokens that begin one more object in a JSON list, in place, and return the logits.

    Such a token then beats the list's end only if its share of their probability is above `least_certainty`.
    """
    if penalty := math.log(least_certainty / (1 - least_certainty)):
        for token in np.argpartition(logits, -_LIKELIEST)[-_LIKELIEST:]:
            if b"[{" in (text := piece(int(token))) or b"}," in text:
                logits[token] -= penalty
    return logits


@dataclass(frozen=True)
class Sampler:
    """The sampling settings for one request."""

    temperature: float = 0.6
    top_p: float = 0.95
    top_k: int = 40
    min_p: float = 0
    repeat_penalty: float = 1.05

    def choose(self, logits: NDArray[np.float32], written: Sequence[int], rng: np.random.Generator) -> int:
        """Sample a token. The repeat penalty for the recently `written` tokens is applied to `logits` in place."""
        recent = list(set(written[-_PENALISED_TOKENS:]))
        logits[recent] *= np.where(logits[recent] > 0, 1 / self.repeat_penalty, self.repeat_penalty)
        if not self.temperature:
            return int(logits.argmax())
        top = np.argpartition(logits, -min(self.top_k, len(logits)))[-self.top_k :]
        top = top[np.argsort(-logits[top])]
        below_best = logits[top].astype(np.float64) - logits[top[0]]
        odds = np.exp(below_best)
        kept = (np.cumsum(odds) - odds < self.top_p * odds.sum()) & (odds >= self.min_p)
        weights = np.exp(below_best[kept] / self.temperature)
        return int(rng.choice(top[kept], p=weights / weights.sum()))
