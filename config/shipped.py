"""The data files that come with Coterie: the first config, its agents, the prompts' wording and the grammars."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Any


def starter_config() -> str:
    """Return the text of the starter config, followed by the shipped agents."""
    root = files("config")
    agents = sorted(root.joinpath("agents").iterdir(), key=lambda file: file.name)
    return "\n".join(file.read_text("utf-8") for file in [root.joinpath("starter.toml"), *agents])


def examples() -> dict[str, str]:
    """Return the text of each example config, by name."""
    found = sorted(files("config").joinpath("examples").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file.read_text("utf-8") for file in found}


@cache
def prompts() -> dict[str, str]:
    """Return the prompt templates, by name."""
    return tomllib.loads(files("config").joinpath("prompts.toml").read_text("utf-8"))


@cache
def reading_prompt() -> dict[str, Any]:
    """Return the instructions and examples with which reflection has a model read messages."""
    return tomllib.loads(files("config").joinpath("reading.toml").read_text("utf-8"))


@cache
def comparing_prompt() -> dict[str, Any]:
    """Return the instructions and examples with which reflection has a model compare two facts."""
    return tomllib.loads(files("config").joinpath("comparing.toml").read_text("utf-8"))


@cache
def answering_prompt() -> dict[str, Any]:
    """Return the instructions and examples for answering a question from recalled memories."""
    return tomllib.loads(files("config").joinpath("answering.toml").read_text("utf-8"))


@cache
def headings() -> tuple[str, ...]:
    """Return the headings that start a prompt's sections. No person or model may write a line that starts with one."""
    return tuple(text.partition("{")[0].partition("\n")[0] for text in prompts().values() if text.startswith("## "))


@cache
def gbnf(name: str) -> str:
    """Return the text of the GBNF grammar of that name."""
    return files("config").joinpath("grammars", f"{name}.gbnf").read_text("utf-8")


@cache
def word_lists() -> dict[str, str]:
    """Return the word lists in words.toml, by name."""
    return tomllib.loads(files("config").joinpath("words.toml").read_text("utf-8"))


@cache
def probes() -> list[tuple[str, str]]:
    """Return the pairs of question and answer in probes.toml."""
    pairs = tomllib.loads(files("config").joinpath("probes.toml").read_text("utf-8"))["pairs"]
    return [(question, answer) for question, answer in pairs]


@cache
def general_knowledge() -> dict[str, Any]:
    """Return the general questions and prose that training uses to preserve and test a model's ability."""
    return tomllib.loads(files("config").joinpath("training.toml").read_text("utf-8"))
