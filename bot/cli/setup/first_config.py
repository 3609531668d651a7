"""The config that a home gets when nobody has run `coterie init`."""

import tomllib
from collections.abc import Callable
from pathlib import Path

from bot.cli.setup.recommending import fitting, memory_for_models, usable_gpu_bytes
from config.paths import CONFIG_NAME
from config.secrets import write_privately
from config.shipped import starter_config
from engine.work.progress import size


def _starter_with(model: str) -> str:
    return starter_config().replace(tomllib.loads(starter_config())["models"]["main"]["model"], model)


def is_first_config(text: str) -> bool:
    """Return True if this is the config that a first chat writes for a local model, which `init` may replace."""
    return text in (starter_config(), _starter_with(fitting(0, 0)[-1].name))


def write_first_config(home: Path, server: tuple[str, str] | None, tell: Callable[[str], None]) -> None:
    """Write the starter config, with the model that was chosen on a server or else with one that fits the memory."""
    text, advice = starter_config(), ""
    if server:
        from config.editing import with_table

        text = with_table(text, ("models", "main"), {"backend": "openai", "model": server[1], "base_url": server[0]})
    else:
        models = fitting(memory := memory_for_models(), gpu := usable_gpu_bytes())
        best, chosen, default = models[0], models[-1], tomllib.loads(text)["models"]["main"]["model"]
        text = _starter_with(chosen.name)
        if chosen.name != default:
            advice = f"The model is {chosen.name}, since {size(memory)} of memory is too little for {default}."
        elif best != chosen:  # so large a download is not begun unasked
            advice = (
                f"With {size(gpu)} of GPU memory, this machine can run {best.name}, a larger model and a download of "
                f"{size(best.download_bytes)}. `coterie init --local` chooses it."
            )
    write_privately(config := home / CONFIG_NAME, text)
    tell(f"Wrote {config}. Edit it, or run `coterie init`, to change the model or the agents.")
    if advice:
        tell(advice)
