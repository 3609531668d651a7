"""The types that every embedder shares."""

from collections.abc import Awaitable, Callable

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
"""A matrix with one row for each text."""
Charge = Callable[[int, float], Awaitable[None]]
"""Counts that many paid tokens, or raises `CoterieError` if they would pass that share of the cap."""
