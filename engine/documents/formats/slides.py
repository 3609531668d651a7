"""Reading PowerPoint files, without their hidden slides and shapes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pptx
from pptx.shapes.picture import Picture
from pptx.shapes.placeholder import PlaceholderPicture

from engine.documents import limits
from engine.documents.blocks import Block, Blocks, Source, Spot, row_text
from engine.documents.formats.hidden import HIDDEN_TEXT, is_true, report_hidden_slides
from engine.documents.formats.pictures import embedded_text


def read(source: Source) -> Blocks:
    """Yield the title, text, tables, charts and notes of each visible slide."""
    deck, hidden = pptx.Presentation(source.file).slides, []
    limits.check_pages(len(deck), "slide")
    source.unit, source.total = "slide", len(deck)
    for source.done, slide in enumerate(deck):
        spot = Spot("slide", source.done + 1)
        if not is_true(slide.element.get("show", "1")):
            hidden.append(spot.number)
            continue
        _remove_hidden_shapes(source, slide)
        title = slide.shapes.title
        yield Block((title.text if title else "").strip() or f"Slide {spot.number}", "heading", spot, 1)
        yield from _shapes(source, (shape for shape in slide.shapes if shape != title), spot)
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) and notes.text.strip():
            yield Block(f"Notes: {notes.text}", spot=spot)
    report_hidden_slides(source, hidden)


def _remove_hidden_shapes(source: Source, slide: Any) -> None:
    for shape in slide.element.xpath(".//p:cNvPr[@hidden='1' or @hidden='true']/../.."):
        if "".join(shape.itertext()).strip() or shape.tag.endswith("graphicFrame"):
            source.miss(HIDDEN_TEXT)
            shape.getparent().remove(shape)


def _shapes(source: Source, shapes: Iterable[Any], spot: Spot) -> Blocks:
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if hasattr(shape, "shapes"):
            yield from _shapes(source, shape.shapes, spot)
        elif shape.has_text_frame:
            yield Block(shape.text_frame.text.replace("\v", "\n"), spot=spot)
        elif getattr(shape, "has_table", False):
            for number, row in enumerate(shape.table.rows):
                yield Block(row_text([cell.text for cell in row.cells]), "row" if number else "header", spot)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart, spot)
        elif isinstance(shape, Picture | PlaceholderPicture):
            with suppress(ValueError):  # it is only linked to
                if text := embedded_text(source, shape.image.blob, f"slide {spot.number}"):
                    yield Block(f"[Picture: {text}]", spot=spot)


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
