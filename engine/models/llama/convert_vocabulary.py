"""Writing a `tokenizer.json` into a GGUF file."""

import json
import re
from pathlib import Path
from typing import Any

import gguf

from config.errors import CoterieError

# llama.cpp has its word-splitting rules built in and picks one by name. These are the patterns'
# parts that tell the rules apart.
_SPLIT_RULES = {
    r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|": "llama-bpe",
    r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|": "qwen2",
}


def add_vocabulary(writer: Any, folder: Path, size: int) -> None:
    """Add the tokenizer in `folder` to a GGUF writer, padded to `size` tokens."""
    try:
        tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    except (OSError, ValueError):
        raise CoterieError(f"{folder.name} has no readable tokenizer.json, which converting needs.") from None
    model = tokenizer["model"]
    sentencepiece = bool(model.get("byte_fallback"))
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    if model["type"] != "BPE" or max(model["vocab"].values()) >= size:
        raise CoterieError("Coterie cannot convert this model's tokenizer. Name a GGUF of the model instead.")
    for text, number in model["vocab"].items():
        is_byte = sentencepiece and re.fullmatch(r"<0x[0-9A-F]{2}>", text)
        tokens[number], kinds[number] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        if added["id"] < size:
            tokens[added["id"]] = added["content"]
            kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("llama" if sentencepiece else "gpt2")
    writer.add_tokenizer_pre("default" if sentencepiece else _split_rule(tokenizer["pre_tokenizer"]))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    if sentencepiece:
        # llama.cpp joins the pair that makes the best-scored token first, which is the order of the merges.
        made = ["".join(merge.split(" ") if isinstance(merge, str) else merge) for merge in model["merges"]]
        ranks = {text: rank for rank, text in reversed(list(enumerate(made)))}
        writer.add_token_scores([-float(ranks.get(text, len(made))) for text in tokens])
    special = gguf.SpecialVocab(folder, load_merges=not sentencepiece, n_vocab=size)
    # Set explicitly, because llama.cpp would otherwise add a BOS token for the whole Llama 3 family.
    special.add_special_token.setdefault("bos", False)
    special.add_to_gguf(writer, quiet=True)


def _split_rule(pre_tokenizer: dict[str, Any] | None) -> str:
    steps = pre_tokenizer.get("pretokenizers", [pre_tokenizer]) if pre_tokenizer else []
    match [step["type"] for step in steps]:
        case ["ByteLevel"]:
            return "gpt-2"
        case ["Digits", "ByteLevel"] if steps[0]["individual_digits"]:
            return "smollm"
        case ["Split", "ByteLevel"]:
            for telltale, name in _SPLIT_RULES.items():
                if telltale in steps[0]["pattern"].get("Regex", ""):
                    return name
    raise CoterieError("Coterie does not know how this model splits words. Name a GGUF of the model instead.")
