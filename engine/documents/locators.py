"""Locators: the parts of a document that people ask for by name, such as "chapter 3", "page xii" or "exercise 4.12".

A passage has a mark for each such part that it is in. Marks are keyword terms, so they are looked up within a scope.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from engine.language.en.document_parts import heads_exercises, is_division, label_of, parts_named


def mark(kind: str, value: str) -> str:
    """Return the index term for a locator such as ("page", "12"). No text can produce such a term."""
    return "_m" + hashlib.blake2b(f"{kind} {value.casefold()}".encode(), digest_size=6).hexdigest()


def heading_marks(headings: Sequence[str]) -> list[str]:
    """Return the marks for those of the headings that are numbered."""
    return [mark(kind or "heading", number) for kind, number in filter(None, map(label_of, headings))]


def item_marks(text: str, headings: Sequence[str]) -> list[str]:
    """Return the marks for a paragraph that begins a numbered item, such as an exercise or a figure."""
    if not (label := label_of(text)) or is_division(text):
        return []
    kind, number = label
    if not kind and headings and heads_exercises(headings[-1]):  # books number these anew in each chapter
        chapters = [found[1].split(".")[0] for found in map(label_of, headings) if found and found[0] != "part"]
        return [mark("exercise", one) for one in (number, *(f"{chapter}.{number}" for chapter in chapters[:1]))]
    return [mark(kind or "item", number)]


@dataclass(frozen=True)
class Locator:
    """A part of a document that a message asks for."""

    name: str
    """The name to show for it, such as "chapter 3"."""
    meanings: tuple[tuple[str, ...], ...] = ()
    """Alternative sets of marks, the likeliest first. The first set that matches any passage is used."""
    lines: tuple[int, int] | None = None


def places_in(text: str) -> tuple[list[Locator], str]:
    """Return up to four locators that a message asks for, and the message's text without its locators."""
    parts, rest = parts_named(text)
    return [
        Locator(
            part.name, tuple(tuple(mark(kind, number) for number in part.numbers) for kind in part.kinds), part.lines
        )
        for part in parts[:4]
    ], rest
