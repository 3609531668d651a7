"""The setup that all uses of transformers share: quiet logging, the choice of device, and reading a config."""

from pathlib import Path
from typing import Any

import torch
import transformers

from config.errors import CoterieError

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def placement(*, gpu: bool = True) -> tuple[str, Any]:
    """Return the device and the dtype for weights. A CPU gets float32, since most are slow at 16 bits."""
    if gpu and torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if gpu and torch.backends.mps.is_available():
        return "mps", torch.float16
    return "cpu", torch.float32


def read_config(folder: Path) -> Any:
    """Return a model's transformers config, without running any of its own code, or raise `CoterieError`."""
    if not (folder / "config.json").is_file():
        raise CoterieError(f'{folder.name} has no config.json. For a GGUF file, set backend = "llama.cpp".')
    try:
        return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError, KeyError):
        raise CoterieError(
            "transformers does not know this architecture, or its config.json is damaged. A model's own code is "
            "never run. Update transformers, or use another model."
        ) from None
