"""The program with which `bootstrap.py` gets a home's models while it installs. It prints its progress as JSON."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import click

from bot.cli.setup.first_config import write_first_config
from bot.cli.startup import open_home
from config.loader import load_settings
from config.models import ModelSettings
from config.paths import CONFIG_NAME, default_home
from config.schema import Settings
from engine.work.progress import Progress


def wanted_models(settings: Settings, command: str) -> list[ModelSettings]:
    """Return the llama.cpp models that the command would get before it answers anyone."""
    if command == "run" and not (settings.discord or settings.matrix or settings.api):
        return []
    keys = dict.fromkeys(key for agent in settings.agents.values() for key in (agent.model, agent.fallback) if key)
    return [settings.models[key] for key in keys if settings.models[key].backend == "llama.cpp"]


@click.command()
@click.argument("command")
@click.option("--home", type=click.Path(path_type=Path), default=default_home)
@click.option("--server", type=(str, str), help="The address and the model for a first config.")
@click.option("--ahead", is_flag=True, help="Do only what needs no llama.cpp.")
def get_models(command: str, home: Path, server: tuple[str, str] | None, ahead: bool) -> None:
    """Write a first config if the home has none, and get the models that the command needs."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    open_home(home)  # its secrets may have the hub's token
    from engine.models.llama.files import WILL_CONVERT, fetch_ahead, find_gguf

    later = ""

    def report(progress: Progress) -> None:
        nonlocal later
        if ahead and progress.task.endswith(WILL_CONVERT):
            later = "the rest of the conversion"
        if ahead or progress.total:  # its messages were shown the first time
            print(json.dumps(asdict(progress) | {"later": later}), flush=True)

    if not (home / CONFIG_NAME).exists():
        write_first_config(home, server, lambda text: report(Progress(text)))
    for model in wanted_models(load_settings(home), command):
        (fetch_ahead if ahead else find_gguf)(model, home, report)
    report(Progress(""))  # says whether anything is left for later


if __name__ == "__main__":
    get_models()
