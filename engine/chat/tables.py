"""Finding Markdown tables in a text."""

import re

from markdown_it import MarkdownIt

# Chat platforms and models indent to nest, and never to mark code.
BLOCKS = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["code", "inline"])
"""A parser of Markdown's block structure, whose tokens give their line numbers."""
PIPE = re.compile(r"(?<!\\)\|")
"""Matches the separator between two cells of a row."""


def find_tables(text: str) -> list[range]:
    """Return the range of line numbers of each table outside code fences, from its header to its last row."""
    found, lines = [], text.split("\n")
    # The parser would count a lone carriage return as a line.
    for token in BLOCKS.parse(text.replace("\r", " ")) if "|" in text else ():
        if token.type == "table_open" and token.map:
            start, end = token.map
            # To the parser, a sentence straight under a table is one more row.
            found.append(range(start, next((n for n in range(start + 2, end) if "|" not in lines[n]), end)))
    return found
