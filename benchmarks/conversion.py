"""How closely a converted and quantised model follows transformers on the original weights."""

import sys
from pathlib import Path

import click
import numpy as np

from config.models import ModelSettings
from engine.work.progress import ignore_progress

_TEXT = (
    "The lighthouse keeper climbed the stairs at dusk, trimmed the wick and wrote the weather in the log. "
    "In 1897 the wind blew from the north-west for 12 days, and no ship could reach the island.\n\n"
    "def mean(values):\n    return sum(values) / len(values)\n"
)
_MAX_DIVERGENCE = 0.1


@click.command()
@click.option("--model", default="HuggingFaceTB/SmolLM3-3B", help="A safetensors model on the hub.")
def conversion(model: str) -> None:
    """Compare next-token probabilities with transformers'. Needs the llama and torch extras."""
    import torch
    import transformers

    from engine.models.llama.files import find_gguf
    from engine.models.llama.runtime import LlamaRuntime
    from engine.models.local.plan import default_threads

    tokens = transformers.AutoTokenizer.from_pretrained(model)(_TEXT)["input_ids"]
    reference = transformers.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    with torch.no_grad():
        expected = reference(torch.tensor([tokens])).logits[0].log_softmax(-1)
    del reference

    runtime = LlamaRuntime(
        find_gguf(ModelSettings(backend="llama.cpp", model=model), Path(), ignore_progress), 512, default_threads()
    )
    rows = []
    for token in tokens:
        runtime.read([token])
        rows.append(runtime.logits().copy())
    actual = torch.tensor(np.array(rows)).log_softmax(-1)
    divergence = float((expected.exp() * (expected - actual)).sum(-1).mean())
    agreement = float((expected.argmax(-1) == actual.argmax(-1)).float().mean())
    print(f"{len(tokens)} positions: same top token {agreement:.0%}, mean KL divergence {divergence:.3f}")
    sys.exit(divergence > _MAX_DIVERGENCE)
