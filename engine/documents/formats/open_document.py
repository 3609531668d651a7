"""Reading OpenDocument texts, spreadsheets and presentations, without what they hide."""

import zipfile
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lxml import etree

from engine.documents.blocks import Blocks, Source, Spot, locked
from engine.documents.formats.book import xml
from engine.documents.formats.hidden import HIDDEN_TEXT, HiddenCells, report_hidden_sheet, report_hidden_slides
from engine.documents.formats.markup import Walker
from engine.documents.formats.plain import with_typed_headings
from engine.documents.formats.tables import table

_AS_HTML = {
    "p": "p", "list": "ul", "list-item": "li", "table": "table", "table-row": "tr", "table-cell": "td", "page": "div",
    "table-column": "col", "covered-table-cell": "td", "line-break": "br", "frame": "div",
    "tracked-changes": "template", "annotation": "template", "note-citation": "template", "binary-data": "template",
}  # fmt: skip
_MOST_REPEATS = 100
_MOST_HIDDEN_REPEATS = 16384


def _attribute(element: Any, name: str, default: str = "") -> str:
    return next((value for key, value in element.attrib.items() if key.endswith("}" + name)), default)


def read(source: Source) -> Blocks:
    """Yield the blocks of an OpenDocument text, spreadsheet or presentation."""
    archive = zipfile.ZipFile(source.file)
    if "META-INF/manifest.xml" in archive.namelist() and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise locked()
    content = xml(archive.read("content.xml"))
    shared = [xml(archive.read("styles.xml"))] if "styles.xml" in archive.namelist() else []
    hiding = _hiding_styles([*shared, content])
    body = content.find("{*}body")[0]
    kind = etree.QName(body).localname
    for element in list(body.iter(etree.Element)):
        name = etree.QName(element).localname
        if _is_hidden(element, name, hiding):
            element.set("hidden", "")
            is_named_later = name == "page" or (name, kind) == ("table", "spreadsheet")
            if not is_named_later:
                _empty(source, element)
        element.tag = (
            f"h{min(int(_attribute(element, 'outline-level', '1')), 6)}" if name == "h" else _AS_HTML.get(name, "span")
        )
        if name in ("s", "tab"):
            element.text = " "
    if kind == "spreadsheet":
        yield from _sheets(source, body)
    elif kind == "presentation":
        yield from _slides(source, body)
    else:
        yield from with_typed_headings(Walker().blocks(body))


def _hiding_styles(parts: Iterable[Any]) -> set[str]:
    """Return the names of the styles that hide a text, a sheet or a slide, themselves or through a parent."""
    styles = {_attribute(style, "name"): style for part in parts for style in part.iter("{*}style")}

    def hides(name: str, seen: frozenset[str]) -> bool:
        if name not in styles or name in seen:
            return False
        stated = (_attribute(properties, key) for properties in styles[name] for key in ("display", "visibility"))
        if value := next(filter(None, stated), ""):
            return value in ("none", "false", "hidden")
        return hides(_attribute(styles[name], "parent-style-name"), seen | {name})

    return {name for name in styles if name and hides(name, frozenset())}


def _is_hidden(element: Any, name: str, hiding: set[str]) -> bool:
    by_itself = name == "section" and _attribute(element, "display") == "none"
    by_field = any(_attribute(field, "is-hidden") == "true" for field in element.iterfind("{*}hidden-paragraph"))
    return (
        by_itself
        or by_field
        or _attribute(element, "is-hidden") == "true"
        or _attribute(element, "style-name") in hiding
    )


def _empty(source: Source, element: Any) -> None:
    if "".join(element.itertext()).strip():
        source.miss(HIDDEN_TEXT)
    element.clear(keep_tail=True)


def _slides(source: Source, body: Any) -> Blocks:
    hidden = []
    for number, slide in enumerate(body.findall("div"), 1):
        if "hidden" in slide.attrib:
            hidden.append(number)
        else:
            yield from (replace(block, spot=Spot("slide", number)) for block in Walker().blocks(slide))
    report_hidden_slides(source, hidden)


def _sheets(source: Source, body: Any) -> Blocks:
    for number, sheet in enumerate(body.findall("table"), 1):
        title = _attribute(sheet, "name")
        if "hidden" in sheet.attrib:
            report_hidden_sheet(source, title)
            continue
        hidden = HiddenCells(_hidden_numbers(sheet.iter("tr"), "rows"), _hidden_numbers(sheet.iter("col"), "columns"))
        yield from table(hidden.visible(_rows(sheet)), Spot("sheet", number, title))
        hidden.report(source, title)


def _hidden_numbers(elements: Iterable[Any], unit: str) -> set[int]:
    """Return the numbers of those rows or columns that are collapsed or filtered out."""
    hidden, number = set[int](), 1
    for element in elements:
        repeats = int(_attribute(element, f"number-{unit}-repeated", "1"))
        if _attribute(element, "visibility", "visible") != "visible":
            hidden.update(range(number, number + min(repeats, _MOST_HIDDEN_REPEATS)))
        number += repeats
    return hidden


def _rows(sheet: Any) -> Iterable[tuple[int, list[str]]]:
    """Yield each row's number and texts, expanding identical rows and cells, which are stored once with a count."""
    number = 1
    for row in sheet.iter("tr"):
        cells = [
            " ".join("".join(line.itertext()) for line in cell.findall("p"))
            for cell in row
            for _ in range(min(int(_attribute(cell, "number-columns-repeated", "1")), _MOST_REPEATS))
        ]
        repeats = int(_attribute(row, "number-rows-repeated", "1"))
        yield from ((number + extra, cells) for extra in range(min(repeats, _MOST_REPEATS)))
        number += repeats
