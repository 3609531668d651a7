"""Handling the caches of transformers' models, above all their recurrent states, which cannot be truncated."""

import copy
import inspect
from typing import Any

import safetensors.torch
import torch
import transformers

from config.errors import CoterieError

_ATTENTION = {"full_attention", "sliding_attention", "chunked_attention"}
_KEYWORDS = ("cache", "past_key_values", "cache_params")
"""The names of the cache argument, which transformers has renamed within version 5."""
_GROWING = ("DynamicLayer", "LinearAttentionAndFullAttentionLayer")
"""The layers that have a key and a value for every position. They go by name, since older versions lack the second."""


def is_recurrent(model: Any) -> bool:
    """Return True if a model has layers of any other kind than attention."""
    kinds = getattr(model.config.get_text_config(), "layer_types", None) or ()
    return bool({*kinds} - _ATTENTION or getattr(model, "_is_stateful", False))


def forward(model: Any, tokens: list[int], cache: Any, outputs: int = 1) -> tuple[Any, Any]:
    """Run tokens through the model, making a cache if none is given. Return it, and the last `outputs` logits."""
    parameters = inspect.signature(model.forward).parameters
    keyword = next((name for name in _KEYWORDS if name in parameters), "past_key_values")
    with torch.no_grad():
        ids = torch.tensor([tokens], device=model.device)
        output = model(input_ids=ids, use_cache=True, logits_to_keep=outputs, **{keyword: cache})
    if (cache := getattr(output, keyword, None)) is None:
        raise CoterieError("This architecture keeps no cache that Coterie can use. Run it with llama.cpp.")
    logits = output.logits[0, -outputs:].float()
    return cache, logits if logits.is_meta else logits.cpu()


def to_bytes(cache: Any) -> bytes:
    """Return the keys and values of a cache that has only attention layers, as safetensors."""
    layers = enumerate(cache.layers)
    sides = {f"{side}{n}": getattr(layer, side).contiguous() for n, layer in layers for side in ("keys", "values")}
    return bytes(safetensors.torch.save(sides))


def from_bytes(data: bytes, device: Any) -> Any:
    """Return the cache that `to_bytes` made these bytes of."""
    sides, cache = safetensors.torch.load(data), transformers.DynamicCache()
    for n in range(len(sides) // 2):
        cache.update(sides[f"keys{n}"].to(device), sides[f"values{n}"].to(device), n)
    return cache


def _growing(cache: Any) -> list[Any]:
    return [layer for layer in getattr(cache, "layers", ()) if type(layer).__name__ in _GROWING]


def without_positions(cache: Any) -> Any:
    """Return a copy of a cache without the keys and values, which can be recovered by truncating a later one."""
    left_out = {id(tensor): None for layer in _growing(cache) for tensor in (layer.keys, layer.values)}
    return copy.deepcopy(cache, left_out)


def with_positions(checkpoint: Any, later: Any, length: int) -> Any:
    """Return the cache as it was at a checkpoint, with the first `length` keys and values of the later one."""
    cache = copy.deepcopy(checkpoint)
    for layer, source in zip(_growing(cache), _growing(later), strict=True):
        if source.keys is not None:
            layer.keys, layer.values = source.keys[..., :length, :], source.values[..., :length, :]
    return cache


def _states(cache: Any, name: str) -> list[Any]:
    """Return the tensors of that name in all layers. A layer has none, one, or a dictionary of them."""
    found = [getattr(layer, name, None) for layer in getattr(cache, "layers", ())]
    each = [one for held in found for one in (held.values() if isinstance(held, dict) else [held])]
    return [one for one in each if one is not None]


def ignores_state_in_batches(model: Any) -> bool:
    """Return True if a model starts from an empty state whenever it is given several tokens, as Mamba and Jamba do."""
    cache, _ = forward(model, [0, 0], None)
    states = _states(cache, "recurrent_states")
    for state in states:
        state.fill_(torch.nan)
    return bool(states) and not forward(model, [0, 0], cache)[1].isnan().any()


def sizes(outline: Any) -> tuple[int, int] | None:
    """Return the bytes of a cache for each token and those of its state, or None if that takes the real weights."""
    try:
        cache, _ = forward(outline.eval(), [0], None)
    except (RuntimeError, NotImplementedError):  # such as routing to experts, which looks at values
        return None
    token = sum(one.nbytes for name in ("keys", "values") for one in _states(cache, name))
    state = sum(one.nbytes for name in ("conv_states", "recurrent_states") for one in _states(cache, name))
    return (token, state) if state else None
