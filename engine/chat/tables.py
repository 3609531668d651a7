"""Finding Markdown tables in a text."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

PIPE = re.compile(r"(?<!\\)\|")
"""Matches the separator between two cells of a row."""


@cache
def block_parser() -> "MarkdownIt":
    """Return a parser of Markdown's block structure, whose tokens give their line numbers."""
    from markdown_it import MarkdownIt

    # Chat platforms and models indent to nest, and never to mark code.
    return MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "inline"])


def find_tables(text: str) -> list[range]:
    """Return the range of line numbers of each table outside code fences, from its header to its last row."""
    found, lines = [], text.split("\n")
    # The parser would count a lone carriage return as a line.
    for token in block_parser().parse(text.replace("\r", " ")) if "|" in text else ():
        if token.type == "table_open" and token.map:
            start, end = token.map
            # To the parser, a sentence straight under a table is one more row.
            found.append(range(start, next((n for n in range(start + 2, end) if "|" not in lines[n]), end)))
    return found
