"""Decides whether a whole reply is right, by the words that it must and must not have."""

import re
from collections.abc import Iterable
from typing import NotRequired, TypedDict

from engine.language.scripts import UNSPACED
from engine.language.terms import plain

DECLINES = "<declines>"
"""Among a rule's phrases, this stands for any English way of saying that one does not know."""
_DECLINES = re.compile(
    r"\b(?:(?:do|did|does|have|has|had|was|were)(?:n't| not)|never)(?: \w+){0,2}? "
    r"(?:know|recall|remember|told|tell|mention|say|said|shar|specif|have (?:\w+ ){0,3}?(?:info|record|detail|memory))"
    r"|\bnot (?:sure|aware|certain|mentioned|specified)|\bno (?:idea|info|record|mention|memory|details)"
    r"|\bcan(?:'t|not) (?:say|tell|find|recall)"
)


class Rule(TypedDict):
    """A reply meets a rule if it has a phrase from every group of `all`, and none of `none`."""

    all: list[list[str]]
    none: NotRequired[list[str]]


def _folded(text: str) -> str:
    return plain(text.replace("’", "'").replace("*", ""))


def _has(reply: str, phrase: str) -> bool:
    """Return True if the phrase begins a word of the reply. It may end inside one, unless that splits a number."""
    if phrase == DECLINES:
        return bool(_DECLINES.search(reply))
    phrase = _folded(phrase)
    start = "" if re.match(f"[{UNSPACED}]", phrase) else rf"(?<![^\W{UNSPACED}])"
    return bool(re.search(start + re.escape(phrase) + r"(?!\d)" * phrase[-1].isdigit(), reply))


def is_right(reply: str, rules: Iterable[Rule]) -> bool:
    """Return True if the reply meets any of the rules."""
    reply = _folded(reply)
    return any(
        all(any(_has(reply, phrase) for phrase in group) for group in rule["all"])
        and not any(_has(reply, phrase) for phrase in rule.get("none", ()))
        for rule in rules
    )
