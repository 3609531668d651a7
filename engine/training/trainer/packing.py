"""Process several examples in one pass, and their common prefix only once.

Most of an example is the agent's persona. An attention mask lets each example see only the prefix and itself, so the
loss is exactly what it would be with each processed alone.
"""

import inspect
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import torch
import transformers

from engine.models.local.sequences import shared_length

_MASKABLE = "llama", "mistral", "smollm3", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "phi3"
"""The architectures that allow packing. In others, state may pass between tokens despite the mask."""
PACK_TOKENS = 512
_EXAMPLES = 6


class Encoded(NamedTuple):
    """An example as tokens."""

    prompt: list[int]
    answer: list[int]


@dataclass(frozen=True)
class Pack:
    """Several examples as one sequence, with their common prefix first."""

    tokens: list[int]
    positions: list[int]
    owners: list[int]
    """The index of the example that each token belongs to, or -1 for the common prefix."""
    places: list[int]
    """The indexes of the tokens that predict an answer's token."""
    targets: list[int]


def pack(examples: Sequence[Encoded]) -> Pack:
    """Combine examples into one sequence that has their common prefix only once."""
    common = reduce(lambda own, other: own[: shared_length(own, other)], (one.prompt[:-1] for one in examples))
    packed = Pack(list(common), list(range(len(common))), [-1] * len(common), [], [])
    for number, (prompt, answer) in enumerate(examples):
        own, first = [*prompt, *answer[:-1]][len(common) :], len(packed.tokens) + len(prompt) - len(common) - 1
        packed.places.extend(range(first, first + max(len(answer), 1)))
        packed.targets.extend(answer)
        packed.tokens.extend(own)
        packed.positions.extend(range(len(common), len(common) + len(own)))
        packed.owners.extend([number] * len(own))
    return packed


def can_pack(config: Any) -> bool:
    """Return True if the attention mask is enough to keep packed examples apart in this architecture."""
    return config.model_type in _MASKABLE


def batches(examples: Sequence[Encoded], seed: int, most: int = _EXAMPLES) -> list[list[Encoded]]:
    """Return shuffled batches of at most `most` examples, grouping those that share a prefix."""
    chance, open_ones, full = random.Random(seed), list[list[Encoded]](), list[list[Encoded]]()
    for one in chance.sample(list(examples), len(examples)):
        alike = max(open_ones, key=lambda own: shared_length(own[0].prompt, one.prompt), default=None)
        if alike and shared_length(alike[0].prompt, one.prompt) >= len(one.prompt) * 0.75 - 1:
            if len(pack([*alike, one]).tokens) <= PACK_TOKENS:
                alike.append(one)
                if len(alike) >= most:
                    full.append(open_ones.pop(open_ones.index(alike)))
                continue
            full.append(open_ones.pop(open_ones.index(alike)))
        open_ones.append([one])
        if len(open_ones) > 16:
            full.append(open_ones.pop(0))
    return chance.sample(full + open_ones, len(full + open_ones))


def _cache_keyword(model: Any) -> str:
    """Return the name of the model's cache argument, which transformers has renamed within version 5."""
    return "cache" if "cache" in inspect.signature(model.get_base_model().forward).parameters else "past_key_values"


def _logits(
    model: Any, tokens: list[int], positions: list[int], owners: list[int], places: list[int], cache: Any
) -> Any:
    """Return the logits at `places` in a packed sequence. `owners` also covers the tokens that are in the cache."""

    def tensor(values: list[int]) -> Any:
        return torch.tensor(values, device=model.device)

    every, order = tensor(owners), torch.arange(len(owners), device=model.device)
    new = slice(len(owners) - len(tokens), None)
    sees = ((every[new, None] == every) | (every == -1)) & (order[new, None] >= order)
    mask = torch.zeros(sees.shape, dtype=model.dtype, device=model.device).masked_fill(
        ~sees, torch.finfo(model.dtype).min
    )
    # Logits only where they are needed: they are the largest tensor of all.
    return model(
        input_ids=tensor(tokens)[None], position_ids=tensor(positions)[None], attention_mask=mask[None, None],
        logits_to_keep=tensor(places), use_cache=cache is not None, **{_cache_keyword(model): cache},
    ).logits[0].float()  # fmt: skip


def summed_loss(model: Any, examples: Sequence[Encoded]) -> Any:
    """Return the sum of the losses on all the examples' answer tokens."""
    if not can_pack(model.config):
        return sum(_loss_alone(model, one) for one in examples)
    one = pack(examples)
    logits = _logits(model, one.tokens, one.positions, one.owners, one.places, None)
    return torch.nn.functional.cross_entropy(logits, torch.tensor(one.targets, device=model.device), reduction="sum")


def _loss_alone(model: Any, example: Encoded) -> Any:
    tokens = torch.tensor([example.prompt + example.answer], device=model.device)
    logits = model(input_ids=tokens[:, :-1], use_cache=False).logits[0, len(example.prompt) - 1 :].float()
    return torch.nn.functional.cross_entropy(logits, tokens[0, len(example.prompt) :], reduction="sum")


def continuations(model: Any, prompts: Sequence[list[int]], most: int, ends: Sequence[int]) -> list[list[int]]:
    """Return the greedy continuation of each prompt, including its end token if it reaches one."""
    if not can_pack(model.config):
        options = {"max_new_tokens": most, "do_sample": False, "eos_token_id": list(ends)}
        written = [model.generate(torch.tensor([one], device=model.device), **options)[0] for one in prompts]
        return [tokens[len(one) :].tolist() for one, tokens in zip(prompts, written, strict=True)]
    first, cache = pack([Encoded(one, []) for one in prompts]), transformers.DynamicCache()
    tokens, positions, owners, places = first.tokens, first.positions, first.owners, first.places
    answers, going = [list[int]() for _ in prompts], list(range(len(prompts)))
    while going:
        best = _logits(model, tokens, positions, owners, places, cache).argmax(-1).tolist()
        for number, token in zip(going, best, strict=True):
            answers[number].append(token)
        going = [number for number in going if answers[number][-1] not in ends and len(answers[number]) < most]
        tokens, positions = [answers[n][-1] for n in going], [len(prompts[n]) + len(answers[n]) - 1 for n in going]
        owners, places = owners + going, list(range(len(going)))
    return answers
