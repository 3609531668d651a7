"""Reading CSV, TSV and other text with separators."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from engine.documents import limits
from engine.documents.blocks import Blocks, Source
from engine.documents.formats.tables import SAMPLE_ROWS, table

csv.field_size_limit(limits.TEXT_BYTES)


def read(source: Source) -> Blocks:
    """Return the rows of a CSV or similar file as blocks, detecting its separator unless the file states it."""
    text = source.text().replace("\0", "").removesuffix("\x1a")
    stated = re.match(r'(?i)"?sep=(.)"?\n', text)
    text = text[stated.end() :] if stated else text
    return table(enumerate(_rows(text, stated[1] if stated else _separator(text)), 1))


def _separator(text: str) -> str:
    """Return the separator that gives the most rows of one width. The csv module's own guess fails on title rows."""

    def merit(separator: str) -> tuple[int, int]:
        rows = islice(_rows(text[:100_000], separator), SAMPLE_ROWS)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width * (separator != ",")) for width, count in widths.items()), default=(0, 0))

    return max(",;\t|", key=merit)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    """Yield each row's cells. A quote that opens no well-formed cell is part of the text, and joins no lines."""
    lines = re.sub(rf'(?m)(?<!")((?:"")*") +(?={re.escape(separator)}|$)', r"\1", text).split("\n")
    start = width = 0
    while start < len(lines):
        rest = (f"{lines[number]}\n" for number in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            cells: list[str] | None = next(reader)
        except csv.Error:
            cells = None
        taken = lines[start : start + reader.line_num]
        if cells is None or (len(taken) > 1 and _are_rows(taken, separator, width)):
            cells, taken = _cells_of_line(lines[start], separator), taken[:1]
        yield cells
        start, width = start + len(taken), len(cells) or width


def _cells_of_line(line: str, separator: str) -> list[str]:
    """Split one line, where only a quote that is closed at the end of its cell counts as quoting."""
    mark = re.escape(separator)
    cells = re.findall(rf'(?: *"((?:[^"]|"")*)"|([^{mark}]*)){mark}', line + separator)
    return [quoted.replace('""', '"') or bare for quoted, bare in cells]


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Tell whether lines that parse as one row are whole rows between two stray quotes, such as `"Weird` and `5"`."""
    widths = {len(_cells_of_line(line, separator)) for line in lines if line}
    if (
        separator == "\t" and 1 not in widths and width in widths
    ):  # a cell's own lines hold no tabs, and rows may be short
        return len(_cells_of_line(lines[0], separator)) == width
    if len(widths) > 1 or widths == {1} or (width and widths != {width}):
        return False
    # Two lines of an address or a letter can have just as many commas, but they have a space after them.
    return separator == "\t" or ((len(lines) > 2 or max(widths) > 2) and f"{separator} " not in "\n".join(lines))
