"""How much memory a local model takes, worked out from its `Plan`, which the bot's process has as a dictionary."""

import math
from collections.abc import Mapping
from typing import Any

MOST_CHECKPOINTS = 3
"""The most checkpoints that are kept for each sequence of a recurrent model."""
STATE_TOKENS = 512
"""The fewest tokens that each saved copy of a recurrent state counts as in the cache."""
_STATES_IN_USE = MOST_CHECKPOINTS + 3
"""The checkpoints, plus the state itself, a copy in case prefill is cancelled, and a copy that is being made."""


def working_bytes(plan: Mapping[str, Any]) -> int:
    """Return what the model needs with a full window and nothing else in its cache."""
    return int(plan["fixed_bytes"] + plan["window"] * plan["token_bytes"] + _STATES_IN_USE * plan["state_bytes"])


def cached_token_bytes(plan: Mapping[str, Any]) -> int:
    """Return the most that one of `cache_tokens` can take, with its share of the saved states."""
    return int(plan["token_bytes"] + math.ceil(plan["state_bytes"] / STATE_TOKENS))
