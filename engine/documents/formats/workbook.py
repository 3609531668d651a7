"""Reading Excel workbooks, without what they hide."""

import re
import zipfile
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import openpyxl
from lxml import etree

from engine.documents.blocks import Blocks, Source, Spot
from engine.documents.formats.cells import shown
from engine.documents.formats.hidden import HiddenCells, is_true, report_hidden_sheet
from engine.documents.formats.tables import table

_MOST_COLUMNS = 16384


def read(source: Source) -> Blocks:
    """Yield the rows of each visible sheet of an Excel workbook."""
    book = _load(source, results=True)
    formulas = _load(source, results=False) if _lacks_results(source) else None
    source.unit, source.total = "sheet", len(book.worksheets)
    for number, sheet in enumerate(book.worksheets, 1):
        if sheet.sheet_state == "visible":
            hidden = _hidden_cells(sheet)
            rows = _rows(sheet, formulas[sheet.title] if formulas else None, book.epoch, hidden)
            yield from table(hidden.visible(rows), Spot("sheet", number, sheet.title))
            hidden.report(source, sheet.title)
        else:
            report_hidden_sheet(source, sheet.title)
        source.done = number


def _load(source: Source, *, results: bool) -> Any:
    book = openpyxl.load_workbook(source.file, read_only=True, data_only=results)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # programs state wrong ones, and the rest would be cut off
    return book


def _lacks_results(source: Source) -> bool:
    """Return True if some formulas have no saved result, as when a script wrote the workbook.

    The formulas are then read instead, since they say more than empty cells.
    """
    archive = zipfile.ZipFile(source.file)
    names = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
    return any(re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", archive.open(name).read(10**6)) for name in names)


def _rows(sheet: Any, formulas: Any, epoch: datetime, hidden: HiddenCells) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's number and texts. A cell with no saved result has its formula from the sheet `formulas`."""
    formula_rows = formulas.iter_rows() if formulas else iter(())
    for number, row in enumerate(sheet.iter_rows(), 1):
        pairs = zip(row, next(formula_rows, row), strict=False)
        cells = [formula if cell.value is None else cell for cell, formula in pairs]
        texts = [shown(cell, epoch) for cell in cells]
        # The number format ";;;" is a common way to hide one cell.
        hidden.blanked += sum(
            bool(cell.value and str(cell.value).strip()) for cell, text in zip(cells, texts, strict=True) if not text
        )
        yield number, texts


def _hidden_cells(sheet: Any) -> HiddenCells:
    """Find the hidden rows and columns in a sheet's XML. openpyxl tells of them only if it loads the sheet whole."""
    hidden, number = HiddenCells(), 0
    with sheet._get_source() as file:
        for _, element in etree.iterparse(file, tag=("{*}row", "{*}col"), resolve_entities=False):
            has_size = is_true(element.get("customHeight") or element.get("customWidth"))
            size = (element.get("ht") or element.get("width") or 1) if has_size else 1
            is_hidden = is_true(element.get("hidden")) or not float(size)
            if etree.QName(element).localname == "row":
                number = int(float(element.get("r") or number + 1))
                hidden.rows.update([number] * is_hidden)
            elif is_hidden:
                hidden.columns.update(range(int(element.get("min")), min(int(element.get("max")), _MOST_COLUMNS) + 1))
            element.clear()
    return hidden
