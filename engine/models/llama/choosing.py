"""Choosing the main model among the GGUF files of a repository or a folder, from their names and sizes."""

import re
from collections import Counter
from collections.abc import Mapping

from config.errors import suggestion
from config.models import ModelSettings
from engine.models.hub import HubRefused

_SHARD = re.compile(r"-(\d{5})-of-\d{5}\.gguf$")
_BITS = re.compile(r"(?i)(?<![a-z0-9])(?:[it]?q|mxfp|nvfp|b?fp?)(\d+)(?![a-z0-9])")
_COMPANION = re.compile(r"(?i)mmproj|^(?:mtp|eagle3|dflash|dspark|ggml-vocab)[-_.]")
"""Matches the names that llama.cpp's own converter gives to files that accompany a model."""
_DOUBTFUL_WORD = re.compile(r"mtp|eagle\d?|dflash|dspark|draft(?:er)?|assistant|lora|adapter|vocab|projector|encoder")
"""Words that only suggest a companion file. A main model with an MTP head or a merged LoRA can have them too."""
_MOST_SIZE_RATIO = 10
"""One model at 32 bits is about seven times its size at four. A file much smaller than that is something else."""
_PREFERRED = ("Q4_K_M", "Q8_0", "MXFP4")
_PREFERRED_BITS = (4, 5, 6, 8, 16, 3, 2, 32, 1)


def without_shard(name: str) -> str:
    """Return the part of a name that all the files of a split model have in common."""
    return _SHARD.sub("", name)


def is_companion(name: str) -> bool:
    """Return True if the name alone shows that the file only accompanies a model, as a draft or a projector does."""
    base = name.rpartition("/")[2]
    # With a quantisation beside it, "imatrix" says how a model was made.
    return bool(_COMPANION.search(base) or ("imatrix" in base.lower() and not _BITS.search(base)))


def choose_gguf(
    source: str, names: list[str], settings: ModelSettings, sizes: Mapping[str, int] | None = None
) -> list[str]:
    """Return the file to load, followed by the other shards of a split model."""
    firsts = [
        name
        for name in sorted(names, key=lambda name: (len(name), name))
        if not ((shard := _SHARD.search(name)) and int(shard[1]) != 1)
    ]
    if not firsts:
        raise HubRefused(f"{source} has neither a GGUF file nor safetensors weights.")
    models = _main_models(firsts, sizes or {})
    if settings.file:
        matches = [name for name in firsts if name == settings.file]
    elif not models:
        raise HubRefused(f"{source} has only files that accompany a model, such as {firsts[0]}. Name the model itself.")
    elif settings.quantization:
        matches = [name for name in models if _is_quantized_as(name, settings.quantization)]
    else:
        matches = sorted(models, key=_preference)
    if not matches:
        wanted = settings.file or f"{settings.quantization} file"
        raise HubRefused(f'{source} has no {wanted}. Set file = "...". {suggestion(settings.file or "", models)}')
    return sorted(name for name in names if without_shard(name) == without_shard(matches[0]))


def _main_models(firsts: list[str], sizes: Mapping[str, int]) -> list[str]:
    totals: Counter[str] = Counter()
    for name, size in sizes.items():
        totals[without_shard(name)] += size
    found = {name: totals[without_shard(name)] for name in firsts if not is_companion(name)}
    doubts = {name: _doubts(name) for name, size in found.items() if size * _MOST_SIZE_RATIO >= max(found.values())}
    return [name for name, count in doubts.items() if count == min(doubts.values())]


def _doubts(name: str) -> int:
    return sum(bool(_DOUBTFUL_WORD.fullmatch(word)) for word in re.split(r"[\W_]+", name.lower()))


def _is_quantized_as(name: str, kind: str) -> bool:
    return bool(re.search(rf"(?i)(?<![a-z]){kind}[.-]", name))


def _preference(name: str) -> tuple[int, int]:
    """Rank a file by its quantisation, lower being better."""
    place = next((n for n, kind in enumerate(_PREFERRED) if _is_quantized_as(name, kind)), len(_PREFERRED))
    bits = int(found[-1]) if (found := _BITS.findall(name)) else 0
    return place, _PREFERRED_BITS.index(bits) if bits in _PREFERRED_BITS else len(_PREFERRED_BITS)
