"""Leaving out what a file's author has hidden, and saying so. Whoever shares a file may not know that it is there."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from config.errors import counted, listed
from engine.documents.blocks import Source, numbered

HIDDEN_TEXT = "some of its text, which is hidden"


def is_true(attribute: str | None) -> bool:
    """Read a boolean attribute of Office XML."""
    return attribute in ("1", "true", "on")


def report_hidden_sheet(source: Source, title: str) -> None:
    """Record that a sheet was left out because it is hidden."""
    source.miss(f"{_sheet(title)}, which is hidden")


def report_hidden_slides(source: Source, numbers: list[int]) -> None:
    """Record that these slides, if there are any, were left out because they are hidden."""
    if numbers:
        source.miss(f"{numbered('slide', numbers)}, which {'are' if numbers[1:] else 'is'} hidden")


def _sheet(title: str) -> str:
    return f"sheet {' '.join(title.split())[:40]}"


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""


@dataclass
class HiddenCells:
    """The hidden rows and columns of one sheet, counted from 1."""

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)
    blanked: int = 0
    """How many cells have a value that their number format does not show."""
    _filled_rows: set[int] = field(default_factory=set)
    _filled_columns: set[int] = field(default_factory=set)

    def visible(self, rows: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
        """Yield the numbered rows without the hidden cells, and note which of those held anything."""
        for number, cells in rows:
            if number in self.rows:
                self._filled_rows.update([number] * any(cells))
                continue
            self._filled_columns.update(n for n, cell in enumerate(cells, 1) if cell and n in self.columns)
            yield number, [cell for n, cell in enumerate(cells, 1) if n not in self.columns]

    def report(self, source: Source, title: str) -> None:
        """Record on `source` what `visible` has left out of the sheet called `title`."""
        parts = [numbered("row", self._filled_rows)] * bool(self._filled_rows)
        parts += [numbered("column", self._filled_columns, _column_letters)] * bool(self._filled_columns)
        parts += [counted(self.blanked, "cell")] * bool(self.blanked)
        if parts:
            source.miss(f"{listed(parts, 'and')} of {_sheet(title)}, which it hides")
