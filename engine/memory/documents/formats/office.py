"""Word, PowerPoint, OpenDocument and RTF files."""

import re
import zipfile
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from lxml import etree

from engine.memory.documents import limits
from engine.memory.documents.blocks import Block, Blocks, Source, Spot, damaged, locked, row_text
from engine.memory.documents.formats.book import xml
from engine.memory.documents.formats.markup import Walker, parse
from engine.memory.documents.formats.plain import prose_blocks
from engine.memory.documents.formats.tables import table
from engine.memory.documents.places import is_division

_AS_HTML = {
    "p": "p", "list": "ul", "list-item": "li", "table": "table", "table-row": "tr", "table-cell": "td", "page": "div",
    "covered-table-cell": "td", "line-break": "br", "frame": "div",
    "tracked-changes": "template", "annotation": "template", "note-citation": "template", "binary-data": "template",
}  # fmt: skip
_MOST_REPEATS = 100


def _with_typed_headings(blocks: Blocks) -> Blocks:
    """Many people make a heading with bold type, and no style."""
    for block in blocks:
        is_heading = (
            block.kind == "text" and len(block.text) < 60 and is_division(block.text) and block.text[-1].isalpha()
        )
        yield replace(block, kind="heading", level=1) if is_heading else block


def word(source: Source) -> Blocks:
    import mammoth

    html = mammoth.convert_to_html(
        source.file,
        style_map="p[style-name='Title'] => h1:fresh",
        include_embedded_style_map=False,
        convert_image=mammoth.images.img_element(lambda image: {}),
    ).value
    if "<img" in html and not parse(html).text_content().strip():
        source.miss("it holds only pictures. Send those themselves, or a PDF")
    yield from _margins(zipfile.ZipFile(source.file))
    yield from _with_typed_headings(Walker().blocks(parse(html)))


def _margins(archive: zipfile.ZipFile) -> Blocks:
    """Headers and footers, each once. A CV has the name there, and a contract its version."""
    parts = [
        xml(archive.read(name)) for name in archive.namelist() if re.fullmatch(r"word/(head|foot)er\d*\.xml", name)
    ]
    lines = ("".join(run.text or "" for run in line.iter("{*}t")) for part in parts for line in part.iter("{*}p"))
    return (Block(line) for line in dict.fromkeys(lines) if not re.fullmatch(r"(?i)(?:page|of|[\d\W])*", line))


def slides(source: Source) -> Blocks:
    import pptx

    deck = pptx.Presentation(source.file).slides
    limits.check_pages(len(deck), "slide")
    source.unit, source.total = "slide", len(deck)
    for source.done, slide in enumerate(deck):
        spot, title = Spot("slide", source.done + 1), slide.shapes.title
        yield Block((title.text if title else "").strip() or f"Slide {spot.number}", "heading", spot, 1)
        yield from _shapes((shape for shape in slide.shapes if shape != title), spot)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            yield Block(f"Notes: {notes.text}", spot=spot)


def _shapes(shapes: Iterable[Any], spot: Spot) -> Blocks:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes, spot)
        elif shape.has_text_frame:
            yield Block(shape.text_frame.text.replace("\v", "\n"), spot=spot)
        elif getattr(shape, "has_table", False):
            for number, row in enumerate(shape.table.rows):
                yield Block(row_text([cell.text for cell in row.cells]), "row" if number else "header", spot)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart, spot)


def _chart(chart: Any, spot: Spot) -> Blocks:
    if chart.has_title:
        yield Block(chart.chart_title.text_frame.text, spot=spot)
    try:
        rows = [
            row
            for plot in chart.plots
            for row in (["", *plot.categories], *([one.name, *one.values] for one in plot.series))
        ]
    except (ValueError, NotImplementedError):  # a kind of chart that the library does not know
        return
    for number, row in enumerate(rows):
        yield Block(row_text([str(cell) for cell in row]), "row" if number else "header", spot)


def _attribute(element: Any, name: str, default: str = "") -> str:
    return next((value for key, value in element.attrib.items() if key.endswith("}" + name)), default)


def open_document(source: Source) -> Blocks:
    archive = zipfile.ZipFile(source.file)
    if "META-INF/manifest.xml" in archive.namelist() and b"encryption-data" in archive.read("META-INF/manifest.xml"):
        raise locked()
    body = xml(archive.read("content.xml")).find("{*}body")[0]
    kind = etree.QName(body).localname
    for element in body.iter(etree.Element):
        name = etree.QName(element).localname
        element.tag = (
            f"h{min(int(_attribute(element, 'outline-level', '1')), 6)}" if name == "h" else _AS_HTML.get(name, "span")
        )
        if name in ("s", "tab"):
            element.text = " "
    if kind == "spreadsheet":
        for number, sheet in enumerate(body.findall("table"), 1):
            yield from table(_rows(sheet), Spot("sheet", number, _attribute(sheet, "name")))
    elif kind == "presentation":
        for number, slide in enumerate(body.findall("div"), 1):
            yield from (replace(block, spot=Spot("slide", number)) for block in Walker().blocks(slide))
    else:
        yield from _with_typed_headings(Walker().blocks(body))


def _rows(sheet: Any) -> Iterable[tuple[int, list[str]]]:
    """Like neighbours are stored once, with a count."""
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


def rich_text(source: Source) -> Blocks:
    from striprtf.striprtf import rtf_to_text

    data = source.read()
    if not data.rstrip(b"\0 \r\n").endswith(b"}"):
        raise damaged()
    page = re.search(rb"\\ansicpg(\d{3,4})\b", data[:1000])
    encoding = f"cp{int(page[1])}" if page else "cp1252"
    text = rtf_to_text(data.decode(encoding, "replace"), encoding, errors="replace")
    in_table = False
    for line in text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").split("\n"):
        if line.endswith("|"):
            yield Block(row_text(line.split("|")), "row" if in_table else "header")
        else:
            yield from prose_blocks(line, lined=False)
        in_table = line.endswith("|") or (in_table and not line.strip())
