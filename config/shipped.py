"""The data files that come with Coterie: the first config, its agents, the prompts' wording and the grammars."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def starter_config() -> str:
    root = files("config")
    agents = sorted(root.joinpath("agents").iterdir(), key=lambda file: file.name)
    return "\n".join(file.read_text("utf-8") for file in [root.joinpath("starter.toml"), *agents])


def examples() -> dict[str, str]:
    """Whole configs, by name."""
    found = sorted(files("config").joinpath("examples").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in found}


@cache
def prompts() -> dict[str, str]:
    return tomllib.loads(files("config").joinpath("prompts.toml").read_text("utf-8"))


@cache
def headings() -> tuple[str, ...]:
    """How the notes in a prompt begin. Neither a person nor a model may write a line that does."""
    return tuple(text.partition("{")[0].partition("\n")[0] for text in prompts().values() if text.startswith("## "))


@cache
def gbnf(name: str) -> str:
    return files("config").joinpath("grammars", f"{name}.gbnf").read_text("utf-8")


@cache
def word_lists() -> dict[str, str]:
    return tomllib.loads(files("config").joinpath("words.toml").read_text("utf-8"))


@cache
def probes() -> list[tuple[str, str]]:
    pairs = tomllib.loads(files("config").joinpath("probes.toml").read_text("utf-8"))["pairs"]
    return [(question, answer) for question, answer in pairs]


@cache
def general_knowledge() -> dict[str, Any]:
    return tomllib.loads(files("config").joinpath("training.toml").read_text("utf-8"))
