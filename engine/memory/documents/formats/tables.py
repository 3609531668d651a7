"""Workbooks, and text with separators."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, time
from itertools import chain, islice
from typing import Any

from engine.memory.documents import limits
from engine.memory.documents.blocks import NOWHERE, Block, Blocks, Source, Spot, row_text
from engine.memory.documents.formats.decoding import text_of

_LOOKED_AT = 50
_TITLE_ROWS = 6
csv.field_size_limit(limits.TEXT_BYTES)


def _usual(values: Iterable[int]) -> int:
    return max(Counter(values).items(), key=lambda entry: entry[::-1], default=(0, 0))[0]


def _header(rows: list[tuple[int, list[str]]]) -> int:
    """The first row that is about as full or as wide as most are, unless a gap sets it off from a likelier one."""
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
    """Whatever stands above the header is a title."""
    filled = ((number, cells) for number, cells in rows if any(cell.strip() for cell in cells))
    header = _header(first := list(islice(filled, _LOOKED_AT)))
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

    def load(*, results: bool) -> list[Any]:
        sheets = list(openpyxl.load_workbook(source.file, read_only=True, data_only=results).worksheets)
        for sheet in sheets:
            sheet.reset_dimensions()  # programs state wrong ones, and the rest would be cut off
        return sheets

    sheets = load(results=True)
    formulas = load(results=False) if _lacks_results(source) else []
    source.unit, source.total = "sheet", len(sheets)
    for number, sheet in enumerate(sheets, 1):
        rows: Iterable[list[str]] = ([*map(_shown, row)] for row in sheet.iter_rows())
        if formulas:
            pairs = zip(rows, formulas[number - 1].iter_rows(), strict=False)
            rows = ([text or _shown(cell) for text, cell in zip(*pair, strict=False)] for pair in pairs)
        yield from table(enumerate(rows, 1), Spot("sheet", number, sheet.title))
        source.done = number


def _lacks_results(source: Source) -> bool:
    """A workbook that a script wrote has formulas alone, which say more than empty cells."""
    archive = zipfile.ZipFile(source.file)
    names = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
    return any(re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", archive.open(name).read(10**6)) for name in names)
