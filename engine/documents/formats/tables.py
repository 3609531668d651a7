"""Turning the rows of a sheet into blocks, and telling its header from any titles above it."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from engine.documents.blocks import NOWHERE, Block, Blocks, Spot, row_text

SAMPLE_ROWS = 50
_TITLE_ROWS = 6


def _usual(values: Iterable[int]) -> int:
    return max(Counter(values).items(), key=lambda entry: entry[::-1], default=(0, 0))[0]


def _header(rows: list[tuple[int, list[str]]]) -> int:
    """Return the number of the header row, or 0 if there is none.

    That is the first row that is about as full or as wide as most, unless a likelier one follows after a gap.
    """
    filled = {number: [n for n, cell in enumerate(cells) if cell.strip()] for number, cells in rows}
    count, reach = _usual(map(len, filled.values())), _usual(own[-1] for own in filled.values())
    fitting = [
        number
        for number, cells in rows
        if len(own := filled[number]) >= 2 and (len(own) >= count * 0.7 or own[-1] >= reach)
        if not (len(own) == 2 and cells[own[0]].strip().endswith(":"))
    ]
    has_figures = {number: any(re.match(r"\W{0,2}\d", cell) for cell in cells) for number, cells in rows}
    for number in fitting[1:_TITLE_ROWS]:
        if number - 1 not in filled and not has_figures[number] and has_figures.get(number + 1):
            return number if len(filled[number]) >= len(filled[fitting[0]]) else fitting[0]
    return next(iter(fitting), 0)


def table(rows: Iterable[tuple[int, list[str]]], spot: Spot = NOWHERE) -> Blocks:
    """Yield a block for each numbered row that is not empty. Rows above the header become ordinary text."""
    filled = ((number, cells) for number, cells in rows if any(cell.strip() for cell in cells))
    header = _header(first := list(islice(filled, SAMPLE_ROWS)))
    margin = min(
        (next(n for n, cell in enumerate(cells) if cell.strip()) for n, cells in first if n >= header), default=0
    )
    for number, cells in chain(first, filled):
        text = row_text(cells if any(cells[:margin]) else cells[margin:])
        if number < header:
            yield Block(text.lstrip(" |"), spot=spot, line=number)
        else:
            yield Block(text, "header" if number == header else "row", spot, line=number)
