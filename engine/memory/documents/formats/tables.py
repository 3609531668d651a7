"""Workbooks, and text with separators."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, time
from itertools import chain, islice
from typing import Any

from engine.memory.documents import limits
from engine.memory.documents.blocks import NOWHERE, Block, Blocks, Source, Spot, row_text
from engine.memory.documents.formats.decoding import text_of

_LOOKED_AT = 50
csv.field_size_limit(limits.TEXT_BYTES)


def table(rows: Iterable[tuple[int, list[str]]], spot: Spot = NOWHERE) -> Blocks:
    """The header is the first row that is about as full as most are. Whatever stands above it is a title."""
    filled = ((number, cells) for number, cells in rows if any(cell.strip() for cell in cells))
    first = list(islice(filled, _LOOKED_AT))
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in first]
    usual = max(Counter(counts).items(), key=lambda entry: entry[::-1], default=(0, 0))[0]
    header = next((number for (number, _), count in zip(first, counts, strict=True) if count >= max(usual * 0.7, 2)), 0)
    margin = min(
        (next(n for n, cell in enumerate(cells) if cell.strip()) for n, cells in first if n >= header), default=0
    )
    for number, cells in chain(first, filled):
        text = row_text(cells if any(cells[:margin]) else cells[margin:])
        if number < header:
            yield Block(text.lstrip(" |"), spot=spot, line=number)
        else:
            yield Block(text, "header" if number == header else "row", spot, line=number)


def _separator(text: str) -> str:
    """The one that gives the most rows of one width. The csv module's own guess fails on title rows."""

    def merit(separator: str) -> tuple[int, int]:
        rows = islice(csv.reader(io.StringIO(text[:100_000]), delimiter=separator), _LOOKED_AT)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width * (separator != ",")) for width, count in widths.items()), default=(0, 0))

    return max(",;\t|", key=merit)


def separated(source: Source) -> Blocks:
    text = text_of(source).replace("\0", "").removesuffix("\x1a")
    stated = re.match(r'(?i)"?sep=(.)"?\n', text)
    text = text[stated.end() :] if stated else text
    rows = csv.reader(io.StringIO(text), delimiter=stated[1] if stated else _separator(text), skipinitialspace=True)
    return table(enumerate(rows, 1))


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value.replace(microsecond=0))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    form = cell.number_format or ""
    if form.endswith("%"):
        return f"{value * 100:.15g}%"
    if re.fullmatch("0{2,}", form):  # a postal code
        return f"{value:0{len(form)}.0f}"
    currency = re.search(r"[$€£¥₹]", re.sub(r"\[\$(?=[^\]]*\])", "", form))
    return f"{currency[0] if currency else ''}{value:.15g}"


def workbook(source: Source) -> Blocks:
    import openpyxl

    sheets: list[Any] = list(openpyxl.load_workbook(source.file, read_only=True, data_only=True).worksheets)
    source.unit, source.total = "sheet", len(sheets)
    for number, sheet in enumerate(sheets, 1):
        sheet.reset_dimensions()  # programs state wrong ones, and the rest would be cut off
        spot = Spot("sheet", number, sheet.title)
        yield from table(enumerate(([*map(_shown, row)] for row in sheet.iter_rows()), 1), spot)
        source.done = number
