"""Telling a list with names in it ("Bo: the tent") from lines that a model wrote for other speakers ("Bo: I agree").

Two signals are used: whether the lines have the shape of a list, and whether they read like speech. If the signals
disagree, the lines are doubtful, and it is left to the model to say which they are.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

from config.shipped import word_lists
from engine.chat.people import fold

_LABEL = re.compile(r"[ \t]*(?P<bold>\*\*|__)?(?P<name>[^:：\n]{1,60}?)(?:\*\*|__)?[:：](?(bold)(?:\*\*|__)?)[ \t]*")
_INTRODUCTION = re.compile(r".*[:：][*_ ]*|#{1,6} .+|\*\*[^*.!?]+\*\*")
_CONTINUATION = re.compile(r"[ \t]+\S|[-*•] |\d+[.)] ")
_MOST_LABEL_WORDS = 3
_MOST_ITEM_WORDS = 8


class Kind(Enum):
    """What a run of labelled lines is."""

    LIST = auto()
    PROBABLY_LIST = auto()
    PROBABLY_TURNS = auto()
    TURNS = auto()


@dataclass(frozen=True)
class Labelled:
    """A line of the form "Name: text"."""

    name: str
    """The name, normalised with `fold` for comparing."""
    text: str

    @property
    def is_speech(self) -> bool:
        """Whether it asks, exclaims, or speaks of "I" or "you"."""
        return bool(_speech().search(re.sub(r"\(.*?\)", "", self.text)))

    @property
    def is_sentence(self) -> bool:
        """Whether it is written as a whole sentence."""
        return self.text.rstrip('*_"” ').endswith((".", "。", "…")) and not self.text[0].islower()

    @property
    def may_be_item(self) -> bool:
        """Whether it is a short phrase, as most items of a list are."""
        is_long = len(self.text.split()) > _MOST_ITEM_WORDS
        return not (self.is_speech or is_long or re.search(r"[.。](?:\s|$)", self.text) or _LABEL.match(self.text))


@cache
def _speech() -> re.Pattern[str]:
    spaced, unspaced = ("|".join(word_lists()[name].split()) for name in ("personal", "personal_unspaced"))
    return re.compile(rf"[?!？！؟](?!\w)|(?<![\w/.-])(?:{spaced})(?![\w/-])|{unspaced}", re.IGNORECASE)


def labelled(line: str, names: Collection[str]) -> Labelled | None:
    """Return the line's label and text, if the label is one of these folded names or is short enough to be a name."""
    if not (found := _LABEL.match(line)):
        return None
    name, text = fold(found["name"].strip()), line[found.end() :]
    is_name = len(name.split()) <= _MOST_LABEL_WORDS and name[:1].isalpha() and text and not text.startswith("//")
    return Labelled(name, text) if name in names or is_name else None


def run_end(lines: Sequence[str], start: int, names: Collection[str]) -> int:
    """Return the index after the run of labelled lines at `start`, with the lines that continue its items."""
    end, is_tight = start + 1, False
    for index in range(start + 1, len(lines)):
        if not lines[index].strip():
            if is_tight:  # a list that has no gaps ends at one
                break
        elif labelled(lines[index], names):
            is_tight, end = is_tight or bool(index == end and labelled(lines[index - 1], names)), index + 1
        elif _CONTINUATION.match(lines[index]):
            end = index + 1
        else:
            break
    return end


def is_introduction(line: str) -> bool:
    """Return True if the line ends in a colon or is a heading, so that what follows belongs to it."""
    return bool(_INTRODUCTION.fullmatch(line.strip()))


def judge(items: Sequence[Labelled], own_names: Collection[str], *, is_introduced: bool) -> Kind:
    """Return what a run of labelled lines is. After a colon or a heading, even a dialogue may have been asked for."""
    others = [item for item in items if item.name not in own_names]
    is_speech = any(item.is_speech or (item.name in own_names and item.is_sentence) for item in items)
    # In a made-up conversation the agent answers the others, so its own lines are then no sign of a list.
    is_list_shaped = len(others if is_speech else items) > 1 and len({item.name for item in items}) == len(items)
    if is_introduced:
        return Kind.PROBABLY_TURNS if is_speech and len(others) < len(items) and not is_list_shaped else Kind.LIST
    if is_list_shaped and 0 < sum(item.is_speech for item in items) < len(items) / 2:
        return Kind.PROBABLY_LIST
    if is_speech:
        return Kind.PROBABLY_TURNS if is_list_shaped else Kind.TURNS
    if is_list_shaped:
        return Kind.PROBABLY_LIST if any(item.is_sentence for item in items) else Kind.LIST
    return Kind.PROBABLY_LIST if len(others) > 2 else Kind.PROBABLY_TURNS
