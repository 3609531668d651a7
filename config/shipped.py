"""The data files that come with Coterie: the first config, its agents, and the prompts' wording."""

import tomllib
from functools import cache
from importlib.resources import files


def starter_config() -> str:
    root = files("config")
    agents = sorted(root.joinpath("agents").iterdir(), key=lambda file: file.name)
    return "\n".join(file.read_text("utf-8") for file in [root.joinpath("starter.toml"), *agents])


@cache
def prompts() -> dict[str, str]:
    return tomllib.loads(files("config").joinpath("prompts.toml").read_text("utf-8"))
